"""Which gradients a job's first backward passes compute, and which of them its optimizers use."""

from __future__ import annotations

import importlib
import math
import sys
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from .....execution.evidence import BackwardPass, Evidence, Table
from .....frameworks import pytorch
from .....frameworks.python import Function
from ....boundary import Around
from ..base import LOOKS, Inspector, free_host_bytes
from . import tensors

# What becomes of a gradient is known by then, unless many more batches make one update.
_FOLLOWED_PASSES = 3 * LOOKS
_LARGE, _MOST_NODES = 100, 20_000
_is_view, _is_product, _is_lookup = map(
    cache, (pytorch.VIEW_NODE, pytorch.PRODUCT_NODE, pytorch.LOOKUP_NODE)
)


@dataclass
class _Leaf:
    """A parameter, in one pass."""

    tensor: weakref.ref[Any]
    memory: int
    """An optimizer may hold an alias of it."""
    shape: tuple[int, ...]
    version: int
    is_cleared: bool = False
    """Whether its gradient went before anything had updated it."""
    is_updated: bool = False


@dataclass
class _Graph:
    """A copy of autograd's, which holds no tensor. Its nodes are numbered as they were found."""

    line: Function | None = None
    names: list[str] = field(default_factory=list)
    inputs: list[list[int]] = field(default_factory=list)
    order: dict[int, int] = field(default_factory=dict)
    """For each node but the leaves, its number in the forward pass."""
    leaves: dict[int, _Leaf] = field(default_factory=dict)
    needed: set[int] = field(default_factory=set)
    """Inputs whose gradient the job asked for, and Python functions, which may do anything."""
    lookups: dict[int, int] = field(default_factory=dict)
    """For each node that looks rows up and has a dense gradient, how many."""
    activation_bytes: int = 0
    products: int = 0
    float64_products: int = 0

    def is_like(self, other: _Graph) -> bool:
        """Then the loop has come round."""
        own, theirs = ([leaf.memory for leaf in each.leaves.values()] for each in (self, other))
        return own == theirs and self.names == other.names


def _copied(roots: list[Any]) -> _Graph | None:
    torch, graph = sys.modules["torch"], _Graph()
    nodes = list(dict.fromkeys(roots))
    numbers = {node: at for at, node in enumerate(nodes)}
    for at, node in enumerate(nodes):
        if at > _MOST_NODES:
            return None
        inputs = [each for each, _ in node.next_functions if each is not None]
        for each in inputs:
            if each not in numbers:
                numbers[each] = len(nodes)
                nodes.append(each)
        graph.names.append(name := node.name())
        graph.inputs.append([numbers[each] for each in inputs])
        if name != pytorch.STORES_GRADIENT:
            graph.order[at] = node._sequence_nr()
            is_python = isinstance(node, torch.autograd.function.BackwardCFunction)
            if is_python and name != pytorch.COMPILED_NODE:
                graph.needed.add(at)
            if not _is_view(name):
                # Older releases do not tell of a node's results, and a nested tensor has no shape.
                with suppress(AttributeError, RuntimeError):
                    _measure(graph, at, node, name)
        elif type(leaf := node.variable) is torch.nn.Parameter and tensors.is_plain(leaf):
            known = leaf.data_ptr(), tuple(leaf.shape), leaf._version
            graph.leaves[at] = _Leaf(weakref.ref(leaf), *known)
        else:
            graph.needed.add(at)
    return graph


def _measure(graph: _Graph, at: int, node: Any, name: str) -> None:
    result = node._input_metadata[0]
    size = math.prod(result.shape)
    graph.activation_bytes += size * result.dtype.itemsize
    if _is_product(name):
        graph.products += size
        graph.float64_products += size * (result.dtype == sys.modules["torch"].float64)
    elif _is_lookup(name) and not getattr(node, "_saved_sparse", False):
        graph.lookups[at] = math.prod(result.shape[:-1])
        # Reading what a checkpoint has saved would run the forward pass again.
        if "Bag" in name and node._raw_saved_indices.unpack_hook is None:
            graph.lookups[at] = node._saved_indices.numel()


class Gradients:
    def __init__(self, inspector: Inspector) -> None:
        self._inspector, self._hooks = inspector, ExitStack()
        self._graphs: list[_Graph] = []
        self._pending: list[_Leaf] = []
        self._passes, self._running = 0, list[_Graph | None]()
        self._last_copied = LOOKS
        self._optimizers = weakref.WeakSet[Any]()
        self._held, self._still = set[int](), set[int]()
        self._optimized: dict[int, int] = {}
        self._free_bytes: int | None = None
        self._knows_optimizers = True

    def hook(self, undo: ExitStack) -> None:
        inspector = self._inspector
        inspector.early.enter_context(self._hooks)
        inspector.patch(self._hooks, "torch.autograd:backward", self._going_back)
        # An optimizer may step seldom. And a window ends within its hooks, when none may go.
        register = importlib.import_module(
            "torch.optim.optimizer"
        ).register_optimizer_step_post_hook
        undo.callback(
            register(inspector.job.boundary.guarded(inspector.TASK, self._stepped)).remove
        )

    def unhook(self) -> None:
        """Updates may go unseen from now on."""
        self._knows_optimizers = False
        self._hooks.close()

    def _going_back(self, /, *args: Any, **kwargs: Any) -> Around:
        if self._running:
            # A reentrant checkpoint has a pass of its own for each part that it computes again.
            if (outer := self._running[0]) and (inner := self._copy(*args, **kwargs)):
                outer.activation_bytes += inner.activation_bytes
            return
        if not self._inspector.is_due:
            return
        self._passes += 1
        self._settle()
        # To copy a large graph again only to find it the same would take long.
        is_large = self._optimized and len(self._graphs[0].names) > _LARGE
        if is_large and self._graphs[0].line == self._inspector.settings.lines.here():
            self._last_copied = min(self._last_copied, self._passes - 1)
        graph = self._copy(*args, **kwargs) if self._passes <= self._last_copied else None
        if graph:
            if self._optimized and self._graphs and graph.is_like(self._graphs[0]):
                self._last_copied = self._passes
            self._graphs.append(graph)
            self._pending += graph.leaves.values()
        self._running.append(graph)
        try:
            yield
        finally:
            self._running.clear()
        if self._passes >= (_FOLLOWED_PASSES if self._pending else max(self._last_copied, 2)):
            self._pending = []
            self._hooks.close()

    def _copy(self, /, *args: Any, **kwargs: Any) -> _Graph | None:
        given = args[0] if args else kwargs["tensors"]
        losses = list(given) if type(given) in (tuple, list) else [given]
        if kwargs.get("inputs") is not None or len(args) > 5 or not tensors.is_running_plainly():
            return None
        if not all(tensors.is_plain(each) and each.grad_fn for each in losses):
            return None
        with tensors.unseen(self._inspector):
            if self._free_bytes is None:
                self._free_bytes = _free_bytes(losses[0].device)
            if graph := _copied([each.grad_fn for each in losses]):
                graph.line = self._inspector.settings.lines.here()
        return graph

    def _settle(self) -> None:
        """A pass begins. Each gradient of the earlier ones has been used, cleared, or neither."""
        with self._inspector.looking():
            left = []
            for leaf in self._pending:
                if (tensor := leaf.tensor()) is not None and not leaf.is_updated:
                    if tensor.grad is not None:
                        left.append(leaf)
                    else:
                        # The job may update it by hand.
                        is_changed = tensor._version != leaf.version
                        leaf.is_updated = is_changed and leaf.memory not in self._still
                        leaf.is_cleared = not leaf.is_updated
            self._pending = left

    def _stepped(self, optimizer: Any, *_: object) -> None:
        is_known = optimizer in self._optimizers and not self._pending
        if is_known or not self._graphs or not self._inspector.job.window.is_open:
            return
        with tensors.unseen(self._inspector):
            every = [each for group in optimizer.param_groups for each in group["params"]]
            held = _learning(optimizer.param_groups)
            self._knows_optimizers &= all(map(tensors.is_plain, every))
            if not self._knows_optimizers:
                self._pending = []
                return
            updated = {e.data_ptr(): e.numel() for e in held if e.grad is not None}
            for leaf in self._pending:
                leaf.is_updated |= leaf.memory in updated
            self._pending = [leaf for leaf in self._pending if not leaf.is_updated]
            if optimizer not in self._optimizers:
                self._optimizers.add(optimizer)
                self._held |= {each.data_ptr() for each in held}
                self._still |= {each.data_ptr() for each in every} - self._held
                self._optimized |= updated

    def report(self, evidence: Evidence) -> None:
        graphs = self._graphs
        if not graphs:
            return
        evidence.activation_bytes = max(each.activation_bytes for each in graphs)
        evidence.free_bytes = self._free_bytes
        if products := sum(each.products for each in graphs):
            evidence.float64_share = sum(each.float64_products for each in graphs) / products
        reached = {leaf.memory for graph in graphs for leaf in graph.leaves.values()}
        # Otherwise gradients get to the optimizer by some other way, as they do to master weights.
        is_known = self._knows_optimizers and self._passes > 1
        if is_known and self._optimized and self._optimized.keys() <= reached:
            found = {tuple(e.nodes): e for e in map(self._unused, graphs) if e}
            evidence.passes = list(found.values())
            evidence.tables, evidence.optimized = (
                list(self._tables()),
                sum(self._optimized.values()),
            )

    def _unused(self, graph: _Graph) -> BackwardPass | None:
        free = {at for at, leaf in graph.leaves.items() if not leaf.is_updated}
        unheld = {at for at in free if graph.leaves[at].memory not in self._held}
        unused = unheld | {at for at in free if graph.leaves[at].is_cleared}
        # A pass of which no optimizer gets anything is there for the job to read.
        if not unused or len(unused) == len(graph.leaves):
            return None
        order = sorted(graph.order, key=graph.order.__getitem__)
        for at in order:
            for found in (unused, unheld):
                if at not in graph.needed and found.issuperset(graph.inputs[at]):
                    found.add(at)

        sizes = {at: math.prod(leaf.shape) for at, leaf in graph.leaves.items()}

        def share(at: int) -> float:
            """A product has a gradient for each operand. Those of a GAN's critic are no mistake."""
            if at not in unused and graph.names[at] == pytorch.COMPILED_NODE:
                # It stands for a whole model, whose work goes roughly by its weights.
                own = {e: sizes[e] for e in graph.inputs[at] if e in sizes}
                return sum(own[e] for e in own.keys() & unused) / max(sum(own.values()), 1)
            if at in unused or not pytorch.PRODUCT_NODE(graph.names[at]):
                return float(at in unused)
            biases = {
                e for e in graph.inputs[at] if e in graph.leaves and len(graph.leaves[e].shape) < 2
            }
            operands = set(graph.inputs[at]) - biases
            return len(operands & unheld) / max(len(operands), 1)

        shares = list(map(share, order[::-1]))
        total = sum(size for at, size in sizes.items() if at in unused)
        return BackwardPass(
            [graph.names[at] for at in order[::-1]],
            shares,
            total,
            2 * sum(size for at, size in sizes.items() if at in unheld) < total,
            self._inspector.settings.lines.shown(graph.line),
        )

    def _tables(self) -> Iterator[Table]:
        """With the most lookups of any pass. One that is tied to a layer is dense anyway."""
        found, tied = dict[int, Table](), set[int]()
        for graph in self._graphs:
            lookups = dict.fromkeys(graph.leaves, 0)
            for at, inputs in enumerate(graph.inputs):
                for each in filter(lookups.__contains__, inputs):
                    lookups[each] += graph.lookups.get(at, 0)
                    tied |= set() if at in graph.lookups else {graph.leaves[each].memory}
            for at, count in lookups.items():
                if count and len((leaf := graph.leaves[at]).shape) == 2 and all(leaf.shape):
                    table = found.setdefault(leaf.memory, Table(leaf.shape[0], leaf.shape[1], 0))
                    table.lookups = max(table.lookups, count)
        return (e for memory, e in found.items() if memory in self._optimized.keys() - tied)


def _learning(groups: list[dict[str, Any]]) -> list[Any]:
    """A rate of 0 is one way to hold a group still. A schedule's own 0 is where all start from."""
    rates = [group.get("initial_lr", group.get("lr")) for group in groups]
    is_still = [isinstance(each, int | float) and each == 0 for each in rates]
    moving = [group for group, still in zip(groups, is_still, strict=True) if not still]
    return [each for group in moving or groups for each in group["params"]]


def _free_bytes(device: Any) -> int | None:
    cuda = sys.modules["torch"].cuda
    if device.type == "cuda":
        spare = cuda.memory_reserved(device) - cuda.max_memory_allocated(device)
        return max(int(cuda.mem_get_info(device)[0] + spare), 0)
    return free_host_bytes() if device.type == "cpu" else None
