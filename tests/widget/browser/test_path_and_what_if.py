"""Dimming what is off the critical path, and asking what a selection costs."""

from pathlib import Path

from browser_support import View
from gpu_support import Job, stalling
from playwright.sync_api import expect

import nbprofile


def select_log(view):
    """Clicks the function on the path, in the middle one of the three steps on show."""
    view.page.mouse.click(*view.settle().point("Critical path", 0.62, row=1))
    expect(view(".details h3")).to_have_text("train.py(9): log")


def check_dimming(view):
    full = view.settle().colours()
    view.root.get_by_role("button", name="Dim the rest").click()
    assert 0.3 < view.settle().colours() / full < 0.8
    view.root.get_by_role("button", name="Show all").click()
    assert view.settle().colours() == full


def test_a_live_widget_dims_and_forecasts(host):
    widget, view = host.show(stalling())
    check_dimming(view)
    select_log(view)
    assert widget.selection.name.tolist() == ["train.py(9): log"]
    view.root.get_by_role("button", name="What if…").click()
    answer = view(".what-if")
    # Without the profiler, each of the 6 steps has 3 ms of kernels and 0.7 ms of this function.
    expect(answer).to_contain_text(f"no time: {22.2 / 21.5:.2f}× faster, 3.88 ms a step")
    answer.get_by_role("combobox").select_option(label="all of this name")
    expect(answer).to_contain_text(f"no time: {3.7 / 3:.2f}× faster")

    view.tab("Steps")
    view(".panel tr").filter(has_text="gemm3").click()
    expect(answer.get_by_role("combobox")).to_have_value("the row's events")
    expect(answer).to_contain_text(f"no time: {3.7 / 3.2:.2f}× faster")
    expect(answer).to_contain_text("6 events.")
    view.page.keyboard.press("Escape")
    expect(answer).to_be_hidden()


def test_a_saved_page_dims_but_offers_no_forecast(page, tmp_path):
    stalling().to_html(tmp_path / "run.html")
    page.goto((tmp_path / "run.html").as_uri())
    view = View(page, page.locator("nbprofile-view"))
    check_dimming(view)
    select_log(view)
    expect(view.root.get_by_role("button", name="What if…")).to_be_hidden()


def test_a_selected_kernel_shows_its_op_inputs_module_and_line(host):
    run = nbprofile.load(
        Path(__file__).parents[2] / "data/planted/gpu/gpt_attention_by_hand.json.xz"
    )
    _, view = host.show(run)
    view.tab("Ops")
    view.tab("Efficiency")
    view(".panel tr:visible").filter(has_text="aten::_softmax").first.click()
    details = view(".details")
    for text in ("16×16×1024×1024", "GPT_0/", "Forward onrecord_torch.py:24"):
        expect(details).to_contain_text(text)


def test_what_if_after_a_finding_or_the_headline_gives_the_cures_gain(host):
    def step(job):
        job.layers()
        job.sync()
        job.host("train.py(9): log", 1000, "python_function")
        job.host("train.py(20): save", 2000, "python_function")

    run = Job().steps(step)
    _, view = host.show(run)
    assert len(run.findings) == 2
    first, second = (f"cured: {each:.1f}× faster" for each in run.findings.speedup)
    answer = view(".what-if")
    view(".dock tbody tr").nth(1).click(position={"x": 20, "y": 9})
    view.root.get_by_role("button", name="What if…").click()
    expect(answer).to_contain_text(second)
    view(".verdict b").click()
    expect(answer).to_contain_text(first)
    view.page.keyboard.press("ArrowLeft")
    expect(answer.get_by_role("option")).to_have_text(["this event", "all of this name"])


def test_an_area_over_derived_tracks_holds_the_events_behind_them(host, variables):
    widget, view = host.show(stalling())
    view.settle().drag(view.point("Critical path", 0.3), view.point("Critical path", 0.7), "Shift")
    expect(view(".details p").first).to_contain_text("of the critical path")
    names = set(widget.selection.name)
    assert {"gemm0", "gemm5", "train.py(9): log"} <= names
    assert "cudaStreamSynchronize" not in names
    view.root.get_by_role("button", name="Copy as pandas").click()
    expect(view.root.get_by_role("button", name="Copied")).to_be_visible()
    copied = view.page.evaluate("navigator.clipboard.readText()")
    assert eval(copied, variables).equals(widget.selection)

    view.drag(view.point("Steps", 0.3), view.point("Steps", 0.7), "Shift")
    expect(view(".details tbody")).to_contain_text("cudaStreamSynchronize")
