"""What must hold of a recording, whichever framework made it."""

import os
import resource
import tempfile
import time

import pandas as pd
import pytest
from watch_support import unwatched

import nbprofile

# The frameworks derive the time of day from the processor's cycle counter, which is this exact.
CLOCK_ERROR_US = 200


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

    def test_no_part_of_a_profile_is_kept_from_a_full_disk(self, tmp_path):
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
