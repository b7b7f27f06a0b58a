"""Writes protocol.ts from the structs in widget/protocol or, with --check, fails if it is stale."""

from __future__ import annotations

import ast
import inspect
import json
import sys
import types
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec

from nbprofile.widget.protocol import (
    blocks,
    graph,
    message,
    opening,
    requests,
    saved,
    source,
    timeline,
)

TARGET = Path(__file__).with_name("protocol.ts")
_MODULES = (blocks, timeline, source, opening, graph, requests, saved)
_ALIASES = {
    "Span": message.Span,
    "Unit": message.Unit,
    "Cell": blocks.Cell,
    "Block": blocks.Block,
    "Mark": requests.Mark,
    "ReportKind": graph.ReportKind,
}
_SCALARS = {
    int: "number",
    float: "number",
    str: "string",
    bool: "boolean",
    type(None): "null",
    Any: "unknown",
}


def _reference(hint: Any) -> str:
    return next((name for name, alias in _ALIASES.items() if alias == hint), None) or _spelled(hint)


def _spelled(hint: Any) -> str:
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return parts[1] if isinstance(parts[1], str) else _reference(parts[0])
    if origin is Literal:
        return " | ".join(map(json.dumps, parts))
    if origin in (Union, types.UnionType):
        return " | ".join(map(_reference, parts))
    if origin is list:
        inner = _reference(parts[0])
        return f"({inner})[]" if " | " in inner else f"{inner}[]"
    if origin is tuple:
        return f"[{', '.join(map(_reference, parts))}]"
    if origin is dict:
        return f"Record<string, {_reference(parts[1])}>"
    return _SCALARS.get(hint) or hint.__name__


def _field_docs(struct: type) -> dict[str, str]:
    """Python keeps a field's docstring only in the source."""
    body = ast.parse(inspect.getsource(struct)).body[0].body  # type: ignore[attr-defined]
    return {
        ast.unparse(field.target): ast.literal_eval(after.value)
        for field, after in pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def _interface(struct: type[msgspec.Struct]) -> list[str]:
    config, docs = struct.__struct_config__, _field_docs(struct)
    lines = [f"/** {struct.__doc__} */"] if struct.__doc__ else []
    lines.append(f"export interface {struct.__name__} {{")
    if config.tag:
        lines.append(f'  {config.tag_field}: "{config.tag}";')
    for field in msgspec.structs.fields(struct):
        if field.name in docs:
            lines.append(f"  /** {docs[field.name]} */")
        spelled = _reference(field.type)
        if field.required:
            lines.append(f"  {field.encode_name}: {spelled};")
        else:
            lines.append(f"  {field.encode_name}?: {spelled.removesuffix(' | null')};")
    return [*lines, "}", ""]


def typescript() -> str:
    lines = ['// Generated from widget/protocol by "npm run protocol". Do not edit.', ""]
    lines += [f"export type {name} = {_spelled(alias)};" for name, alias in _ALIASES.items()]
    lines.append("")
    for module in _MODULES:
        for name, struct in vars(module).items():
            is_own = inspect.isclass(struct) and struct.__module__ == module.__name__
            if is_own and not name.startswith("_") and struct is not requests.Request:
                lines += _interface(struct)
    lines.append("export interface Operations {")
    for op, request in requests.BY_OP.items():
        (reply,) = get_args(vars(request)["__orig_bases__"][0])
        lines.append(f"  {op}: {{ request: {request.__name__}; reply: {_reference(reply)} }};")
    return "\n".join([*lines, "}", ""])


if __name__ == "__main__":
    if "--check" not in sys.argv:
        TARGET.write_text(typescript(), encoding="utf-8")
    elif TARGET.read_text(encoding="utf-8") != typescript():
        sys.exit('protocol.ts is stale. Run "npm run protocol" and commit the result.')
