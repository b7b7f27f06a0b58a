"""What is amiss between the ranks: they disagree, hang, or have other clocks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ... import units
from ...frameworks.hardware.collectives import Collective
from ...trace.arrays import Array, excluding, ints, joined
from ...trace.frames import us
from ...trace.model import PS_PER_US
from ...trace.notices import Notices
from .matching import Matching

# A collective is stuck if it lasts this long, and this many times as long as the others do.
_STUCK_PS, _STUCK_TIMES = 10_000 * PS_PER_US, 5


class Hang(NamedTuple):
    hosts: list[int]
    """Those that never come."""
    rows: Array
    """The parts that wait for them."""


def hang(matching: Matching) -> Hang | None:
    """The first collective that a rank stays away from for good, while the others wait in it."""
    duration_ps = matching.duration_ps
    found: dict[int, list[int]] = {}
    # The first also waits for each rank's profiler to start.
    first = matching.collective[matching.is_matched].min(initial=matching.count)
    matched_ps = duration_ps[matching.is_matched & (matching.collective != first)]
    usual_ps = np.quantile(matched_ps, 0.95) if len(matched_ps) else np.inf
    last_ps = np.zeros(len(matching.ranks), np.int64)
    np.maximum.at(last_ps, matching.parts["host"], matching.start_ps)
    for host, rows, own in matching.absences:
        is_last = matching.start_ps[rows] >= last_ps[matching.parts["host"][rows]]
        # With nothing to compare it with, it must at least be the end of the job.
        is_stuck = duration_ps[rows] > np.where(
            is_last & (usual_ps == np.inf), 100 * _STUCK_PS, max(_STUCK_TIMES * usual_ps, _STUCK_PS)
        )
        is_stuck &= matching.end_ps[rows] > matching.end_ps[own].max(initial=0)
        for row in rows[is_stuck & (matching.parts["host"][rows] != host)].tolist():
            found.setdefault(int(matching.collective[row]), []).append(host)
    if not found:
        return None
    return Hang(sorted(set(found[min(found)])), np.flatnonzero(matching.collective == min(found)))


def hang_in_words(matching: Matching, found: Hang, hosts: Sequence[str]) -> str:
    """What follows the names of the ranks."""
    kind = Collective(matching.parts["kind"][found.rows[0]]).name.replace("other", "collective")
    waiting = [hosts[each] for each in np.unique(matching.parts["host"][found.rows]).tolist()]
    join = "joins" if len(found.hosts) == 1 else "join"
    wait = "waits" if len(waiting) == 1 else "wait"
    longest = units.duration(us(matching.duration_ps[found.rows].max()))
    return f"never {join} the {kind} in which {units.listed(waiting)} {wait} for {longest}"


def notices(matching: Matching, hosts: Sequence[str]) -> Notices:
    found = Notices()
    shifted = np.flatnonzero(matching.offset_ps)
    shifted = shifted[np.argsort(-np.abs(matching.offset_ps[shifted]), kind="stable")]
    errors = [
        f"{hosts[host]} was {units.duration(us(abs(ps)))} {'ahead' if ps > 0 else 'behind'}"
        for host, ps in zip(shifted.tolist(), matching.offset_ps[shifted].tolist(), strict=True)
    ]
    found.add(
        "clock_offset",
        len(shifted),
        "Hosts' clocks disagreed, as the ends of their collectives show, and were set right: "
        f"{units.listed(errors)}.",
    )
    stuck = hang(matching)
    if stuck:
        names = units.listed([hosts[each] for each in stuck.hosts])
        found.add(
            "collective_hang",
            len(stuck.hosts),
            f"{names} {hang_in_words(matching, stuck, hosts)}. That is what a hang looks like.",
        )
    waiting = stuck.rows if stuck else ints()
    odd = [(host, excluding(rows, waiting)) for host, rows, _ in matching.absences]
    odd = [(host, rows[~matching.is_matched[rows]]) for host, rows in odd]
    differing = [hosts[host] for host in sorted({host for host, rows in odd if len(rows)})]
    found.add(
        "unmatched_collectives",
        len(np.unique(matching.collective[joined([rows for _, rows in odd])])),
        f"The ranks' collectives disagree, in number, kind, size or time, on "
        f"{units.listed(differing)}. Those without a partner on every rank are not split into "
        "waiting and transfer. Check that the files are of the same steps of one job, and that "
        "all ranks make the same calls.",
    )
    # With one device's file alone, there was nothing to match.
    has_peers = len(hosts) > 1 or matching.parts["device"].any()
    uncertain = int(matching.is_uncertain.sum()) if has_peers else 0
    found.add(
        "unmatched_collectives",
        uncertain,
        "The files do not say which ranks shared some collectives, and their times leave a choice. "
        "They are not split into waiting and transfer, so a late rank may go unseen. With Gloo, "
        "load every rank, record shapes, and make only the groups that are used, before recording.",
    )
    return found
