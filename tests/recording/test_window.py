"""Windows of steps, `batches`, and interrupts, with no framework."""

import os
import signal
import threading
import time

import invariants
import pytest
from json_support import notices
from watch_support import unwatched

import nbprofile
from nbprofile import ProfileError, batches, span
from nbprofile.recording import capture
from nbprofile.recording.output import logdir


def record(*logdir, **window):
    return nbprofile.record(*logdir, framework="none", **window)


def worked_on(run):
    """For each step, the items of the spans that lie within it."""
    spans = run.events[run.events["name"] == "work"]
    spans = spans.join(run.args(spans, "item"))
    return {
        step.step: spans["item"][
            spans["start_us"].between(step.start_us, step.start_us + step.duration_us)
        ].tolist()
        for step in run.steps.itertuples()
    }


def work(item):
    span("work", item=item).start().end()
    time.sleep(0.001)


def by_hand(recording):
    for item in range(10):
        work(item)
        recording.step()


def by_batches(_):
    for item in batches(range(10)):
        work(item)


def by_both(recording):
    for item in batches(range(10)):
        work(item)
        recording.step()


def in_epochs(_):
    loader = batches(range(2))
    for epoch in range(5):
        for item in loader:
            work(2 * epoch + item)


def in_epochs_cut_short(_):
    for epoch in range(5):
        for item, _ in zip(range(2), batches(range(99)), strict=False):
            work(2 * epoch + item)


def from_two_sources(_):
    for item, _ in zip(batches(range(10)), batches("abcdefghij"), strict=True):
        work(item)


def nested(_):
    items = batches(item for item in batches(range(10)))
    for _ in range(10):
        work(next(items))


@pytest.mark.parametrize(
    "loop", [by_hand, by_batches, by_both, in_epochs, in_epochs_cut_short, from_two_sources, nested]
)
@pytest.mark.parametrize(
    ("window", "steps"),
    [
        ({"skip": 4, "steps": 3}, [4, 5, 6]),
        ({"steps": 2}, [0, 1]),
        ({"skip": 7}, [7, 8, 9]),
        ({"skip": 8, "steps": 2}, [8, 9]),
        ({}, range(10)),
    ],
)
def test_just_the_window_is_recorded(loop, window, steps, tmp_path):
    with record(tmp_path, **window) as recording:
        loop(recording)
    for run in (recording.run, nbprofile.load(tmp_path)):
        assert worked_on(run) == {step: [step] for step in steps}
        assert (run.events["name"] == "work").sum() == len(steps)
        assert run.notices.empty


def test_a_last_step_that_the_loop_finished_counts_however_quick_it_is():
    with record(steps=3) as recording:
        for pause_s in batches([0.1, 0.1, 0, 0]):
            if pause_s:
                time.sleep(pause_s)
    assert recording.run.steps["step"].tolist() == [0, 1, 2]


def test_a_batch_that_the_loop_breaks_off_at_is_no_step():
    with record() as recording:
        for item in batches(range(9)):
            if item == 2:
                break
            time.sleep(0.5)
    assert recording.run.steps["step"].tolist() == [0, 1]


def test_the_files_are_kept_while_the_job_goes_on(tmp_path):
    with record(tmp_path, skip=1, steps=2) as recording:
        for item in batches(range(5)):
            work(item)
            if item == 3:
                assert nbprofile.load(tmp_path).steps["step"].tolist() == [1, 2]
                early = recording.run
    assert recording.run is early


@pytest.mark.parametrize(("loop", "seen"), [(by_hand, 10), (by_batches, 10), (lambda _: 0, 0)])
def test_a_window_that_is_never_reached_says_how_many_steps_were_seen(loop, seen, tmp_path):
    said = f"begins with step 50, and {seen} steps were seen"
    with pytest.warns(UserWarning, match=said), record(tmp_path, skip=50, steps=2) as recording:
        loop(recording)
    (message,) = recording.run.notices["message"]
    assert said in message
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("skip", "said"), [(50, "failed before the window"), (10, "failed in the window's first step")]
)
def test_a_job_that_fails_too_soon_is_not_told_to_skip_fewer(skip, said):
    with pytest.raises(ValueError), record(skip=skip) as recording:
        by_hand(recording)
        raise ValueError
    message = recording.run.notices["message"][0]
    assert said in message and "Skip" not in message


def test_a_job_that_ends_within_the_window(tmp_path):
    with record(tmp_path, skip=8, steps=6):
        by_batches(None)
    run = nbprofile.load(tmp_path)
    assert run.steps["step"].tolist() == [8, 9]
    assert "10 steps were seen" in run.notices["message"][0]


@pytest.mark.parametrize("window", [{"skip": -1}, {"steps": 0}, {"steps": 2.5}, {"skip": "5"}])
def test_a_window_that_cannot_be_is_refused(window):
    with pytest.raises(ProfileError, match="whole number"):
        record(**window)


def test_batches_behave_as_their_source_does():
    rows = batches([1, 2, 3])
    assert (len(rows), list(rows), list(rows)) == (3, [1, 2, 3], [1, 2, 3])
    assert (next(rows), list(rows), next(rows, None)) == (1, [2, 3], None)
    once = batches(number for number in (1, 2))
    assert (bool(once), list(once), list(once)) == (True, [1, 2], [])
    with record() as recording:
        inverses = batches(map(lambda number: 1 / number, (0, 2)))  # noqa: C417
        with pytest.raises(ZeroDivisionError):
            next(inverses)
        assert list(inverses) == [0.5]
    assert len(recording.run.steps) == 2
    with pytest.raises(ProfileError, match="calling a generator function"):
        batches(work)


def test_batches_count_as_input():
    def slow():
        for item in range(8):
            time.sleep(0.03)
            yield item

    waited_s = 0
    with record() as recording:
        began_s = asked_s = time.perf_counter()
        for _ in batches(slow()):
            waited_s += time.perf_counter() - asked_s
            time.sleep(0.01)
            asked_s = time.perf_counter()
    invariants.check(run := recording.run)
    share = waited_s / (asked_s - began_s)
    assert run.input.input_bound and run.findings["kind"][0] == "input"
    assert run.input.wait_share == pytest.approx(share, abs=0.05)
    assert run.input.speedup == pytest.approx(1 / (1 - share), rel=0.25)


def test_a_thread_that_reads_ahead_is_not_the_loop():
    with record() as recording, span("loop"):
        reader = threading.Thread(target=list, args=(batches(range(5)),))
        reader.start()
        reader.join()
    assert unwatched(recording.run)["name"].tolist() == ["loop"]


def interrupting(monkeypatch, owner, name, times):
    original = getattr(owner, name)

    def interrupted(*args):
        monkeypatch.setattr(owner, name, original)
        for _ in range(times):
            signal.raise_signal(signal.SIGINT)
        return original(*args)

    monkeypatch.setattr(owner, name, interrupted)


@pytest.mark.parametrize("window", [{}, {"steps": 10}])
@pytest.mark.parametrize("times", [1, 3])
@pytest.mark.parametrize(
    "stage",
    [(capture.Capture, name) for name in ("stop", "write", "read")]
    + [(logdir.LogDirectory, "keep")],
)
def test_an_interrupt_during_collection_loses_nothing(stage, times, window, monkeypatch, tmp_path):
    interrupting(monkeypatch, *stage, times)
    with pytest.raises(KeyboardInterrupt), record(tmp_path, **window) as recording:
        by_hand(recording)
    assert len(recording.run.steps) == 10
    if times == 1 or stage[1] != "keep":
        assert len(nbprofile.load(tmp_path).steps) == 10
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    with record() as again, span("next"):
        pass
    assert len(unwatched(again.run)) == 1


def test_a_log_directory_that_fails_does_not_end_the_job(tmp_path):
    seen = []
    with pytest.raises(ProfileError, match="keep"), record(tmp_path, steps=2) as recording:
        os.rmdir(tmp_path / "plugins" / "profile")
        (tmp_path / "plugins" / "profile").touch()
        seen += batches(range(5))
    assert (len(seen), len(recording.run.steps)) == (5, 2)
    assert notices(recording.run) == {"files_not_kept": 1}


def test_recordings_have_names_of_their_own(tmp_path):
    titles = set()
    for folder in ((), (), (tmp_path,), (tmp_path,)):
        with record(*folder) as recording:
            work(0)
        titles.add(nbprofile.run.profile_of(recording.run).name)
    assert len(titles) == 4
