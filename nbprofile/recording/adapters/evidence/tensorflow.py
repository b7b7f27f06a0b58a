"""TensorFlow's settings."""

from __future__ import annotations

import sys
from contextlib import ExitStack

from ....frameworks import settings as names
from .base import Inspector

_NUMERICS = "tensorflow.python.debug.lib.check_numerics_callback"


def _checks_numerics() -> bool:
    return hasattr(sys.modules[_NUMERICS]._state, "check_numerics_callback")


class TensorFlow(Inspector):
    def hook(self, undo: ExitStack) -> None:
        import tensorflow as tf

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
