"""A comparison's widget, used as a person would."""

import pytest
from browser_support import View
from compare_support import OPS, event, run
from playwright.sync_api import expect

import nbprofile
from nbprofile.display import RunWidget
from nbprofile.run import profile_of
from nbprofile.widget.comparison.last_run import LastRun

SLOWER = OPS | {"aten::add": 1250, "aten::sum": 50}


def mount(host, base, new):
    """The whole view, and each side's half of it."""
    view = host.mount(nbprofile.compare(base, new)._display_())
    return view, [View(view.page, view(".half").nth(i)).settle() for i in range(2)]


@pytest.fixture
def shown(host):
    # Warm-up puts the two typical steps at different times.
    return mount(host, run(steps=12), run(SLOWER, scale=[9] + [1] * 19))


def name_at(half, share):
    half.settle().page.mouse.click(*half.point("thread 1", share, row=1))
    return half(".chosen").text_content()


def test_it_opens_on_the_verdict_the_steps_and_the_changes(shown):
    view, halves = shown
    expect(view(".verdict.bad")).to_contain_text("90% longer")
    expect(view(".dot.side-0")).to_have_count(12)
    expect(view(".dot.side-1")).to_have_count(19)
    expect(view("tbody tr").first).to_have_text("aten::add250 µs1.25 ms+1 ms")
    worse, better = (view(f"rect.{each}").first.bounding_box() for each in ("worse", "better"))
    assert worse["width"] / better["width"] == pytest.approx(10, rel=0.02)
    assert better["x"] + better["width"] == pytest.approx(worse["x"], abs=1)
    assert all(half.colours() > 5000 for half in halves)
    upper, lower = halves[0].canvas.bounding_box(), halves[1].root.bounding_box()
    assert upper["y"] + upper["height"] <= lower["y"] + 1


def test_both_steps_start_together_on_one_scale(shown):
    _, (base, new) = shown
    assert name_at(base, 0.1) == name_at(new, 0.1) == "400 µs: aten::mm"
    assert name_at(base, 0.4) == "200 µs: aten::relu"
    assert name_at(new, 0.4) == "1.25 ms: aten::add"


@pytest.mark.parametrize("leader", [0, 1])
def test_they_zoom_together(shown, leader):
    view, halves = shown
    assert name_at(halves[leader], 0.1) == "400 µs: aten::mm"
    for _ in range(8):
        view.page.keyboard.press("w")
    assert name_at(halves[1 - leader], 0.9) == "400 µs: aten::mm"
    view.page.keyboard.press("0")
    assert name_at(halves[0], 0.4) == "200 µs: aten::relu"


@pytest.mark.parametrize("target", ["tbody tr", ".changes rect.worse"])
def test_a_change_lights_up_its_events_on_both_sides(shown, target):
    view, halves = shown
    before = [half.colours() for half in halves]
    view(target).first.click(force=True)
    expect(halves[0](".chosen")).to_have_text("250 µs: aten::add")
    expect(halves[1](".chosen")).to_have_text("1.25 ms: aten::add")
    assert all(
        0 < half.settle().colours() < was / 2 for half, was in zip(halves, before, strict=True)
    )
    view.page.keyboard.press("Escape")
    expect(view(".chip")).to_have_count(0)


def test_tables_are_paged_and_filtered_by_the_kernel(host):
    many = {f"aten::op{chr(97 + i)}": 100 + i for i in range(26)}
    view, _ = mount(host, run(many), run(many | {"aten::opa": 2000, "<b>new</b>": 5}))
    view.root.get_by_label("Filter rows").fill("<b>")
    expect(view("tbody tr")).to_have_text(["<b>new</b>new05 µs+5 µs"])


def test_it_draws_while_the_kernel_is_busy(host):
    widget = nbprofile.compare(run(), run(SLOWER))._display_()
    host.mount(widget).settle()
    with host.busy_kernel():
        view = host.mount(widget)
        expect(view("tbody tr")).to_have_count(4)
        host.page.wait_for_timeout(300)
        assert all(View(host.page, view(".half").nth(i)).colours() > 5000 for i in range(2))


def test_recordings_without_steps_in_a_narrow_page(host):
    host.page.set_viewport_size({"width": 700, "height": 1000})
    sides = (f"[{event('parse', 0, length, '')}]".replace("'", '"').encode() for length in (5, 50))
    view, halves = mount(host, *sides)
    expect(view(".half > p")).to_contain_text(["The whole recording, 5 µs", "50 µs"])
    assert 0 < halves[0].colours() < halves[1].colours() / 5
    assert view(".root").evaluate("(root) => root.scrollWidth <= root.clientWidth")


def test_a_part_that_the_typical_step_lacks_leads_to_a_step_that_has_it(host):
    view, halves = mount(host, run(), run(wait=[0, 0, 0, 4000] * 5))
    view.tab("Step parts")
    view("tbody tr").filter(has_text="Waiting for input").click()
    expect(view(".half > p")).to_contain_text(["Typical step", "Step (number 3), 5 ms"])
    expect(halves[1](".chosen")).to_contain_text("4 ms: enumerate(DataLoader)")
    assert name_at(halves[0], 0.05) == "400 µs: aten::mm"
    view.page.keyboard.press("Escape")
    expect(view(".half > p")).to_contain_text(["Typical step"] * 2)


def test_a_cell_that_was_run_again_leads_to_the_comparison_and_back(host):
    last, this = run(wait=2000), run()
    widget = RunWidget(this, None, None, LastRun(profile_of(last), profile_of(this)))
    view = host.mount(widget).settle()
    line = view(".since-last button")
    expect(line).to_have_text(
        "3.0× faster than the last run. The input finding is gone; 3.0× was forecast."
    )
    line.click()
    expect(view(".verdict")).to_contain_text("Faster: steps run 3.0× as fast")
    view("tbody tr").first.click()
    expect(view(".chosen").first).to_contain_text("2 ms: enumerate(DataLoader)")
    view.tab("Host ops")
    view.root.get_by_role("textbox", name="Filter rows").fill("relu")
    expect(view("tbody tr:visible")).to_have_count(1)
    view.root.get_by_role("button", name="Back to this run").click()
    expect(line).to_be_visible()
    assert view.settle().colours() > 5000
    widget.close()
    assert widget._last is None
