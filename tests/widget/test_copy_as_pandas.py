"""The text that Copy as pandas gives must evaluate to the selected rows."""

import itertools

import pytest
from json_support import loaded, x
from pods import pod

import nbprofile
from nbprofile.widget.protocol.requests import parse


def copied(widget, **selection):
    widget._answer(parse(selection))
    return widget._answer(parse({"op": "expression", "selection": selection}))


def test_any_tracks_though_hosts_have_tracks_of_the_same_name(tmp_path, variables):
    widget = nbprofile.show(pod(tmp_path, 2))
    count = widget._opening["timeline"]["trackCount"]
    sizes = set()
    for tracks in [*itertools.combinations(range(count), 2), range(count), []]:
        # Events start and end exactly on these bounds.
        text = copied(widget, op="selectArea", tracks=list(tracks), to=3100, **{"from": 1700})
        assert eval(text, variables).equals(widget.selection)
        sizes.add(len(widget.selection))
    assert len(sizes) > 3


def test_it_names_the_variable_that_holds_the_run_and_never_another(variables):
    variables["run"], variables["mine"] = loaded([x("other", 0, 1)]), loaded([x("mine", 0, 1)])
    widget = nbprofile.show(variables["mine"])
    assert copied(widget, op="selectEvent", event=0) == "mine.events.loc[[0]]"
    variables["mine"] = variables["nbprofile_run_1"] = variables["run"]
    for _ in range(2):
        assert copied(widget, op="selectEvent", event=0) == "nbprofile_run_2.events.loc[[0]]"
    assert variables["nbprofile_run_2"].events.name.tolist() == ["mine"]


@pytest.mark.parametrize("name", ["it's", 'a "b"\\', "x\ny", "{z}"])
def test_a_tracks_name_stays_text(variables, name):
    widget = nbprofile.show(loaded([x("a", 0, 9, tid=name), x("b", 0, 1, tid=2)]))
    text = copied(widget, op="selectArea", tracks=[0], to=9, **{"from": 0})
    assert eval(text, variables).name.tolist() == ["a"]
