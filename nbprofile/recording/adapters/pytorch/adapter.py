"""PyTorch's adapter, which joins the parts of this package."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

from ....export.trace_event import Event
from ...boundary import Around
from ...output.own_events import Clock
from ...output.scratch import host_name
from ..base import EventCost, Job, ProfilingAdapter
from . import worker_events
from .loaders import WorkerLog
from .optimizers import StepCounter
from .profiler import Profiler

_BETWEEN_OPS = ("torch.nn.", "torch.optim.", "torch.utils._contextlib", "torch.utils.data.")


class PyTorch(ProfilingAdapter):
    title = "PyTorch"

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._profiler, self._workers = Profiler(job), WorkerLog(job)

    def hook(self, undo: ExitStack) -> None:
        boundary = self.job.boundary
        with boundary.guard(WorkerLog.TASK):
            self._workers.hook(undo)
        with boundary.guard(StepCounter.TASK):
            undo.callback(StepCounter(self.job).hook())
        target = "torch.cuda:CUDAGraph.capture_end"
        undo.callback(boundary.patch("watch for CUDA graphs", target, self._capture_ends))

    def _capture_ends(self, *_: object) -> Around:
        """A loop that only replays its graph from now on gives the window no other chance."""
        yield
        self.job.window.retry()

    def events(self, clock: Clock, traced: range) -> Iterator[Event]:
        yield from worker_events.wait_events(clock, self._workers.waits_within(traced))
        yield from worker_events.start_events(clock, self._workers.starts_within(traced))
        fetches = self._workers.fetches(clock.began_ns)
        for lines in filter(None, (each.lines for each in fetches)):
            for file, texts in lines.source.items():
                self.job.source.setdefault(file, {}).update(texts)
        yield from worker_events.fetch_events(clock, fetches, self.job.boundary.notices)

    def held_events(self) -> int:
        return self._workers.held_events()

    def event_cost(self) -> EventCost:
        options = self.job.options
        op_bytes = 470 if options.shapes else 190 if options.memory else 220
        return (
            EventCost(24, op_bytes, 250) if options.stacks else EventCost(op_bytes, op_bytes, 1000)
        )

    def count_events(self, folder: Path) -> int:
        """By how every release so far lays them out, since decoding takes far longer."""
        with next(folder.glob("*.json")).open("rb") as file:
            parts = iter(lambda: file.read(2**22), b"")
            count = sum(part.count(b'"ph": "X"') + part.count(b'"ph": "i"') for part in parts)
        return count or super().count_events(folder)

    def may_interrupt(self, modules: set[str]) -> bool:
        """Python that an op, the backward pass or compiled code calls is in a profiled range."""
        return all(each.startswith(_BETWEEN_OPS) for each in modules if each.startswith("torch."))

    def obstacle(self) -> str:
        return self._profiler.obstacle()

    def start(self, folder: Path) -> None:
        self._profiler.start(folder / f"{host_name()}.pt.trace.json")

    def rivals(self) -> tuple[str, ...]:
        import torch

        # Every schedule comes through these, even that of a profiler made before the recording.
        # The public one comes too early for some profilers, and only once for others.
        is_known = hasattr(torch.autograd.profiler.profile, "_prepare_trace")
        return (
            f"torch.autograd.profiler:profile.{'_prepare_trace' if is_known else '__init__'}",
            "torch.autograd.profiler:emit_nvtx.__enter__",
            "torch.autograd.profiler:emit_itt.__enter__",
            "torch.autograd.profiler_legacy:profile.__enter__",
        )

    def watch_for_rivals(self, undo: ExitStack, give_way: Callable[[], object]) -> None:
        super().watch_for_rivals(undo, give_way)

        def disabling() -> Around:
            """Lightning switches off whatever profiler it finds, and drops the results."""
            self._profiler.end_ranges()
            self._profiler.results = yield
            give_way()

        target = "torch.autograd:_disable_profiler"
        undo.callback(self.job.boundary.patch("watch for other profilers", target, disabling))

    def can_give_way(self) -> bool:
        return self._profiler.can_give_way()

    def note_rival(self) -> None:
        self._profiler.note_rival()

    def stop(self) -> None:
        self._profiler.stop()

    def quiet_in_child(self) -> None:
        import torch

        torch.autograd._enable_record_function(False)
