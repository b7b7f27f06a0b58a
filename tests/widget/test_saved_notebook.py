"""What a real kernel writes into a notebook, and what is left of it without one."""

import json

import nbformat
import pytest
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


def executed(sources, **options):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(each) for each in sources])
    return NotebookClient(notebook, timeout=120, **options).execute()


def test_show_displays_exactly_once():
    cells = executed(CELLS).cells
    views = [sum(VIEW in output.get("data", {}) for output in cell.outputs) for cell in cells]
    assert views == list(CELLS.values())
    assert not [o for cell in cells for o in cell.outputs if o.output_type != "display_data"]


@pytest.mark.parametrize(
    "cell",
    [
        "nbprofile.compare(load(), load())",
        "c = nbprofile.compare(load(), load())\nc",
        "display(nbprofile.compare(load(), load()))",
    ],
)
def test_running_a_compare_cell_again_frees_its_runs(cell):
    setup = (
        "import nbprofile, weakref\nfrom nbprofile.run import profile_of\nheld = []\n"
        "def load():\n    run = nbprofile.example()\n"
        "    held.append(weakref.ref(profile_of(run).trace))\n    return run"
    )
    report = "print(sum(each() is not None for each in held))"
    assert executed([setup, cell, cell, cell, report]).cells[-1].outputs[0].text == "2\n"


@pytest.mark.parametrize("with_state", [False, True])
def test_a_converted_notebook_has_the_verdict_the_table_and_a_picture(with_state):
    notebook = executed(list(CELLS)[:2], store_widget_state=with_state)
    assert len(json.dumps(notebook)) < 300_000
    html, _ = HTMLExporter().from_notebook_node(notebook)
    assert nbprofile.example().input.summary in html
    assert "What to change" in html
    assert "data:image/svg+xml;base64," in html
