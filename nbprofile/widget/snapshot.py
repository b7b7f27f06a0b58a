"""A run without any script: the verdict, a picture of the timeline and the top table."""

from __future__ import annotations

import base64
import re
from html import escape
from typing import TYPE_CHECKING

import numpy as np

from .. import units
from ..report.html import table_html
from ..report.text import facts
from ..trace.frames import us
from ..units import shorten
from .protocol import Json

if TYPE_CHECKING:
    from .session import Session

_WIDTH_PX, _GUTTER_PX, _ROW_PX, _RULER_PX = 960, 170, 15, 20
_ROWS, _MAX_SLICES, _MAX_LABELS = 22, 6000, 120
_MAX_SHAPES = 2200
# Characters that XML cannot hold, even escaped.
_NOT_XML = re.compile("[\x00-\x1f\ufffe\uffff]")


def html(session: Session, opening: Json) -> str:
    profile = session.profile
    lines = (
        [opening["headline"]["text"], opening["headline"]["more"]] if "headline" in opening else []
    )
    parts = [f"<p><b>{escape(shorten(profile.name, 200))}</b>: {facts(profile)}</p>"]
    parts += [f"<p><b>{escape(line)}</b></p>" for line in [*lines, *opening["errors"]] if line]
    if "tile" in opening:
        picture = base64.b64encode(_picture(session).encode()).decode()
        parts.append(
            f'<img alt="The timeline of the whole run" width="{_WIDTH_PX}" style="max-width:100%" '
            f'src="data:image/svg+xml;base64,{picture}">'
        )
    parts += [table_html(session.tables[block["key"]]) for block in opening.get("dock", [])[:1]]
    # The classes keep MathJax away from dollar signs in names.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _label(x: float, y: float, content: str, room_px: float, extra: str = "") -> str:
    fitted = _NOT_XML.sub(" ", shorten(content, max(int(room_px / 6), 2)))
    return f'<text x="{x:.0f}" y="{y:.0f}"{extra}>{escape(fitted)}</text>'


def _picture(session: Session) -> str:
    max_slices = _MAX_SLICES
    while True:
        tile = session.whole_run(_ROWS, max_slices)
        shapes, labels = _slices(session, tile)
        if sum(map(len, shapes.values())) <= _MAX_SHAPES:
            break
        max_slices = len(tile["id"]) // 2
    height = _RULER_PX + len(tile["sizes"]) * _ROW_PX + 4
    plot_px, span_us = _WIDTH_PX - _GUTTER_PX, us(session.trace.span_ps)
    labels += [
        _label(
            _GUTTER_PX + plot_px * i / 5, 13, units.duration(span_us * i / 5), 100, ' fill="#667"'
        )
        for i in range(5)
    ]
    paths = "".join(
        f'<path stroke="hsl({colour * 360 // 16},52%,74%)" d="{"".join(steps)}"/>'
        for colour, steps in shapes.items()
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH_PX} {height}" '
        'font-family="sans-serif" font-size="10.5"><rect width="100%" height="100%" fill="#fff"/>'
        f'<g stroke-width="{_ROW_PX - 1}">{paths}</g>{"".join(labels)}</svg>'
    )


def _slices(session: Session, tile: Json) -> tuple[dict[int, list[str]], list[str]]:
    """Each slice as a thick line, gathered by colour, and the labels."""
    plot_px = _WIDTH_PX - _GUTTER_PX
    scale = tile["bucket"] / max(us(session.trace.span_ps), 1e-6) * plot_px
    left = np.floor(tile["left"] * scale).astype(int)
    # A slice that stands for several fills its bucket.
    reach = np.maximum(tile["right"], np.where(tile["count"] > 1, np.floor(tile["left"]) + 1, 0))
    width = np.maximum(np.minimum(np.rint(reach * scale).astype(int), plot_px) - left, 1)
    line = np.repeat(np.arange(len(tile["sizes"])), tile["sizes"])
    shapes: dict[int, list[str]] = {}
    for i in range(len(left)):
        y = _RULER_PX + line[i] * _ROW_PX + _ROW_PX // 2
        drawn = f"M{_GUTTER_PX + left[i]} {y}h{width[i] - (width[i] > 3)}"
        shapes.setdefault(int(tile["colour"][i]), []).append(drawn)
    labels = [
        _label(4, _RULER_PX + i * _ROW_PX + 11, session.tracks.shown[track].name, _GUTTER_PX - 8)
        for i, track in enumerate(tile["tracks"])
        if tile["rows"][i] == 0
    ]
    for i in np.argsort(-width)[:_MAX_LABELS]:
        if width[i] > 30 and tile["name"][i] < len(tile["names"]):
            y = _RULER_PX + line[i] * _ROW_PX + 11
            labels.append(
                _label(_GUTTER_PX + left[i] + 3, y, tile["names"][tile["name"][i]], width[i] - 4)
            )
    return shapes, labels
