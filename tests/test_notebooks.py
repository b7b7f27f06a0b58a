"""The tutorials, each run from top to bottom in a kernel of its own."""

import importlib.util
import re
import runpy
import shutil
from pathlib import Path

import nbformat
import pytest
from browser_support import needs
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[1] / "notebooks"
SCRIPT = runpy.run_path(str(FOLDER / "set_repository.py"))
WIDGET = "application/vnd.jupyter.widget-view+json"
# The framework, the number of widgets, and what each story must find, given what it planted.
STORIES = {
    "quickstart": (None, 2, [r"Input-bound: .* for Generator", r"mlp takes \d+%"]),
    "tf_data": (
        "tensorflow",
        2,
        [
            r"Input-bound: .* for Map",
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
        [r"Input-bound: .* for DataLoader", r"sample +normalise +320", r"Measured: [\d.]+× faster"],
    ),
    "data_frames": (None, 1, [r"Shard 4 takes \d+%", "120 events read back from JSON"]),
}


def read(name, folder=FOLDER):
    return nbformat.read(folder / f"{name}.ipynb", as_version=4)


def addresses(notebook):
    text = "\n".join(cell.source for cell in notebook.cells)
    return set(re.findall(r"https://(?:github\.com|colab[\w.]+/github)/[\w.-]+/[\w.-]+", text))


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
def test_it_installs_only_in_colab_and_from_the_repository(name):
    notebook, repository = read(name), SCRIPT["REPOSITORY"]
    (install,) = (cell.source for cell in notebook.cells if "pip " in cell.source)
    assert install.endswith(
        f'if "google.colab" in sys.modules:\n    %pip install -q git+{repository}'
    ), "Run notebooks/set_repository.py."
    assert addresses(notebook) == {repository, SCRIPT["in_colab"](repository)}


def test_the_script_moves_every_address(tmp_path):
    folder = shutil.copytree(FOLDER, tmp_path / "notebooks")
    SCRIPT["write"](folder, "https://github.com/a-team/profiles")
    for name in STORIES:
        assert addresses(read(name, folder)) == {
            "https://github.com/a-team/profiles",
            "https://colab.research.google.com/github/a-team/profiles",
        }
