"""An allocator is nearly full."""

from __future__ import annotations

from collections.abc import Iterator

from ...analysis.analyses import Analyses
from ...units import size
from .. import phrases
from ..finding import Finding

_NEARLY_FULL = 0.9


def find(analyses: Analyses, host: int) -> Iterator[Finding]:
    for each in analyses.allocators:
        if (
            each.host == host
            and each.capacity_bytes
            and each.peak_bytes > _NEARLY_FULL * each.capacity_bytes
        ):
            title = (
                f"Memory is nearly full: {each.name} peaks at {size(each.peak_bytes)} of "
                f"{size(each.capacity_bytes)}."
            )
            advice = phrases.advice(
                analyses,
                "A slightly larger batch may fail, and the allocator may already be slow. See what "
                "is live at the peak under Memory; recompute activations, or use 16 bits.",
                "torch.utils.checkpoint.checkpoint(block, x, use_reentrant=False)",
                "block = jax.checkpoint(block)",
                "block = tf.recompute_grad(block)",
            )
            peak = each.event[each.peak : each.peak + 1]
            yield Finding("memory", host, title, advice, 0.0, int(peak[0]), peak, least_speedup=0)
