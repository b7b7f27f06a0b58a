"""Arguments cost what their values do, however many keys they are spread over."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from json_support import dumped, x
from xspace_support import host

import nbprofile
from nbprofile.run import Run, profile_of
from nbprofile.widget.timeline.search import Search

EVENTS, KEYS = 40_000, 1000


def value(i):
    return [i, f"text {i}", i + 0.5, 2**63 + i][i % 4]


def spread_over(keys, kind="json"):
    args = [{"common": i, f"k{i % keys}": value(i)} for i in range(EVENTS)]
    if kind == "json":
        return nbprofile.load(dumped([x("e", i, 1, **own) for i, own in enumerate(args)]))
    return nbprofile.load(host({"t": [("e", i, 1, own) for i, own in enumerate(args)]}))


@pytest.fixture(scope="module", params=["json", "xspace"])
def runs(request):
    return spread_over(4, request.param), spread_over(KEYS, request.param)


def peak_bytes(work, run):
    tracemalloc.start()
    try:
        work(run)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def search(run, text="text 39997"):
    return Search(profile_of(run).execution).find(text)


@pytest.mark.once
@pytest.mark.parametrize("work", [Run.args, search])
def test_many_keys_take_about_the_memory_of_a_few(runs, work):
    few, many = (peak_bytes(work, run) for run in runs)
    assert many < 3 * few


def test_a_search_finds_a_rare_argument(runs):
    for text, event in ("text 39997", 39997), ("K996=1996", 1996):
        found = search(runs[1], text)
        assert (len(found), found.after(-1, 0, False)[0]) == (1, event)


def test_a_wide_frame_holds_every_value_exactly(runs):
    frame = runs[1].args()
    assert set(frame) == {"common", *(f"k{i}" for i in range(KEYS))}
    assert frame["common"].dtype == "Int64"
    for key in range(4):
        assert frame[f"k{key}"].dropna().to_dict() == {
            i: value(i) for i in range(key, EVENTS, KEYS)
        }
    assert frame[frame["k0"] > 38_000].index.tolist() == [39_000]
    assert runs[1].events.join(frame).groupby("name", observed=True)["k0"].sum()["e"] == 780_000


def test_a_frame_of_reasonable_size_is_dense(runs):
    for frame in runs[1].args(range(2000)), runs[1].args(keys=[f"k{i}" for i in range(50)]):
        types = frame[["k0", "k1", "k2", "k3"]].dtypes.tolist()
        assert types == [pd.Int64Dtype(), object, np.float64, pd.UInt64Dtype()]
        assert frame.loc[1003, "k3"] == 2**63 + 1003


def test_parquet_has_ordinary_columns_for_rare_arguments(runs, tmp_path):
    runs[1].to_parquet(tmp_path)
    table = pq.read_table(tmp_path / "args.parquet", columns=["k0", "k1", "k2", "k3"])
    for key, column in enumerate(table.columns):
        assert column.to_pylist() == [value(i) if i % KEYS == key else None for i in range(EVENTS)]
    assert str(table["k0"].type) == "int64"


@pytest.mark.parametrize("last", [b'"text"', b"[1e999]", b"null", b"7"])
def test_a_key_that_starts_as_a_list_may_hold_anything_later(last):
    events = [x("e", i, 1, dims=[[i % 2], []]) for i in range(3)] + [x("e", 3, 1, dims="@")]
    run = nbprofile.load(dumped([*events, x("e", 4, 1)]).replace(b'"@"', last))
    wanted = [[[0], []], [[1], []], [[0], []], json.loads(last), None]
    assert run.args(keys="dims")["dims"].tolist() == wanted
    texts = profile_of(run).trace.args.get(np.arange(5), ["dims"])["dims"].texts()
    assert texts.tolist() == ["" if each is None else str(each) for each in wanted]
