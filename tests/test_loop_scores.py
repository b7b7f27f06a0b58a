"""What passes and what fails in the benchmark of planted loops."""

import runpy
from pathlib import Path

import pandas as pd
import pytest

checks = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/loops/score.py"))["checks"]
PLANTED = {"kind": "host", "function": "validate", "speedup": 2.0}
RIGHT = {"kind": "host", "title": "A stall", "source": "train.py:4 in validate", "speedup": 2.2}


def findings(*rows):
    return pd.DataFrame(list(rows), columns=list(RIGHT))


@pytest.mark.parametrize(
    ("change", "failed"),
    [
        ({}, []),
        ({"source": "", "title": "Every third step waits in validate"}, []),
        ({"kind": "input"}, ["kind"]),
        ({"source": "train.py:4 in validate_all"}, ["function"]),
        ({"source": "validate.py:4 in main"}, ["function"]),
        ({"speedup": 1.65}, ["speedup"]),
        ({"speedup": 2.35}, ["speedup"]),
        ({"speedup": float("nan")}, ["speedup"]),
    ],
)
def test_only_the_first_finding_is_scored(change, failed):
    held = checks(findings(RIGHT | change, RIGHT), PLANTED)
    assert [check for check, holds in held.items() if not holds] == failed


def test_silence_fails_a_planted_job():
    assert checks(findings(), PLANTED) == {"kind": False, "function": False, "speedup": False}


def test_a_healthy_job_may_have_only_findings_that_gain_nothing():
    healthy, slight = {"kind": None}, RIGHT | {"speedup": 1.04}
    assert checks(findings(), healthy) == checks(findings(slight), healthy) == {"quiet": True}
    assert checks(findings(slight, RIGHT), healthy) == {"quiet": False}
