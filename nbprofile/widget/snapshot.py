"""A run without any script: the verdict, a picture of the timeline and the top tables."""

from __future__ import annotations

import base64
from html import escape

from ..report.html import table_html
from ..report.text import facts, picked_host
from ..units import shorten
from . import picture
from .protocol.opening import RunOpening
from .session import Session


def html(session: Session, opening: RunOpening) -> str:
    profile = session.profile
    name = ", ".join(filter(None, [shorten(profile.name, 200), picked_host(profile)]))
    parts = [f"<p><b>{escape(name)}</b>: {facts(profile)}</p>"]
    parts += paragraphs(verdict(opening))
    if opening.timeline is not None:
        image = base64.b64encode(picture.svg(session.tracks).encode()).decode()
        parts.append(
            f'<img alt="The timeline of the whole run" width="{picture.WIDTH_PX}" '
            f'style="max-width:100%" src="data:image/svg+xml;base64,{image}">'
        )
    parts += [table_html(session.tables[block.key].table) for block in opening.dock[:1]]
    if opening.source and opening.source.table != opening.dock[0].key:
        parts.append(table_html(session.tables[opening.source.table].table))
    return without_mathjax(parts)


def verdict(opening: RunOpening) -> list[str]:
    lines = [opening.headline.text, opening.headline.more] if opening.headline else []
    lines += [opening.since_last.text] if opening.since_last else []
    return [line for line in [*lines, *opening.errors] if line]


def paragraphs(lines: list[str]) -> list[str]:
    return [f"<p><b>{escape(line)}</b></p>" for line in lines]


def without_mathjax(parts: list[str]) -> str:
    """MathJax would take dollar signs in names for formulas."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
