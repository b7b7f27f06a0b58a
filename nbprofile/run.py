"""`Run`, a thin and lazy front for the analyses, and the functions that open one."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .analysis import collectives, functions, lines, memory, settings, spans, what_if
from .analysis.costs import devices
from .analysis.what_if import WhatIf
from .attribution import entries
from .errors import ProfileError
from .execution import history, links
from .profile import Profile
from .report import text
from .report.findings import telling
from .report.headline import headline
from .report.input import verdict
from .report.input.verdict import InputVerdict
from .sources.discovery import find_runs
from .sources.grouping import by_host
from .sources.runs import every_run
from .tf_data import TfData
from .trace import frames
from .units import counted

if TYPE_CHECKING:
    from .hlo.module import HloModule

_Path = str | os.PathLike[str]


class Run:
    """One profile, of one host or several. Each frame is computed on first use and kept."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile

    @cached_property
    def events(self) -> pd.DataFrame:
        """One row for each recorded span or instant. The index is the event id."""
        return frames.events(self._profile.trace)

    def args(self, ids: Any = None, keys: str | Iterable[str] | None = None) -> pd.DataFrame:
        """One row for each event and one column for each argument.

        `ids` is an id, several, rows of `events` or a mask over them. Only what is asked for is
        decoded, so on a large profile give `ids` or `keys`. In a very wide frame, rare arguments
        are sparse columns.
        """
        chosen = (
            np.arange(len(self._profile.trace))
            if ids is None
            else frames.event_ids(self._profile.trace, ids)
        )
        wanted = None if keys is None else [keys] if isinstance(keys, str) else list(keys)
        return frames.args(self._profile.trace, chosen, wanted)

    @cached_property
    def counters(self) -> pd.DataFrame:
        """One row for each sample of a counter."""
        return frames.counters(self._profile.trace)

    @cached_property
    def flows(self) -> pd.DataFrame:
        """One row for each link between events, such as from a launch to its kernel."""
        return links.frame(self._profile.execution.links)

    @cached_property
    def notices(self) -> pd.DataFrame:
        """One row for each kind of repair, loss or doubt."""
        return frames.notices(self._profile.notices)

    @cached_property
    def steps(self) -> pd.DataFrame:
        """One row for each step on each host, split into parts that add up to its duration."""
        return self._profile.attribution.steps_frame(
            [e.host for e in self._profile.execution.steps]
        )

    @cached_property
    def history(self) -> pd.DataFrame:
        """One row for each step of the whole recording, traced or not, with pauses and memory."""
        return history.frame(self._profile.execution.histories)

    @cached_property
    def ops(self) -> pd.DataFrame:
        """One row for each framework or HLO op, on the host or on a device, most time first."""
        return self._profile.analyses.ops.frame()

    @cached_property
    def kernels(self) -> pd.DataFrame:
        """One row for each GPU kernel and launch shape, most time first."""
        return self._profile.analyses.kernels.frame.copy()

    @cached_property
    def efficiency(self) -> pd.DataFrame:
        """One row for each op and set of inputs, with its flops, bytes and share of its roof."""
        return self._profile.analyses.efficiency.frame.copy()

    @cached_property
    def devices(self) -> pd.DataFrame:
        """One row for each accelerator: how busy it is, and how near its peak."""
        return devices.frame(self._profile.analyses.devices, self._profile.trace.hosts)

    @cached_property
    def scopes(self) -> pd.DataFrame:
        """One row for each name scope or module path, most time first."""
        return self._profile.analyses.scopes.frame().reset_index(drop=True)

    @cached_property
    def memory(self) -> pd.DataFrame:
        """One row for each reading of an allocator."""
        return memory.frame(self._profile.trace, self._profile.analyses.allocators)

    @cached_property
    def allocations(self) -> pd.DataFrame:
        """One row for each block of memory. An allocator's rows `at_peak` add up to its peak."""
        return memory.allocations(self._profile.trace, self._profile.analyses.usages)

    @property
    def summary(self) -> str:
        """The headline: what slows this run, or where its time goes."""
        return str(headline(self._profile))

    @cached_property
    def findings(self) -> pd.DataFrame:
        """One row for each thing worth fixing, largest gain first."""
        return telling.frame(self._profile)

    @cached_property
    def critical_path(self) -> pd.DataFrame:
        """The ledger: one row for each stretch of the chain that set a step's length."""
        hosts = range(len(self._profile.trace.hosts))
        return entries.frame(
            self._profile.execution, [*map(self._profile.attribution.entries, hosts)]
        )

    @cached_property
    def lines(self) -> pd.DataFrame:
        """One row for each line of the user's code that took time.

        The line of the first finding leads, and the others go by their share.
        """
        blamed = (each.claim.source for each in self._profile.findings if not each.is_one_off)
        return lines.frame(self._profile.analyses.lines, next(blamed, None))

    @cached_property
    def functions(self) -> pd.DataFrame:
        """One row for each Python function, most time first."""
        return functions.table(self._profile.attribution).reset_index(drop=True)

    @cached_property
    def collectives(self) -> pd.DataFrame:
        """One row for each rank's part in each collective."""
        return collectives.frame(self._profile.execution).reset_index(drop=True)

    def what_if(
        self, rows_or_ids: Any = None, scale: float = 0.0, *, finding: int | None = None
    ) -> WhatIf:
        """Replay the steps with these events, and all inside them, taking `scale` times as long.

        `rows_or_ids` is an id, several, rows of `events` or a mask over them. In their place,
        `finding` is the position of a row of `findings`, whose cure is replayed.
        """
        profile = self._profile
        if (finding is None) == (rows_or_ids is None) or (finding is not None and scale):
            raise ProfileError("Give what_if either events and a scale, or a finding.")
        if finding is None:
            ids = frames.event_ids(profile.trace, rows_or_ids)
            return what_if.forecast(
                profile.execution, profile.execution.replay_as_recorded, ids, scale
            )
        if not isinstance(finding, Integral) or finding not in range(len(profile.findings)):
            raise ProfileError(
                f"finding is {finding!r}. Give the position of a row of run.findings, which has "
                f"{counted(len(profile.findings), 'row')}."
            )
        found = profile.findings[finding]
        return what_if.of_gain(found.speedup, [profile.execution.host_steps[found.host]])

    @cached_property
    def spans(self) -> pd.DataFrame:
        """One row for each span and each of its steps, with the count, median and p95."""
        return spans.table(self._profile.trace)

    @cached_property
    def settings(self) -> pd.DataFrame:
        """One row for each setting of each host: versions, threads, switches and arguments."""
        return settings.frame(self._profile.trace)

    @cached_property
    def tf_data(self) -> TfData:
        """The frames that describe tf.data pipelines."""
        return TfData(self._profile.analyses)

    @property
    def input(self) -> InputVerdict:
        """Whether the steps wait for input, and for which stage."""
        return verdict.judge(self._profile)

    @cached_property
    def hlo(self) -> Mapping[str, HloModule]:
        """The compiled XLA modules that the profile holds, by name."""
        return self._profile.execution.modules

    def to_html(self, path: _Path) -> None:
        """Write one self-contained page with the timeline and the tabs."""
        from .widget import page

        page.write(self._profile, path)

    def to_trace_json(self, path: _Path) -> None:
        """Write Trace Event JSON, which Perfetto's UI opens."""
        from .export import trace_json

        trace_json.write(self._profile.trace, self._profile.execution.links, path)

    def to_parquet(self, folder: _Path) -> None:
        """Write each frame as a Parquet file."""
        from .export import parquet

        parquet.write_args(self._profile.trace, folder)
        parquet.write(_frames(self), folder)
        parquet.write(_frames(self.tf_data, "tf_data_"), folder)

    def __repr__(self) -> str:
        return text.overview(self._profile)

    def _repr_html_(self) -> str:
        from .widget import session, snapshot

        shown = session.Session(self._profile)
        return snapshot.html(shown, shown.opening())


def _frames(owner: Run | TfData, prefix: str = "") -> Iterator[tuple[str, pd.DataFrame]]:
    """Those that the owner does not hold yet are made in turn, and not kept."""
    for name, member in vars(type(owner)).items():
        if isinstance(member, cached_property):
            made = vars(owner)[name] if name in vars(owner) else member.func(owner)
            if isinstance(made, pd.DataFrame):
                yield prefix + name, made
            del made


def profile_of(run: Run) -> Profile:
    """For the other public functions, which take a `Run` and hand on what is behind it."""
    return run._profile


def load(source: Any, *, hosts: str | Iterable[str] | None = None) -> Run:
    """Open a profile.

    `source` is a file, a run's folder, a log directory (its newest run), an archive of one, a
    glob, a list of these, an fsspec URL, bytes, a binary file, a finished `torch.profiler.profile`
    or the dict of a PyTorch memory snapshot. `hosts` names the hosts to read; the default is all.
    """
    return Run(Profile.read(find_runs(source), hosts))


def runs(logdir: Any) -> pd.DataFrame:
    """The runs under a log directory, newest first. `hosts` is a count."""
    rows = [
        (found.name, len(by_host(found.files)), sum(file.size for file in found.files), found.path)
        for found in every_run(find_runs(logdir))
    ]
    return frames.from_rows(rows, {"run": str, "hosts": np.int64, "bytes": np.int64, "path": str})
