"""The lines behind selected events and areas."""

from __future__ import annotations

import numpy as np

from ...profile import Profile
from ...report.tables.lines import Places
from ...trace.arrays import Array, codes, first_rows, groups, max_by, sum_by
from ...trace.frames import us
from ..protocol.blocks import CodeLine

_AREA_LINES = 4


def of_events(profile: Profile, ids: Array) -> tuple[Array, list[CodeLine]]:
    """Two rows of positions in a list of lines, or -1: what ran each event, and what wrote it."""
    found, lines, places = np.full((2, len(ids)), -1), list[CodeLine](), Places(profile)
    for host, at in groups(profile.trace.host_of(ids)):
        if not len(profile.attribution.owners.frames(host)) and not profile.trace.programs:
            continue
        own = profile.analyses.lines[host]
        line = np.stack(own.of_events(ids[at]))
        used = np.unique(line[line >= 0])
        found[:, at] = np.where(line >= 0, len(lines) + np.searchsorted(used, line), -1)
        lines += [CodeLine(**places.of(host, own.sources[each])) for each in used.tolist()]
    return found, lines


def of_event(profile: Profile, event: int) -> tuple[CodeLine | None, CodeLine | None]:
    at, lines = of_events(profile, np.array([event]))
    ran, written = (lines[each] if each >= 0 else None for each in at[:, 0])
    return ran, written


def of_area(profile: Profile, ids: Array, self_ps: Array) -> list[tuple[CodeLine, float]]:
    """Each with the most time that one track spends on it, since tracks repeat one another."""
    (line, _), lines = of_events(profile, ids)
    track, line, self_ps = (each[line >= 0] for each in (profile.trace.track[ids], line, self_ps))
    pair = codes(line, track)
    first = first_rows(pair)
    most_ps = max_by(line[first], sum_by(pair, self_ps, len(first)), len(lines), 0)
    order = np.argsort(-most_ps, kind="stable")[:_AREA_LINES]
    return [(lines[each], us(most_ps[each])) for each in order if most_ps[each]]
