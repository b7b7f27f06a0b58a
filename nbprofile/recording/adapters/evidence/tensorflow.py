"""TensorFlow's settings, and the arguments and variables of its functions' first calls."""

from __future__ import annotations

import sys
from contextlib import ExitStack
from typing import Any

import numpy as np

from ....analysis.evidence import Evidence
from ....frameworks import settings as names
from ...boundary import Around
from .base import Inspector
from .padding import Arguments

_FUNCTIONS = "tensorflow.python.eager.polymorphic_function.polymorphic_function"
_NUMERICS = "tensorflow.python.debug.lib.check_numerics_callback"


def _checks_numerics() -> bool:
    return hasattr(sys.modules[_NUMERICS]._state, "check_numerics_callback")


class TensorFlow(Inspector):
    def hook(self, undo: ExitStack) -> None:
        import tensorflow as tf

        self._arguments, self._variables = Arguments(), dict[int, tuple[int, bool]]()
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
                for each in traced.variables:
                    size = (each.shape.num_elements() or 0) * each.dtype.is_floating
                    self._variables[id(each)] = size, each.dtype == tf.float64

    def report(self, evidence: Evidence) -> None:
        evidence.batches += self._arguments.batches()
        if total := sum(size for size, _ in self._variables.values()):
            wide = sum(size for size, is_float64 in self._variables.values() if is_float64)
            evidence.float64_share = wide / total


def _is_at_hand(value: Any) -> bool:
    """Whether it is an array, or a tensor that may hold token ids."""
    return type(value) is np.ndarray or (
        type(value).__name__ == "EagerTensor"
        and value.dtype.is_integer
        and Arguments.may_be_ids(tuple(value.shape), np.dtype(int))
    )
