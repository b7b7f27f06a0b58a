"""Which framework to record."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Iterable
from types import FunctionType, ModuleType

from ..errors import ProfileError
from .profilers import STARTERS

NONE = "none"
_KERAS = "keras"
CHOICES = (*STARTERS, _KERAS, NONE)


def imported() -> list[str]:
    return [name for name in STARTERS if sys.modules.get(name) is not None]


def choose(asked: str | None, variables: Iterable[object]) -> str:
    """One of `STARTERS`, imported, or NONE. `variables` are those of the code that asks."""
    if asked is None:
        return _in_use(variables)
    if asked not in CHOICES:
        raise ProfileError(
            f"Cannot record framework={asked!r}. Choose from {', '.join(map(repr, CHOICES))}."
        )
    if asked != NONE:
        try:
            importlib.import_module(asked)
        except ImportError as error:
            raise ProfileError(
                f"Cannot record {asked}: {error}. Install it, or choose another framework."
            ) from error
    return _keras_back_end() if asked == _KERAS else asked


def _keras_back_end() -> str:
    back_end: str = sys.modules[_KERAS].backend.backend()
    return back_end if back_end in STARTERS else NONE


def _in_use(variables: Iterable[object]) -> str:
    loaded = imported()
    if len(loaded) < 2:
        return loaded[0] if loaded else NONE
    # TensorFlow imports Keras and JAX by itself, so the user's own imports say more.
    named = set(map(_package, variables))
    own = [name for name in loaded if name in named]
    if _KERAS in named or (not own and _KERAS in sys.modules):
        back_end = _keras_back_end()
        # Keras never imports PyTorch for another back end, so something else may be using it.
        if _KERAS in named or back_end == "torch" or "torch" not in loaded:
            return back_end
    if len(own) == 1:
        return own[0]
    rivals = own or loaded
    raise ProfileError(
        f"Cannot tell which framework to record: {' and '.join(rivals)} are imported. Name one, "
        f"as in record(framework={rivals[0]!r}) or %%nbprofile --framework {rivals[0]}."
    )


def _package(value: object) -> str:
    """Where a module, class or function was imported from."""
    # By its type, since `isinstance` would wake lazy proxies.
    if issubclass(type(value), ModuleType):
        name = getattr(value, "__name__", "")
    else:
        is_definition = issubclass(type(value), type | FunctionType)
        name = getattr(value, "__module__", "") if is_definition else ""
    return str(name).partition(".")[0]
