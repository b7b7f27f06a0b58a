from itertools import islice

import fuzz
import pytest


@pytest.mark.once
@pytest.mark.parametrize("target", fuzz.TARGETS)
def test_mutated_files_give_a_result_or_a_refusal(target):
    assert all(fuzz.attempt(target, seed) for seed in fuzz.TARGETS[target][0]())
    outcomes = {fuzz.attempt(target, data) for data in islice(fuzz.cases(target, 1), 60)}
    assert True in outcomes
