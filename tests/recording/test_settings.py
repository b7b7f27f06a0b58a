"""`run.settings`, as far as it needs no framework."""

import json
import os
import platform
import time
from threading import Thread

import numpy as np

import nbprofile
from nbprofile.frameworks import settings as names
from nbprofile.recording.watch.lines.user_files import UserFiles
from nbprofile.recording.watch.setting_lines import SettingLines
from nbprofile.recording.watch.settings import Settings


def values(run):
    return dict(zip(run.settings["name"], run.settings["value"], strict=True))


def test_a_recording_notes_a_fixed_list_and_not_the_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    monkeypatch.setenv("MKL_NUM_THREADS", "hunter2")
    monkeypatch.setenv("MY_TOKEN", "1234567")
    with nbprofile.record(tmp_path, framework="none", shapes=True), nbprofile.span("work"):
        pass
    found = values(nbprofile.load(tmp_path))
    assert found["python.version"] == platform.python_version()
    assert found["numpy.version"] == np.__version__
    assert 1 <= int(found["cores"]) <= os.cpu_count()
    assert (found["OMP_NUM_THREADS"], found["record.shapes"]) == ("3", "True")
    stored = "".join(path.read_text() for path in tmp_path.rglob("*.json"))
    assert not any(each in stored for each in ("hunter2", "MY_TOKEN", str(tmp_path.home()) + "/"))


def test_the_value_that_held_longest_is_kept_with_its_line():
    settings, state = Settings(UserFiles()), {"threads": 1}
    readers = {"threads": lambda: state["threads"]}
    settings.follow(readers)
    state["threads"] = 8
    settings.changed(readers)
    time.sleep(0.2)
    state["threads"] = 1
    settings.changed(readers)
    facts = settings.facts()
    line = test_the_value_that_held_longest_is_kept_with_its_line.__code__.co_firstlineno + 5
    assert facts["settings"]["threads"] == 8
    assert f"test_settings.py:{line} in test_the_value" in facts["setting_sources"]["threads"]


def written(folder, text, name):
    file = folder / f"job_{len(list(folder.iterdir()))}.py"
    file.write_text(f"{text}\n")
    lines = SettingLines(UserFiles())
    # On a thread, so that this file is not taken for one of the job's.
    thread = Thread(target=exec, args=(compile("here()", file, "exec"), {"here": lines.here}))
    thread.start(), thread.join()
    found = lines.written(names.SET_BY[name])
    return found and (found.line, found.name)


def test_a_line_from_before_the_block_is_named_only_if_it_is_the_only_one(tmp_path):
    on, off = (f"torch.autograd.set_detect_anomaly({each})" for each in (True, False))
    assert written(tmp_path, f'"{on}"\n# {on}\ndef f():\n    {on}\n{off}', names.ANOMALY) == (
        4,
        "f",
    )
    assert written(tmp_path, f"{on}\n{on}", names.ANOMALY) is None
    call = "model.compile(\n    loss,\n    run_eagerly=True,\n)"
    assert written(tmp_path, call, names.RUN_EAGERLY) == (3, "<module>")
    assert written(tmp_path, call.replace("True", "False"), names.RUN_EAGERLY) is None


def test_what_another_profilers_file_states():
    event = {"ph": "X", "name": "aten::mm", "cat": "cpu_op", "pid": 1, "tid": 1, "ts": 0, "dur": 5}
    header = {"cuda_driver_version": 12040, "with_stack": 1, "user_note": "private"}
    header["distributedInfo"] = {"backend": "nccl", "rank": 0, "world_size": 8}
    assert values(nbprofile.load(json.dumps(header | {"traceEvents": [event]}).encode())) == {
        "cuda.driver_version": "12040",
        "record.stacks": "True",
        "distributed.backend": "nccl",
        "distributed.world_size": "8",
    }
    bare = nbprofile.load(json.dumps([event]).encode()).settings
    assert bare.empty and list(bare) == ["host", "name", "value", "source"]
