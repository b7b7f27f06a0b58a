"""The name by which a user knows the library function that a line is in.

None of the job's code may run, so objects are only looked into, and never asked for an attribute.
"""

from __future__ import annotations

import builtins
import inspect
import sys
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

from ....frameworks import libraries
from .call_sites import Chain, Site
from .user_files import is_module

_ABSENT: Any = object()
_METHODS = (types.MethodDescriptorType, types.WrapperDescriptorType)
_FUNCTIONS = (types.BuiltinFunctionType, types.FunctionType)
_MOST_DECORATORS = 8


class Code(NamedTuple):
    code: types.CodeType
    variables: dict[str, Any]
    """Its globals."""


class Callee(NamedTuple):
    package: str
    name: str


def compiled(site: Site, variables: dict[str, Any], may_guess: bool) -> Callee | None:
    """What a call that has no frame is in. Locals cannot be read without keeping them alive."""
    if site.kind != "call":
        return None
    owner, value = _resolve(site.target[:-1], variables), _resolve(site.target, variables)
    name, kind = site.target[-1], type(value)
    if value is _ABSENT:
        return _method_by_name(name, variables) if may_guess and len(site.target) > 1 else None
    if kind is types.FunctionType:
        return None
    if is_module(owner):
        return Callee(_top(_namespace(owner).get("__name__")), name)
    if kind in _METHODS:
        package = _package(value.__objclass__)
        is_own = _package(type(owner)) == package
        return Callee(
            package, f"{_class_name(type(owner) if is_own else value.__objclass__)}.{name}"
        )
    if kind is types.BuiltinFunctionType:
        return Callee(_top(value.__module__ or _package(type(value.__self__))), value.__name__)
    if issubclass(kind, type):
        return Callee(_package(value), _class_name(value)) if _is_compiled(value) else None
    return Callee(_package(kind), f"{_class_name(kind)}.__call__") if _is_compiled(kind) else None


def _method_by_name(name: str, variables: dict[str, Any]) -> Callee | None:
    """Where, of the common types that the file can have, only one has a method of that name."""
    imported = {
        _top(_namespace(each).get("__name__"))
        for each in list(variables.values())
        if is_module(each)
    }
    found = [
        Callee(package, f"{kind}.{name}")
        for package, kind in libraries.COMMON_TYPES
        if package in (*imported, "builtins")
        and type(_resolve((package, kind, name), sys.modules)) in _METHODS
    ]
    return found[0] if len(found) == 1 else None


class Names:
    """Of the functions that have frames."""

    def __init__(self) -> None:
        self._methods: dict[int, dict[int, list[tuple[type, str]]]] = {}

    def entry(self, package: str, frames: list[Code], site: Site | None, caller: Code) -> str:
        """`frames` are the first in the library, outermost first. `site` is where it was called."""
        if inner := [each for each in frames if libraries.TELLS_MORE(each.code.co_filename)]:
            frames, site = inner, None
        written = site.target[-1] if site else ""
        if site and site.kind == "call":
            value = _resolve(site.target, caller.variables)
            owner = _resolve(site.target[:-1], caller.variables)
            is_named = type(value) in _FUNCTIONS or issubclass(type(value), type)
            if is_named and is_module(owner) and _top(_namespace(owner).get("__name__")) == package:
                return written
            is_function = type(value) is types.FunctionType and len(site.target) == 1
            if is_function and _top(value.__module__) == package:
                return value.__name__
        # What a global is, is known. Of a local, only the library's frames tell.
        receiver = type(_resolve(site.target[:-1], caller.variables)) if site else object
        heirs = [each for each in _bases(receiver) if _package(each) == package]
        if having := [each for each in heirs if _has(each, written) and _is_exported(each)]:
            return f"{_class_name(having[-1])}.{written}"
        known = [each for frame in frames for each in self._known_as(frame)]
        kind, name = next(
            (each for each in known if each[1] == written),
            next((each for each in known if _is_public(each[1])), (None, "")),
        )
        if site and written and name != written:
            is_hidden = kind is None or not _is_exported(kind)
            # An accessor, such as `iloc`, gives an object of a private class.
            having = [each for each in _exported(package) if _has(each, written)]
            if site.kind != "call" and is_hidden and having:
                return f"{_class_name(_most_general(having))}.{written}"
            # A method that is still in its decorator.
            if site.kind == "call" and len(site.target) > 1 and not self._known_as(frames[0]):
                return written
        if not name:
            return written or frames[0].code.co_name
        return f"{_class_name(_as_known(kind, name))}.{name}" if kind else name

    def _known_as(self, frame: Code) -> list[tuple[type | None, str]]:
        """Its classes and its names in them. A closure, as a decorator makes, has none."""
        if (methods := self._methods.get(id(frame.variables))) is None:
            methods = self._methods[id(frame.variables)] = {}
            for kind in _classes(frame.variables):
                for name, value in list(_namespace(kind).items()):
                    if code := _code(value):
                        methods.setdefault(id(code), []).append((kind, name))
        if id(frame.code) in methods:
            return list(methods[id(frame.code)])
        name = frame.code.co_name
        is_nested = frame.code.co_flags & inspect.CO_NESTED
        return [] if is_nested else [(None, name)]


def _code(value: Any) -> types.CodeType | None:
    """That of a method, within its decorators."""
    for _ in range(_MOST_DECORATORS):
        if type(value) is property:
            value = value.fget
        elif type(value) in (classmethod, staticmethod):
            value = value.__func__
        elif type(value) is not types.FunctionType:
            break
        elif "__wrapped__" in vars(value):
            value = vars(value)["__wrapped__"]
        else:
            return value.__code__
    return None


def _as_known(kind: type, name: str) -> type:
    """A base class that the package keeps to itself goes by the one that it shows its users."""
    if _is_exported(kind):
        return kind
    heirs = [each for each in _exported(_package(kind)) if kind in _bases(each)]
    # An heir may have the method within a decorator, as the recording's own patches put it.
    code = _code(_namespace(kind)[name])
    heirs = [each for each in heirs if _code(inspect.getattr_static(each, name, None)) is code]
    return _most_general(heirs) if heirs else kind


def _most_general(kinds: list[type]) -> type:
    roots = [kind for kind in kinds if not any(each in kinds for each in _bases(kind)[1:])]
    return min(roots, key=_class_name)


def _is_exported(kind: type) -> bool:
    """Whether a public package above its module has it."""
    parts = _module(kind).split(".")
    above = (sys.modules.get(".".join(parts[:count])) for count in range(1, max(len(parts), 2)))
    name = _class_name(kind)
    return _is_public(name) and any(
        is_module(each) and _namespace(each).get(name) is kind for each in above
    )


def _exported(package: str) -> list[type]:
    module = sys.modules.get(package)
    kinds = _classes(_namespace(module)) if is_module(module) else ()
    return [kind for kind in kinds if _package(kind) == package and _is_public(_class_name(kind))]


def _classes(variables: dict[str, Any]) -> Iterator[type]:
    return (each for each in list(variables.values()) if issubclass(type(each), type))


def _resolve(chain: Chain, variables: dict[str, Any]) -> Any:
    if not chain or not chain[0]:
        return _ABSENT
    value = variables.get(chain[0], vars(builtins).get(chain[0], _ABSENT))
    for name in chain[1:]:
        # What a property gives is not known.
        if value is _ABSENT or type(value) in (property, types.GetSetDescriptorType):
            return _ABSENT
        value = inspect.getattr_static(value, name, _ABSENT)
    return value


def _is_public(name: str) -> bool:
    return not name.startswith(("_", "<")) or name.endswith("__")


def _is_compiled(kind: type) -> bool:
    return not any(type(each) is types.FunctionType for each in list(_namespace(kind).values()))


def _has(kind: type, name: str) -> bool:
    return any(name in _namespace(each) for each in _bases(kind))


def _namespace(value: Any) -> dict[str, Any]:
    """Of a module or a class."""
    root = type if issubclass(type(value), type) else types.ModuleType
    return vars(root)["__dict__"].__get__(value)


def _bases(kind: type) -> tuple[type, ...]:
    return vars(type)["__mro__"].__get__(kind)


def _class_name(kind: type) -> str:
    return vars(type)["__name__"].__get__(kind)


def _module(kind: type) -> str:
    module = _namespace(kind).get("__module__")
    if type(module) is str:
        return module
    # That of a compiled class is part of its name.
    return type.__repr__(kind)[len("<class '") :].rpartition(".")[0] or "builtins"


def _package(kind: type) -> str:
    return _top(_module(kind))


def _top(module: object) -> str:
    return str(module).partition(".")[0].lstrip("_")
