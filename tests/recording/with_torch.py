"""PyTorch: recording, and loading a profiler that the user ran."""

import signal
import threading
import time

import invariants
import pytest
import torch
from IPython.core.interactiveshell import InteractiveShell
from page_support import check_recording
from recording.checks import Framework
from traitlets.config import Config

import nbprofile
from nbprofile.recording.limit import interrupts

MATRIX = torch.ones(37, 37)
RECORDS_ONE_THREAD = (
    "profile_all_threads" not in torch.profiler._ExperimentalConfig.__init__.__doc__
)


def products(run):
    return run.events[run.events["name"] == "aten::mm"]


class TestTorch(Framework):
    name, op = "torch", "aten::mm"

    def work(self):
        torch.mm(MATRIX, MATRIX)

    def start(self, folder):
        self.profile = torch.profiler.profile()
        self.profile.start()

    def stop(self, folder):
        self.profile.stop()
        self.profile.export_chrome_trace(str(folder / "own.json"))


@pytest.mark.parametrize("wanted", [False, True])
def test_shapes_and_memory(wanted):
    with nbprofile.record(shapes=wanted, memory=wanted) as recording:
        torch.mm(MATRIX, MATRIX)
    run = recording.run
    dims = run.args(products(run), "Input Dims")["Input Dims"].tolist()
    assert (dims == [[[37, 37], [37, 37]]]) == wanted
    assert (37 * 37 * 4 in run.args(keys="Bytes")["Bytes"].dropna().tolist()) == wanted


@pytest.mark.skipif(RECORDS_ONE_THREAD, reason="this release records one thread")
def test_ops_of_other_threads_are_recorded():
    with nbprofile.record() as recording:
        worker = threading.Thread(target=torch.mm, args=(MATRIX, MATRIX))
        worker.start()
        worker.join()
    assert len(products(recording.run)) == 1


def test_a_finished_profile_loads_twice_and_still_serves_its_owner():
    with torch.profiler.profile() as profile:
        for _ in range(3):
            torch.mm(MATRIX, MATRIX)
    first, second = nbprofile.load(profile), nbprofile.load(profile)
    (own,) = (each for each in profile.key_averages() if each.key == "aten::mm")
    assert first.events.equals(second.events)
    assert len(products(first)) == own.count
    assert products(first)["duration_us"].sum() == pytest.approx(own.cpu_time_total, abs=0.1)


def scheduled(steps, **options):
    """Step n multiplies n + 1 times."""
    schedule = torch.profiler.schedule(wait=1, warmup=1, active=2, repeat=options.pop("repeat", 1))
    with torch.profiler.profile(schedule=schedule, **options) as profile:
        for step in range(steps):
            for _ in range(step + 1):
                torch.mm(MATRIX, MATRIX)
            profile.step()
    return profile


def test_a_schedule_gives_its_last_active_steps():
    assert len(products(nbprofile.load(scheduled(6)))) == 3 + 4
    assert len(products(nbprofile.load(scheduled(8, repeat=2)))) == 7 + 8


@pytest.mark.parametrize("keep", [False, True])
def test_each_cycle_loads_from_its_callback(keep):
    runs = []
    scheduled(8, repeat=2, acc_events=keep, on_trace_ready=lambda p: runs.append(nbprofile.load(p)))
    assert [len(products(run)) for run in runs] == [3 + 4, 7 + 8]


def test_an_unfinished_profile_is_refused():
    profile = torch.profiler.profile()
    with pytest.raises(nbprofile.ProfileError, match="not finished"):
        nbprofile.load(profile)
    with profile, pytest.raises(nbprofile.ProfileError, match="not finished"):
        torch.mm(MATRIX, MATRIX)
        nbprofile.load(profile)
    assert len(products(nbprofile.load(profile))) == 1
    with pytest.raises(nbprofile.ProfileError, match="active phase"):
        nbprofile.load(scheduled(0))


def test_a_profile_that_was_exported_points_to_its_file(tmp_path):
    profile = scheduled(4, on_trace_ready=torch.profiler.tensorboard_trace_handler(str(tmp_path)))
    with pytest.raises(nbprofile.ProfileError, match="load that file"):
        nbprofile.load(profile)
    assert len(products(nbprofile.load(tmp_path))) == 3 + 4


def test_a_finding_in_a_magic_cell_has_that_cells_number_and_line():
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    cell = """%%nbprofile --stacks
optimizer = torch.optim.SGD([weight := torch.ones(9, requires_grad=True)], 0.1)
def rest():
    time.sleep(1)
for _ in range(6):
    weight.sum().backward()
    optimizer.step()
    time.sleep(0.1)
"""
    shell.run_cell("%load_ext nbprofile\nimport time, torch", store_history=True)
    shown = []
    shell.display_pub.publish = lambda data, **_: shown.append(data["text/plain"])
    shell.display_formatter.active_types = ["text/plain"]
    result = shell.run_cell(cell, store_history=True)
    assert "at In[2]:8, calling time.sleep" in f"{shown} {result.result!r}"


def sgd(kind=torch.optim.SGD):
    weight = torch.ones(3, requires_grad=True)
    weight.grad = torch.ones(3)
    return kind([weight], 0.1)


class Subclassed(torch.optim.SGD):
    def step(self):
        super().step()


def one(optimizer):
    return lambda _: optimizer.step()


def in_turn(first, second):
    return lambda _: (first.step(), second.step())


def replaced(first, second):
    return lambda step: (first if step < 2 else second).step()


@pytest.mark.parametrize(
    "make",
    [
        lambda: one(sgd()),
        lambda: one(sgd(Subclassed)),
        lambda: in_turn(sgd(), sgd(torch.optim.Adam)),
        lambda: replaced(sgd(), sgd()),
    ],
)
def test_optimizers_count_the_steps_of_a_window(make):
    update = make()
    with nbprofile.record(skip=5, steps=3) as recording:
        for step in range(10):
            for _ in range(step):
                torch.mm(MATRIX, MATRIX)
            update(step)
            assert torch.autograd._profiler_enabled() <= (4 <= step < 7)
    run = recording.run
    assert run.steps["step"].tolist() == [5, 6, 7]
    assert len(products(run)) == 5 + 6 + 7
    assert run.notices.empty


@pytest.mark.skipif(torch.__version__ < "2.6", reason="this release's models are not looked at")
def test_a_comparison_of_default_recordings_tells_what_the_model_is_fed():
    def recorded(rows, length):
        model = torch.nn.Sequential(torch.nn.Embedding(9, 4), torch.nn.Linear(4, 1))
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        with nbprofile.record() as recording:
            for _ in range(4):
                model(torch.ones(rows, length, dtype=torch.long)).sum().backward()
                optimizer.step()
        return recording.run

    changed = nbprofile.compare(recorded(2, 5), recorded(3, 7)).settings
    assert changed.to_numpy().tolist() == [["batch size", "2", "3"], ["sequence length", "5", "7"]]


def test_steps_by_hand_overrule_the_optimizers():
    optimizer = sgd()
    with nbprofile.record(skip=3, steps=2) as recording:
        for step in range(6):
            for _ in range(step):
                torch.mm(MATRIX, MATRIX)
            optimizer.step(), optimizer.step()
            recording.step()
    assert recording.run.steps["step"].tolist() == [3, 4]
    assert len(products(recording.run)) == 3 + 4


def test_a_compiled_step_is_not_compiled_again_for_each_count():
    graphs, optimizer = [], sgd()
    update = torch.compile(optimizer.step, backend=lambda graph, _: graphs.append(graph) or graph)
    with nbprofile.record(skip=3, steps=2) as recording:
        update()
        compiled = len(graphs)
        for _ in range(6):
            update()
    assert recording.run.steps["step"].tolist() == [3, 4]
    assert len(graphs) == compiled


def test_an_interrupt_while_the_profiler_stops(monkeypatch):
    stop = torch.profiler.profile.stop
    monkeypatch.setattr(
        torch.profiler.profile,
        "stop",
        lambda self: (signal.raise_signal(signal.SIGINT), stop(self)),
    )
    with pytest.raises(KeyboardInterrupt), nbprofile.record() as recording:
        torch.mm(MATRIX, MATRIX)
    monkeypatch.undo()
    with nbprofile.record() as again:
        torch.mm(MATRIX, MATRIX)
    assert len(products(recording.run)) == len(products(again.run)) == 1


def test_a_profiler_in_the_windows_way_does_not_end_the_job():
    optimizer, done = sgd(), []
    with (
        pytest.warns(match="already running"),
        torch.profiler.profile(),
        nbprofile.record(skip=1, steps=1),
    ):
        done += [optimizer.step() for _ in range(4)]
    assert len(done) == 4


def test_a_gpu_is_asked_for_its_synchronisation_records(monkeypatch):
    asked, configure = {}, torch.profiler._ExperimentalConfig

    class Spy(configure):
        def __init__(self, **settings):
            asked.update(settings)
            super().__init__(**settings)
            monkeypatch.undo()

        __init__.__doc__ = configure.__init__.__doc__

    monkeypatch.setattr(torch.profiler, "_ExperimentalConfig", Spy)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with nbprofile.record():
        pass
    assert asked["enable_cuda_sync_events"]


def test_a_page_gives_away_no_folder_comment_or_literal(tmp_path, monkeypatch):
    prepare = "import torch\ndef step():\n    torch.nn.Linear(8, 8)(torch.ones(8)).sum().backward()"
    run, _ = check_recording(prepare, tmp_path, monkeypatch)
    assert run.events["name"].str.contains(str(tmp_path), regex=False).any()


def small_model(layers):
    model = torch.nn.Sequential(*(torch.nn.Linear(16, 16) for _ in range(layers)))
    optimizer, rows = torch.optim.SGD(model.parameters(), 0.001), torch.ones(4, 16)

    def step(pause_s=0):
        optimizer.zero_grad()
        model(rows).sum().backward()
        if pause_s:
            time.sleep(pause_s)
        optimizer.step()

    step()
    return step


def test_a_short_block_is_one_trace_although_it_builds_a_large_model(tmp_path):
    step = small_model(2)
    with nbprofile.record(tmp_path) as recording:
        weights = [torch.randn(2**20) for _ in range(50)]
        for _ in range(20):
            step()
    assert len(list(tmp_path.rglob("*.pt.trace.json"))) == 1 and weights
    history = recording.run.history
    assert history["step"].tolist() == list(range(20)) and history["traced"].all()


@pytest.mark.parametrize("every", [1, 250])
def test_the_trace_ends_although_the_job_frees_more_than_the_profiler_takes(every):
    step = small_model(2)
    shards = [bytearray(30_000 * every) for _ in range(4000 // every)]
    with nbprofile.record(max_events=20_000) as recording:
        for number in range(4000):
            step()
            if number % every == every - 1:
                shards.pop()
    # A step has some 60 ops.
    assert 100 < recording.run.history["traced"].sum() < 1500


@pytest.mark.parametrize("options", [{}, {"memory": True}])
def test_steps_that_turn_slow_are_traced_and_change_no_share(options):
    step = small_model(2)
    with nbprofile.record(max_events=20_000, **options) as recording:
        for number in range(1040):
            step(0.04 * (number >= 1000))
    run = recording.run
    late = run.steps[run.steps["step"] >= 1000]
    assert len(late) and not late["counted"].any()
    assert products(run)["start_us"].max() > late["start_us"].iloc[-1]
    invariants.check(run)
    # The history tells how many they are, and not the few that were traced.
    (title,) = run.findings["title"][run.findings["title"].str.contains("time.sleep")]
    assert 36 <= int(title.split()[0]) <= 44, title


def test_a_profiler_that_only_the_loop_can_stop_is_asked_again_after_a_missed_chance(monkeypatch):
    ask, asked = interrupts.ask, []
    monkeypatch.setattr(interrupts, "ask", lambda *a: asked.append(a) or not asked[1:] or ask(*a))
    with nbprofile.record(max_events=5000, memory=True) as recording:
        # Chances come with the watch's ticks, a tenth of a second apart.
        until_s = time.monotonic() + 4
        while not recording._window.has_passed and time.monotonic() < until_s:
            MATRIX[0], sum(range(500))
    assert "max_events" in set(recording.run.notices["kind"])


def test_a_compiled_model_is_not_compiled_again_for_the_end_of_its_trace():
    graphs = []
    compiled = torch.compile(
        lambda rows: (rows @ rows).tanh(), backend=lambda graph, _: graphs.append(graph) or graph
    )
    compiled(MATRIX)
    with nbprofile.record(max_events=5000) as recording:
        compiled(MATRIX)
        before = len(graphs)
        for _ in range(200_000):
            if recording._window.has_passed:
                break
            compiled(MATRIX)
    assert len(graphs) == before and "max_events" in set(recording.run.notices["kind"])


def test_following_lines_exactly_does_not_disturb_the_compiler():
    graphs = []

    def halved(x):
        return x.sin() / 2

    @torch.compile(backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True)
    def compiled(x):
        return halved(x) + 1

    x = torch.ones(3)
    with nbprofile.record(framework="torch") as recording:
        for _ in range(10):
            assert torch.equal(compiled(x), halved(x) + 1)
            time.sleep(0.02)
            recording.step()
    assert len(graphs) == 1 and "recording_failed" not in set(recording.run.notices["kind"])


def test_steps_are_traced_although_the_set_up_filled_the_trace():
    step = small_model(2)
    with nbprofile.record(max_events=20_000, stacks=True) as recording:
        while not recording._window.has_passed:
            str(sorted(map(abs, range(10)), key=lambda each: -each))
        for _ in range(200):
            step()
    run = recording.run
    counted = run.steps["step"][run.steps["counted"]]
    assert 3 < len(counted) < 150 and run.steps["step"][0] == 2 and len(run.history) == 200
    invariants.check(run)


def test_a_history_alone_does_not_offer_to_do_without_the_model(tmp_path):
    step = small_model(20)
    with nbprofile.record(tmp_path, steps=1):
        for _ in range(300):
            step()
    run = nbprofile.load(next(tmp_path.rglob("*.history.json")))
    assert len(run.history) == 300 and "with_torch.py" in " ".join(run.lines["file"])
    assert "faster without it" not in run.summary or "stall" in run.summary, run.summary
