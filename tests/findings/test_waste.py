"""The gains that are forecast for needless work, on jobs whose arithmetic is plain."""

import numpy as np
import pytest
from jobs import waste

from nbprofile.execution.evidence import Batch
from nbprofile.recording.adapters.evidence import padding


@pytest.mark.parametrize(
    ("job", "kind", "speedup"),
    [
        (waste.blocking, "debugging", 1.9),
        (waste.not_frozen, "gradients", 10 / 7),
        (waste.inferring, "gradients", 2),
        (waste.dense, "gradients", 10 / 2.08),
        (waste.recomputing, "recomputation", 8 / 6),
        (lambda: waste.recomputing(2**30), "recomputation", 1),
        (waste.padded, "padding", 4),
        (lambda: waste.padded(padded_share=0.5), "padding", 1 / (0.5 + 0.5 / 4)),
        (waste.in_float64, "precision", 2),
        (lambda: waste.subnormal(4), "precision", 4),
        (lambda: waste.subnormal(1.04), "precision", 1),
    ],
)
def test_the_gain(job, kind, speedup):
    first = job().findings.iloc[0]
    assert (first["kind"], first["speedup"]) == (kind, pytest.approx(speedup, rel=0.04))


def test_a_frozen_model_builds_no_graph():
    assert waste.inferring(makes_nodes=False).findings.empty


def test_lengths_that_are_spread_evenly_are_no_mistake():
    tight = {"rows": 8, "width": 100, "longest": 100, "real": 8 * 50}
    assert waste.noted(waste.forward, batches=[tight]).findings.empty


@pytest.mark.parametrize("unused", [(0, 1), (0, 0.5, 7), "abc"])
def test_damaged_evidence_gives_no_finding(unused):
    run = waste.not_frozen(unused)
    assert run.findings.empty
    assert run.notices["kind"].tolist() == ([] if unused == (0, 1) else ["unreadable_evidence"])


IDS = (np.arange(20) + 5) * (np.arange(20) < np.array([[3], [8], [5]]))


@pytest.mark.parametrize(
    ("arrays", "is_padded"),
    [
        ([IDS], True),
        ([IDS[:, ::-1]], True),
        ([IDS.T], True),
        ([np.where(IDS, IDS, 50256)], True),
        ([IDS, np.where(IDS, IDS, -100), IDS > 0, np.tile(np.arange(20), (3, 1))], True),
        ([IDS[..., None] * np.ones(4)], True),
        ([IDS[:, None] * np.ones((4, 1))], True),
        # Labels that are blanked beside whole texts, segments, and the background of an image.
        ([IDS, np.arange(60).reshape(3, 20)], False),
        ([(IDS == 0).astype(int)], False),
        ([np.roll(IDS, 4, axis=1)], False),
        ([np.roll(IDS, 4, axis=1)[..., None] * np.ones(4)], False),
    ],
)
def test_padding_is_told_by_its_shape(arrays, is_padded):
    given = padding.Arguments()
    given.add(arrays)
    assert given.batches() == [Batch(rows=3, width=20, longest=8, real=16)] * is_padded
