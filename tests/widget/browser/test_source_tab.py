"""The Source tab and the chart of a job's history, as a user works them."""

import re

import nbformat
from browser_support import Notebook, View
from jobs.history import long_job
from jobs.lines import beside_model
from page_support import TOKEN
from playwright.sync_api import expect

MARKUP = "<img src=x onerror=alert(1)>"


def test_from_the_finding_to_a_line_its_events_and_back(host, tmp_path, monkeypatch):
    lines = ["pass"] * 120
    lines[19:22] = "hidden = first(x)", "loss = second(hidden)", "loss.item()"
    lines[49], lines[99] = "far = 1", f"score(y, '{MARKUP}')  # why"
    (tmp_path / "fit.py").write_text("\n".join(lines))
    monkeypatch.chdir(tmp_path)
    run = beside_model(lambda job: job.python(100, 7000, 'score(y, "…")', f"a: {MARKUP}"))
    _, view = host.show(run, height=340)
    keyboard, found = view.page.keyboard, view(".code-row.found")
    expect(found.locator(".string")).to_have_text(f"'{MARKUP}'")
    expect(found.locator(".comment")).to_have_text("# why")
    expect(found).to_be_in_viewport(ratio=1)
    expect(view("img")).to_have_count(0)

    expect(view(".listing")).not_to_contain_text("far = 1")
    view(".listing .fold").nth(1).click()
    expect(view(".listing")).to_contain_text("far = 1")

    view(".timed").filter(has_text="first(x)").click()
    expect(view(".chip")).to_have_text("fit.py:20")
    expect(view(".line-details tbody tr").first).to_contain_text("large")
    keyboard.press("ArrowDown")
    keyboard.press("Enter")
    expect(view(".chip")).to_have_text("fit.py:21")
    keyboard.press("Enter")
    lit = view.settle().colours()
    view.root.get_by_role("button", name="What if…").click()
    expect(view(".what-if")).to_contain_text(re.compile("this line.*no time: 1.05× faster"))
    view(".chip").click()
    assert 0 < lit < view.settle().colours() / 4

    view.tab("Findings")
    view(".dock").get_by_role("button", name="fit.py:100").first.click()
    expect(found).to_be_focused()
    expect(found).to_be_in_viewport(ratio=1)
    expect(found).to_have_attribute("aria-pressed", "true")


def test_a_saved_history_gives_the_lines_of_a_spike_and_of_a_range(page, tmp_path):
    long_job(tmp_path / "logs").to_html(tmp_path / "page.html")
    page.goto((tmp_path / "page.html").as_uri())
    view = View(page, page.locator("nbprofile-view"))
    view.tab("Steps")
    said, first = view(".history .chosen .caption"), view(".history tbody tr").first
    expect(said).to_contain_text("Steps 0 to 199,999")
    spike = view(".history .over").bounding_box()
    page.mouse.click(spike["x"] + spike["width"] / 2, spike["y"] + 60)
    expect(said).to_contain_text(re.compile("Step 123,456.*91 ms.*Garbage collection: 49%"))
    expect(first).to_contain_text(re.compile(r"save\(\).*99%.*90 ms"))
    view.drag((spike["x"] - 200, spike["y"] + 60), (spike["x"] - 100, spike["y"] + 60))
    expect(said).to_contain_text("1 ms a step")
    expect(first).to_contain_text(re.compile(r"forward\(\).*75%.*750 µs"))
    first.get_by_role("button", name="fit.py:3").click()
    expect(view(".code-row[aria-pressed=true]")).to_contain_text("forward()")
    expect(view(".line-details .figures")).to_contain_text("75%")


# Stands in for a tracer and for XLA, which both name a cell by the kernel's file.
_TRACED = """
import json
from nbprofile.hlo.model import Frame
code = wait.__code__
name = f"{code.co_filename}({code.co_firstlineno}): wait"
event = dict(ph="X", cat="python_function", name=name, pid=1, tid=1, ts=0, dur=900)
traced = nbprofile.load(json.dumps({"traceEvents": [event]}).encode())
print(Frame(code.co_filename, code.co_firstlineno + 1), *traced.functions.line)
nbprofile.show(traced, tab="timeline", height=400)
"""


def test_cells_in_jupyterlab(any_page, jupyter):
    cells = [
        "%load_ext nbprofile\nimport nbprofile, time",
        f"\n!echo it runs\ndef wait():\n    time.sleep(0.3 + 0 * len('{TOKEN}'))  # slow",
        "%%nbprofile --framework none\n\nwait()",
        _TRACED,
    ]
    name = jupyter.write(cells)
    notebook = Notebook(any_page, jupyter.address(name))
    for index in range(3):
        notebook.run(index)
    view = View(any_page, notebook.cells.nth(2).locator("nbprofile-view"))
    expect(view(".file-name b")).to_have_text(["In[2]", "In[3]"])
    expect(view(".timed").filter(has_text=f"'{TOKEN}'))  # slow").locator(".number")).to_have_text(
        "4"
    )
    expect(view(".timed").last.locator(".number")).to_have_text("3")
    expect(view(".listing")).to_contain_text("!echo it runs")
    notebook.run(3)
    # A cell may get its number before its output is drawn.
    printed = notebook.cells.nth(3).locator(".jp-RenderedText").first
    expect(printed).to_have_text(re.compile(r"^In\[2\]:4 3"))
    expect(notebook.view(3)(".dock tbody td").first).to_have_text("In[2]:3 in wait")
    any_page.evaluate("jupyterapp.shell.currentWidget.context.save()")
    outputs = str(nbformat.read(jupyter.folder / name, 4).cells[2].outputs)
    assert "In[2]:4" in outputs and TOKEN not in outputs
