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
from ..protocol.graph import FilePiece, GraphView, Part, Picture, Shape, ShapeGroup
from ..protocol.message import invalid
from ..protocol.requests import SaveGraph
from .numbered import NumberedModule

_SVG = "{http://www.w3.org/2000/svg}"
_GEOMETRY = ("d", "points", "x", "y", "cx", "cy", "rx", "ry")
_LOOK = ("fill", "fill-opacity", "stroke-width", "stroke-dasharray", "font-size", "font-weight")
# More than this cannot be read at once, so the tab opens around the most expensive instruction.
_READABLE_INSTRUCTIONS = 30
_SAVED_CHARS = 600_000


def _view(module: NumberedModule, wanted: GraphView) -> tuple[View, list[str]]:
    limit = View.path_limit if wanted.limit is None else wanted.limit
    if wanted.color not in COLORS or limit > layout.MAX_NODES:
        raise invalid("view")
    view = View(
        radius=wanted.radius,
        boundary=module.some(wanted.boundary),
        path_limit=max(limit, 2),
        color=wanted.color,
        expand_all=wanted.all,
        expanded=module.some(wanted.expanded),
        collapsed=module.some(wanted.collapsed),
        backend_config=wanted.config,
    )
    notes: list[str] = []
    if wanted.between:
        first, last = map(module.one, wanted.between)
        return replace(view, between=(first, last)), notes
    if wanted.around is not None:
        return replace(view, around=module.one(wanted.around)), notes
    if wanted.beside is not None:
        return replace(view, computation=module.one(wanted.beside).computation), notes
    if wanted.name is not None:
        if named := module.program.by_name.get(wanted.name):
            return replace(view, around=named), notes
        notes = [f"This module has no instruction {shorten(wanted.name, 100)}."]
    if len(module.measures.launched()) > _READABLE_INSTRUCTIONS:
        return replace(view, around=module.instructions[0]), notes
    heaviest = module.instructions[0].holders()
    return replace(view, expanded=view.expanded | set(heaviest)), notes


def draw(module: NumberedModule, wanted: GraphView) -> Picture:
    view, notes = _view(module, wanted)
    drawn = drawing.draw(module.measures, view)
    scene, writer, shown = drawn.scene, drawn.writer, drawn.view
    root = ElementTree.fromstring(layout.svg(writer.text()))
    groups = [
        ShapeGroup(group.get("id", ""), [_shape(e) for e in group if e.tag != f"{_SVG}title"])
        for group in root.iterfind(f"{_SVG}g/{_SVG}g")
    ]

    def ends(node: Instruction, edge: Edge) -> list[int]:
        """The node, and the expanded fusions whose outline the edge crosses at this end."""
        shared = set(edge.source.holders()) & set(edge.target.holders())
        crossed = [each for each in node.holders()[1:] if scene.is_cluster(each)]
        return [writer.number[each] for each in (node, *crossed) if each not in shared - {node}]

    top = scene.top.computation
    focus = [*shown.marked[::-1], module.instructions[0], top.root]
    return Picture(
        title=drawn.title,
        notes=notes + drawn.notes,
        legend=writer.legend,
        groups=groups,
        parts=[
            Part(named.id, named.name, each in scene.opened if bodies(each) else None)
            for each in writer.parts
            for named in [module.named(each)]
        ],
        edges=[(ends(edge.source, edge), ends(edge.target, edge)) for edge in scene.edges],
        marked=[module.number[each] for each in shown.marked],
        focus=next((module.number[each] for each in focus if each in writer.number), None),
        radius=shown.radius,
        root=module.number[top.root],
    )


def _shape(element: ElementTree.Element) -> Shape:
    kept = {key: value for key, value in element.items() if key in (*_GEOMETRY, *_LOOK)}
    if element.get("text-anchor") == "middle":
        kept["text-anchor"] = "middle"
    return Shape(element.tag.removeprefix(_SVG), kept, element.text or "")


def save(module: NumberedModule, request: SaveGraph) -> FilePiece:
    """A stretch of the picture as a file, with its title and legend. The page joins them."""
    graph = drawing.Graph(drawing.draw(module.measures, _view(module, request.view)[0]))
    text, offset = graph.dot if request.dot else graph.svg, request.offset
    piece = text[offset : offset + _SAVED_CHARS]
    while len(json.dumps(piece)) > _SAVED_CHARS * 1.5:
        piece = piece[: len(piece) // 2]
    stop = offset + len(piece)
    return FilePiece(piece, stop if stop < len(text) else None)
