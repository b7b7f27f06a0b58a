"""Matching collectives across ranks, their sizes and bandwidths, and the one clock."""

import json
import math

import invariants
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jobs import evidence, recorded
from json_support import dumped, loaded, notices, x
from ranks_support import SEND_RECV, World, hanging, in_a_mesh, logging

from nbprofile import load, summarize

CLOCKS_US = [0, 170_000, -400_000, -9_000]
LATE = logging(lambda rank, _: 3000 * (rank == 1))
COLUMNS = (
    "collective host kind group_size bytes start_us duration_us wait_us transfer_us exposed_us "
    "bus_bytes_per_s event"
)


def waits(run):
    return [
        own.wait_us.tolist() for _, own in run.collectives.sort_values("start_us").groupby("host")
    ]


def message(run, kind):
    return run.notices.set_index("kind").message[kind]


def test_a_run_without_collectives_has_the_columns():
    rows = loaded([x("a", 0, 5)]).collectives
    assert rows.empty
    assert list(rows)[:12] == COLUMNS.split()


@pytest.mark.parametrize("clocks_us", [None, CLOCKS_US])
@pytest.mark.parametrize("late_us", [0, 5000])
@pytest.mark.parametrize(
    ("states", "lists_groups"),
    [("sequence", False), ("group", False), ("nothing", True), ("nothing", False)],
)
def test_each_rank_waits_for_the_last_of_its_own_group(states, lists_groups, late_us, clocks_us):
    world = World(4, states).steps(in_a_mesh(late_us))
    run = load(world.files(clocks_us, lists_groups))
    rows = run.collectives
    assert waits(run) == world.waits
    assert set(zip(rows.group_size, rows.transfer_us, strict=True)) == {
        (2, 200),
        (2, 300),
        (4, 100),
    }
    assert (rows.groupby("collective").host.transform("nunique") == rows.group_size).all()
    assert notices(run) == ({"clock_offset": 3} if clocks_us else {})
    assert (rows.start_us + rows.duration_us).groupby(rows.collective).nunique().max() == 1


@pytest.mark.parametrize(
    ("name", "counts", "kind", "size", "factor"),
    [
        ("allreduce", (1000, 1000), "all_reduce", 2000, 2 * 3 / 4),
        ("_allgather_base", (1000, 4000), "all_gather", 8000, 3 / 4),
        ("reduce_scatter_tensor_coalesced", (4000, 1000), "reduce_scatter", 8000, 3 / 4),
        ("all_to_allv", (1000, 1000), "all_to_all", 2000, 3 / 4),
        ("broadcast", (1000, 1000), "broadcast", 2000, 1),
        ("reduce", (1000, 1000), "reduce", 2000, 1),
        ("barrier", (1, 1), "barrier", 0, math.nan),
    ],
)
def test_bus_bandwidth_is_that_of_nccl_tests(name, counts, kind, size, factor):
    args = {"In msg nelems": counts[0], "Out msg nelems": counts[1], "dtype": "BFloat16"}

    def step(world, _):
        world.compute(lambda rank: 1000 * rank + 100)
        # RCCL has one kernel for every kind.
        world.meet(name=name, kernel="rccl_main_kernel(ncclDevComm*)", args=args)

    rows = load(World(4).steps(step, 2).files()).collectives
    assert set(zip(rows.kind, rows.bytes, strict=True)) == {(kind, size)}
    assert rows.bus_bytes_per_s.tolist() == pytest.approx([size * factor / 500e-6] * 8, nan_ok=True)


def test_one_file_gives_size_bandwidth_and_overlap_but_no_waiting():
    said = {"Collective name": "allreduce", "In msg nelems": 500, "dtype": "Float", "Group size": 8}
    kernels = [
        x("gemm", 0, 300, "kernel", 0, 7),
        x("ncclKernel", 100, 1000, "kernel", 0, 9, **said),
    ]
    (row,) = loaded(kernels).collectives.itertuples()
    assert (row.bytes, row.group_size, row.exposed_us) == (2000, 8, 800)
    assert row.bus_bytes_per_s == pytest.approx(2000 * 2 * 7 / 8 / 1000e-6)
    assert math.isnan(row.wait_us)
    assert math.isnan(row.transfer_us)


@pytest.mark.parametrize("names_peer", [True, False])
def test_a_send_goes_with_its_receive(names_peer):
    def step(world, _):
        for stage in range(2):
            world.compute(lambda rank, stage=stage: 3000 * (rank == stage) + 10)
            ends = {stage: {"Collective name": "send"}, stage + 1: {"Collective name": "recv"}}
            if names_peer:
                ends[stage]["Dst Rank"], ends[stage + 1]["Src Rank"] = stage + 1, stage
            world.meet((stage, stage + 1), kernel=SEND_RECV, by_rank=ends)

    world = World(3).steps(step)
    run = load(world.files())
    assert waits(run) == world.waits
    assert set(run.collectives.groupby("collective").kind.agg(frozenset)) == {
        frozenset({"send", "recv"})
    }


def test_sends_that_name_no_peer_and_end_at_once_stay_unmatched():
    def step(world, _):
        for job in world.ranks:
            job.launch("gemm", 1000)
        for pair in ((0, 1), (2, 3)):
            ends = {pair[0]: {"Collective name": "send"}, pair[1]: {"Collective name": "recv"}}
            world.meet(pair, kernel=SEND_RECV, by_rank=ends)

    run = load(World(4).steps(step).files())
    assert run.collectives.wait_us.isna().all()
    assert "unmatched_collectives" in notices(run)


def test_a_receive_that_ends_just_before_its_send_is_stamped_has_waited_for_it():
    def step(world, _):
        world.compute(lambda rank: 30_000 * (rank == 0) + 10)
        ends = {0: {"Collective name": "send", "Dst Rank": 1}}
        ends[1] = {"Collective name": "recv", "Src Rank": 0}
        world.meet(kernel=SEND_RECV, by_rank=ends)

    world = World(2).steps(step)
    world.kernels(1)[3]["dur"] -= 550
    receives = load(world.files()).collectives.query("kind == 'recv'")
    assert receives.wait_us.tolist() == pytest.approx(world.waits[1], abs=50)


@pytest.mark.parametrize("clocks_us", [None, CLOCKS_US])
@pytest.mark.parametrize("states", ["sequence", "group", "nothing"])
def test_a_lost_record_shifts_no_other_collective(states, clocks_us):
    world = World(4, states).steps(LATE)
    world.ranks[2].events.remove(world.kernels(2)[3])
    run = load(world.files(clocks_us))
    for rank, own in enumerate(waits(run)):
        known = world.waits[rank]
        assert own == pytest.approx(
            [*known[:3], *[math.nan] * (rank != 2), *known[4:]], nan_ok=True
        )
    assert "on rank 2." in message(run, "unmatched_collectives")
    assert "collective_hang" not in notices(run)
    assert run.findings.host[0] == "rank 1"


def test_collectives_of_different_sizes_are_not_matched():
    world = World(3, "group").steps(LATE)
    for kernel in world.kernels(0):
        kernel["args"]["In msg nelems"] = 10**7
    run = load(world.files())
    assert run.collectives.wait_us.isna().all()
    assert "on rank 0." in message(run, "unmatched_collectives")


@pytest.mark.parametrize("clocks_us", [None, CLOCKS_US])
@pytest.mark.parametrize("has_steps", [True, False])
def test_recordings_that_begin_at_different_steps(has_steps, clocks_us):
    world = World(2, "nothing").steps(logging(lambda rank, step: 300 * (step**2 % 7) * rank), 12)
    bounds = [each["ts"] for each in world.ranks[0].events if each["name"].startswith("Prof")]
    for job, (start, end) in zip(world.ranks, [(0, bounds[10]), (bounds[2], 1e9)], strict=True):
        job.events = [e for e in job.events if start <= e["ts"] < end]
        job.events = [e for e in job.events if has_steps or not e["name"].startswith("Prof")]
    run = load(world.files(clocks_us))
    assert waits(run)[0] == pytest.approx([math.nan] * 2 + world.waits[0][2:10], nan_ok=True)


@pytest.mark.parametrize("joins_before", [6, 0])
@pytest.mark.parametrize("states", ["sequence", "nothing"])
def test_a_rank_that_never_joins_is_named(states, joins_before):
    files = World(4, states).steps(logging(lambda *_: 0), joins_before).steps(hanging, 1).files()
    run = load(files)
    assert message(run, "collective_hang").startswith("rank 2 never joins the all_reduce")
    assert "unmatched_collectives" not in notices(run)
    first = run.findings.iloc[0]
    assert (first.kind, first.host, first.source) == (
        "straggler",
        "rank 2",
        "train.py:20 in evaluate",
    )
    assert "collective" not in set(run.findings.kind)
    assert summarize(files).straggler.tolist() == [False, False, True, False]


def test_a_hang_is_not_measured_against_the_wait_for_a_profiler_to_start():
    late_start = logging(lambda rank, step: 10**8 * (rank == 1 and step == 0))
    run = load(World(4).steps(late_start, 4).steps(hanging, 1).files())
    assert message(run, "collective_hang").startswith("rank 2 never joins the all_reduce")


def test_waiting_for_a_rank_that_is_not_loaded_is_not_called_transfer():
    files = World(4).steps(LATE).files()
    run = load([files[0], *files[2:]])
    assert notices(run) == {"missing_ranks": 1}
    (found,) = run.findings.itertuples()
    assert found.kind == "collective"
    assert not evidence(run).is_transfer


def test_clocks_are_set_right_with_everything_on_them():
    world = World(4).steps(LATE)
    for job in world.ranks:
        job.events.append({"ph": "C", "name": "load", "ts": 5000, "pid": 1, "args": {"v": 1}})
    true, run = load(world.files()), load(world.files(CLOCKS_US))
    assert run.events.start_us.tolist() == true.events.start_us.tolist()
    assert run.counters.equals(true.counters)
    assert "rank 2 was 400 ms behind, rank 1 was 170 ms ahead" in message(run, "clock_offset")


def test_the_host_that_differs_from_most_is_the_one_moved():
    run = load(World(4).steps(LATE).files([50_000, 0, 0, 0]))
    assert message(run, "clock_offset").endswith(": rank 0 was 50 ms ahead.")


def test_ends_that_differ_by_part_of_a_transfer_are_no_offset():
    world = World(2).steps(lambda world, _: (world.compute(), world.meet(transfer=5000)))
    for kernel in world.kernels(1):
        kernel["dur"] -= 400
    assert notices(load(world.files())) == {}


def test_a_thread_that_closes_its_record_late_has_no_other_clock():
    def rank(number, duration_us):
        events = [x("gloo:barrier", 1000, duration_us, "user_annotation")]
        return dumped(events, distributedInfo={"rank": number, "world_size": 2})

    assert notices(load([rank(0, 300), rank(1, 14_000)])) == {}


def test_the_critical_path_crosses_to_the_rank_that_is_waited_for():
    run = load(World(4).steps(LATE).files(CLOCKS_US))
    invariants.check(run)
    path = run.critical_path.query("host == 'rank 3' and step == 4 and duration_us > 200")
    assert path.on_host.tolist() == ["rank 1", "rank 1", "rank 3"]
    assert path.part.tolist() == ["host", "compute", "collective"]
    assert path.duration_us.tolist() == pytest.approx([3000, 4050, 500], abs=60)
    assert "sleep" in run.events.name[path.event.iloc[0]]


ODD = st.sampled_from([None, -1, 0, 3, 2**70, 1.5, "", "send", "[0, ...]", [], [[2], None], {}])
KEYS = "Collective name|Seq|Group size|dtype|In msg nelems|Process Group Name|Dst Rank|Input Dims"


@pytest.mark.once
@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.integers(0, 8), st.sampled_from(KEYS.split("|")), ODD), max_size=12),
    st.dictionaries(st.sampled_from(["world_size", "pg_config"]), ODD | st.just([{"ranks": [9]}])),
)
def test_odd_arguments_break_nothing(edits, info):
    world = World(3).steps(LATE, 3)
    for at, key, value in edits:
        world.kernels(at % 3)[at // 3]["args"][key] = value
    files = world.files()
    files[1] = json.dumps(json.loads(files[1]) | {"distributedInfo": {"rank": 1} | info}).encode()
    run = load(files)
    assert len(run.collectives) == 9
    assert "rule_failed" not in notices(run)
    assert summarize(files).error.isna().all()


def test_eight_real_ranks_wait_as_long_as_their_kernels_say(samples, expected):
    name = "public/torch_dlrm_8_ranks.tar.gz"
    run, right = recorded.load(samples / name), expected[name]["collectives"]
    rows = run.collectives
    assert rows.collective.nunique() == right["count"]
    assert rows.groupby("host").wait_us.sum().to_dict() == pytest.approx(right["wait_us"])
    assert set(rows.kind) == {"all_reduce", "all_to_all"}
    assert run.notices.empty


def test_real_ranks_with_records_missing_are_matched_only_where_they_end_together(samples):
    run = recorded.load(samples / "public/torch_two_ranks")
    rows = run.collectives.dropna(subset="wait_us")
    ends_us = (rows.start_us + rows.duration_us).groupby(rows.collective)
    assert 4 <= ends_us.ngroups < 10
    assert (ends_us.max() - ends_us.min()).max() < 1000
    assert set(notices(run)) == {"missing_ranks", "unmatched_collectives"}


def test_sizes_and_groups_from_other_recorders(samples):
    tpu = recorded.load(samples / "public/tpu_inference.xplane.pb").collectives
    # Its ops read "all-reduce(f32[5,1024,1024,256] …), replica_groups=[4,2]<=…".
    assert set(zip(tpu.bytes, tpu.group_size, strict=True)) == {(5 * 1024 * 1024 * 256 * 4, 2)}
    assert tpu.wait_us.notna().all()
    nsight = recorded.load(samples / "public/nsight_2gpu_nccl.sqlite.gz").collectives
    assert set(nsight.groupby("collective").host.nunique()) == {2}
    assert nsight.wait_us.notna().all()
