"""Where an export goes, and what becomes of whatever was there."""

import os
import socket
import stat
import subprocess
import sys
import threading
import uuid

import fsspec
import pytest
from pods import trace

import nbprofile
from nbprofile import ProfileError

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files")


@pytest.fixture(params=["to_html", "to_trace_json", "to_parquet"])
def method(request):
    return request.param


@pytest.fixture
def export(method):
    """Writes, among any others, the file `args.parquet` of a folder."""
    write = getattr(nbprofile.load(trace()), method)
    return lambda folder: write(folder if method == "to_parquet" else f"{folder}/args.parquet")


@pytest.fixture
def target(tmp_path):
    return tmp_path / "args.parquet"


def test_a_url_is_no_local_folder(export, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    url = f"memory://{uuid.uuid4().hex}/out"
    export(url)
    assert fsspec.filesystem("memory").size(f"{url}/args.parquet") > 1000
    with pytest.raises(ProfileError, match=r"Cannot write nosuchscheme://.*Install"):
        export("nosuchscheme://out")
    assert not os.listdir(tmp_path)
    export(f"file://{tmp_path}/new")
    assert (tmp_path / "new/args.parquet").stat().st_size > 1000


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_permissions_are_kept(export, target, mode):
    target.write_text("old")
    target.chmod(mode)
    export(target.parent)
    assert stat.S_IMODE(target.stat().st_mode) == mode
    assert target.stat().st_size > 1000


def test_a_new_file_has_the_usual_permissions(export, target):
    (usual := target.with_name("usual")).touch()
    export(target.parent)
    assert target.stat().st_mode == usual.stat().st_mode


def test_a_link_is_followed(export, target):
    (real := target.with_name("real")).write_text("old")
    target.symlink_to(real)
    export(target.parent)
    assert target.is_symlink() and real.stat().st_size > 1000


def test_a_pipe_is_written_into(export, target):
    os.mkfifo(target)
    reader = os.open(target, os.O_RDONLY | os.O_NONBLOCK)
    os.set_blocking(reader, True)
    received = []
    # While this end is open, the reader waits for the export instead of seeing an end of file.
    with open(reader, "rb") as stream, open(target, "wb") as held:
        thread = threading.Thread(target=lambda: received.append(stream.read()))
        thread.start()
        try:
            export(target.parent)
        finally:
            held.close()
            thread.join()
    assert target.is_fifo() and len(received[0]) > 1000


def bind(path):
    with socket.socket(socket.AF_UNIX) as unix:
        unix.bind(path.name)


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda path: path.mkdir(), "it is a folder"),
        (lambda path: path.symlink_to(path), "symbolic links"),
        (lambda path: os.mkfifo(path), "nothing reads"),
        (bind, "nothing reads"),
    ],
    ids=["folder", "loop", "unread pipe", "socket"],
)
def test_what_cannot_be_written_stays_what_it_is(export, target, monkeypatch, make, said):
    monkeypatch.chdir(target.parent)
    make(target)
    before = target.lstat()
    with pytest.raises(ProfileError, match=said) as refusal:
        export(target.parent)
    assert refusal.value.path == str(target)
    assert (target.lstat().st_ino, target.lstat().st_mode) == (before.st_ino, before.st_mode)


@pytest.mark.once
def test_a_full_disk_leaves_the_old_file(method, target):
    target.write_text("old")
    script = f"""
import nbprofile, resource, sys
run = nbprofile.example()
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
run.{method}(sys.argv[1])
"""
    path = target.parent if method == "to_parquet" else target
    done = subprocess.run(
        [sys.executable, "-B", "-c", script, path], capture_output=True, text=True
    )
    assert f"ProfileError: Cannot write {target}: " in done.stderr
    assert "File too large" in done.stderr.splitlines()[-1]
    assert [(each.name, each.read_text()) for each in target.parent.iterdir()] == [
        (target.name, "old")
    ]


@pytest.mark.parametrize("given", [None, 3, "a\0b"])
def test_things_that_are_no_target(method, given):
    with pytest.raises(ProfileError, match="Cannot write"):
        getattr(nbprofile.load(trace()), method)(given)
