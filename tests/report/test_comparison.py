"""The sentence of a comparison, and its notes."""

import pytest
from compare_support import OPS, allocating, layers, plain, run, shaped, without_and_with_hlo
from jobs import memory, recorded

from nbprofile import compare

NOISE = {"scale": [0.8, 1.2] * 3, "steps": 6}


@pytest.mark.parametrize(
    ("sides", "parts"),
    [
        (lambda: (run(), run(OPS | {"aten::add": 550})), ["Regression: ", "aten::add (+300 µs)"]),
        (lambda: (run(wait=10), run(wait=510)), ["input (+500 µs), above all from DataLoader"]),
        (lambda: (run(wait=510), run(wait=10)), ["Faster: ", "input (−500 µs)"]),
        (lambda: (run(**NOISE), run(OPS | {"aten::mm": 500}, **NOISE)), ["within noise"]),
        (lambda: (shaped(1), shaped(1.25)), ["No clear change", "looks like the machine"]),
        (
            lambda: ([shaped(1), shaped(1.01)], [shaped(1.25), shaped(1.26)]),
            ["Regression: ", "looks like the machine"],
        ),
        (lambda: (plain(100), plain(500)), ["parse (+400 µs)"]),
        (
            lambda: (
                layers({"net/a": 100, "net/dense": 200}),
                layers({"net/a": 100, "net/dense": 600}),
            ),
            ["scope net/dense (+400 µs)"],
        ),
        (
            lambda: [
                recorded.planted(f"memory/memory_{name}.json.gz") for name in ("steady", "leak")
            ],
            ["peak memory is 33 MiB against 22 MiB, above all from record_leaks.py:13 in keep_"],
        ),
        (lambda: (allocating(2**20), allocating(3 * 2**20)), ["3 MiB against 1 MiB"]),
    ],
)
def test_the_summary(sides, parts):
    summary = compare(*sides()).summary
    assert [part for part in parts if part not in summary] == []
    assert ("machine" in summary) == ("machine" in parts[-1])


@pytest.mark.parametrize(
    ("sides", "note"),
    [
        (lambda: (run(), run(scale=[30, 4] + [1] * 18)), "Left out of new"),
        (lambda: (plain(100), plain(500)), "No steps were found"),
        (lambda: (run(shape=[64, 64]), run(shape=[80, 64])), "with other shapes"),
        (lambda: (run(), run({"aten::sort": 1000})), "no op in common"),
        (without_and_with_hlo, "scopes are not compared"),
    ],
)
def test_a_note_is_given_only_where_it_holds(sides, note):
    assert note in repr(compare(*sides()))
    assert note not in repr(compare(run(), run()))


def test_snapshots_compare_by_their_peaks():
    found = compare(*memory.before_and_after_a_cache())
    assert found.summary == (
        "Peak memory is 131 MiB against 81 MiB, above all from data.py:7 in cache (+50 MiB)."
    )
    assert "Peak by line" in repr(found)
    assert "data.py:7 in cache" in found._repr_html_()


def test_a_real_change_is_told_by_its_scope(samples):
    files = [
        samples / f"recorded/jax_train{name}.xplane.pb"
        for name in ("", "_rerun", "_busy_machine", "_wide_mlp")
    ]
    *reruns, wide = map(recorded.load, files)
    for base in (*reruns, reruns, reruns[1:]):
        assert "scope mlp" in compare(base, wide).summary
