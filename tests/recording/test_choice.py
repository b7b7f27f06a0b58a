"""Choosing the framework. Only what is imported matters, so empty modules stand in for them."""

import re
import sys
import threading
import time
import weakref
from types import ModuleType, SimpleNamespace

import pytest

import nbprofile
from nbprofile.recording.choice import for_code


@pytest.fixture
def imports(monkeypatch):
    def arrange(loaded, back_end="tensorflow"):
        for name in ("tensorflow", "jax", "torch", "keras"):
            monkeypatch.delitem(sys.modules, name, raising=False)
        for name in loaded.split():
            monkeypatch.setitem(sys.modules, name, ModuleType(name))
        if "keras" in loaded:
            sys.modules["keras"].backend = SimpleNamespace(backend=lambda: back_end)

    return arrange


@pytest.mark.parametrize(
    ("loaded", "own", "back_end", "chosen"),
    [
        ("", "", None, "none"),
        ("torch", "", None, "torch"),
        ("tensorflow keras jax", "tensorflow", "tensorflow", "tensorflow"),
        ("tensorflow keras jax", "tensorflow keras.layers", "jax", "jax"),
        ("tensorflow keras jax", "", "jax", "jax"),
        ("tensorflow keras torch", "torch.nn", "tensorflow", "torch"),
        ("tensorflow keras torch", "", "tensorflow", None),
        ("tensorflow keras jax", "tensorflow jax", "tensorflow", None),
        ("jax torch", "", None, None),
    ],
)
def test_the_users_own_imports_decide(imports, loaded, own, back_end, chosen):
    imports(loaded, back_end)
    variables = {"three": 3} | {name: ModuleType(name) for name in own.split()}
    if chosen:
        assert for_code(None, [], variables).framework == chosen
    else:
        found = for_code(None, [], variables)
        assert found.framework == "none" and len(found.rivals) == 2


def test_with_no_way_to_choose_the_lines_are_recorded(imports):
    imports("jax torch")
    with nbprofile.record() as recording:
        time.sleep(0.3)
    said = recording.run.notices.set_index("kind")["message"]
    assert re.search("jax and torch .*framework=.*--framework", said["framework_not_chosen"])
    assert "time: sleep" in set(recording.run.events["name"])


@pytest.mark.parametrize(
    ("cell", "chosen", "rivals"),
    [
        ("torch.mm(a, b)", "torch", ()),
        ("net(batch)", "torch", ()),
        ("train()", "torch", ()),
        ("keras.Sequential().fit(torch.ones(3))", "tensorflow", ()),
        ("library.train()", "tensorflow", ("torch",)),
    ],
)
def test_beside_keras_what_the_code_names_decides(imports, cell, chosen, rivals):
    imports("tensorflow keras jax torch")
    layer = type("Module", (), {"__module__": "torch.nn.modules.module"})
    variables = {name: sys.modules[name] for name in ("keras", "torch")}
    variables |= {"__name__": "__main__", "net": type("Net", (layer,), {})()}
    exec("def train(): [net(batch) for batch in range(3)]", variables)
    found = for_code(None, [compile(cell, "cell", "exec")], variables)
    assert (found.framework, found.rivals) == (chosen, rivals)


def test_a_named_framework(imports, monkeypatch):
    imports("tensorflow keras jax", "jax")
    chosen = [for_code(name, [], {}).framework for name in ("keras", "tensorflow")]
    assert chosen == ["jax", "tensorflow"]
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(nbprofile.ProfileError, match="Install it"):
        for_code("torch", [], {})


def test_a_framework_imported_too_late_is_noticed(imports):
    imports("")
    with nbprofile.record() as recording, nbprofile.span("a"):
        imports("jax")
    assert recording.run.notices["kind"].tolist() == ["framework_not_recorded"]


def test_what_the_block_deletes_is_freed(imports):
    imports("")
    model = threading.Event()
    alive = weakref.ref(model)
    with nbprofile.record():
        del model
        assert alive() is None
