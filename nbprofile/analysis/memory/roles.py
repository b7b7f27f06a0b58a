"""What each block is for, told by the part of training that makes it and the part that frees it."""

from __future__ import annotations

from collections import Counter
from enum import IntEnum

import numpy as np
import pandas as pd

from ...trace.arrays import Array, appended, codes, groups, ints
from .lifetimes import BEFORE
from .phases import Phase, Phases

# A tensor that is freed within this many allocations was an operand, and was not kept for later.
_BRIEF_ALLOCATIONS = 24
# The caching allocator leaves a remainder of up to this size on a block, and traces count it.
_REMAINDER_BYTES = 2**20


class Role(IntEnum):
    parameter = 0
    optimizer = 1
    gradient = 2
    activation = 3
    temporary = 4
    unknown = 5


def assign(blocks: pd.DataFrame, phases: Phases, failures: Array, failed_backward: Array) -> Array:
    """`failures` are readings, and `failed_backward` those of them in a backward pass."""
    born, died, size = (blocks[key].to_numpy() for key in ("born", "died", "bytes"))
    phase, passes, end = phases.phase, phases.passes, phases.count
    # The pass that a block is born in or, failing that, the first after its birth.
    number = np.searchsorted(passes.end_ps, born, "right")
    begins, ends = (appended(each, end)[number] for each in (passes.start_ps, passes.end_ps))
    has_pass, is_kept = number < len(passes), died == end
    at_failure = died > appended(failures, end)[np.searchsorted(failures, born, "right")]
    is_brief = np.searchsorted(born, died) - np.arange(len(born)) <= _BRIEF_ALLOCATIONS
    alike = codes(blocks["stack"].to_numpy(), size)
    # What one early step made and never freed is a library's workspace, or a cache.
    is_early = is_kept & (number < len(passes) - 1)
    recurs = pd.Series(number).groupby([alike, is_kept]).transform("nunique").to_numpy() > 1
    meets_pass = has_pass & (died > begins)
    update_end = appended(phases.updates.end_ps, end)[phases.updates.at(born)]
    is_forward, is_backward, is_old = phase == Phase.FORWARD, phase == Phase.BACKWARD, born < 0
    is_other = (phase == Phase.OTHER) | is_old
    lasts = is_backward & (died >= ends)
    # Unless they are zeroed in place, gradients come and go.
    renewed = size[lasts & ~is_kept].sum() > size[lasts & is_kept].sum()
    is_settled = (is_kept | at_failure) & ~meets_pass
    rules = [
        (lasts & np.isin(ends, failed_backward), Role.unknown),
        (lasts & is_early & renewed, Role.unknown),
        (lasts, Role.gradient),
        (is_backward, Role.temporary),
        ((phase == Phase.OPTIMIZER) & (died >= update_end), Role.optimizer),
        (phase == Phase.OPTIMIZER, Role.temporary),
        ((phase == Phase.SET_UP) & (meets_pass | is_settled | ~is_brief), Role.parameter),
        (is_old & np.isin(died, phases.zeroing), Role.gradient),
        ((is_forward | is_other) & meets_pass & (died < ends), Role.activation),
        (is_forward & meets_pass & is_early & ~recurs, Role.unknown),
        (is_forward & (meets_pass | is_settled | ~is_brief), Role.activation),
        (~is_old & (phase != Phase.ASIDE) & is_brief & ~meets_pass & ~is_settled, Role.temporary),
    ]
    role: Array = np.select([test for test, _ in rules], [each for _, each in rules], Role.unknown)
    # A pass that was cut short made what earlier ones did.
    cut = np.flatnonzero(rules[0][0])
    earlier = np.flatnonzero(is_backward & (role != Role.unknown))
    known = pd.Series(role[earlier]).groupby(alike[earlier]).agg(["min", "max"])
    agreed = known["min"][known["min"] == known["max"]]
    role[cut] = agreed.reindex(alike[cut], fill_value=Role.unknown).to_numpy()
    return role


def with_model(
    blocks: pd.DataFrame, phases: Phases, has_two_moments: bool, counts_all: bool
) -> pd.DataFrame:
    """Find the parameters, and the optimizer's state, among blocks that no stack explains.

    Each gradient has a parameter of its size that was there before it, and Adam keeps two more.
    `counts_all` says whether the readings take in all that is older than the recording.
    """
    born, died, size = (blocks[key].to_numpy() for key in ("born", "died", "bytes"))
    role, passes = blocks["role"].to_numpy().copy(), phases.passes
    gradients = np.flatnonzero((role == Role.gradient) & (born >= 0))
    if not len(gradients):
        return blocks
    fullest = max((at for _, at in groups(passes.at(born[gradients]))), key=len)
    sizes = size[gradients[fullest]]
    is_lump = ((blocks["note"] == BEFORE) & (blocks["event"] < 0)).to_numpy()
    is_early = (born < passes.start_ps[0]) & ~is_lump & (phases.phase != Phase.FORWARD)
    lasting = np.flatnonzero(is_early & (died >= passes.end_ps[-1]))
    # An optimizer that makes its state anew in each step frees the old there.
    replaced = np.flatnonzero(is_early & (phases.updates.at(died) >= 0))
    missing = {}
    for wanted, copies in ((Role.parameter, 1), (Role.optimizer, 2 * has_two_moments)):
        needed = copies * int(sizes.sum())
        pool = pd.unique(appended(lasting[np.argsort(-died[lasting], kind="stable")], replaced))
        pool, known = pool[role[pool] == Role.unknown], size[role == wanted]
        if known.sum() >= needed / 10:
            if wanted == Role.parameter:
                # One that the user's own `__init__` makes on the device has no telling frame.
                rest = Counter(sizes.tolist()) - Counter(known.tolist())
                role[pool[_matching(size[pool], ints([*rest.elements()]), 0)]] = wanted
            continue
        chosen = pool[_matching(size[pool], np.tile(sizes, copies), _REMAINDER_BYTES)]
        if size[chosen].sum() >= needed / 2:
            role[chosen] = wanted
        elif counts_all:
            missing[wanted] = needed
    if (role == Role.optimizer).any():
        role[replaced[role[replaced] == Role.unknown]] = Role.optimizer
    return _split(blocks.assign(role=role), is_lump, missing)


def _matching(have: Array, wanted: Array, slack_bytes: int) -> Array:
    """The positions of one block for each wanted size, the first that fit."""
    left, found, spare = Counter(wanted.tolist()), list[int](), list[int]()
    for at, size in enumerate(have.tolist()):
        (found if left[size] > 0 else spare).append(at)
        left[size] -= 1
    large = {size: count for size, count in left.items() if count > 0 and size > _REMAINDER_BYTES}
    for at in spare if large else ():
        near = (s for s, count in large.items() if count and abs(s - have[at]) <= slack_bytes)
        if (size := next(near, None)) is not None:
            large[size] -= 1
            found.append(at)
    return ints(found)


def _split(blocks: pd.DataFrame, is_lump: Array, shares: dict[Role, int]) -> pd.DataFrame:
    """A trace has one figure for all that is older than it, in which these must be."""
    lump, parts = blocks[is_lump], []
    for role, size in shares.items():
        if len(lump) and lump["bytes"].iloc[0] >= size:
            parts.append(lump.assign(bytes=size, role=int(role)))
            lump = lump.assign(bytes=lump["bytes"] - size)
        else:
            break
    found = pd.concat([*parts, lump, blocks[~is_lump]], ignore_index=True)
    return found[found["bytes"] > 0].reset_index(drop=True)
