"""The widget: the kernel's side of it, its static fallbacks and the built front end."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..readers.finding import find_runs
from ..run import Run

if TYPE_CHECKING:
    from .profile import ProfileWidget


def show(run_or_source: Any, *, tab: str | None = None, height: int | None = None) -> ProfileWidget:
    """Show a run, or anything that `load` opens, in the cell. Returns the widget.

    `tab` names the tab to open on, and `height` is in pixels. A run too large to load
    whole opens on the Hosts tab, where hosts are picked.
    """
    # Imported here so that a run's repr and `to_html` do not load the widget libraries.
    from .choices import Choices
    from .profile import ProfileWidget

    run: Run | None
    if isinstance(run_or_source, Run):
        run, choices = run_or_source, Choices(run_or_source._offered)
    else:
        offered = find_runs(run_or_source)
        choices = Choices(offered)
        run = choices.offer.load() if choices.offer else None
        if run is not None:
            run._offered = offered
    widget = ProfileWidget(run, choices, tab, height)
    widget._show()
    return widget
