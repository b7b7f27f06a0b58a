"""What shows while a job runs: in a real kernel, and on a terminal."""

import fcntl
import json
import os
import pty
import struct
import subprocess
import sys
import termios

import nbformat
import pytest
from nbclient import NotebookClient

WIDGET = "application/vnd.jupyter.widget-view+json"
# It goes on until the test has seen enough.
LOOP = """
import os, time, nbprofile
from tqdm import tqdm
def crunch():
    time.sleep(0.01) if 0 <1 else "<script>"
for line in range(30):
    print("line", line)
for step in nbprofile.batches(tqdm(range(5000), desc="training")):
    crunch()
    if os.path.exists("seen"):
        break
print("done")
"""


def test_a_cell_shows_it_beside_a_bar_and_keeps_nothing_of_it(tmp_path):
    drawn = []

    class Client(NotebookClient):
        def process_message(self, message, cell, index):
            if message["msg_type"] == "update_display_data":
                drawn.append(message["content"]["data"].get("text/html", ""))
                if sum("time: sleep" in each for each in drawn) == 2:
                    (tmp_path / "seen").touch()
            return super().process_message(message, cell, index)

    sources = ["%load_ext nbprofile", f"%%nbprofile --max-events none{LOOP}", "%%nbprofile\npass"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    Client(notebook, timeout=120, resources={"metadata": {"path": tmp_path}}).execute()
    last = next(each for each in reversed(drawn) if each)
    assert "a step" in last and "<svg" in last and "In[2]:5" in last
    assert "0 &lt;1" in last and "script" not in last
    outputs = notebook.cells[1].outputs
    kinds = [output.get("name", output.output_type) for output in outputs]
    bar = [at for at, output in enumerate(outputs) if "training" in output.get("text", "")]
    assert "display_data" not in kinds[bar[0] : bar[-1]]
    assert WIDGET in outputs[-1].data
    assert "Recording, " not in json.dumps(notebook)
    assert all(any(output.data.values()) for output in notebook.cells[2].outputs)


@pytest.mark.once
def test_the_command_has_the_last_row_and_leaves_the_screen_as_the_job_drew_it(tmp_path):
    pyte = pytest.importorskip("pyte")
    (tmp_path / "train.py").write_text(LOOP)
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 12, 100, 0, 0))
    command = [sys.executable, "-m", "nbprofile", "record", "train.py"]
    screen = pyte.HistoryScreen(100, 12, history=1000)
    stream, while_running = pyte.ByteStream(screen), []
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, cwd=tmp_path, env=environment):
        os.close(theirs)
        with os.fdopen(ours, "rb", buffering=0) as terminal:
            said = b""
            while b"The files are in" not in said:
                said += (more := terminal.read(4096))
                stream.feed(more)
                if "train.py:5" in screen.display[-1] and not while_running:
                    while_running = [row.rstrip() for row in screen.display]
                    (tmp_path / "seen").touch()
    *printed, bar, status = while_running
    assert printed == [f"line {line}" for line in range(20, 30)] and bar.startswith("training:")
    assert status.startswith("Recording, 0:") and "a step" in status
    scrolled = ["".join(row[at].data for at in range(100)) for row in screen.history.top]
    rows = [row.rstrip() for row in [*scrolled, *screen.display]]
    assert rows[:30] == [f"line {line}" for line in range(30)]
    assert rows[30].startswith("training:") and rows[31] == "done"
    assert not any("Recording, " in row for row in rows) and screen.margins in (None, (0, 11))
