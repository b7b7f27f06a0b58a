"""A view of a module, laid out, as shapes that the page builds without parsing any markup."""

from __future__ import annotations

import json
from dataclasses import replace
from xml.etree import ElementTree

from ...hlo.graph import drawing, layout
from ...hlo.graph.scene import Edge, bodies
from ...hlo.graph.view import COLORS, View
from ...hlo.model import Instruction
from ...units import shorten
from ..protocol import Json, Request
from .module_view import ModuleView

_SVG = "{http://www.w3.org/2000/svg}"
_GEOMETRY = ("d", "points", "x", "y", "cx", "cy", "rx", "ry")
_LOOK = ("fill", "fill-opacity", "stroke-width", "stroke-dasharray", "font-size", "font-weight")
# More than this cannot be read at once, so the tab opens around the most expensive instruction.
_READABLE_INSTRUCTIONS = 30
_RADIUS = 2
_SAVED_CHARS = 600_000


def _view(module: ModuleView, request: Request) -> tuple[View, list[str]]:
    color, between = request.text("color", "kind"), module.some(request, "between")
    if color not in COLORS or len(between) not in (0, 2):
        raise request.refuse("view")
    view = View(
        radius=request.index("radius", 100, _RADIUS),
        boundary=frozenset(module.some(request, "boundary")),
        path_limit=max(request.index("limit", layout.MAX_NODES + 1, View.path_limit), 2),
        color=color,
        expand_all=request.flag("all"),
        expanded=frozenset(module.some(request, "expanded")),
        collapsed=frozenset(module.some(request, "collapsed")),
        backend_config=request.flag("config"),
    )
    program = module.program
    notes: list[str] = []
    if between:
        return replace(view, between=(between[0], between[1])), notes
    if request.has("around"):
        return replace(view, around=module.one(request, "around")), notes
    if request.has("beside"):
        return replace(view, computation=module.one(request, "beside").computation), notes
    if request.has("name"):
        if named := program.by_name.get(request.text("name")):
            return replace(view, around=named), notes
        notes = [f"This module has no instruction {shorten(request.text('name'), 100)}."]
    if len(module.measures.launched()) > _READABLE_INSTRUCTIONS:
        return replace(view, around=module.instructions[0]), notes
    heaviest = module.instructions[0].holders()
    return replace(view, expanded=view.expanded | set(heaviest)), notes


def draw(module: ModuleView, request: Request) -> Json:
    view, notes = _view(module, request)
    drawn = drawing.draw(module.measures, view)
    scene, writer, shown = drawn.scene, drawn.writer, drawn.view
    root = ElementTree.fromstring(layout.svg(writer.text()))
    groups = [
        {"id": group.get("id"), "shapes": [_shape(e) for e in group if e.tag != f"{_SVG}title"]}
        for group in root.iterfind(f"{_SVG}g/{_SVG}g")
    ]

    def ends(node: Instruction, edge: Edge) -> list[int]:
        """The node, and the expanded fusions whose outline the edge crosses at this end."""
        shared = set(edge.source.holders()) & set(edge.target.holders())
        crossed = [each for each in node.holders()[1:] if scene.is_cluster(each)]
        return [writer.number[each] for each in (node, *crossed) if each not in shared - {node}]

    top = scene.top.computation
    focus = [*shown.marked[::-1], module.instructions[0], top.root]
    return {
        "title": drawn.title,
        "notes": notes + drawn.notes,
        "legend": writer.legend,
        "groups": groups,
        "parts": [
            module.link(each) | {"open": each in scene.opened if bodies(each) else None}
            for each in writer.parts
        ],
        "edges": [[ends(edge.source, edge), ends(edge.target, edge)] for edge in scene.edges],
        "marked": [module.number[each] for each in shown.marked],
        "focus": next((module.number[each] for each in focus if each in writer.number), None),
        "radius": shown.radius,
        "root": module.number[top.root],
    }


def _shape(element: ElementTree.Element) -> list[object]:
    kept = {key: value for key, value in element.items() if key in (*_GEOMETRY, *_LOOK)}
    if element.get("text-anchor") == "middle":
        kept["text-anchor"] = "middle"
    return [element.tag.removeprefix(_SVG), kept, element.text or ""]


def save(module: ModuleView, request: Request) -> Json:
    """A stretch of the picture as a file, with its title and legend. The page joins them."""
    graph = drawing.Graph(drawing.draw(module.measures, _view(module, request)[0]))
    text, offset = (
        graph.dot if request.flag("dot") else graph.svg,
        request.index("offset", 2**31, 0),
    )
    piece = text[offset : offset + _SAVED_CHARS]
    while len(json.dumps(piece)) > _SAVED_CHARS * 1.5:
        piece = piece[: len(piece) // 2]
    stop = offset + len(piece)
    return {"text": piece, "next": stop if stop < len(text) else None}
