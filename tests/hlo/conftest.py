import gzip
import json
from pathlib import Path

import pytest

import nbprofile

DATA = Path(__file__).parent / "data"


@pytest.fixture(scope="session")
def data():
    return DATA


@pytest.fixture(scope="session")
def text_of():
    return lambda name: gzip.decompress((DATA / f"{name}.txt.gz").read_bytes()).decode()


@pytest.fixture(scope="session")
def jax_run():
    """Three runs of each program in `record_jax.py`."""
    return nbprofile.load(DATA / "jax.xplane.pb.gz")


@pytest.fixture(scope="session")
def jax_figures():
    return json.loads((DATA / "jax.json").read_text())


@pytest.fixture(params=["conv", "scan", "cond", "assorted", "sharded"])
def program(request):
    return request.param
