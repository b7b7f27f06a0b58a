"""Python's collections: those that it sets off by itself, and those that the job asks for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ....attribution.activities import LONE_SHARE, Activities
from ....attribution.code.source_code import Source
from ....attribution.ledger import Ledger
from ....attribution.over_time.block import Block, Names
from ....attribution.recurrence import Recurrence
from ....execution.graph.replay import Change
from ....frameworks import python, recorders
from ....trace.arrays import ints
from ...claim import Claim, Outside, Sight
from ...thresholds import CURABLE_SHARE


class Collections(NamedTuple):
    are_explicit: bool
    recurrence: Recurrence


def find(activities: Activities, ledger: Ledger, taken: Change) -> Iterator[Claim[Collections]]:
    loop, block = activities.loop, activities.block
    lines, found = loop.execution.lines, []
    for are_explicit, ids in enumerate(activities.pauses.collections):
        own, is_lone = activities.collections[are_explicit]
        if len(own):
            culprit = loop.owners.culprit(lines.on_loop(lines.event, loop.host), own)
            source = loop.owners.source(culprit.longest) if culprit else Source()
            evidence = Collections(bool(are_explicit), loop.recurrence(own))
            sight, cure = Sight(loop.longest(ids), ids), Change({loop.host: own})
            claim = Claim(evidence, sight, source, cure, key=str(are_explicit))
            if is_lone:
                share = ledger.left_out_share((own.at(ledger.start_ps) >= 0) & ~ledger.is_hidden)
                claim = replace(claim, outside=Outside(share, 1, True))
                found += [claim] if share > CURABLE_SHARE else []
            else:
                found.append(claim)
    # Those that are a slow line's to answer for are told with that line.
    if block and block.outlasts_trace and not len(activities.collecting_for_tasks):
        yield from _of_block(block, found)
    else:
        yield from found


def _of_block(block: Block, traced: list[Claim[Collections]]) -> Iterator[Claim[Collections]]:
    """Full collections are rare, so a few traced steps have too many of them or none."""
    by_step_ps = block.history.gc_ps
    share, own_ps = block.share(by_step_ps), by_step_ps[block.rows]
    if share < CURABLE_SHARE or own_ps.max() > LONE_SHARE * own_ps.sum():
        return
    inclusive = Counter[Names]()
    worst = np.sort(block.rows[np.argsort(-own_ps)[:50]])
    for names, took_ps in block.inclusive(worst).items():
        if names[-1] == recorders.AUTOMATIC_COLLECTION or python.GARBAGE_COLLECTION(names[-1]):
            inclusive.update({names[:-1]: took_ps, names: took_ps})
    source, callee = block.culprit(inclusive)
    evidence = Collections(
        callee not in ("", recorders.AUTOMATIC_COLLECTION), Recurrence(by_step_ps[block.rows])
    )
    alike = (each for each in traced if each.evidence.are_explicit == evidence.are_explicit)
    claim = next(alike, Claim(evidence, Sight(-1, ints())))
    yield Claim(evidence, claim.sight, source, claim.cure, outside=Outside.saving(share))
