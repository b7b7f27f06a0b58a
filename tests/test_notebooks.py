"""The tutorials, each run from top to bottom in a kernel of its own."""

import importlib.util
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import nbformat
import pytest
from browser_support import needs
from IPython.core.inputtransformer2 import TransformerManager
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[1] / "notebooks"
WHEEL = "nbprofile-0.1.0-py3-none-any.whl"
WIDGET = "application/vnd.jupyter.widget-view+json"
# The framework, the number of widgets, and what each story must find, given what it planted.
STORIES = {
    "quickstart": (
        None,
        4,
        [
            r"in load \(In\[2\]:20\)",
            "Convert the frame to arrays",
            r"Input-bound: .* for Generator",
            r"mlp takes \d+%",
        ],
    ),
    "tf_data": (
        "tensorflow",
        2,
        [
            r"Input-bound: .* for read \(in Map",
            "num_parallel_calls",
            r"Forecast: up to \d",
            r"Measured: [\d.]+× faster",
        ],
    ),
    "jax_step": (
        "jax",
        2,
        [r"comes from tutorial_model.py:6\n +return jnp.sort", "vanished", "come out: True"],
    ),
    "torch_loader": (
        "torch",
        2,
        [
            r"Input-bound: .* \(in DataLoader\) at In",
            r"sample +normalise +320",
            r"Measured: [\d.]+× faster",
        ],
    ),
    "stall": (
        "torch",
        2,
        [
            r"Every 5th step stalls .* in upload \(In\[2\]:\d+\)",
            r"time.sleep\(0.15\)",
            "Measured: ",
        ],
    ),
    "slowdown": ("torch", 2, ["traced_steps", r"In\[2\] +25 +seen = torch.cat", "Measured: "]),
    "data_frames": (
        None,
        1,
        [r"Shard 4 takes \d+%", r"(\d+) events read back from JSON\n\1 events"],
    ),
}


def read(name):
    return nbformat.read(FOLDER / f"{name}.ipynb", as_version=4)


def test_every_notebook_has_a_story():
    assert {file.stem for file in FOLDER.glob("*.ipynb")} == set(STORIES)


@pytest.mark.parametrize("name", STORIES)
def test_it_runs_and_finds_what_it_planted(name, tmp_path):
    framework, widgets, findings = STORIES[name]
    needs(framework, framework is None or importlib.util.find_spec(framework))
    notebook = read(name)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum(WIDGET in output.get("data", {}) for output in outputs) == widgets
    text = "".join(o.get("text") or o.get("data", {}).get("text/plain", "") for o in outputs)
    for finding in findings:
        assert re.search(finding, text), text
    assert "nbprofile failed" not in text


@pytest.mark.parametrize("name", STORIES)
def test_it_is_saved_clean(name):
    notebook = read(name)
    nbformat.validate(notebook)
    assert "widgets" not in notebook.metadata
    assert not any(cell.get("outputs") for cell in notebook.cells)


@pytest.mark.parametrize("name", STORIES)
def test_it_has_the_one_install_cell_and_no_address_of_its_own(name):
    cells = [cell.source for cell in read(name).cells]
    assert [cell for cell in cells if "%pip" in cell] == [read("quickstart").cells[1].source]
    assert not re.search(r"https?://\w", "\n".join(cells))


@pytest.fixture
def install_in_colab(tmp_path, monkeypatch):
    """Runs the first cell with the form filled in, and gives what pip was asked for."""
    monkeypatch.chdir(tmp_path)

    def install(address="", upload=None):
        colab = SimpleNamespace(files=SimpleNamespace(upload=upload))
        monkeypatch.setitem(sys.modules, "google.colab", colab)
        asked = []
        shell = SimpleNamespace(run_line_magic=lambda _, line: asked.append(line))
        variables = {"get_ipython": lambda: shell}
        cell = read("quickstart").cells[1].source.replace('""  # @param', f'"{address}"  # @param')
        exec(TransformerManager().transform_cell(cell), variables)
        return asked[0].format_map(variables)

    return install


def test_colab_installs_from_the_form_field(install_in_colab):
    address = "git+https://example.org/nbprofile"
    assert install_in_colab(address) == f'install -q "{address}" "pygraphviz>=2"'


def test_colab_asks_for_a_wheel_once(install_in_colab):
    assert f'"{WHEEL}"' in install_in_colab(upload=Path(WHEEL).touch)
    assert f'"{WHEEL}"' in install_in_colab(upload=pytest.fail)


def test_colab_installs_nothing_unasked(install_in_colab):
    with pytest.raises(RuntimeError, match="upload nbprofile's wheel"):
        install_in_colab(upload=dict)
