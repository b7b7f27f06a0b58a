"""Several files' traces as one, on one clock."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .args import Args
from .arrays import Array, Interner
from .model import MAX_TIME_PS, Links, Trace
from .notices import Notices


def rename(trace: Trace, host: str) -> Trace:
    """One file's trace, with its host called `host`. Merged ranks keep their names."""
    if trace.hosts == [host] or len(trace.hosts) > 1:
        return trace
    return replace(
        trace,
        tracks=[replace(track, host=host) for track in trace.tracks],
        counters=[replace(counter, host=host) for counter in trace.counters],
        properties={(host, process): said for (_, process), said in trace.properties.items()},
    )


def merge(traces: list[Trace]) -> Trace:
    """Join traces, keeping their order. Each is one host."""
    if len(traces) == 1:
        return traces[0]
    notices = Notices()
    origin_ps = min(trace.origin_ps for trace in traces)
    shifts_ps = [trace.origin_ps - origin_ps for trace in traces]
    if max(shifts_ps) > MAX_TIME_PS:
        shifts_ps = [0] * len(traces)
        notices.add(
            "unrelated_clocks",
            len(traces),
            "The files' clocks are weeks apart, so they share no time axis. Each starts at 0.",
        )
    first_ids = np.cumsum([0, *map(len, traces)]).tolist()
    first_tracks = np.cumsum([0, *(len(trace.tracks) for trace in traces)]).tolist()
    names, name = _recode([(trace.names, trace.name) for trace in traces])
    categories, category = _recode([(trace.categories, trace.category) for trace in traces])
    labels = {n: label for t in traces for n, label in zip(t.names, t.labels, strict=True)}

    def shifted(columns: list[Array], by: list[int]) -> Array:
        return np.concatenate([column + shift for column, shift in zip(columns, by, strict=False)])

    parent = shifted([trace.parent for trace in traces], first_ids)
    depth = np.concatenate([trace.depth for trace in traces])
    parent[depth == 0] = -1
    merged = Trace(
        tracks=[track for trace in traces for track in trace.tracks],
        names=names,
        labels=[labels[name] for name in names],
        categories=categories,
        track=shifted([trace.track for trace in traces], first_tracks),
        name=name,
        category=category,
        start_ps=shifted([trace.start_ps for trace in traces], shifts_ps),
        duration_ps=np.concatenate([trace.duration_ps for trace in traces]),
        self_ps=np.concatenate([trace.self_ps for trace in traces]),
        depth=depth,
        parent=parent,
        origin_ps=origin_ps,
        args=Args([file for trace in traces for file in trace.args.files]),
        notices=notices,
    )
    for trace, shift_ps, first, first_track in zip(
        traces, shifts_ps, first_ids, first_tracks, strict=False
    ):
        merged.crossed_tracks |= {track + first_track for track in trace.crossed_tracks}
        merged.counters += [replace(c, time_ps=c.time_ps + shift_ps) for c in trace.counters]
        merged.links += [Links(s.kind, s.source + first, s.target + first) for s in trace.links]
        merged.properties |= trace.properties
        merged.programs |= trace.programs
        notices.extend(trace.notices)
    return merged


def _recode(columns: list[tuple[list[str], Array]]) -> tuple[list[str], Array]:
    texts = Interner[str]()
    recoded = [np.array([texts[text] for text in own], np.int32)[code] for own, code in columns]
    return list(texts), np.concatenate(recoded)
