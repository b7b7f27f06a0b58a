"""JAX's profiler."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..boundary import Undo
from .base import AlreadyRunning, ProfilingAdapter

_IDLE_LOOKS = 3
# Another thread of the job may be busy for ever.
_PATIENCE_S = 10


class Jax(ProfilingAdapter):
    title = "JAX"

    def when_ready(self, ready: Callable[[], object]) -> Undo:
        """The profiler starts the back end, after which `jax.distributed` can no longer join."""
        listeners = [ready]

        def on_event(name: str, *_: Any, **__: Any) -> None:
            # Lowering is the first thing that is announced and that needs the back end.
            if listeners and name.endswith("jaxpr_to_mlir_module_duration"):
                listeners[0]()

        # Not every release can take a listener back.
        listen = sys.modules["jax"].monitoring.register_event_duration_secs_listener
        listen(self.job.boundary.guarded("start JAX's profiler", on_event))
        return listeners.clear

    def start(self, folder: Path) -> None:
        import jax

        settings: dict[str, Any] = {}
        # Releases without these options always record Python calls.
        if hasattr(jax.profiler, "ProfileOptions"):
            settings["profiler_options"] = levels = jax.profiler.ProfileOptions()
            levels.python_tracer_level = int(self.job.options.stacks)
        # The steps that were skipped are not to be recorded.
        self._settle()
        try:
            jax.profiler.start_trace(str(folder), **settings)
        except RuntimeError as error:
            # JAX has no exception of its own for that.
            if "already" not in str(error).lower():
                raise
            raise AlreadyRunning(self.title, "Stop it with jax.profiler.stop_trace().") from error

    def rivals(self) -> tuple[str, ...]:
        # `jax.profiler.trace` calls the second.
        return "jax.profiler:start_trace", "jax._src.profiler:start_trace"

    def may_interrupt(self, modules: set[str]) -> bool:
        """An event that is under way is lost, and that of a compilation matters."""
        return "jax._src.compiler" not in modules

    def wait_for_work(self) -> None:
        self._settle()
        if sys.modules["jax"].default_backend() == "cpu":
            _wait_for_idle_threads()

    def stop(self) -> None:
        import jax

        try:
            jax.profiler.stop_trace()
        except Exception:
            # Where the export fails, JAX takes the session for running, and refuses any other.
            with self.job.boundary.guard("release JAX's profiler"):
                sys.modules["jax._src.profiler"]._profile_state.reset()
            raise

    def _settle(self) -> None:
        """JAX returns before it computes. If that fails, the user hears on reading the result."""
        import jax

        with self.job.boundary.guard("wait for JAX's work"), suppress(RuntimeError):
            jax.block_until_ready(jax.live_arrays())


def _wait_for_idle_threads() -> None:
    """A program whose result the loop has dropped leaves no array to wait for.

    Queueing one of ours behind it would put that in the profile. Only Linux tells of threads, and
    XLA's have no names there, so this goes by all that Python did not start.
    """
    deadline_s, idle_looks = time.monotonic() + _PATIENCE_S, 0
    # Work may pass from one thread to another in the middle of a look.
    while idle_looks < _IDLE_LOOKS and time.monotonic() < deadline_s:
        own = {threading.get_native_id(), *(each.native_id for each in threading.enumerate())}
        tasks = Path("/proc/self/task").glob("*")
        is_busy = any(_is_running(each) for each in tasks if int(each.name) not in own)
        idle_looks = 0 if is_busy else idle_looks + 1
        time.sleep(0.001)


def _is_running(task: Path) -> bool:
    # The thread may have ended.
    with suppress(OSError):
        return (task / "stat").read_bytes().rpartition(b")")[2].split()[0] in (b"R", b"D")
    return False
