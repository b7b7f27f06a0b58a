"""Inside a DataLoader's workers."""

import queue
import re
import threading
import time

import invariants
import pytest
import torch
from recording.datasets_for_workers import Blur, Rows, Stream, Traces, chatter
from torch.utils.data import DataLoader, dataloader

import nbprofile
from nbprofile.recording.adapters.pytorch import worker_events

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")
WEIGHT = torch.ones(3, requires_grad=True)


def train(loader, step_s=0.0):
    optimizer, seen = torch.optim.SGD([WEIGHT], 0.1), []
    for batch in loader:
        seen.append(batch)
        WEIGHT.sum().backward()
        optimizer.step(lambda: time.sleep(step_s))
    return seen


def awaited(run, wait="enumerate(DataLoader)"):
    """For each wait in turn: the samples that its fetch made, by the spans within that."""
    events = run.events.join(run.args(keys="index"))
    events["end_us"] = events["start_us"] + events["duration_us"]
    links = run.flows[run.flows["kind"] == "batch"].join(events, on="target")
    samples, found = events[events["name"] == "sample"], []
    for link in links[links["name"].str.startswith(wait)].sort_values("start_us").itertuples():
        fetch = events.loc[link.source]
        assert fetch["start_us"] < link.end_us
        is_within = samples["start_us"].between(fetch["start_us"], fetch["end_us"])
        found.append(
            samples["index"][is_within & (samples["process"] == fetch["process"])].tolist()
        )
    return found


@pytest.mark.parametrize(
    ("start", "persistent"), [("fork", False), ("fork", True), ("spawn", True)]
)
def test_each_wait_leads_to_its_batch_and_the_batches_are_unchanged(start, persistent, tmp_path):
    def epochs(context, is_recorded):
        torch.manual_seed(0)
        loader = DataLoader(
            Rows(12, Blur(0.002)),
            2,
            shuffle=True,
            num_workers=2,
            multiprocessing_context=context,
            persistent_workers=persistent,
        )
        # Persistent workers are running before the recording begins.
        train(loader)
        if not is_recorded:
            return train(loader) + train(loader)
        with nbprofile.record(tmp_path, stacks=True):
            recorded = train(loader)
        return recorded + train(loader)

    plain, recorded = epochs("fork", False), epochs(start, True)
    assert [(i.tolist(), x.tolist()) for i, _, x in recorded] == [
        (i.tolist(), x.tolist()) for i, _, x in plain
    ]
    invariants.check(run := nbprofile.load(tmp_path))
    assert awaited(run) == [indices.tolist() for indices, *_ in recorded[:6]]
    assert run.events["host"].nunique() == 1 and run.notices.empty
    calls = run.functions.query("is_user_code").set_index("function")["calls"]
    assert (calls["Blur.__call__"], calls["flip"]) == (12, 12)


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_workers_lines_are_sampled_by_default(start):
    loader = DataLoader(Rows(8, Blur(0.02)), 2, num_workers=1, multiprocessing_context=start)
    with nbprofile.record() as recording:
        train(loader)
    events, lines = recording.run.events, recording.run.lines.set_index("text")
    sleeps = events[(events["name"] == "time: sleep") & events["process"].str.contains("worker")]
    assert sleeps["duration_us"].sum() > 8 * 20_000 / 2
    assert set(sleeps["depth"]) == {2} and recording.run.notices.empty
    assert any("time.sleep(self.seconds" in text for text in lines.index)


def test_a_stream_whose_workers_end_at_different_times():
    with nbprofile.record() as recording:
        seen = train(DataLoader(Stream(), 2, num_workers=2))
    assert awaited(recording.run) == [indices.tolist() for indices, _ in seen]


@pytest.mark.skipif(torch.__version__ < "2.6", reason="in_order is new in 2.6")
def test_batches_that_come_out_of_order():
    with nbprofile.record() as recording:
        seen = train(DataLoader(Stream(), 2, num_workers=2, in_order=False))
    assert awaited(recording.run) == [indices.tolist() for indices, _ in seen]


def test_a_window_has_the_batches_that_were_ordered_before_it():
    with nbprofile.record(skip=10, steps=3) as recording:
        train(DataLoader(Rows(20, Blur(0)), num_workers=2), 0.01)
    assert awaited(recording.run) == [[10], [11], [12]]
    assert recording.run.args(keys="index")["index"].min() == 10


def test_nothing_is_left_patched():
    iterator = dataloader._MultiProcessingDataLoaderIter
    before = dict(vars(iterator))
    loader = DataLoader(Traces(), None, num_workers=1, persistent_workers=True)
    with nbprofile.record(stacks=True, steps=1):
        assert train(loader)[0]
    assert list(loader) == [False, False]
    assert dict(vars(iterator)) == before
    assert not torch.optim.Optimizer.step.__globals__["_global_optimizer_post_hooks"]


def test_a_workers_error_comes_through():
    with (
        pytest.raises(ValueError, match="non-negative"),
        nbprofile.record(stacks=True) as recording,
    ):
        train(DataLoader(Rows(4, Blur(-1)), num_workers=1))
    assert "Blur.__call__" in set(recording.run.functions["function"])


def counting(rows, workers, **options):
    """Hands over no tensors, which on a busy machine would be a cost of its own."""
    return DataLoader(rows, num_workers=workers, collate_fn=len, **options)


class Parcel:
    """Slow to unpickle."""

    def __init__(self, *_):
        pass

    def __reduce__(self):
        return time.sleep, (0.1,)


def test_batches_that_are_slow_to_hand_over():
    with nbprofile.record() as recording:
        train(DataLoader(Rows(8, Blur(0)), num_workers=1, collate_fn=Parcel), 0.01)
    assert "hand-over" in recording.run.input.summary


def diagnosis(blur, workers, step_s, **options):
    with nbprofile.record(skip=workers, steps=12, **options) as recording:
        train(counting(Rows(workers + 12, blur), workers), step_s)
    return recording.run.findings.set_index("kind")


def test_the_transform_is_named_with_the_number_of_workers_to_use():
    found = diagnosis(Blur(0.2), 1, 0.01, stacks=True).loc["input"]
    assert "for Blur.__call__ (in DataLoader)" in found["title"]
    assert found["source_text"] == "time.sleep(self.seconds * (not self.computes))"
    line = Blur.__call__.__code__.co_firstlineno + 4
    assert found["source"].endswith(f"datasets_for_workers.py:{line} in Blur.__call__")
    needed = int(re.search(r"(\d+) workers would keep up; it has 1", found["title"])[1])
    assert needed > 1


@pytest.mark.parametrize(("fetch_s", "is_bound"), [(0.3, True), (0, False)])
def test_a_window_that_lives_on_batches_made_ahead_is_judged_by_their_cost(fetch_s, is_bound):
    with nbprofile.record(skip=1, steps=4) as recording:
        loader = iter(counting(Rows(6, Blur(fetch_s)), 1, prefetch_factor=6))
        # As a profiler that is slow to start would.
        while loader._data_queue.qsize() < 6:
            time.sleep(0.01)
        train(loader, 0.05)
    verdict = recording.run.input
    events = recording.run.events
    waits_us = events["start_us"][events["category"] == "worker_wait"]
    fetches = events[events["category"] == "worker_fetch"]
    assert len(waits_us) == 4
    assert (fetches["start_us"] + fetches["duration_us"]).max() < waits_us.min()
    assert (verdict.input_bound, verdict.speedup > 1.5) == (is_bound, is_bound)


def test_the_tracers_own_cost_does_not_decide_which_transform_is_guilty():
    blur = Blur(0.05, computes=True)
    with nbprofile.record(stacks=True) as recording:
        train(counting(Rows(6, lambda row: chatter(blur(row))), 1), 0.002)
    total_us = recording.run.functions.query("is_user_code").set_index("function")["total_us"]
    assert total_us["chatter"] > total_us["Blur.__call__"]
    assert "for Blur.__call__" in recording.run.input.summary


def test_too_few_cores_and_a_line_in_place_of_stacks(monkeypatch):
    monkeypatch.setattr(worker_events, "usable_cores", lambda: 2)
    findings = diagnosis(Blur(0.05, computes=True), 2, 0.004)
    found = findings.loc["input"]
    assert "for Blur.__call__ (in DataLoader)" in found["title"]
    assert re.search(r"Too few cores .* takes \d+, and the job has 2\.", found["title"])
    assert "More workers would not help" in found["advice"]
    assert not findings.drop("input")["title"].str.contains("sample").any()


def test_workers_that_start_anew_for_each_short_epoch():
    loader = counting(Rows(2, Blur(0)), 1, worker_init_fn=lambda _: time.sleep(0.15))
    with nbprofile.record() as recording:
        for _ in range(4):
            train(loader, 0.01)
    found = recording.run.findings.set_index("kind").loc["input"]
    assert "workers to start" in found["title"] and "persistent_workers" in found["advice"]


@pytest.mark.parametrize(("step_s", "is_bound"), [(0.1, False), (0, True)])
def test_a_thread_that_reads_ahead_is_guilty_only_if_the_loop_waits(step_s, is_bound):
    ahead, loader = queue.Queue(2), DataLoader(Rows(10, Blur(0.04)))
    with nbprofile.record(skip=2, steps=6) as recording:
        threading.Thread(target=lambda: list(map(ahead.put, loader))).start()
        train((ahead.get() for _ in range(10)), step_s)
    assert recording.run.input.input_bound == is_bound
    assert "with_stack" not in "".join(recording.run.findings["advice"])


def test_a_loader_that_feeds_another_framework_and_one_within_batches():
    loader = counting(Rows(6, Blur(0.05)), 1)
    with nbprofile.record(framework="none", stacks=True) as recording:
        train(nbprofile.batches(loader), 0.005)
    assert awaited(recording.run, "wait for worker") == [[index] for index in range(6)]
    assert "Blur.__call__" in recording.run.input.summary


def test_workers_are_followed_only_as_far_as_the_trace():
    loader = DataLoader(range(1500), num_workers=1)
    with nbprofile.record(max_events=3000) as recording:
        for _ in nbprofile.batches(loader):
            pass
    run = recording.run
    fetches = (run.events["category"] == "worker_fetch").sum()
    assert len(run.history) == 1500 and 0 < fetches < len(run.steps) + 20 < 1000
    assert run.notices["kind"].tolist() == ["max_events"]
