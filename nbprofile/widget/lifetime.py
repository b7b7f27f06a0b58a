"""Letting go of a widget, and so of its run, when the cells that showed it are run again.

ipywidgets and the comm manager hold every widget until it is closed, and IPython holds each
cell's last value. Those holds are dropped here; one of the user's own keeps the widget working.
"""

from __future__ import annotations

import gc
import weakref
from typing import Any

import ipywidgets
from IPython.core.getipython import get_ipython

_cells: weakref.WeakKeyDictionary[Any, set[str]] = weakref.WeakKeyDictionary()
_result_numbers: weakref.WeakKeyDictionary[Any, set[int]] = weakref.WeakKeyDictionary()
_watched: weakref.WeakSet[Any] = weakref.WeakSet()


def shown(widget: Any, as_result: bool) -> None:
    """`as_result` says that it shows a cell's last value: itself, or a comparison."""
    shell: Any = get_ipython()
    cell = _running_cell(shell)
    if cell is None or widget.comm is None:
        return
    if shell not in _watched:
        _watched.add(shell)
        shell.events.register("pre_run_cell", _before_cell)
    _cells.setdefault(widget, set()).add(cell)
    if as_result:
        _result_numbers.setdefault(widget, set()).add(shell.displayhook.prompt_count)
    _registry()[widget.model_id] = widget


def _running_cell(shell: Any) -> str | None:
    """The cell's id or, where the front end sends none, its text."""
    kernel: Any = getattr(shell, "kernel", None)
    message = kernel.get_parent() if hasattr(kernel, "get_parent") else None
    if not message:
        return None
    metadata = message.get("metadata") or {}
    cell = metadata.get("cellId") or (metadata.get("colab") or {}).get("cell_id")
    return cell or (message.get("content") or {}).get("code")


def _registry() -> dict[str, Any]:
    module = ipywidgets.widgets.widget
    # ipywidgets 8, then 7.
    return module._instances if hasattr(module, "_instances") else ipywidgets.Widget.widgets


def _before_cell(_info: Any = None) -> None:
    shell: Any = get_ipython()
    cell = _running_cell(shell)
    stale = [widget for widget, cells in _cells.items() if cells == {cell}]
    for cells in _cells.values():
        cells -= {cell}
    if stale:
        while stale:
            _release(stale.pop(), shell)
        gc.collect()
        # The cell may rebind the variable that held the widget, so look again when it is done.
        shell.events.register("post_run_cell", _after_cell)


def _after_cell(_result: Any = None) -> None:
    shell: Any = get_ipython()
    shell.events.unregister("post_run_cell", _after_cell)
    gc.collect()


def _release(widget: Any, shell: Any) -> None:
    if widget.comm is not None:
        _registry().pop(widget.model_id, None)
        handler = weakref.WeakMethod(widget._handle_msg)
        widget.comm.on_msg(lambda message: (handler() or (lambda _: None))(message))
    results = shell.user_ns.get("_oh", {})
    numbers = _result_numbers.pop(widget, set())
    shown = {id(widget), *(id(results[number]) for number in numbers if number in results)}
    for number in [number for number, value in results.items() if id(value) in shown]:
        del results[number]
        for namespace in (shell.user_ns, shell.user_ns_hidden):
            namespace.pop(f"_{number}", None)
    for name in ("_", "__", "___"):
        for namespace in (shell.user_ns, shell.user_ns_hidden, vars(shell.displayhook)):
            if id(namespace.get(name)) in shown:
                namespace[name] = ""
