"""What every nbprofile widget shares: the bundle, the channel, and being shown exactly once."""

from __future__ import annotations

import sys
import uuid
from pathlib import Path
from typing import Any

import anywidget
import traitlets
from IPython.core.getipython import get_ipython
from IPython.display import display

from ..report.errors import sentence
from . import lifetime
from .protocol import Json, Request, as_text, with_buffers

BUNDLES = Path(__file__).parent / "bundle"
_VIEW_TYPE = "application/vnd.jupyter.widget-view+json"


class BaseWidget(anywidget.AnyWidget):
    _esm = (BUNDLES / "widget.js").read_text(encoding="utf-8")
    _opening = traitlets.Dict().tag(sync=True)
    # State rather than messages, which are lost if they are sent before the page is listening.
    _zoom = traitlets.Dict().tag(sync=True)
    _highlight = traitlets.Dict().tag(sync=True)

    def __init__(self, opening: Json, snapshot: str, summary: str) -> None:
        self._snapshot_class = f"nbprofile-{uuid.uuid4().hex[:12]}"
        self._snapshot, self._summary = snapshot, summary
        self._just_shown: object = None
        super().__init__(_opening=self._state(opening))
        self.on_msg(BaseWidget._receive)

    def _state(self, opening: Json) -> Json:
        return as_text(opening | {"snapshot": self._snapshot_class})

    def _answer(self, request: Request) -> Any:
        raise NotImplementedError

    def _receive(self, content: Any, _buffers: Any) -> None:
        # Replying here, and not from a thread, is the only way that reaches Colab's page.
        id_ = content.get("id") if isinstance(content, dict) else None
        try:
            result, buffers = with_buffers(self._answer(Request(content)))
        except Exception as error:
            self.send({"id": id_, "error": sentence(error)})
        else:
            self.send({"id": id_, "result": result}, buffers)

    def _show(self) -> None:
        marimo = sys.modules.get("marimo")
        shell = get_ipython()
        if marimo is not None and marimo.running_in_notebook():
            marimo.output.append(self)
        elif shell is None:
            print(self._summary)
        else:
            self._ipython_display_()
            self._just_shown = shell.execution_count

    def _ipython_display_(self, **_: Any) -> None:
        shell = get_ipython()
        if shell is not None and self._just_shown == shell.execution_count and _is_cell_result():
            return
        lifetime.shown(self)
        # The snapshot is an output of its own, which the live widget hides: JupyterLab shows only
        # an error for a widget whose kernel is gone, whatever else its output holds.
        html = f'<div class="{self._snapshot_class}">{self._snapshot}</div>'
        display({"text/html": html, "text/plain": self._summary}, raw=True)
        view = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        display({_VIEW_TYPE: view, "text/plain": repr(self)}, raw=True)

    def __repr__(self) -> str:
        return "Run this cell for the interactive view."


def _is_cell_result() -> bool:
    """Whether IPython is showing a cell's last value, rather than obeying `display`."""
    frame: Any = sys._getframe()
    while frame is not None and frame.f_code.co_name != "compute_format_data":
        frame = frame.f_back
    return frame is not None
