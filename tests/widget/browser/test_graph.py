"""The Graph tab, used as a person would."""

import gzip
import re
from pathlib import Path
from xml.etree import ElementTree

import pygraphviz
import pytest
from browser_support import View
from playwright.sync_api import expect

import nbprofile

HLO = Path(__file__).parents[2] / "hlo"
PROFILE = HLO / "data" / "jax.xplane.pb.gz"


@pytest.fixture
def run():
    return nbprofile.load(PROFILE)


def node(view, name):
    return view(f'.hlo-n[data-name="{name}"]')


def names(view):
    expect(view(".hlo-stage")).to_have_attribute("aria-busy", "false")
    return set(view(".hlo-n").evaluate_all("(all) => all.map((each) => each.dataset.name)"))


def press(view, label):
    view.root.get_by_role("button", name=label).last.click()


def find(view, name):
    view.root.get_by_label("Find an instruction").fill(name)
    view.page.keyboard.press("Enter")
    expect(view(".hlo-stage .marked")).to_have_attribute("data-name", name)
    expect(view(".hlo aside h3")).to_have_text(name)


def open_module(host, run, module):
    widget, view = host.show(run, tab="graph")
    view.root.get_by_role("combobox", name="Module").select_option(module)
    expect(view(".hlo aside h3")).to_be_visible()
    return widget, view


def test_it_opens_on_the_slowest_instruction_with_its_line_of_python(host, run, monkeypatch):
    monkeypatch.chdir(HLO)
    _, view = host.show(run, tab="graph")
    rows = max((m.instructions for m in run.hlo.values()), key=lambda rows: rows.self_us.sum())
    slowest = rows.loc[rows.self_us.idxmax()]
    expect(view(".hlo aside h3")).to_have_text(slowest["name"])
    expect(view(".hlo-stage .selected")).to_be_in_viewport()
    file, line = slowest.source.split(":")
    code = Path(file).read_text().splitlines()[int(line) - 1].strip()
    expect(view(".hlo-source code").first).to_have_text(code)


def test_from_an_instruction_to_its_slices_and_back(host, run):
    widget, view = open_module(host, run, "jit_scan(34)")
    find(view, "add_tanh_fusion")
    press(view, "Show 15 on the timeline")
    expect(view(".chip")).to_have_text("add_tanh_fusion")
    expect(view(".details h3")).to_have_text("add_tanh_fusion")
    ran = run.events[run.events.name == "add_tanh_fusion"]
    assert widget.selection.index.tolist() == [ran.duration_us.idxmax()]

    view.tab("Graph")
    view.root.get_by_role("combobox", name="Module").select_option("jit_cond(40)")
    view.tab("Timeline")
    view(".details").get_by_role("button", name="add_tanh_fusion", exact=True).click()
    expect(view.root.get_by_role("combobox", name="Module")).to_have_value("jit_scan(34)")
    expect(view(".hlo-stage .marked")).to_have_attribute("data-name", "add_tanh_fusion")
    expect(node(view, "tanh.2")).to_be_in_viewport()


def test_the_mouse(host, run, page):
    _, view = open_module(host, run, "jit_sharded(52)")
    find(view, "all-reduce")
    view.root.get_by_label("Radius").select_option("1")
    near = {"ynn_fusion", "all-reduce", "wrapped_reduce", "subtract_exponential_fusion"}
    expect(view(".hlo-n")).to_have_count(4)
    assert names(view) == near

    node(view, "wrapped_reduce").hover()
    assert (view(".hlo-e.in").count(), view(".hlo-e.out").count()) == (1, 0)
    node(view, "all-reduce").hover()
    assert (view(".hlo-e.in").count(), view(".hlo-e.out").count()) == (1, 2)

    before = node(view, "all-reduce").bounding_box()
    start = (before["x"] + 20, before["y"] + 10)
    view.drag(start, (start[0] + 40, start[1] + 10))
    assert node(view, "all-reduce").bounding_box()["x"] == pytest.approx(before["x"] + 40, abs=1)
    press(view, "Zoom out")
    assert node(view, "all-reduce").bounding_box()["width"] < 0.9 * before["width"]

    number = node(view, "ynn_fusion").get_attribute("data-id")
    view(f'.hlo-badge[data-id="{number}"]').click()
    expect(view('.hlo-c[data-name="ynn_fusion"]')).to_be_visible()
    assert len(names(view) - near) == 3
    view(f'.hlo-badge[data-id="{number}"]').click()
    expect(view(".hlo-c")).to_have_count(0)

    press(view, "Fit the graph")
    node(view, "wrapped_reduce").dblclick()
    expect(node(view, "all-reduce.1")).to_be_attached()
    press(view, "Previous view")
    expect(view(".hlo-stage .marked")).to_have_attribute("data-name", "all-reduce")
    assert max(host.reply_sizes) < 1_000_000


def test_the_keyboard(host, run, page):
    _, view = open_module(host, run, "jit_sharded(52)")
    find(view, "all-reduce")
    page.keyboard.press("ArrowUp")
    expect(view(".hlo aside h3")).to_have_text("ynn_fusion")
    page.keyboard.press("Space")
    expect(view('.hlo-c[data-name="ynn_fusion"]')).to_be_visible()
    page.keyboard.press("Enter")
    expect(view(".hlo-stage .marked")).to_have_attribute("data-name", "ynn_fusion")


def test_paths_and_boundaries(host, run):
    _, view = open_module(host, run, "jit_sharded(52)")
    find(view, "all-reduce")
    assert {"param", "param.1"} <= names(view)
    view(".hlo aside").get_by_role("button", name="ynn_fusion").click()
    press(view, "Stop here")
    expect(node(view, "param.1")).to_have_count(0)

    find(view, "all-reduce")
    press(view, "Paths from here")
    find(view, "all-reduce.1")
    press(view, "Paths from all-reduce")
    expect(view(".hlo-stage .marked")).to_have_count(2)
    assert names(view) == {"all-reduce", "wrapped_reduce", "all-reduce.1"}


def test_colours_follow_the_choice_and_the_theme(host, run, page):
    _, view = open_module(host, run, "jit_sharded(52)")
    expect(view(".hlo-main .legend")).to_contain_text("communication")
    view.root.get_by_label("Colour").select_option("sharding")
    expect(view(".hlo-main .legend")).to_contain_text("{devices=[2,2]<=[4]}")

    def colours():
        shapes = node(view, "param").locator("path, text")
        return shapes.evaluate_all("(all) => all.map((each) => getComputedStyle(each).fill)")

    light = colours()
    page.evaluate("document.documentElement.setAttribute('theme', 'dark')")
    expect(view(".root.dark")).to_be_attached()
    assert not set(light) & set(colours())


def test_saving(host, run, page):
    _, view = open_module(host, run, "jit_sharded(52)")
    shown, saved = names(view), {}
    for kind in ("SVG", "DOT"):
        with page.expect_download() as download:
            press(view, kind)
        saved[kind] = Path(download.value.path()).read_text(encoding="utf-8")
    assert set(pygraphviz.AGraph(string=saved["DOT"])) == shown
    assert shown | {"communication"} <= set(ElementTree.fromstring(saved["SVG"]).itertext())


@pytest.mark.parametrize(("report", "column"), [("Source lines", 1), ("Static memory", 0)])
def test_a_row_leads_to_its_instruction(host, run, report, column):
    _, view = open_module(host, run, "jit_conv(28)")
    view.tab(report)
    row = view(".hlo tbody tr").nth(1)
    name = row.locator("td").nth(column).inner_text()
    row.click()
    expect(view(".hlo-stage .marked")).to_have_attribute("data-name", name)


def test_names_stay_text(host):
    markup = b"<img src=x id=a>"
    content = gzip.decompress(PROFILE.read_bytes()).replace(b"wrapped_reduce.1", markup)
    _, view = open_module(host, nbprofile.load(content), "jit_sharded(52)")
    find(view, markup.decode())
    expect(view(".hlo-captions")).to_contain_text(markup.decode())
    assert view("img").count() == 0


def test_a_profile_without_hlo_says_how_to_get_it(host, run, tmp_path):
    run.to_trace_json(tmp_path / "trace.json")
    _, view = host.show(tmp_path / "trace.json", tab="graph")
    expect(view(".hlo")).to_contain_text(re.compile("does not embed.*enable_hlo_proto"))


def test_a_saved_page_holds_the_opening_view(page, run, tmp_path):
    run.to_html(tmp_path / "run.html")
    page.goto((tmp_path / "run.html").as_uri())
    view = View(page, page.locator("nbprofile-view"))
    view.tab("Graph")
    expect(view(".hlo aside h3")).to_be_visible()
    shown = names(view)
    view.root.get_by_label("Colour").select_option("time")
    expect(view(".hlo .failure")).to_contain_text("does not hold that")
    assert names(view) == shown
    view.tab("Static memory")
    expect(view(".hlo tbody tr").first).to_be_visible()


def test_a_row_of_the_ops_tab_opens_its_instruction(host, run):
    _, view = host.show(run, tab="ops")
    view(".panel tbody tr").nth(1).get_by_role("button", name="graph").click()
    expect(view(".hlo aside h3")).to_have_text(run.ops.query("level == 'hlo'").name.iloc[1])
