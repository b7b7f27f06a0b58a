"""JAX's settings, and the arguments of its compiled functions' first calls."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from ....execution.evidence import Evidence
from ....frameworks import settings as names
from ...boundary import Around
from .base import Inspector, free_host_bytes
from .padding import Arguments

_OPTIONS = (
    *(names.DEBUG_NANS, names.DEBUG_INFS, names.DISABLE_JIT, names.X64),
    *("jax_enable_checks", "jax_check_tracer_leaks", "jax_default_matmul_precision"),
)


class Jax(Inspector):
    def hook(self, undo: ExitStack) -> None:
        import jax

        self._arguments = Arguments()
        self._readers = {name: partial(getattr, jax.config, name) for name in _OPTIONS}
        self.follow(undo, self._readers, "jax._src.config:Config.update")
        # Older releases have no class for `with jax.debug_nans(True)` and the like.
        if hasattr(jax._src.config, "StateContextManager"):
            for each in ("__enter__", "__exit__"):
                self.patch(undo, f"jax._src.config:StateContextManager.{each}", self._switching)
        # No patch sees a compiled function's calls. This hook does, and is not in its cache's key.
        state = getattr(sys.modules["jax._src.api"], "_post_hook_state", None)
        if state is not None:
            self._fill(state.get_global, state.set_global)
            # A `with jax.debug_nans(...)`, which JAX uses too, leaves a None that hides that one.
            self._fill(state.get_local, state.set_local)

    def _fill(self, get: Callable[[], object], put: Callable[[object], object]) -> None:
        """A place for a hook, if it is free."""
        if get() is None:
            hook = self.job.boundary.guarded(self.TASK, self._called)
            self.early.callback(lambda: get() is hook and put(None))
            put(hook)

    def _called(self, function: object, args: object, kwargs: object, result: object) -> None:
        if not self.is_early_call(function):
            return
        jax = sys.modules["jax"]
        with self.looking(), jax.transfer_guard("allow"):
            self._arguments.add(
                np.asarray(each)
                for each in jax.tree_util.tree_leaves((args, kwargs))
                if type(each) is np.ndarray or _is_at_hand(each)
            )

    def report(self, evidence: Evidence) -> None:
        evidence.batches += self._arguments.batches()
        # To ask for a device would start the back end.
        has_run = sys.modules["jax._src.xla_bridge"].backends_are_initialized()
        if has_run and evidence.free_bytes is None:
            device = sys.modules["jax"].local_devices()[0]
            stats = device.memory_stats() or {}
            if device.platform == "cpu":
                evidence.free_bytes = free_host_bytes()
            elif {"bytes_limit", "peak_bytes_in_use"} <= stats.keys():
                evidence.free_bytes = max(stats["bytes_limit"] - stats["peak_bytes_in_use"], 0)

    def _switching(self, manager: Any, *_: object) -> Around:
        yield
        if (name := manager.state.name) in self._readers:
            self.settings.changed({name: self._readers[name]})


def _is_at_hand(value: Any) -> bool:
    """Whether it may hold token ids, and can be read with no wait for the device's work."""
    return (
        isinstance(value, sys.modules["jax"].Array)
        and Arguments.may_be_ids(value.shape, value.dtype)
        and not value.is_deleted()
        and value.is_fully_addressable
        and value.is_ready()
    )
