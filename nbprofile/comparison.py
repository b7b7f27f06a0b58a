"""`compare`, and the `Comparison` that it returns."""

from __future__ import annotations

from functools import cached_property
from numbers import Real
from typing import Any

import pandas as pd

from .errors import ProfileError
from .profile import Profile
from .report.comparison import static, wording
from .report.comparison.compared import THRESHOLD, Compared
from .run import Run, load, profile_of


class Comparison:
    """How the steps of `new` differ from those of `base`. It shows itself as a widget."""

    def __init__(self, compared: Compared) -> None:
        self._compared, self._outcome = compared, compared.outcome

    @property
    def step_ratio(self) -> float:
        """The mean step time of `new` over that of `base`, without warm-up. Above 1 is slower."""
        return self._outcome.measured.ratio

    @property
    def interval(self) -> tuple[float, float]:
        """The lowest and the highest ratio that the noise leaves likely."""
        return self._outcome.speeds.low, self._outcome.speeds.high

    @property
    def regressed(self) -> bool:
        """Whether the whole interval lies beyond the threshold: the steps', or one phase's."""
        return self._outcome.regressed

    @cached_property
    def summary(self) -> str:
        """The verdict, what changed most, and any finding or setting that goes with it."""
        return wording.summary(self._compared)

    @cached_property
    def lines(self) -> pd.DataFrame:
        """Each line of the user's code in a step, on both sides, largest change first."""
        return self._outcome.changes("lines").public_lines()

    @cached_property
    def settings(self) -> pd.DataFrame:
        """The settings, input sizes and recording options that differ: `name`, `base` and `new`."""
        return self._outcome.settings.frame.copy()

    @cached_property
    def ops(self) -> pd.DataFrame:
        """Each op's self time in a step, on both sides, largest change first."""
        return self._outcome.changes("ops").public("side", "level")

    @cached_property
    def kernels(self) -> pd.DataFrame:
        """Each GPU kernel's time in a step, on both sides, largest change first."""
        return self._outcome.changes("kernels").public()

    @cached_property
    def scopes(self) -> pd.DataFrame:
        """Each scope's total time in a step, on both sides, largest change first."""
        return self._outcome.changes("scopes").public(name="scope")

    def __repr__(self) -> str:
        return static.text(self._compared)

    def _repr_html_(self) -> str:
        return static.html(self._compared)

    def _display_(self) -> Any:
        """The widget. marimo looks for this name."""
        from .widget.comparison.live import ComparisonWidget

        return ComparisonWidget(self._compared)

    def _ipython_display_(self, **_: Any) -> None:
        self._display_()._ipython_display_()


def compare(base: Any, new: Any, *, threshold: float = THRESHOLD) -> Comparison:
    """Compare the steps of two runs.

    Each side is a `Run`, anything that `load` opens, or a list of those, which are reruns of one
    program. `threshold` is the slowdown to tolerate, as a fraction: 0.05 is 5%.
    """
    if isinstance(threshold, bool) or not (isinstance(threshold, Real) and 0 <= threshold < 1e6):
        raise ProfileError(f"threshold is {threshold!r}. Give a fraction, such as 0.05 for 5%.")
    return Comparison(Compared.of(_side("base", base), _side("new", new), float(threshold)))


def _side(label: str, given: Any) -> list[Profile]:
    sources = given if isinstance(given, list | tuple) else [given]
    if not sources:
        raise ProfileError(f"The list of {label} runs is empty. Check the pattern that made it.")
    return [profile_of(each if isinstance(each, Run) else load(each)) for each in sources]
