"""What a real kernel writes into a notebook, and what is left of it without one."""

import json

import nbformat
from nbclient import NotebookClient
from nbconvert import HTMLExporter

import nbprofile

VIEW = "application/vnd.jupyter.widget-view+json"
CELLS = {
    "import nbprofile\nrun = nbprofile.example()": 0,
    "nbprofile.show(run)": 1,
    "w = nbprofile.show(run)": 1,
    "w": 1,
    "w = nbprofile.show(run)\nw": 1,
    "for _ in range(2):\n    nbprofile.show(run)": 2,
    "from IPython.display import display\ndisplay(nbprofile.show(run))": 2,
}


def executed(sources):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(each) for each in sources])
    return NotebookClient(notebook, timeout=120).execute()


def test_show_displays_exactly_once():
    cells = executed(CELLS).cells
    views = [sum(VIEW in output.get("data", {}) for output in cell.outputs) for cell in cells]
    assert views == list(CELLS.values())
    assert not [o for cell in cells for o in cell.outputs if o.output_type != "display_data"]


def test_running_a_compare_cell_again_frees_its_runs():
    setup = (
        "import nbprofile, weakref\nfrom nbprofile.run import profile_of\nheld = []\n"
        "def load():\n    run = nbprofile.example()\n"
        "    held.append(weakref.ref(profile_of(run).trace))\n    return run"
    )
    report = "print(sum(each() is not None for each in held))\nheld.clear()"
    ways = [
        "nbprofile.compare(load(), load())",
        "c = nbprofile.compare(load(), load())\nc",
        "display(nbprofile.compare(load(), load()))",
    ]
    cells = executed([setup, *(each for way in ways for each in (way, way, way, report))]).cells
    assert [cell.outputs[0].text for cell in cells if cell.source == report] == ["2\n"] * 3


def test_a_converted_notebook_has_the_verdict_the_table_and_a_picture():
    notebook = executed(list(CELLS)[:2])
    assert len(json.dumps(notebook)) < 300_000
    with_state, _ = HTMLExporter().from_notebook_node(notebook)
    del notebook.metadata["widgets"]
    for html in (with_state, HTMLExporter().from_notebook_node(notebook)[0]):
        assert nbprofile.example().input.summary in html
        assert "What to change" in html
        assert "data:image/svg+xml;base64," in html


def test_a_recorded_cell_keeps_its_last_run_and_no_other():
    setup = "%load_ext nbprofile\nimport nbprofile, weakref\nheld = []"
    cell = "%%nbprofile run --framework none\nfor _ in nbprofile.batches(range(4)): pass"
    note = (
        "held.append(weakref.ref(nbprofile.run.profile_of(run).trace))\n"
        "print(*(each() is not None for each in held))"
    )
    assert executed([setup, *[cell, note] * 3]).cells[-1].outputs[0].text == "False True True\n"
