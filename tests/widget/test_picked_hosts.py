"""Picking some ranks of a job never changes what the job is told."""

import pytest
from pods import LATE, pod, write
from ranks_support import World, logging

import nbprofile
from nbprofile.profile import Profile
from nbprofile.widget.protocol.blocks import ChoiceBlock, HeatMapBlock, TableBlock
from nbprofile.widget.protocol.requests import parse


def ask(widget, op, **fields):
    return widget._answer(parse({"op": op} | fields))


def pick(widget, *hosts, **fields):
    ask(widget, "open", run=0, hosts=list(hosts), **fields)
    assert widget._opening["errors"] == []
    return widget._opening


def block(widget, key, kind=TableBlock):
    return next(each for each in ask(widget, "panel", key=key) if isinstance(each, kind))


def job(folder, late_us):
    files = World(4).steps(logging(late_us), 9).files()
    return write(folder, {f"w{rank}.pt.trace.json": each for rank, each in enumerate(files)})


@pytest.fixture
def late_rank_2(tmp_path):
    return job(tmp_path, lambda rank, _: 9000 * (rank == 2))


def test_a_pick_reads_nothing_and_keeps_the_whole_jobs_answer(late_rank_2, monkeypatch):
    widget = nbprofile.show(late_rank_2)

    def answer():
        collectives = block(widget, "hosts:0").page
        forecast = ask(widget, "whatIf", finding=0)
        # The table of lines is that of a host on show.
        dock = [each for each in widget._opening["dock"] if "lines" not in each["key"]]
        return widget._opening["headline"], dock, collectives, forecast

    before, run = answer(), widget.run
    assert run.findings[["kind", "host"]].to_numpy().tolist() == [["straggler", "rank 2"]]
    monkeypatch.delattr(Profile, "read")
    for hosts in ([0], [3, 1], [2], [0, 1, 2, 3]):
        opening = pick(widget, *hosts)
        assert answer() == before
        assert widget.run is run
        assert [shown for _, shown in opening["hosts"]] == [rank in hosts for rank in range(4)]
        tracks = ask(widget, "tracks", offset=0)
        assert {each.host for each in tracks if not each.is_aside} == {f"rank {i}" for i in hosts}
        assert sorted(tracks, key=lambda each: each.is_aside) == tracks
        ask(widget, "selectEvent", event=opening["headline"]["go"]["event"])
        assert widget.selection.host.tolist() == ["rank 2"]


def test_the_tabs_show_the_picked_hosts_and_lead_to_their_events(tmp_path):
    widget = nbprofile.show(pod(tmp_path, 4, {2: LATE}))
    events = widget.run.events
    pick(widget, 1, 3)
    for key in ("steps", "input", "memory"):
        labels = [label[:6] for label, _ in block(widget, key, ChoiceBlock).options]
        assert sorted(labels) == ["rank 1", "rank 3"]
    pick(widget, 2)
    kernels = ask(widget, "panel", key="ops:Kernels")[1]
    row = kernels.page.rows[0]
    own = events.query("host == 'rank 2' and name == 'gemm'")
    cells = dict(zip((each.key for each in kernels.columns), row.cells, strict=True))
    assert (cells["calls"], cells["total_us"]) == (len(own), own.duration_us.sum())
    assert row.go.event in own.index
    assert widget._live.tables[kernels.key].events(row.row).tolist() == own.index.tolist()


def test_a_cell_of_the_heat_map_picks_a_rank_that_is_not_on_show(late_rank_2):
    widget = nbprofile.show(late_rank_2)
    pick(widget, 0)
    heat = block(widget, "hosts", HeatMapBlock)
    cell = int(heat.value_us.argmax())
    assert (heat.from_us[0] >= 0, heat.from_us[cell], heat.go[2].hosts) == (True, -1, [2])
    pick(widget, 2, step=5)
    assert widget.selection[["host", "name"]].to_numpy().tolist() == [["rank 2", "ProfilerStep#5"]]


def test_picking_all_hosts_does_not_read_them_again_for_a_damaged_one(tmp_path):
    widget = nbprofile.show(write(pod(tmp_path, 3), {"w1.pt.trace.json": b""}))
    run = widget.run
    pick(widget, 0, 1, 2)
    assert widget.run is run


def causes(opening):
    return [row["cells"][0] for row in opening["dock"][0]["page"]["rows"]]


def test_a_rank_loaded_alone_is_told_of_the_straggler_that_it_waits_for(late_rank_2):
    nbprofile.summarize(late_rank_2)
    widget = nbprofile.show(nbprofile.load(late_rank_2, hosts="rank 0"))
    assert widget.run.findings.kind.tolist() == ["collective"]
    headline = widget._opening["headline"]
    assert headline["text"].startswith("rank 2 holds the others back")
    assert "rank 0 waits for it" in headline["text"]
    assert all(headline["text"] in text for text in widget._static.values())
    assert (causes(widget._opening), headline["go"]) == (["Straggler\nrank 2"], {"hosts": [2]})
    assert "not loaded" in ask(widget, "whatIf", subject={"op": "selectEvent", "event": 0}).note

    alone = pick(widget, 2)
    assert set(widget.run.events.host) == {"rank 2"}
    assert alone["headline"]["text"].startswith("rank 2 holds the others back")
    assert "write_logs" in alone["headline"]["more"]
    together = pick(widget, 0, 2)
    assert together["headline"]["text"].startswith(widget.run.findings.title[0])


def test_a_pick_from_a_job_that_is_too_large_agrees_with_its_summary(too_large):
    widget = nbprofile.show(too_large)
    summary = widget._opening["headline"]["text"]
    for rank in (0, 5):
        assert pick(widget, rank)["headline"]["text"].startswith(summary)
        assert set(widget.run.events.host) == {f"rank {rank}"}


def test_ranks_that_take_turns_are_not_blamed_when_two_are_loaded(tmp_path):
    folder = job(tmp_path, lambda rank, step: 9000 * (rank == step % 3))
    nbprofile.summarize(folder)
    opening = nbprofile.show(nbprofile.load(folder, hosts=["rank 0", "rank 3"]))._opening
    assert "take turns" in opening["headline"]["text"]
    assert "findings" not in [each["key"] for each in opening["dock"]]
