"""Runs each `with_*.py` in a process of its own, since a framework cannot be unloaded."""

import pytest
from recording.children import run_file

MODULES = {"tensorflow_first": "tensorflow", "gloo+torchrun": "torch", "shard_map": "jax"}
MODULES |= {"torch+flop_counter+waste": "torch", "workers": "torch"}
MODULES |= {"trainers": "lightning", "flax": "flax", "cures": "sklearn"}


@pytest.mark.parametrize("name", ["tensorflow", "jax", *MODULES])
def test_in_its_own_process(name, pytestconfig):
    run_file(name, MODULES.get(name, name), pytestconfig)
