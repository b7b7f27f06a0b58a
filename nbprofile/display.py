"""`show`."""

from __future__ import annotations

from typing import Any

from .run import Run, profile_of
from .sources.discovery import find_runs
from .widget.choices import Choices
from .widget.profile import ProfileWidget


def show(run_or_source: Any, *, tab: str | None = None, height: int | None = None) -> ProfileWidget:
    """Show a run, or anything that `load` opens, in the cell. Returns the widget.

    `tab` names the tab to open on, and `height` is in pixels. A run too large to load
    whole opens on the Hosts tab, where hosts are picked.
    """
    run: Run | None
    if isinstance(run_or_source, Run):
        run, choices = run_or_source, Choices(profile_of(run_or_source).offered)
    else:
        choices = Choices(find_runs(run_or_source))
        loaded = choices.offer.load() if choices.offer else None
        run = None if loaded is None else Run(loaded)
    widget = ProfileWidget(None if run is None else profile_of(run), run, Run, choices, tab, height)
    widget._show()
    return widget
