"""What must hold of a recording, whichever framework made it."""

import os
import resource
import tempfile
import threading
import time

import pandas as pd
import pytest
from json_support import notices
from watch_support import unwatched

import nbprofile

# The frameworks derive the time of day from the processor's cycle counter, which is this exact.
CLOCK_ERROR_US = 200
MOST = 20_000


class Framework:
    """A subclass gives `name`, `op` (part of an event's name), `work`, `start` and `stop`."""

    always_has_stacks = False

    def record(self, *args, **options):
        return nbprofile.record(*args, framework=self.name, **options)

    def ops(self, run):
        return run.events[run.events["name"].str.contains(self.op, regex=False)]

    def test_an_op_lies_inside_the_span_around_it(self, tmp_path):
        self.work()
        with self.record(tmp_path) as recording:
            for _ in range(5):
                time.sleep(0.01)
                with nbprofile.span("mine"):
                    self.work()
        events = recording.run.events
        assert events["host"].nunique() == 1
        spans, ops = events[events["name"] == "mine"], self.ops(recording.run)
        ops = ops[~ops["parent"].isin(ops.index)].sort_values("start_us")
        assert len(spans) == len(ops) == 5
        for span, op in zip(spans.itertuples(), ops.itertuples(), strict=True):
            assert span.start_us - CLOCK_ERROR_US < op.start_us
            assert op.start_us + op.duration_us < span.start_us + span.duration_us + CLOCK_ERROR_US
        pd.testing.assert_frame_equal(nbprofile.load(tmp_path).events, events)

    @pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
    def test_an_error_leaves_the_run_but_no_files(self, error, tmp_path, monkeypatch):
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
        monkeypatch.chdir(tmp_path)
        with pytest.raises(error), self.record() as recording:
            self.work()
            raise error
        assert len(self.ops(recording.run))
        assert not os.listdir(tmp_path)

    def test_a_running_profiler_is_named_and_left_running(self, tmp_path):
        self.start(tmp_path)
        try:
            with pytest.raises(nbprofile.ProfileError, match="already running"), self.record():
                pass
            self.work()
        finally:
            self.stop(tmp_path)
        assert len(self.ops(nbprofile.load(tmp_path)))

    def test_a_profiler_that_the_block_starts_works_whole(self, tmp_path):
        with self.record() as recording:
            self.work()
            self.start(tmp_path)
            self.work(), self.work()
        self.work()
        self.stop(tmp_path)
        assert len(self.ops(nbprofile.load(tmp_path))) == 3 * len(self.ops(recording.run)) > 0
        assert recording.run.notices["kind"].tolist() == ["profiler_gave_way"]

    def test_no_part_of_a_profile_is_kept_from_a_full_disk(self, tmp_path, monkeypatch):
        # There is room only for a file of spans without the watch's events.
        for events in ("of_threads", "of_pauses"):
            monkeypatch.setattr(f"nbprofile.recording.watch.line_events.{events}", lambda *_: ())
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        try:
            with pytest.warns(match="profiler reported"), self.record(tmp_path) as recording:
                for _ in range(300):
                    self.work()
                resource.setrlimit(resource.RLIMIT_FSIZE, (5000, before[1]))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
        (kept,) = (p for p in tmp_path.rglob("*.*") if not p.name.endswith(".history.json"))
        assert kept.name.endswith(".spans.json") and unwatched(recording.run).empty
        with self.record() as again:
            self.work()
        assert len(self.ops(again.run))

    @pytest.mark.parametrize("stacks", [False, True])
    def test_python_calls_are_recorded_on_request(self, stacks):
        def my_own_function():
            self.work()

        with self.record(stacks=stacks) as recording:
            my_own_function()
        assert unwatched(recording.run)["name"].str.contains("my_own_function").any() == (
            stacks or self.always_has_stacks
        )

    def test_those_of_the_sampler_are_not(self):
        with self.record(stacks=True, skip=1) as recording:
            for _ in range(2):
                time.sleep(0.2)
                recording.step()
        assert recording.run.events["name"].str.endswith(" _sample").sum() <= 1

    def calls(self, run):
        ops = self.ops(run)
        return (~ops["parent"].isin(ops.index)).sum()

    @pytest.mark.parametrize("stacks", [False, True])
    def test_the_trace_ends_at_max_events_and_the_history_does_not(self, stacks, tmp_path):
        self.work()
        with self.record(tmp_path, max_events=MOST, stacks=stacks) as recording:
            for _ in range(600):
                for _ in range(20):
                    self.work()
                recording.step()
        run, history = nbprofile.load(tmp_path), recording.run.history
        assert 0.8 * MOST < len(run.events) < 3 * MOST
        assert notices(run)["max_events"] == 1 and "recording_failed" not in notices(run)
        assert history["step"].tolist() == list(range(600))
        assert history["step"][history["traced"]].tolist() == run.steps["step"].tolist()
        assert self.calls(run) >= 20 * len(run.steps) > self.calls(run) - 80
        pd.testing.assert_frame_equal(run.history, history)

    @pytest.mark.parametrize(
        ("is_on_main", "memory"), [(True, False), (False, False), (False, True)]
    )
    def test_so_does_that_of_a_job_with_no_steps(self, is_on_main, memory):
        """With `memory`, only the thread that began PyTorch's profiler can stop it."""
        runs = []

        def job():
            with self.record(max_events=MOST, memory=memory) as recording:
                # A trace that never ends must not fill the machine's memory.
                for _ in range(20 * MOST):
                    if recording._window.has_passed:
                        break
                    self.work()
                time.sleep(0.3)
            runs.append(recording.run)

        thread = threading.Thread(target=job)
        thread.run() if is_on_main else (thread.start(), thread.join())
        (run,) = runs
        assert "max_events" in notices(run) and "recording_failed" not in notices(run)
        assert len(self.ops(run)) and 0.8 * MOST < len(run.events) < 20 * MOST
        assert not run.history["traced"].iloc[-1]

    def test_a_job_whose_memory_grows_is_still_traced_whole(self, tmp_path):
        """Its growth passes for the profiler's, until the events are counted."""
        kept = []
        # A tracer of Python's calls also sees the counting, which may come to half of MOST.
        with self.record(tmp_path, max_events=2 * MOST) as recording:
            # On a busy machine, the heap is read less often.
            while len(kept) < 30 or not (recording._tracer.pauses or len(kept) > 200):
                self.work()
                sum(range(600_000))
                kept.append(list(map(bytes, [50_000] * 40)))
                recording.step()
            self.work(), recording.step()
        run = nbprofile.load(tmp_path)
        assert list(tmp_path.rglob("*.window-2.*")) and not notices(run), notices(run)
        assert run.history["traced"].all() and self.calls(run) == len(run.steps) == len(kept) + 1
