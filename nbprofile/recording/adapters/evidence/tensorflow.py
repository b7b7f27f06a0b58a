"""TensorFlow's settings, and the arguments and graphs of its functions' first calls."""

from __future__ import annotations

import sys
import weakref
from contextlib import ExitStack
from typing import Any

import numpy as np

from ....execution.evidence import Evidence
from ....frameworks import settings as names
from ...boundary import Around
from .base import Inspector, free_host_bytes
from .padding import Arguments

_FUNCTIONS = "tensorflow.python.eager.polymorphic_function.polymorphic_function"
_NUMERICS = "tensorflow.python.debug.lib.check_numerics_callback"
_RECOMPUTES = "inner_recompute_grad"


def _checks_numerics() -> bool:
    return hasattr(sys.modules[_NUMERICS]._state, "check_numerics_callback")


class TensorFlow(Inspector):
    def hook(self, undo: ExitStack) -> None:
        import tensorflow as tf

        self._arguments, self._variables = Arguments(), dict[int, tuple[int, bool]]()
        self._traced = weakref.WeakSet[Any]()
        self.follow(
            undo,
            {names.FUNCTIONS_EAGERLY: tf.config.functions_run_eagerly},
            "tensorflow:config.run_functions_eagerly",
        )
        self.follow(
            undo,
            {names.CHECK_NUMERICS: _checks_numerics},
            *(f"tensorflow:debugging.{each}_check_numerics" for each in ("enable", "disable")),
        )
        for pool in ("intra_op", "inter_op"):
            read = getattr(tf.config.threading, f"get_{pool}_parallelism_threads")
            setter = f"tensorflow:config.threading.set_{pool}_parallelism_threads"
            self.follow(undo, {f"tensorflow.{pool}_threads": read}, setter)
        self.patch(self.early, f"{_FUNCTIONS}:Function.__call__", self._calling)

    def _calling(self, function: Any, /, *args: object, **kwargs: object) -> Around:
        tf = sys.modules["tensorflow"]
        if tf.inside_function() or not self.is_early_call(function):
            return
        yield
        with self.looking():
            given = tf.nest.flatten([args, list(kwargs.values())])
            self._arguments.add(np.asarray(each) for each in given if _is_at_hand(each))
            for traced in function._function_cache.values():
                self._traced.add(traced)
                for each in traced.variables:
                    size = (each.shape.num_elements() or 0) * each.dtype.is_floating
                    self._variables[id(each)] = size, each.dtype == tf.float64

    def report(self, evidence: Evidence) -> None:
        evidence.batches += self._arguments.batches()
        if total := sum(size for size, _ in self._variables.values()):
            wide = sum(size for size, is_float64 in self._variables.values() if is_float64)
            evidence.float64_share = wide / total
        traced, self._traced = list(self._traced), weakref.WeakSet()
        evidence.scoring = sorted(each.name.decode() for each in traced if _may_score(each))
        ops = max((_recomputed(each.graph) for each in traced), key=len, default=[])
        if ops:
            evidence.recomputed = [each.name for each in ops]
            outputs = [each for op in ops for each in op.outputs if each.dtype.is_floating]
            if all(each.shape.is_fully_defined() for each in outputs):
                sizes = (each.shape.num_elements() * each.dtype.size for each in outputs)
                evidence.activation_bytes = sum(sizes)
            evidence.free_bytes = _free_bytes()


def _may_score(traced: Any) -> bool:
    """Whether it reads a model and gives only real numbers, or adds its batch to some metrics."""
    tf, weights = sys.modules["tensorflow"], traced.trainable_variables
    given = [each for each in tf.nest.flatten(traced.structured_input_signature) if _is_spec(each)]
    results = [each for each in tf.nest.flatten(traced.structured_outputs) if tf.is_tensor(each)]
    if not results:
        # An update is given gradients.
        shapes = [each.shape for each in weights]
        return bool(weights and given) and not all(each.shape in shapes for each in given)
    return bool(weights) and all(e.shape.rank == 0 and e.dtype.is_floating for e in results)


def _is_spec(value: object) -> bool:
    return isinstance(value, sys.modules["tensorflow"].TensorSpec)


def _recomputed(graph: Any) -> list[Any]:
    """Their names are like any other op's, but each op remembers the stack that made it."""
    ops = graph.get_operations()
    # Each custom gradient leaves one of these.
    if all(each.type != "IdentityN" for each in ops):
        return []
    return [op for op in ops if _is_made_again([each.name for each in op.traceback])]


def _is_made_again(calls: list[str]) -> bool:
    """That function first runs the forward ops, and then asks a tape for their gradient."""
    return _RECOMPUTES in calls and "gradient" not in calls[calls.index(_RECOMPUTES) :]


def _free_bytes() -> int | None:
    """TensorFlow does not tell how much memory a GPU has left."""
    has_gpu = sys.modules["tensorflow"].config.get_visible_devices("GPU")
    return None if has_gpu else free_host_bytes()


def _is_at_hand(value: Any) -> bool:
    """Whether it is an array, or a tensor that may hold token ids."""
    return type(value) is np.ndarray or (
        type(value).__name__ == "EagerTensor"
        and value.dtype.is_integer
        and Arguments.may_be_ids(tuple(value.shape), np.dtype(int))
    )
