"""Every rule, in the order in which they claim the ledger's rows: the most specific first."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple

from ..analysis.analyses import Analyses
from ..analysis.memory import Usage
from ..execution import evidence
from ..execution.graph.replay import Change
from .claim import Claim
from .rules import (
    allocator,
    collective,
    compilation,
    copy,
    host,
    idle,
    input,
    launch,
    memory,
    op,
    straggler,
    synchronisation,
)
from .rules.kernels import alignment, attention, fusion, layout, optimizer, precision
from .rules.over_time import contention, garbage_collection, growth, stall
from .rules.waste import debugging, gradients, kv_cache, numbers, padding, recomputation
from .rules.waste.work import ModelWork

Claims = Iterable[Claim[object]]


class Rule(NamedTuple):
    kind: str
    side: Literal["host", "kernels", "device", "ranks", "memory"]
    """What holds the job up. A fault of the host's leaves the device idle."""
    find: Callable[[Analyses, int, Change], Claims]
    """Takes a host, and what earlier findings have claimed."""
    is_idealised: bool = False
    """Its cure is replayed as perfect, so nothing can be said of what would come after it."""


def _of_loop(find: Callable[..., Claims]) -> Callable[[Analyses, int, Change], Claims]:
    return lambda a, at, taken: find(a.attribution.activities[at], a.attribution.ledgers[at], taken)


def _of_kernels(find: Callable[..., Claims]) -> Callable[[Analyses, int, Change], Claims]:
    return lambda a, at, _: find(a.kernel_sequences[at], a.origins)


def _of_work(
    find: Callable[[ModelWork], Claims], on_cpu: bool | None = None
) -> Callable[[Analyses, int, Change], Claims]:
    def of_host(analyses: Analyses, at: int, _: Change) -> Claims:
        applies = on_cpu in (None, analyses.execution.work.computes_on_cpu(at))
        return find(ModelWork(analyses, at)) if applies else ()

    return of_host


def _shapes(analyses: Analyses, host: int) -> list[list[int]]:
    return evidence.of_host(analyses.trace, host).input_shapes


def _of_memory(find: Callable[[Usage], Claims]) -> Callable[[Analyses, int, Change], Claims]:
    def of_host(analyses: Analyses, at: int, _: Change) -> Iterator[Claim[object]]:
        for usage in analyses.usages:
            yield from find(usage) if usage.allocator.host == at else ()

    return of_host


# Within one group the claim with most to gain goes first.
GROUPS: tuple[tuple[Rule, ...], ...] = (
    (
        Rule("out_of_memory", "memory", _of_memory(memory.failure)),
        Rule("fragmentation", "memory", _of_memory(memory.fragmentation)),
        Rule("leak", "memory", _of_memory(memory.leak)),
        Rule("memory", "memory", _of_memory(memory.nearly_full)),
    ),
    (Rule("straggler", "ranks", lambda a, at, _: straggler.find(a.ranks, a.inputs, at)),),
    (Rule("compilation", "host", _of_loop(compilation.find)),),
    (Rule("host", "host", _of_loop(host.first_use)),),
    (Rule("contention", "host", _of_loop(contention.for_gil)),),
    (Rule("contention", "host", _of_loop(contention.for_core)),),
    (Rule("garbage_collection", "host", _of_loop(garbage_collection.find)),),
    (Rule("input", "host", lambda a, at, _: input.find(a.inputs, a.attribution.owners, at)),),
    (
        Rule(
            "attention",
            "device",
            lambda a, at, _: kv_cache.find(a.attribution.activities[at], a.costs, _shapes(a, at)),
        ),
    ),
    (Rule("growth", "host", _of_loop(growth.find)),),
    tuple(Rule("debugging", "host", _of_work(each)) for each in debugging.RULES),
    (
        Rule("gradients", "device", _of_work(gradients.unused)),
        Rule("gradients", "device", _of_work(gradients.dense_update)),
        Rule("recomputation", "device", _of_work(recomputation.find)),
    ),
    (Rule("allocator", "host", _of_loop(allocator.find)),),
    (Rule("synchronisation", "host", _of_loop(synchronisation.reading_loops), True),),
    (Rule("host", "host", _of_loop(host.named)),),
    (
        Rule("collective", "ranks", lambda a, at, _: collective.find(a.ranks, at)),
        Rule("copy", "device", _of_loop(copy.find)),
    ),
    (Rule("synchronisation", "host", _of_loop(synchronisation.waits), True),),
    (Rule("host", "host", _of_loop(host.unnamed)),),
    (Rule("host", "host", lambda a, at, taken: stall.find(a.attribution.activities, at, taken)),),
    (
        # A kernel is claimed whole, so on a device these vie with the other cures of kernels.
        Rule("padding", "device", _of_work(padding.find, on_cpu=True)),
        Rule("precision", "device", _of_work(numbers.float64, on_cpu=True)),
    ),
    (
        Rule(
            "optimizer",
            "host",
            lambda a, at, _: optimizer.find(
                a.attribution.ledgers[at], lambda: a.kernel_sequences[at], a.origins
            ),
        ),
    ),
    (
        Rule("gradients", "device", _of_work(gradients.unused_graph)),
        Rule(
            "launch",
            "host",
            lambda a, at, taken: launch.find(
                a.attribution.activities[at], lambda: a.kernel_sequences[at], _shapes(a, at), taken
            ),
            True,
        ),
    ),
    (
        Rule("precision", "kernels", _of_kernels(precision.find)),
        Rule("precision", "kernels", _of_work(numbers.float64, on_cpu=False)),
        Rule("precision", "device", _of_work(numbers.subnormals)),
        Rule("padding", "kernels", _of_work(padding.find, on_cpu=False)),
        Rule("attention", "kernels", _of_kernels(attention.find)),
        Rule("alignment", "kernels", _of_kernels(alignment.find)),
        Rule("layout", "kernels", _of_kernels(layout.find)),
        Rule("fusion", "kernels", _of_kernels(fusion.find)),
    ),
    (
        Rule(
            "op",
            "device",
            lambda a, at, taken: op.find(a.attribution.activities[at], a.costs, taken),
        ),
    ),
    (Rule("idle", "device", _of_loop(idle.unused_gpu)),),
    (Rule("host", "host", _of_loop(host.leading_line)),),
)

# For a device that is idle when all of those have spoken.
LEFT_OVER = (
    Rule("host", "host", _of_loop(idle.by_owner)),
    Rule("idle", "host", _of_loop(idle.in_queues)),
)
