"""The frames are the user's to edit. Nothing that they do to one may change what is shown."""

from functools import cached_property

import numpy as np
import pandas as pd
import pytest
from gpu_support import LOADER, Job
from json_support import loaded, x

import nbprofile
from nbprofile.widget.protocol.requests import parse

# Newer pandas discourages `inplace`, which users still write.
pytestmark = pytest.mark.filterwarnings("ignore:.*inplace")


def frames_of(owner):
    names = [name for name, each in vars(type(owner)).items() if isinstance(each, cached_property)]
    return [frame for name in names if isinstance(frame := getattr(owner, name), pd.DataFrame)]


def spoil(frame):
    """By every way that writes in place: into the arrays, over the columns, and by sorting."""
    for column in frame.select_dtypes("number"):
        frame.loc[:, column] = frame[column].to_numpy()[::-1].copy()
        frame[column] = frame[column] / 1000
    frame.sort_index(ascending=False, inplace=True)
    frame.drop(frame.index[::2], inplace=True)


@pytest.mark.parametrize(
    "make",
    [
        nbprofile.example,
        lambda: nbprofile.example("torch"),
        lambda: nbprofile.example("jax"),
        lambda: Job().steps(lambda job: (job.host(LOADER, 900), job.layers(), job.sync())),
    ],
    ids=["tf.data", "torch", "jax", "gpu"],
)
def test_editing_every_frame_changes_no_tab(make, tmp_path):
    edited = make()
    for frame in [*frames_of(edited), *frames_of(edited.tf_data), edited.args()]:
        spoil(frame)
    # A saved page holds the timeline, every tab and every table.
    edited.to_html(tmp_path / "edited.html")
    make().to_html(tmp_path / "fresh.html")
    is_same = (tmp_path / "edited.html").read_bytes() == (tmp_path / "fresh.html").read_bytes()
    assert is_same


def thirty(name="op"):
    return loaded([x(f"{name} {i}", 10 * i + len(name) * (i > 0), 9 - i % 7) for i in range(30)])


def test_a_selection_is_its_event_however_the_frame_is_ordered(variables):
    run = variables["run"] = thirty()
    widget = nbprofile.show(run)
    run.events.sort_values("duration_us", inplace=True, ignore_index=True)
    selection = {"op": "selectEvent", "event": 4}
    widget._answer(parse(selection))
    assert widget.selection.name.tolist() == ["op 4"]
    text = widget._answer(parse({"op": "expression", "selection": selection}))
    assert eval(text, variables).equals(widget.selection)


@pytest.mark.parametrize(
    "reshaped",
    [
        lambda rows: rows,
        lambda rows: rows.reset_index(),
        lambda rows: rows.sort_values("name").assign(start_us=0.0),
        lambda rows: rows.reset_index().merge(pd.DataFrame({"depth": [0], "extra": [1]})),
    ],
)
def test_rows_light_their_own_events(reshaped):
    widget = nbprofile.show(thirty())
    widget.highlight(reshaped(widget.run.events.loc[[11, 20, 29]]))
    assert np.sort(widget._live.highlighted).tolist() == [11, 20, 29]


def test_rows_that_lost_their_ids_or_are_of_another_run_are_refused():
    widget = nbprofile.show(thirty())
    with pytest.raises(nbprofile.ProfileError, match="lost their event ids"):
        widget.highlight(widget.run.events.tail(3).reset_index(drop=True))
    others = thirty("other").events.tail(3)
    for rows in (others, others.reset_index()):
        with pytest.raises(nbprofile.ProfileError, match="not this run's"):
            widget.highlight(rows)
