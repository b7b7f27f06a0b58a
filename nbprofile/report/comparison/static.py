"""A comparison without any script: as text, and as HTML."""

from __future__ import annotations

import base64
import posixpath
from html import escape

import numpy as np

from ... import units
from ...analysis.compare.outcome import Outcome
from ...profile import Profile
from ...units import shorten
from .. import text as plain
from ..html import table_html
from . import tables, wording
from .compared import Compared

SIDES = ("Base", "New")
_TEXT_ROWS, _MAX_DOTS = 5, 200
_WIDTH_PX, _GUTTER_PX = 720, 50


def ratio_text(outcome: Outcome) -> tuple[str, str]:
    """The ratio and its interval."""
    low, ratio, high = (
        f"{each:.2f}" if each >= 0.1 else f"{each:.2g}"
        for each in (outcome.speeds.low, outcome.speeds.ratio, outcome.speeds.high)
    )
    return f"{ratio}×", f"{low} to {high}"


def name(profile: Profile) -> str:
    """With its log directory, since the runs there are named only by their time."""
    logdir, found, _ = (profile.offered[0].path if profile.offered else "").rpartition(
        "/plugins/profile/"
    )
    return shorten(f"{posixpath.basename(logdir)}/{profile.name}" if found else profile.name, 80)


def extent(outcome: Outcome, side: int) -> str:
    samples = outcome.sides[side]
    steps = units.counted(sum(len(sample.timing.times_us) for sample in samples), "step")
    runs = units.counted(len(samples), "run")
    if not outcome.has_steps:
        return runs
    return f"{steps} in {runs}" if len(samples) > 1 else steps


def _facts(comparison: Compared) -> str:
    outcome = comparison.outcome
    sides = (
        f"{label}: {name(profile)}, {extent(outcome, side)}."
        for side, (label, profile) in enumerate(zip(SIDES, comparison.profiles, strict=True))
    )
    return "Ratio {} ({}). ".format(*ratio_text(outcome)) * outcome.has_times + " ".join(sides)


def text(comparison: Compared) -> str:
    outcome = comparison.outcome
    lines = [wording.summary(comparison), _facts(comparison), *wording.notes(outcome)]
    every = [*(view.table() for view in tables.views(outcome)), *tables.settings(outcome)]
    shown = [plain.table(each, _TEXT_ROWS) for each in every]
    return "\n\n".join(["\n".join(map(plain.printable, lines)), *shown])


def html(comparison: Compared) -> str:
    outcome = comparison.outcome
    parts = [
        f"<p><b>{escape(wording.summary(comparison))}</b></p>",
        f"<p>{escape(' '.join([_facts(comparison), *wording.notes(outcome)]))}</p>",
    ]
    if outcome.has_times:
        picture = base64.b64encode(_picture(outcome).encode()).decode()
        parts.append(
            f'<img alt="The step times of both sides" width="{_WIDTH_PX}" style="max-width:100%" '
            f'src="data:image/svg+xml;base64,{picture}">'
        )
    if view := tables.leading(comparison, tables.views(outcome)):
        parts.append(table_html(view.table()))
    # The classes keep MathJax away from dollar signs in names.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _picture(outcome: Outcome) -> str:
    sides = [np.concatenate([sample.timing.times_us for sample in side]) for side in outcome.sides]
    longest_us, plot_px = max(each.max() for each in sides), _WIDTH_PX - _GUTTER_PX - 40
    shapes = [
        f'<text x="{_GUTTER_PX + plot_px * i / 4:.0f}" y="64" text-anchor="middle" fill="#667">'
        f"{units.duration(longest_us * i / 4)}</text>"
        for i in range(5)
    ]
    for y, label, colour, times_us in zip(
        (14, 38), SIDES, ("#8892a0", "#4c8de8"), sides, strict=True
    ):
        spread_us = np.quantile(times_us, np.linspace(0, 1, min(len(times_us), _MAX_DOTS)))
        dots = "".join(
            f"M{_GUTTER_PX + t / longest_us * plot_px:.1f} {y - 8}v16" for t in spread_us
        )
        shapes += [f'<text x="4" y="{y + 4}">{label}</text><path stroke="{colour}" d="{dots}"/>']
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH_PX} 70" font-size="11" '
        'font-family="sans-serif"><rect width="100%" height="100%" fill="#fff"/>'
        f"{''.join(shapes)}</svg>"
    )
