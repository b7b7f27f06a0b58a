"""`run.tf_data`."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from .analysis.input import classic
from .report.input import verdict
from .report.input.tf_data_advice import for_stage

if TYPE_CHECKING:
    from .analysis.analyses import Analyses


class TfData:
    """The tf.data pipelines of a run. Each frame is computed on first use."""

    def __init__(self, analyses: Analyses) -> None:
        self._analyses = analyses

    @cached_property
    def pipelines(self) -> pd.DataFrame:
        """One row for each root iterator, with the latency of its calls."""
        return classic.pipelines(self._analyses.execution.iterators)

    @cached_property
    def iterators(self) -> pd.DataFrame:
        """One row for each iterator, with its recorded parameters."""
        return classic.iterator_table(self._analyses.execution.iterators)

    @cached_property
    def calls(self) -> pd.DataFrame:
        """One row for each iterator within each root call, slowest call first."""
        return classic.calls(self._analyses.execution.iterators)

    @cached_property
    def slowest_calls(self) -> pd.DataFrame:
        """TensorBoard's table: the bottleneck of each host pipeline's slowest call."""
        return classic.slowest_calls(
            self._analyses.execution.iterators,
            self.calls,
            lambda *stage: for_stage(*stage).as_text(),
        )

    @cached_property
    def bottlenecks(self) -> pd.DataFrame:
        """One row for each stage that made the training loop wait, the one to cure first."""
        return verdict.table(
            self._analyses.trace, [each for each in self._analyses.inputs if each.fetches.stages]
        )

    def __repr__(self) -> str:
        return "<tf.data frames: pipelines, iterators, calls, slowest_calls, bottlenecks>"
