"""Running Graphviz. It cannot be interrupted, so a scene's cost is judged beforehand."""

from __future__ import annotations

import threading

from ...errors import ProfileError
from ..model import Instruction
from .scene import Scene

MAX_NODES = 400
MAX_EDGES = 800
MAX_WORK = 8000
MAX_DOT_BYTES = 450_000
# Routing a curve costs about the square of its length, so past this edges are drawn straight.
_MAX_CURVED_WORK = 2000
# Graphviz keeps global state.
_LOCK = threading.Lock()


def work(scene: Scene) -> int:
    """About how many points Graphviz has to order: an edge adds one for each rank it crosses."""
    above: dict[Instruction, list[Instruction]] = {node: [] for node in scene.nodes}
    below: dict[Instruction, list[Instruction]] = {node: [] for node in scene.nodes}
    for edge in scene.edges:
        above[edge.target].append(edge.source)
        below[edge.source].append(edge.target)
    waiting = {node: len(sources) for node, sources in above.items()}
    order = [node for node in scene.nodes if not waiting[node]]
    rank = dict.fromkeys(scene.nodes, 0)
    for node in order:
        for target in below[node]:
            rank[target] = max(rank[target], rank[node] + 1)
            waiting[target] -= 1
            if not waiting[target]:
                order.append(target)
    if len(order) < len(scene.nodes):
        # A cycle, which only a corrupt module has, leaves ranks unknown.
        return len(scene.nodes) * len(scene.edges)
    for node in reversed(order):
        if len(below[node]) >= max(len(above[node]), 1):
            rank[node] = min(rank[target] for target in below[node]) - 1
    return len(scene.nodes) + sum(rank[edge.target] - rank[edge.source] for edge in scene.edges)


def fits(scene: Scene) -> bool:
    return len(scene.edges) <= MAX_EDGES and work(scene) <= MAX_WORK


def effort(scene: Scene) -> str:
    """Graph attributes that end the passes which only polish a layout, and have no other bound."""
    if work(scene) <= _MAX_CURVED_WORK:
        return "nslimit=3, nslimit1=3, mclimit=0.5"
    return "nslimit=1, nslimit1=3, mclimit=0.3, splines=line, outputorder=edgesfirst"


def svg(dot: str) -> str:
    try:
        import pygraphviz
    except ImportError as error:
        raise ProfileError(
            f'Drawing a graph needs pygraphviz ({error}). Run `pip install "pygraphviz>=2"`.'
        ) from None
    with _LOCK:
        drawn = pygraphviz.AGraph(string=dot).draw(format="svg", prog="dot").decode()
    return drawn[drawn.index("<svg") :]
