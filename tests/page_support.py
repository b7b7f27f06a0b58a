"""Looking for what a saved page gives away."""

import base64
import gzip
import re
import runpy
from pathlib import Path

import nbprofile

COMMENT, TOKEN = "a private remark", "hf_PrivateToken"
_SCRIPT = """
import time
import nbprofile
{prepare}
def log(key):
    time.sleep(0.02 + 0 * len("{token}"))  # {comment}
def train():
    for _ in nbprofile.batches(range(6)):
        step()
        log("{token}")
step()
with nbprofile.record(logs, stacks=True, memory=True) as recording:
    train()
"""


def page_text(run, path):
    """The page without its script, and all that is encoded or compressed in it, at any depth."""
    run.to_html(path)
    parts = [path.read_bytes().partition(b"<script>")[0]]
    for part in parts:
        for found in re.findall(rb"[A-Za-z0-9+/]{40,}={0,2}", part):
            data = base64.b64decode(found + b"==") if len(found) % 4 != 1 else b""
            parts.append(gzip.decompress(data) if data.startswith(b"\x1f\x8b\x08") else data)
    return b"\n".join(parts).decode(errors="replace")


def check_recording(prepare, home, monkeypatch):
    """Runs a script in a home folder, where `prepare` defines `step`. Gives its run and page."""
    homes = [str(home), f"{Path.home()}/"]
    monkeypatch.setenv("HOME", str(home))
    script = home / "project" / "my_job.py"
    script.parent.mkdir()
    script.write_text(_SCRIPT.format(prepare=prepare, token=TOKEN, comment=COMMENT))
    monkeypatch.chdir(script.parent)
    run = runpy.run_path(str(script), {"logs": home / "logs"})["recording"].run
    assert "time.sleep(0.02 + 0 * len(" in " ".join(run.findings["source_text"])
    text = page_text(run, home / "page.html")
    private = [*homes, "project/", str(Path(nbprofile.__file__).parents[1]), "site-packages"]
    found = [each for each in [*private, COMMENT, TOKEN] if each.lower() in text.lower()]
    assert not found, found
    assert "my_job.py:" in text
    assert "time.sleep(0.02 + 0 * len(" in text
    assert TOKEN not in run._repr_html_()
    for file in filter(Path.is_file, (home / "logs").rglob("*")):
        stored = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        assert COMMENT.encode() not in stored
        assert TOKEN.encode() not in stored
    return run, text
