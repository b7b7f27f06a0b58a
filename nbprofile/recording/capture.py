"""What one window saw, and turning that into files and a trace."""

from __future__ import annotations

import dataclasses
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from ..errors import ProfileError
from ..export.trace_event import Event
from ..frameworks.recorders import LINES, OF_WATCH
from ..sources import span_files
from ..sources.discovery import find_runs
from ..sources.files import File
from ..sources.loading import read_run
from ..trace.model import Trace
from ..trace.notices import Notices
from . import spans
from .adapters.base import Adapter, Job
from .adapters.evidence.inspection import Inspection
from .batch_marks import BatchLog
from .choice import Choice
from .output import job_ranks, own_events
from .output.logdir import LogDirectory, Share
from .output.own_events import Clock
from .output.scratch import host_name
from .output.span_log import span_events
from .tracer import ALWAYS, FOLDER, Tracer
from .watch import line_events
from .watch.sampler import Sampler, Stretches


class Capture:
    """Its methods are called in the order in which they stand."""

    def __init__(self, job: Job) -> None:
        self._job, self._guard, self._notices = job, job.boundary.guard, job.boundary.notices
        self.batches = BatchLog(job.window, job.boundary)
        self.sampler = Sampler(job.boundary)
        self._marks: list[Any] = []
        self._clock, self._thread = Clock(), threading.get_native_id()
        self._stopped_ns = self._clock.began_ns
        self._member: job_ranks.Member | None = None
        self._spans: File | None = None
        self.share: Share | None = None
        self._has_own_events = self.has_lines = False
        self.note_rank()

    def note_rank(self) -> None:
        """The job may join its process group late, and leave it early."""
        with self._guard("tell which rank this is"):
            self._member = job_ranks.member() or self._member

    def start(self) -> None:
        self._clock = Clock()
        spans.log_to(self._marks)

    def stop(self) -> None:
        spans.log_to(None)
        # A copy, since a thread that is in the middle of a mark may yet add it.
        self._marks = self._marks.copy()
        self._stopped_ns = time.perf_counter_ns()
        self.note_rank()
        if self._member:
            self.share = Share(self._member, self._clock.epoch_ns / 1e9, time.time())

    def write(
        self, tracer: Tracer | None, adapters: Iterable[Adapter], inspection: Inspection
    ) -> None:
        """The file of spans is named as if it lay beside the profile, but no disk can lose it."""
        traced, stem, folder = ALWAYS, host_name(), Path(FOLDER)
        with self._guard("collect the profile's files"):
            traced = self._traced(tracer) if tracer else ALWAYS
            folder, stem = self._name_files()
            self._job.scratch.pin(self._written())
        facts = self.share.facts() if self.share else {}
        facts[span_files.FACTS_KEY] = dataclasses.asdict(self._job.options) | {
            "thread": self._thread
        }
        lines = Stretches.joined([])
        with self._guard("name the job's lines"):
            start_ns = max(self._clock.began_ns, traced.start)
            lines = self.sampler.take().within(start_ns, min(self._stopped_ns, traced.stop))
            facts[span_files.FACTS_KEY] |= {  # type: ignore[operator]
                "source": self.sampler.stacks.source(lines.stack.tolist()),
                "user_files": self.sampler.stacks.files.as_traced(),
            }
        facts[span_files.FACTS_KEY] |= inspection.facts()  # type: ignore[operator]
        events = self._events(traced, adapters, lines)
        content = own_events.document(self._clock, events, self._notices, **facts)
        path = (folder / f"{stem}{span_files.ENDING}").as_posix()
        self._spans, self._marks = File(path, len(content), content=content), []

    def _traced(self, tracer: Tracer) -> range:
        """Beside steps that have their ops, one that has none would pass for a stall."""
        steps, traced = self._job.window.steps, tracer.traced
        left_out = sum(not step.is_within(traced) for step in steps)
        if steps and left_out == len(steps):
            tracer.discard()
            return ALWAYS
        message = "Steps are left out because the profiler did not run for all of their length."
        self._notices.add("untraced_steps", left_out, message)
        return traced

    def _name_files(self) -> tuple[Path, str]:
        """Returns the profile's folder and the stem of its files."""
        profiles = [f for f in self._written() if f.name.endswith((".xplane.pb", ".pt.trace.json"))]
        folder = profiles[0].parent if profiles else self._job.scratch.folder(FOLDER)
        stem = File(profiles[0].name).stem if profiles else host_name()
        if self.share:
            # Ranks on one machine would otherwise write files of one name.
            old, stem = stem, self.share.member.rank.in_stem(stem)
            for file in self._written():
                file.rename(file.with_name(f"{stem}.{file.name.removeprefix(f'{old}.')}"))
        return folder, stem

    def _events(
        self, traced: range, adapters: Iterable[Adapter], lines: Stretches
    ) -> Iterator[Event]:
        clock, pid = self._clock, os.getpid()
        sources: list[Callable[[], Iterable[Event]]] = [
            lambda: own_events.loop_events(
                clock, self._job.window.steps, self.batches.times_ns, traced
            ),
            lambda: span_events(self._marks, pid, 0, clock, self._stopped_ns, self._notices),
            lambda: line_events.of_threads(clock, pid, lines, self.sampler),
            *(partial(each.events, clock, traced) for each in adapters),
        ]
        for source in sources:
            with self._guard("write some of its own events"):
                for event in source():
                    self.has_lines |= event.cat in LINES
                    self._has_own_events |= event.ph != "M" and event.cat not in OF_WATCH
                    yield event

    def _written(self) -> list[Path]:
        found = (path for path in self._job.scratch.folder(FOLDER).rglob("*") if path.is_file())
        return sorted(path for path in found if "tfevents" not in path.name)

    @property
    def is_empty(self) -> bool:
        return not (self._has_own_events or self._written())

    def keep(self, directory: LogDirectory) -> str:
        """Returns the name of the run."""
        return directory.keep(self._written(), self._spans, self.share)

    def read(self, chosen: Choice, was_profiled: bool) -> Trace:
        """With the notices that came too late for the file, or that have no file."""
        files = [self._spans] if self._spans else []
        # The spans are worth having even if the profiler wrote nothing.
        with self._guard("read the profile"), suppress(ProfileError):
            self._job.scratch.restore()
            files[:0] = find_runs(self._job.scratch.folder(FOLDER))[0].files
        is_empty = ""
        try:
            trace = read_run(files) if files else self._no_events()
        except ProfileError as failure:
            trace, is_empty = self._no_events(), f"The recording is empty: {failure.cause}"
        known = {notice.kind for notice in trace.notices}
        for notice in self._notices:
            if notice.kind not in known:
                trace.notices.add(*notice)
        if chosen.rivals or any(notice.kind.startswith("profiler_") for notice in self._notices):
            return trace
        if was_profiled and (why := chosen.explain_missing_ops(trace)):
            trace.notices.add("framework_unused", 1, why)
        elif is_empty:
            trace.notices.add("nothing_recorded", 1, is_empty)
        return trace

    def _no_events(self) -> Trace:
        events = own_events.loop_events(self._clock, [], [], ALWAYS)
        content = own_events.document(self._clock, events, Notices())
        return span_files.read(File("recording", content=content))
