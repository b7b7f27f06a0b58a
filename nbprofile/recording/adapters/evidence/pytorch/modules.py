"""What goes into a model's modules in its first calls: shapes, dtypes, padding and subnormals."""

from __future__ import annotations

import math
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from time import perf_counter_ns
from typing import Any, NamedTuple

import numpy as np

from .....execution.evidence import Batch, Evidence, Subnormals
from .....frameworks.python import Function
from ....boundary import Around
from .. import padding, page_faults
from ..base import LOOKS, Inspector
from . import subnormals, tensors

# The arguments in which PyTorch and Transformers take a mask, and whether it is set on padding.
_MASKS = {"attention_mask": False} | {
    f"{each}key_padding_mask": True for each in ("", "src_", "tgt_")
}
_MOST_CALLS, _MOST_BATCHES, _MOST_SAMPLED, _MOST_TIMED = 20_000, 32, 128, 8
# A layer with fewer multiplications than this takes no longer than it would to sample it.
_LEAST_WORK = 2**21
# The values of the largest block that the C library uses again, and a bound on what that saves.
_LARGEST_REUSED, _MOST_FRESH = 2**23, 0.6
_ORIGINAL = "unpatched_nn_module_call_impl"
_Later = Callable[[], Batch | None]


class _Layer(NamedTuple):
    work: int
    samples: list[subnormals.Sample]
    line: Function | None


class Modules:
    def __init__(self, inspector: Inspector) -> None:
        self._inspector, self._hooks = inspector, ExitStack()
        self._depth = self._all_calls = 0
        self._calls, self._has_weights = Counter[int](), dict[int, bool]()
        self._inputs: list[tuple[str, list[int]]] = []
        # Multiplications, by the shape of a layer's input.
        self._work, self._float64_work = Counter[tuple[int, ...]](), 0
        self._float64_weights = 0.0
        self._masked, self._unmasked = list[_Later](), list[_Later]()
        self._has_mask = False
        self._mask_line: Function | None = None
        self._samples: list[_Layer] = []
        self._faults_per_ns: dict[int, list[float]] = {}
        self._cells_work, self._is_recurrent = 0, False

    def hook(self) -> None:
        """A global hook gets no keyword arguments, and makes compiled modules warn."""
        self._inspector.early.enter_context(self._hooks)
        module = sys.modules["torch"].nn.Module
        original = module._call_impl
        self._inspector.patch(self._hooks, "torch.nn:Module._call_impl", self._calling)
        self._hooks.callback(_correct_the_compiler, module._call_impl, original)

    def unhook(self) -> None:
        self._hooks.close()

    def look_from_outside(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """At a compiled module or, with None, a function. Its layers' calls cannot be seen."""
        given = list(_tensors([args, kwargs]))
        with tensors.unseen(self._inspector):
            self._enter_model(module, given)
            weights = list(_tensors(module.parameters())) if module is not None else []
        self._note_masks(kwargs)
        # Labels, which are often blanked where the inputs are not, come after them.
        for each in [e for e in given if e.ndim == 2 and not e.is_floating_point()][:1]:
            self._note_ids(each, None)
        if weights and not self._work:
            wide = sum(e.numel() for e in weights if e.dtype == sys.modules["torch"].float64)
            self._float64_weights = wide / max(sum(each.numel() for each in weights), 1)

    def _calling(self, module: Any, /, *args: Any, **kwargs: Any) -> Around:
        # A checkpoint calls modules again in the backward pass.
        if not self._inspector.is_due or sys.modules["torch"]._C._current_graph_task_id() >= 0:
            return
        self._all_calls += 1
        if self._depth or self._is_model(module):
            self._calls[id(module)] += 1
            if not self._depth and self._calls[id(module)] > LOOKS:
                self._all_calls = _MOST_CALLS
            elif tensors.is_running_plainly():
                self._look(module, args, kwargs)
            self._depth += 1
            start = None if self._depth > 1 else (page_faults.count(), perf_counter_ns())
            try:
                yield
            finally:
                self._depth -= 1
            if start and sys.modules["torch"].is_grad_enabled():
                rate = (page_faults.count() - start[0]) / max(perf_counter_ns() - start[1], 1)
                self._faults_per_ns.setdefault(id(module), []).append(rate)
        if self._all_calls >= _MOST_CALLS:
            self._hooks.close()

    def _is_model(self, module: Any) -> bool:
        """Losses and a dataset's transforms are modules too."""
        if id(module) not in self._has_weights:
            inner = sys.modules["torch"].nn.Module.modules(module)
            self._has_weights[id(module)] = any(each._parameters for each in inner)
        return self._has_weights[id(module)]

    def _look(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if not self._depth:
            with tensors.unseen(self._inspector):
                self._enter_model(module, list(_tensors([args, kwargs])))
        self._note_masks(kwargs)
        given: Any = args[0] if args else kwargs.get("query")
        if not (module._parameters and tensors.is_plain(given) and given.numel()):
            return
        if isinstance(module, sys.modules["torch"].nn.Embedding):
            self._note_ids(given, module.padding_idx)
        elif given.is_floating_point():
            self._note_layer(module, given)

    def _enter_model(self, module: Any, given: list[Any]) -> None:
        self._has_mask = False
        self._line()
        if len(self._inputs) < _MOST_BATCHES:
            self._inputs += [(type(module).__name__, list(each.shape)) for each in given[:1]]
        for each in given if len(self._unmasked) < _MOST_BATCHES else ():
            if each.ndim == 3 and each.is_floating_point():
                self._note_frames(padding.empty_frames(tensors.view(each)))

    def _note_ids(self, given: Any, filler: int | None) -> None:
        if _may_be_batch(given) and not self._has_mask and len(self._unmasked) < _MOST_BATCHES:
            with tensors.unseen(self._inspector):
                ids = tensors.copy(given)
            self._unmasked.append(lambda: padding.of_ids(tensors.read(ids), filler))

    def _note_masks(self, kwargs: dict[str, Any]) -> None:
        if kwargs and not self._has_mask:
            for name in kwargs.keys() & _MASKS.keys():
                self._note_mask(kwargs[name], _MASKS[name])

    def _note_frames(self, empty: list[Any]) -> None:
        self._unmasked.append(lambda: padding.of_frames(map(tensors.read, empty)))

    def _note_mask(self, mask: Any, is_set_on_padding: bool) -> None:
        if tensors.is_plain(mask) and _may_be_batch(mask) and len(self._masked) < _MOST_BATCHES:
            with tensors.unseen(self._inspector):
                values, self._has_mask = tensors.copy(mask), True
                self._mask_line = self._mask_line or self._line()

            def batch() -> Batch | None:
                found = tensors.read(values)
                # A mask that is added to the scores is zero on the data, whatever it is called.
                is_set = is_set_on_padding or found.min() < 0
                return padding.of_mask((found != 0) == is_set)

            self._masked.append(batch)

    def _note_layer(self, module: Any, given: Any) -> None:
        weights = [e for e in module._parameters.values() if tensors.is_plain(e) and e.ndim > 1]
        if not weights or given.ndim < 2:
            return
        # Each weight is used once for each position. A convolution has its channels first.
        features = given.shape[1 if weights[0].ndim > 2 else -1]
        work = sum(each.numel() for each in weights) * (given.numel() // features)
        self._work[tuple(given.shape)] += work
        nn = sys.modules["torch"].nn
        self._cells_work += work * isinstance(module, nn.RNNCellBase)
        self._is_recurrent |= isinstance(module, nn.RNNCellBase | nn.RNNBase)
        self._float64_work += work * (given.dtype == sys.modules["torch"].float64)
        is_new = self._calls[id(module)] == 1 and len(self._samples) < _MOST_SAMPLED
        if is_new and work >= _LEAST_WORK and given.is_cpu and not subnormals.are_flushed():
            with tensors.unseen(self._inspector):
                samples = subnormals.sample(weights[0], True), subnormals.sample(given, False)
                self._samples.append(_Layer(work, list(filter(None, samples)), self._line()))

    def _line(self) -> Function | None:
        return self._inspector.settings.lines.here()

    def report(self, evidence: Evidence) -> None:
        lines, work = self._inspector.settings.lines, self._work.total()
        evidence.model_inputs = self._inputs
        if batches := [batch for each in self._masked or self._unmasked if (batch := each())]:
            evidence.batches, evidence.mask_source = batches, lines.shown(self._mask_line)
            padded = (
                n for shape, n in self._work.items() if any(e.is_held_in(shape) for e in batches)
            )
            # A cell that is called for each position sees no batch whole.
            evidence.padded_share = min((sum(padded) + self._cells_work) / work, 1) if work else 1
            evidence.is_recurrent = self._is_recurrent
        if share := self._float64_work / work if work else self._float64_weights:
            evidence.float64_share = share
        evidence.subnormals = self._subnormals()
        # A first call has its own reasons, and very large blocks are fresh whoever keeps them.
        rates = [np.median(each[1:]) for each in self._faults_per_ns.values() if len(each) > 2]
        if any(rates) and all(math.prod(shape) < _LARGEST_REUSED for shape in self._work):
            evidence.fresh_memory_share = min(
                float(max(rates)) * page_faults.cost_ns(), _MOST_FRESH
            )

    def _subnormals(self) -> Subnormals | None:
        found = [
            (layer, sample)
            for layer in sorted(self._samples, key=lambda each: -each.work)
            for sample in [e for e in layer.samples if e.share >= subnormals.LEAST_SHARE][:1]
        ]
        if not found:
            return None
        # The largest are timed, and speak for the rest.
        works = [layer.work for layer, _ in found]
        extra = [subnormals.slowdown(sample) - 1 for _, sample in found[:_MOST_TIMED]]
        affected = sum(works) / sum(each.work for each in self._samples)
        slowdown = 1 + affected * float(np.average(extra, weights=works[:_MOST_TIMED]))
        layer, sample = found[0]
        source = self._inspector.settings.lines.shown(layer.line)
        return Subnormals(sample.share, sample.are_weights, slowdown, source)


def _correct_the_compiler(stand_in: object, original: object) -> None:
    """If it has been imported meanwhile, as by an optimizer, it took ours for PyTorch's own."""
    for name, module in list(sys.modules.items()):
        if name.startswith("torch._dynamo") and vars(module).get(_ORIGINAL) is stand_in:
            setattr(module, _ORIGINAL, original)


def _may_be_batch(tensor: Any) -> bool:
    return bool(tensor.ndim == 2 and 0 < tensor.numel() <= padding.MOST_VALUES)


def _tensors(values: Iterable[object], depth: int = 3) -> Iterator[Any]:
    for each in values:
        if tensors.is_plain(each):
            yield each
        elif depth and type(each) in (tuple, list, dict):
            inner: Any = each.values() if isinstance(each, Mapping) else each
            yield from _tensors(list(inner)[:_MOST_BATCHES], depth - 1)
