"""XLA's compiled programs: one model, its readers, costs, static memory and graph."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .module import HloModule


def load_hlo(source: Any) -> HloModule:
    """Open an XLA module.

    `source` is HLO text, a serialized HLO proto, a path, URL or file that holds either, or a JAX
    function that was lowered or compiled.
    """
    from .loading import read
    from .module import HloModule

    return HloModule(read(source))
