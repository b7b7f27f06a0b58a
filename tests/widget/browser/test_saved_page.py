"""`to_html`, opened from a file with no kernel and no network."""

from browser_support import View
from json_support import loaded, x
from playwright.sync_api import expect
from xspace_support import host as xspace

import nbprofile
from nbprofile.widget import page as saving


def opened(page, run, tmp_path):
    run.to_html(tmp_path / "run.html")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "run.html").as_uri())
    view = View(page, page.locator("nbprofile-view")).settle()
    assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [page.url]
    return view


def test_it_has_the_verdict_the_tabs_search_and_selection(page, tmp_path):
    run = nbprofile.example()
    view = opened(page, run, tmp_path)
    expect(view(".verdict")).to_contain_text(run.input.summary)
    view.root.get_by_role("button", name="Show the whole run").click()
    view(".search input").fill("::Generator")
    page.keyboard.press("Enter")
    expect(view(".search .count")).to_have_text(
        f"1 of {run.events.name.str.contains('::Generator').sum()}"
    )
    expect(view(".details")).to_contain_text("GeneratorDataset")
    page.keyboard.press("Escape")
    page.keyboard.press("0")
    view.drag(view.settle().point("python", 0.001), view.point("python", 1.01), "Shift")
    on_thread = run.events[run.events.track == "python"]
    first_us = 0.001 * (run.events.start_us + run.events.duration_us).max()
    expect(view(".details b")).to_have_text(
        f"{(on_thread.start_us + on_thread.duration_us >= first_us).sum():,} events"
    )
    expect(view(".flame button").nth(1)).to_have_text("train")
    view.tab("Steps")
    view(".panel:visible").get_by_role("button", name="Duration").click()
    slowest = run.steps.step[run.steps.duration_us.idxmax()]
    expect(view(".panel:visible td.number").first).to_have_text(str(slowest))
    view.tab("Input")
    expect(view(".node.guilty b")).to_have_text("Generator")
    expect(view(".banner p, .failure")).to_have_count(0)


def test_it_zooms_to_single_events_up_to_the_stated_size(page, tmp_path):
    events = [
        ("needle" if i == 123_456 else "hay", i, 0.5, {"n": i}) for i in range(saving.MAX_EVENTS)
    ]
    view = opened(page, nbprofile.load(xspace({"t": events})), tmp_path)
    view(".search input").fill("needle")
    page.keyboard.press("Enter")
    expect(view(".details")).to_contain_text("n123456")
    view.settle().canvas.focus()
    page.keyboard.press("ArrowRight")
    expect(view(".details")).to_contain_text("n123457")
    expect(view(".banner p")).to_have_count(0)


def test_beyond_that_it_keeps_the_longest_and_says_so(page, tmp_path, monkeypatch):
    monkeypatch.setattr(saving, "MAX_EVENTS", 100)
    run = loaded(
        [x("long" if i == 500 else "short", 10 * i, 9 if i == 500 else 1) for i in range(1000)]
    )
    view = opened(page, run, tmp_path)
    expect(view(".banner")).to_contain_text("holds the longest event of every")
    view(".search input").fill("long")
    expect(view(".search .count")).to_have_text("at least 1")
    view.canvas.focus()
    page.keyboard.press("v")
    expect(view(".details b")).to_contain_text("At least")
    expect(view(".details .count")).to_contain_text("(partial)")
    with page.expect_download() as download:
        view(".details").get_by_role("button", name="CSV").click()
    assert download.value.suggested_filename.endswith("_partial.csv")
    # The tabs were counted beforehand, from every event.
    view.tab("Ops")
    expect(view(".panel tbody tr").first).to_contain_text("999")
    expect(view(".panel .count")).to_have_text("1–2 of 2")


def test_a_table_that_was_cut_says_so(page, tmp_path):
    view = opened(page, loaded([x(f"op {i}", i, 1) for i in range(1001)]), tmp_path)
    view.tab("Ops")
    expect(view(".panel .count")).to_have_text("1–50 of 1,000 saved (partial)")
