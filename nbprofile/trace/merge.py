"""Several files' traces as one, on one clock, and some hosts of a trace alone."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from .args import Args, Column
from .arrays import Array, Interner, ints
from .model import MAX_TIME_PS, Counter, Links, Trace, Track
from .notices import Notices


def rename(trace: Trace, hosts: list[str]) -> Trace:
    """The trace with a new name for each of its hosts."""
    if trace.hosts == hosts:
        return trace
    new = dict(zip(trace.hosts, hosts, strict=True))
    return replace(
        trace,
        tracks=[replace(track, host=new[track.host]) for track in trace.tracks],
        counters=[replace(counter, host=new[counter.host]) for counter in trace.counters],
        properties={(new[h], p): said for (h, p), said in trace.properties.items() if h in new},
        windows={new[host]: bounds for host, bounds in trace.windows.items()},
    )


def merge(traces: list[Trace]) -> Trace:
    """Join the traces of different hosts, keeping their order."""
    if len(traces) == 1:
        return traces[0]
    notices = Notices()
    origin_ps, shifts_ps = _one_clock(traces, notices)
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
        merged.windows |= {host: bounds + shift_ps for host, bounds in trace.windows.items()}
        merged.programs |= trace.programs
        notices.extend(trace.notices)
    return merged


def _one_clock(traces: list[Trace], notices: Notices) -> tuple[int, list[int]]:
    """The origin that the traces share, and how much later each one starts."""
    origin_ps = min(trace.origin_ps for trace in traces)
    shifts_ps = [trace.origin_ps - origin_ps for trace in traces]
    if max(shifts_ps) <= MAX_TIME_PS:
        return origin_ps, shifts_ps
    notices.add(
        "unrelated_clocks",
        len(traces),
        "The files' clocks are weeks apart, so they share no time axis. Each starts at 0.",
    )
    return origin_ps, [0] * len(traces)


def join_windows(windows: list[Trace]) -> Trace:
    """Join a host's recordings, given in time order. A thread that is in several is one track."""
    if len(windows) == 1:
        return windows[0]
    merged = merge(windows)
    starts_ps = ints(_one_clock(windows, Notices())[1])
    ends_ps = starts_ps + [window.span_ps for window in windows]
    tracks = sorted(dict.fromkeys(merged.tracks), key=lambda each: merged.hosts.index(each.host))
    joined = _on_tracks(merged, tracks)
    if (starts_ps[1:] < ends_ps[:-1]).any():
        joined.crossed_tracks = set(range(len(tracks)))
    # An event that lingers, or that has a wrong time, must not make two windows overlap.
    bounds = np.maximum.accumulate(np.column_stack([starts_ps, ends_ps]).ravel()).reshape(-1, 2)
    joined.windows = dict.fromkeys(joined.hosts, bounds)
    series: dict[tuple[str, str, str], list[Counter]] = {}
    for counter in merged.counters:
        series.setdefault((counter.host, counter.process, counter.name), []).append(counter)
    joined.counters = list(map(_one_series, series.values()))
    return joined


def _one_series(parts: list[Counter]) -> Counter:
    time_ps = np.concatenate([part.time_ps for part in parts])
    order = np.argsort(time_ps, kind="stable")
    value = np.concatenate([part.value for part in parts])
    return replace(parts[0], time_ps=time_ps[order], value=value[order])


def select(trace: Trace, hosts: Collection[str]) -> Trace:
    """Only these hosts, on a clock that starts with their first event."""
    if set(trace.hosts) <= set(hosts):
        return trace
    part = _on_tracks(trace, [track for track in trace.tracks if track.host in hosts])
    counters = [counter for counter in trace.counters if counter.host in hosts]
    first_ps = int(part.start_ps.min()) if len(part) else 0
    return replace(
        part,
        start_ps=part.start_ps - first_ps,
        origin_ps=trace.origin_ps + first_ps,
        counters=[replace(counter, time_ps=counter.time_ps - first_ps) for counter in counters],
        properties={key: said for key, said in trace.properties.items() if key[0] in hosts},
        windows={host: own - first_ps for host, own in trace.windows.items() if host in hosts},
    )


def _on_tracks(trace: Trace, tracks: list[Track]) -> Trace:
    """The events whose track equals one of `tracks`, renumbered in that order."""
    number = {track: i for i, track in enumerate(tracks)}
    new_track = np.array([number.get(track, -1) for track in trace.tracks], np.int32)
    track = new_track[trace.track]
    ids = np.flatnonzero(track >= 0)
    ids = ids[np.lexsort((trace.start_ps[ids], track[ids]))]
    # The extra last entry is where a parent of -1 points.
    new_id = np.full(len(trace) + 1, -1, trace.parent.dtype)
    new_id[ids] = np.arange(len(ids))
    links = [
        Links(each.kind, new_id[each.source[kept]], new_id[each.target[kept]])
        for each in trace.links
        for kept in [(new_id[each.source] >= 0) & (new_id[each.target] >= 0)]
    ]
    return replace(
        trace,
        tracks=tracks,
        track=track[ids],
        name=trace.name[ids],
        category=trace.category[ids],
        start_ps=trace.start_ps[ids],
        duration_ps=trace.duration_ps[ids],
        self_ps=trace.self_ps[ids],
        depth=trace.depth[ids],
        parent=new_id[trace.parent[ids]],
        args=Args([(_Decoder(trace.args), ids)]),
        crossed_tracks={int(new_track[old]) for old in trace.crossed_tracks} - {-1},
        links=links,
    )


@dataclass
class _Decoder:
    """Another trace's arguments, with its event ids as the rows."""

    args: Args

    def may_have(self, key: str) -> bool:
        return self.args.may_have(key)

    def decode(self, rows: Array, keys: Collection[str] | None) -> dict[str, Column]:
        return self.args.get(rows, None if keys is None else list(keys))


def _recode(columns: list[tuple[list[str], Array]]) -> tuple[list[str], Array]:
    texts = Interner[str]()
    recoded = [np.array([texts[text] for text in own], np.int32)[code] for own, code in columns]
    return list(texts), np.concatenate(recoded)
