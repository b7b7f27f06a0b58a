"""One file for each kind of finding. Its `find(analyses, host)` yields that host's findings."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Iterable

from ...analysis.analyses import Analyses
from ..finding import Finding

Rule = Callable[[Analyses, int], Iterable[Finding]]


def every() -> dict[str, Rule]:
    names = (module.name for module in pkgutil.iter_modules(__path__))
    return {name: importlib.import_module(f".{name}", __name__).find for name in names}
