"""JAX's settings."""

from __future__ import annotations

from contextlib import ExitStack
from functools import partial
from typing import Any

from ....frameworks import settings as names
from ...boundary import Around
from .base import Inspector

_OPTIONS = (
    *(names.DEBUG_NANS, names.DEBUG_INFS, names.DISABLE_JIT, names.X64),
    *("jax_enable_checks", "jax_check_tracer_leaks", "jax_default_matmul_precision"),
)


class Jax(Inspector):
    def hook(self, undo: ExitStack) -> None:
        import jax

        self._readers = {name: partial(getattr, jax.config, name) for name in _OPTIONS}
        self.follow(undo, self._readers, "jax._src.config:Config.update")
        # Older releases have no class for `with jax.debug_nans(True)` and the like.
        if hasattr(jax._src.config, "StateContextManager"):
            for each in ("__enter__", "__exit__"):
                self.patch(undo, f"jax._src.config:StateContextManager.{each}", self._switching)

    def _switching(self, manager: Any, *_: object) -> Around:
        yield
        if (name := manager.state.name) in self._readers:
            self.settings.changed({name: self._readers[name]})
