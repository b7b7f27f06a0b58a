"""One output of the cell, which is drawn again and again and is emptied at the end."""

from __future__ import annotations

import contextvars
import os
import sys
import threading
from html import escape
from typing import Any

import numpy as np

from ...trace.arrays import Array
from ...units import duration, percent, shorten
from ..boundary import Around, Boundary
from .status import Line, Status

_BARS, _BAR_PX, _HEIGHT_PX = 120, 4, 40
_COLOUR = "#4c8dd6"
_EMPTY = {"text/plain": ""}


def is_here() -> bool:
    """Under `%%capture`, every update would be kept as an output."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel") and not hasattr(shell.display_pub, "outputs")  # type: ignore[union-attr]


class CellOutput:
    """It is made only once the block has proved long, or is about to draw a progress bar.

    An output that came later would cut that bar in two.
    """

    def __init__(self, boundary: Boundary) -> None:
        self._handle: Any = None
        self._lock, self._pid = threading.RLock(), os.getpid()
        # It tells the kernel which cell a message is for.
        self._context = contextvars.copy_context()
        targets = "sys:stdout.write", "sys:stderr.write"
        self._undo = [boundary.patch("show progress", each, self._writing) for each in targets]

    def _unpatch(self) -> None:
        while self._undo:
            self._undo.pop()()

    def _writing(self, string: object = "", *_: object, **__: object) -> Around:
        if isinstance(string, str) and "\r" in string and os.getpid() == self._pid:
            self._make()
        yield

    def _make(self) -> None:
        from IPython.display import display

        with self._lock:
            self._unpatch()
            if self._handle is None:
                self._handle = self._context.copy().run(display, _EMPTY, raw=True, display_id=True)

    def show(self, status: Status) -> None:
        self._make()
        data = {"text/plain": status.title, "text/html": _html(status)}
        self._context.copy().run(self._handle.update, data, raw=True)

    def close(self) -> None:
        with self._lock:
            self._unpatch()
        if self._handle is not None:
            self._handle.update(_EMPTY, raw=True)


def _html(status: Status) -> str:
    """It has one height throughout, so that the job's output below it stays where it is."""
    rows = "".join(map(_row, status.lines))
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="font:12px/18px system-ui,sans-serif">'
        f"<b>{escape(status.title)}</b>{_chart(status.took_ns)}"
        f'<div style="height:54px;white-space:nowrap;overflow:hidden">{rows}</div></div>'
    )


def _row(line: Line) -> str:
    bar = f"linear-gradient(90deg,{_COLOUR} {line.share:.0%},#8883 0)"
    return (
        '<div style="display:flex;gap:8px;align-items:center">'
        f'<span style="flex:0 0 60px;height:8px;background:{bar}"></span>'
        f'<span style="flex:0 0 34px;text-align:right">{percent(line.share)}</span>'
        f"<span>{escape(shorten(line.place, 50))}</span>"
        f'<span style="font-family:monospace">{escape(shorten(line.text, 60))}</span>'
        f'<span style="opacity:.65">{escape(shorten(line.callee, 50))}</span></div>'
    )


def _chart(took_ns: Array) -> str:
    """A bar is the mean of some steps, and its pale part their longest."""
    if not len(took_ns):
        return ""
    count = min(len(took_ns), _BARS)
    first = np.arange(count) * len(took_ns) // count
    mean_ns = np.add.reduceat(took_ns, first) / np.diff(first, append=len(took_ns))
    most_ns = np.maximum.reduceat(took_ns, first)
    # One long step would flatten all the others.
    top_ns = max(min(most_ns.max(), 3 * np.quantile(mean_ns, 0.9, method="lower")), 1)
    width_px = min(_BARS * _BAR_PX // count, 3 * _BAR_PX)

    def bars(time_ns: Array, opacity: float) -> str:
        heights_px = np.clip(np.rint(_HEIGHT_PX * time_ns / top_ns), 1, _HEIGHT_PX).astype(int)
        path = "".join(
            f"M{at * width_px} {_HEIGHT_PX}v-{height_px}h{width_px - 1}v{height_px}z"
            for at, height_px in enumerate(heights_px.tolist())
        )
        return f'<path d="{path}" fill="{_COLOUR}" opacity="{opacity}"/>'

    return (
        '<div style="display:flex;gap:6px;margin:3px 0">'
        f'<svg width="{count * width_px}" height="{_HEIGHT_PX}" role="img" aria-label="Step times">'
        f"{bars(most_ns, 0.3)}{bars(mean_ns, 1)}</svg>"
        f'<span style="opacity:.65;line-height:12px">{duration(top_ns / 1000)}</span></div>'
    )
