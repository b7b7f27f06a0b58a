"""A trace without some of its events."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .args import Args
from .arrays import Array, appended, position
from .model import Links, Trace


def without(trace: Trace, ids: Array) -> Trace:
    """The events must be nobody's parent. Times count from the first of those that are left."""
    is_kept = np.ones(len(trace), bool)
    is_kept[ids] = False
    kept = np.flatnonzero(is_kept)
    new_id = appended(np.where(is_kept, np.cumsum(is_kept) - 1, -1), -1)
    tracks = np.unique(trace.track[kept])
    shift_ps = int(trace.start_ps[kept].min())
    files = trace.args.files
    by_file = np.split(is_kept, np.cumsum([len(rows) for _, rows in files])[:-1])

    def kept_links(links: Links) -> Links:
        both = is_kept[links.source] & is_kept[links.target]
        return Links(links.kind, new_id[links.source[both]], new_id[links.target[both]])

    return replace(
        trace,
        tracks=[trace.tracks[track] for track in tracks.tolist()],
        track=position(tracks, trace.track[kept]).astype(trace.track.dtype),
        name=trace.name[kept],
        category=trace.category[kept],
        start_ps=trace.start_ps[kept] - shift_ps,
        duration_ps=trace.duration_ps[kept],
        self_ps=trace.self_ps[kept],
        depth=trace.depth[kept],
        parent=new_id[trace.parent[kept]].astype(trace.parent.dtype),
        origin_ps=trace.origin_ps + shift_ps,
        args=Args([(file, rows[own]) for (file, rows), own in zip(files, by_file, strict=True)]),
        crossed_tracks={i for i, track in enumerate(tracks) if track in trace.crossed_tracks},
        counters=[replace(each, time_ps=each.time_ps - shift_ps) for each in trace.counters],
        links=list(map(kept_links, trace.links)),
        windows={host: np.maximum(own - shift_ps, 0) for host, own in trace.windows.items()},
    )
