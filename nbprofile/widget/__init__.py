"""The widget: the kernel's side of it, its static fallbacks and the built front end."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..run import Run, load

if TYPE_CHECKING:
    from .profile import ProfileWidget


def show(run_or_source: Any, *, tab: str | None = None, height: int | None = None) -> ProfileWidget:
    """Show a run, or anything that `load` opens, in the cell. Returns the widget.

    `tab` names the tab to open on, and `height` is in pixels.
    """
    # Imported here so that a run's repr and `to_html` do not load the widget libraries.
    from .choices import Choices
    from .profile import ProfileWidget

    run = run_or_source if isinstance(run_or_source, Run) else load(run_or_source)
    widget = ProfileWidget(run, Choices(run._offered), tab, height)
    widget._show()
    return widget
