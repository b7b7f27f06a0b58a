"""A kernel and a saved page are asked the same things, and must give the same answers."""

import json
from functools import partial
from itertools import accumulate
from math import isclose

import pytest
from browser_support import StandIn
from gpu_support import LOADER
from jobs.lines import Watched, model
from json_support import loaded, point, x

import nbprofile

# As text, which Playwright passes far more quickly than objects.
ASK = """async (view, request) => JSON.stringify(
  await view.transport.ask(...JSON.parse(request)),
  (_, value) => (ArrayBuffer.isView(value) ? [...value] : value),
)"""
QUERIES = [
    *("a", "ITERATOR::", "gemm", "absent from every run"),
    *("step", "Step 7", "step #99999"),
    *("=", "7", "true", "CORRELATION=8", "n = 3", "note=", "note=éEND", "ratio=0.5"),
    "big=-9223372036854775807",
]


def odd_events():
    """Overlaps, instants, a counter, async spans, a flow, and arguments of every type."""
    args = {"note": "é" * 2000 + "End", "big": 2**63 + 1, "ratio": 0.5, "on": True, "of": [1, "b"]}
    events = [x(f"op {i % 7}", 13 * i, 5 + i % 40, tid=i % 3, n=i % 5) for i in range(300)]
    events += [x("Long name " * 90, 0, 4000, tid=4, **args), x("instant", 50, 0, tid=4)]
    events += [point("C", "queue", 9 * i, args={"value": i % 11}) for i in range(200)]
    events += [point("b", "request", 5, id=1), point("e", "request", 900, id=1)]
    events += [point("s", "f", 14, id=1), point("f", "f", 41, tid=0, id=1, bp="e")]
    return loaded(events)


def gpu_step(job):
    with job.line(19, "for x in loader:"):
        job.host(LOADER, 900)
    model(job)


RUNS = {
    "odd events": odd_events,
    "gpu": lambda: Watched(sample_us=400).steps(gpu_step),
    "tf.data": nbprofile.example,
    "jax": lambda: nbprofile.example("jax"),
}


class Both:
    def __init__(self, run, context, folder):
        self.run = run
        self.widget, live = StandIn(context.new_page()).show(run)
        run.to_html(folder / "run.html")
        saved = context.new_page()
        saved.goto((folder / "run.html").as_uri())
        self.views = live.root, saved.locator("nbprofile-view")
        self.span_us = self.widget._opening["timeline"]["span"]
        self.tracks = self.ask("tracks", offset=0)

    def ask(self, op, digest=lambda reply: reply, **fields):
        """The kernel's reply, once the page's has proved to be the same."""
        live, saved = (
            json.loads(view.evaluate(ASK, json.dumps([op, fields]))) for view in self.views
        )
        assert not differences(digest(live), digest(saved)), (op, fields)
        return live

    def viewport(self, first=0.0, last=1.0, **mark):
        rows = [(i, row) for i, each in enumerate(self.tracks) for row in range(each["rowCount"])]
        tracks, rows = zip(*rows[:600], strict=True)
        times = {"from": first * self.span_us, "to": last * self.span_us}
        pixel = (last - first) * self.span_us / 200
        return self.ask("viewport", slices, tracks=tracks, rows=rows, pixel=pixel, **times, **mark)

    def tables(self):
        blocks = list(self.widget._opening["dock"])
        keys = [key for key, _ in self.widget._opening["tabs"] if key not in ("graph", "source")]
        for key in keys:
            blocks += (found := self.ask("panel", key=key))
            keys += [key for each in found for _, key in each.get("options", ())]
        return [block for block in blocks if block["type"] == "table"]


def flat(value, path=""):
    if not isinstance(value, dict | list | tuple):
        return {path: value}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: leaf for key, part in parts for at, leaf in flat(part, f"{path}/{key}").items()}


def differences(live, saved):
    """The first few, by path. Sums may differ in their rounding."""
    if live == saved:
        return []
    live, saved = flat(live), flat(saved)
    found = []
    for at in live | saved:
        a, b = live.get(at, "absent"), saved.get(at, "absent")
        are_numbers = {type(a), type(b)} in ({float}, {float, int})
        if not (isclose(a, b, rel_tol=1e-6) if are_numbers else a == b):
            found.append((at, a, b))
    return found[:3]


def slices(tile):
    """Each side numbers a tile's names in its own order."""
    return tile | {"names": None, "name": [tile["names"][i] for i in tile["name"]]}


def with_args_by_key(details):
    return details | {"args": dict(details["args"])}


def area(details):
    """Each side numbers the nodes of a flame graph in its own order."""
    flame, paths = details["flame"], []
    for name, parent in zip(flame["names"], flame["parent"], strict=True):
        paths.append(f"{paths[parent] if parent >= 0 else ''}/{name}")
    nodes = zip(paths, flame["total"], flame["event"], flame["colour"], strict=True)
    # A kernel leaves out the nodes that are too small to see.
    all_us = flame.get("leftOut", 0) + sum(
        time for time, parent in zip(flame["total"], flame["parent"], strict=True) if parent < 0
    )
    seen = sorted(node for node in nodes if node[1] > all_us / 100)
    told = details["count"], bool(details.get("isOnPath")), details["table"], details["lines"]
    return *told, float(all_us), seen


@pytest.fixture(scope="module", params=RUNS)
def both(request, browser, tmp_path_factory):
    run = RUNS[request.param]()
    with browser.new_context() as context:
        yield Both(run, context, tmp_path_factory.mktemp("parity"))


def test_tiles(both):
    for first, last in ((0, 1), (0.3, 0.4), (0.5, 0.5001)):
        assert both.viewport(first, last)["id"]


def test_the_critical_path(both):
    tile = both.viewport(mark={"by": "path"})
    assert tile["id"]
    rows = zip(tile["tracks"], tile["sizes"], accumulate(tile["sizes"]), strict=True)
    for track, size, stop in rows:
        if size and both.tracks[track].get("isPath"):
            both.ask("pathEvent", track=track, slice=tile["id"][stop - 1])


def test_events_and_their_links(both):
    events = both.run.events
    linked = both.run.flows.iloc[:5, :2].to_numpy().ravel().tolist()
    for event in [*events.index[:: len(events) // 20], events.index[-1], *linked]:
        assert (
            both.ask("selectEvent", with_args_by_key, event=int(event))["place"]["event"] == event
        )
        assert both.ask("place", event=int(event))["event"] == event
        assert both.ask("links", event=int(event)) or event not in linked


def test_searches(both):
    counts = []
    for text in QUERIES:
        found = both.ask("search", text=text, time=both.span_us / 2)
        counts.append(found["count"])
        if found["count"]:
            for backward in (False, True):
                both.ask("search", text=text, event=found["event"], backward=backward)
            assert both.viewport(mark={"by": "search", "text": text})["id"]
    assert 0 in counts and sum(map(bool, counts)) >= 2


def check_table(both, table):
    ask = partial(both.ask, "table", table=table["key"])
    for i, column in enumerate(table["columns"]):
        ask(limit=8, offset=1, sort=column["key"], descending=i % 2 == 0)
    for text in ("A", "1", "5 ms", "us", "%", "nan"):
        ask(limit=8, filter=text)
    assert len(ask(limit=1000, whole=True)["rows"]) == table["page"]["total"]


def test_tables_and_what_their_rows_light_up(both):
    for table in both.tables():
        check_table(both, table)
        for row in table["page"]["rows"][: 2 * table["marks"]]:
            both.viewport(mark={"by": "row", "table": table["key"], "row": row["row"]})


def test_the_source_tab(both):
    if listing := both.widget._opening.get("source"):
        assert both.ask("listing", host=0) == listing
        for row in range(len(listing["lines"])):
            both.ask("lineDetails", host=0, row=row)
            assert both.viewport(mark={"by": "row", "table": listing["table"], "row": row})["id"]
    assert bool(listing) == bool(len(both.run.lines))


def test_areas(both):
    everything = list(range(len(both.tracks)))
    paths = [i for i in everything if both.tracks[i].get("isPath")]
    areas = (everything, 0.31, 0.47), (everything[::2], 0, 1), ([], 0, 1), (paths, 0.31, 0.47)
    for tracks, first, last in areas:
        fields = {"tracks": tracks, "from": first * both.span_us, "to": last * both.span_us}
        details = both.ask("selectArea", area, **fields)
        assert details["count"] or not tracks or tracks == everything[::2]
        check_table(both, details["table"])


def test_the_top_op_of_a_real_profile_lights_its_kernels(browser, samples, tmp_path):
    run = nbprofile.load(samples / "public/torch_resnet50_workers0.pt.trace.json.gz")
    with browser.new_context() as context:
        both = Both(run, context, tmp_path)
        ops = next(table for table in both.tables() if table["key"].startswith("ops"))
        lit = both.viewport(mark={"by": "row", "table": ops["key"], "row": 0})
    assert sum(lit["count"]) > 500
