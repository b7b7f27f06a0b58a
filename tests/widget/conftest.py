import sys
import types

import pytest


@pytest.fixture
def variables(monkeypatch):
    """The user's variables, as they are where no IPython runs."""
    monkeypatch.setitem(sys.modules, "__main__", types.ModuleType("__main__"))
    return vars(sys.modules["__main__"])
