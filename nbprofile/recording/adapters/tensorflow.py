"""TensorFlow's profiler."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ...sources.span_files import CLOCK_EVENT, CLOCK_KEY
from ..boundary import Around, Undo
from .base import AlreadyRunning, Job, ProfilingAdapter


@dataclass(frozen=True)
class _Level:
    """An integer with no truth value. TensorFlow 2.22 takes any other for a flag, and drops it."""

    value: int

    def __index__(self) -> int:
        return self.value


class TensorFlow(ProfilingAdapter):
    title = "TensorFlow"

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._untrace: Undo = lambda: None

    def when_ready(self, ready: Callable[[], object]) -> Undo:
        """The profiler starts the runtime, after which threads and devices can no longer be set."""

        def initialising(*_: object) -> Around:
            yield
            ready()

        target = "tensorflow.python.eager.context:Context.ensure_initialized"
        return self.job.boundary.patch("start TensorFlow's profiler", target, initialising)

    def start(self, folder: Path) -> None:
        import tensorflow as tf

        profiler, options = tf.profiler.experimental, self.job.options
        levels = profiler.ProfilerOptions(
            # Ops note their shapes only at the most verbose level.
            host_tracer_level=_Level(3 if options.shapes else 2),
            python_tracer_level=_Level(int(options.stacks)),
            device_tracer_level=_Level(1),
            delay_ms=_Level(0),
        )
        try:
            profiler.start(str(folder), levels)
        except tf.errors.AlreadyExistsError:
            raise AlreadyRunning(
                self.title,
                "Stop it with tf.profiler.experimental.stop(), or take profile_batch off the "
                "TensorBoard callback.",
            ) from None
        with self.job.boundary.guard("align the spans with TensorFlow's clock"):
            _mark_clock(tf)
        if options.stacks:
            # TensorFlow's tracer follows only threads that Python started, so it misses tf.data's.
            # All that those run, from a py_function to a generator, comes through one registry.
            self._untrace = self.job.boundary.patch(
                "trace the Python that tf.data runs",
                "tensorflow.python.ops.script_ops:FuncRegistry.__call__",
                partial(_traced, threading.getprofile()),
            )

    def rivals(self) -> tuple[str, ...]:
        # `tf.profiler.experimental.Profile` calls the second.
        return (
            "tensorflow:profiler.experimental.start",
            "tensorflow.python.profiler.profiler_v2:start",
        )

    def may_interrupt(self, modules: set[str]) -> bool:
        """An event that is under way is lost, and that of tracing a function matters."""
        return self.job.options.stacks or "tensorflow.python.framework.func_graph" not in modules

    def stop(self) -> None:
        self._untrace()
        sys.modules["tensorflow"].profiler.experimental.stop()


def _mark_clock(tf: Any) -> None:
    """Older releases count from the start of the profile without saying when that was."""
    if tuple(map(int, tf.__version__.split(".")[:2])) < (2, 17):
        # The first event of a thread is slow to begin, so the reader goes by the second.
        for _ in range(2):
            with tf.profiler.experimental.Trace(CLOCK_EVENT) as mark:
                now_ns = time.time_ns()
                mark.set_metadata(**{CLOCK_KEY: now_ns})


def _traced(tracer: Any, *_: object) -> Around:
    # The tracer takes a frame that it sees only leave, as this one would, to span the profile.
    def tracing(call: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(*args: object) -> object:
            sys.setprofile(tracer)
            try:
                return call(*args)
            finally:
                sys.setprofile(None)

        return wrapper

    yield tracing if sys.getprofile() is None else None
