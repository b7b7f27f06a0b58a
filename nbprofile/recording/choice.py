"""Which framework to record."""

from __future__ import annotations

import dis
import importlib
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from types import CodeType, FrameType, FunctionType, ModuleType

from ..errors import ProfileError
from ..frameworks import NAMES, recorders
from ..trace.model import Trace
from ..trace.notices import Notices
from .adapters.registry import PROFILING

NONE = "none"
_KERAS = "keras"
CHOICES = (*PROFILING, _KERAS, NONE)
_LOADS = ("LOAD_NAME", "LOAD_GLOBAL", "LOAD_FAST", "LOAD_DEREF")


@dataclass(frozen=True)
class Choice:
    framework: str
    """One of `PROFILING`, imported, or NONE."""
    is_asked_for: bool = False
    rivals: tuple[str, ...] = ()
    """Others that the user's own imports speak for."""

    def note_doubts(self, notices: Notices) -> None:
        if self.rivals and self.framework == NONE:
            message = (
                f"{' and '.join(self.rivals)} are imported and nothing tells which one to record, "
                f"so the recording has lines but no ops. Name one, {_how_to_name(self.rivals[0])}"
            )
            notices.add("framework_not_chosen", 1, message)
        elif self.rivals:
            notices.add("framework_guessed", 1, self._which(self.rivals, ""))
        elif self.framework == NONE and not self.is_asked_for:
            for name in imported()[:1]:
                notices.add(
                    "framework_not_recorded",
                    1,
                    f"{name} was imported after the recording began, so its ops are missing. "
                    "Record again.",
                )

    def explain_missing_ops(self, trace: Trace) -> str:
        """Empty unless another framework may have run in place of the one that was recorded."""
        others = tuple(name for name in imported() if name != self.framework)
        if self.framework == NONE or not others or _has_work(trace):
            return ""
        return self._which(others, ", and ran no ops")

    def _which(self, others: tuple[str, ...], outcome: str) -> str:
        return (
            f"{PROFILING[self.framework].title} was recorded{outcome}. If the code uses "
            f"{' or '.join(PROFILING[name].title for name in others)}, name that, "
            f"{_how_to_name(others[-1])}"
        )


def _has_work(trace: Trace) -> bool:
    """Whether a framework's profiler saw more than Python's calls, and itself."""
    ids = trace.on_tracks(lambda track: track.kind not in ("async", "watch"))
    idle = (*NAMES.python_calls, *NAMES.bookkeeping, *recorders.OF_LOOP, recorders.WORKER_FETCH)
    return bool(trace.duration_ps[ids[~trace.is_in(ids, idle)]].any())


def _how_to_name(name: str) -> str:
    return f"as in record(framework={name!r}) or --framework {name}."


def imported() -> list[str]:
    return [name for name in PROFILING if sys.modules.get(name) is not None]


def for_frame(asked: str | None, frame: FrameType) -> Choice:
    """For a block that the frame is about to run."""
    # Before Python 3.13, asking for its locals makes a copy, which keeps what the job deletes.
    own = frame.f_locals if asked is None and len(imported()) > 1 else {}
    return for_code(asked, [frame.f_code], {**frame.f_globals, **own})


def for_code(asked: str | None, codes: list[CodeType], variables: Mapping[str, object]) -> Choice:
    """`codes` are about to be recorded, and run among `variables`."""
    if asked is not None or len(imported()) < 2:
        return choose(asked, set(), set())
    named = {package for value in variables.values() for package in _packages(value, False)}
    used = {package for value in _used(codes, variables) for package in _packages(value, True)}
    return choose(None, named, used)


def choose(asked: str | None, named: set[str], used: set[str]) -> Choice:
    """The user's own code imports the packages `named`, and what is to be recorded has `used`."""
    if asked is None:
        return _in_use(named, used)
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
    return Choice(_keras_back_end() if asked == _KERAS else asked, is_asked_for=True)


def _keras_back_end() -> str:
    back_end: str = sys.modules[_KERAS].backend.backend()
    return back_end if back_end in PROFILING else NONE


def _in_use(named: set[str], used: set[str]) -> Choice:
    loaded = imported()
    if len(loaded) < 2:
        return Choice(loaded[0] if loaded else NONE)
    # TensorFlow imports Keras and JAX by itself, so the user's own imports say more.
    own = [name for name in loaded if name in named]
    if _KERAS in named or (not own and _KERAS in sys.modules):
        back_end = _keras_back_end()
        in_code = [name for name in loaded if name in used]
        if _KERAS not in used and len(in_code) == 1:
            return Choice(in_code[0])
        # Keras never imports PyTorch for another back end, so something else may be using it.
        if _KERAS in named or back_end == "torch" or "torch" not in loaded:
            is_sure = _KERAS in used or back_end == NONE
            return Choice(
                back_end, rivals=() if is_sure else tuple(n for n in own if n != back_end)
            )
    if len(own) == 1:
        return Choice(own[0])
    return Choice(NONE, rivals=tuple(own or loaded))


def _used(codes: list[CodeType], variables: Mapping[str, object]) -> Iterator[object]:
    """The values that the code names, and those that the user's functions among them do."""
    pending, seen = list(codes), set[str]()
    for code in pending:
        pending += [each for each in code.co_consts if isinstance(each, CodeType)]
        loads = (op for op in dis.get_instructions(code) if op.opname.startswith(_LOADS))
        # From Python 3.13 on, one instruction may load two.
        names = ([op.argval] if isinstance(op.argval, str) else op.argval for op in loads)
        for name in set().union(*names) - seen:
            seen.add(name)
            yield (value := variables.get(name))
            if type(value) is FunctionType and value.__module__ == variables.get("__name__"):
                pending.append(value.__code__)


def _packages(value: object, with_bases: bool) -> Iterable[str]:
    """Where a module, class or function came from; `with_bases`, any object's classes too."""
    # By its type, since `isinstance` would wake lazy proxies.
    kind = type(value)
    if issubclass(kind, ModuleType):
        names = [getattr(value, "__name__", "")]
    else:
        names = [getattr(value, "__module__", "")] if issubclass(kind, type | FunctionType) else []
        if with_bases:
            classes = value.__mro__ if issubclass(kind, type) else kind.__mro__  # type: ignore[attr-defined]
            names += [each.__module__ for each in classes]
    return (str(name).partition(".")[0] for name in names)
