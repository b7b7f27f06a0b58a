"""Much of each batch is padding, on which the model computes as it does on data."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ....analysis import settings
from ....attribution.code.source_code import Source
from ....execution.evidence import Batch
from ....frameworks import pytorch
from ....frameworks.settings import FIXED_LENGTH
from ....hlo.model import Instruction
from ... import thresholds
from ...claim import Claim
from .work import ModelWork


class Padded(NamedTuple):
    share: float
    width: float
    longest: float
    mean: float
    """Of a sequence's length. The others are means too, over the batches."""
    needs_buckets: bool
    """Padded only to its longest sequence, a batch would still be mostly padding."""


def find(work: ModelWork) -> Iterator[Claim[Padded]]:
    trace, batches = work.trace, work.evidence.batches
    if not batches or len(work.execution.threads.calls(pytorch.DROPS_PADDING, work.host)):
        return
    rows = sum(each.rows for each in batches)
    width = sum(each.rows * each.width for each in batches) / rows
    longest = sum(each.rows * each.longest for each in batches) / rows
    mean = sum(each.real for each in batches) / rows
    needs_buckets = 1 - mean / longest > thresholds.RAGGED_SHARE
    length = min((thresholds.BUCKET_SLACK * mean if needs_buckets else longest) / width, 1)

    def in_any(test: Callable[[Batch, tuple[int, ...]], bool], instruction: Instruction) -> bool:
        shapes = (e for each in (instruction, *instruction.operands) for e in each.shape.arrays())
        return any(test(batch, shape.dims) for shape in shapes for batch in batches)

    share = work.by_instruction(partial(in_any, Batch.is_held_in), work.evidence.padded_share)
    share *= ~work.is_updating(work.ops)
    is_squared = work.by_instruction(partial(in_any, Batch.is_squared_in)) > 0
    power = np.where(is_squared | trace.is_named(work.ops, pytorch.ATTENTION_SCORES), 2, 1)
    kept = 1 - share * (1 - length**power)
    if (kept < 1).any():
        yield work.claim(
            Padded(1 - mean / width, width, longest, mean, needs_buckets),
            work.ops[kept < 1],
            # A recurrent layer makes its calls for each position, so those go too.
            work.cheaper(work.ops, kept, are_fewer=work.evidence.is_recurrent),
            _source(work),
        )


def _source(work: ModelWork) -> Source:
    """Where the length is set, or else where the model is given the batch."""
    noted = work.set_at(FIXED_LENGTH), settings.line(work.trace, work.evidence.mask_source)
    found = next((each for each in noted if each.file), Source())
    forward = work.steady(work.loop.learnt_from)
    if found.file or not len(forward):
        return found
    return work.loop.owners.models_caller(work.host, forward)
