"""Writing a file so that a failure leaves the old one as it was."""

from __future__ import annotations

import os
import shutil
import stat
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fsspec.implementations.local import LocalFileSystem

from ..errors import ProfileError
from ..sources.places import connect


@contextmanager
def writing(what: str, failures: type[Exception] = OSError) -> Iterator[None]:
    try:
        yield
    except failures as error:
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        advice = "" if isinstance(error, ProfileError) else " Choose another place, or free space."
        raise ProfileError(f"Cannot write {what}: {cause}.{advice}") from error


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a local file to write, which goes to the path or URL only if the block succeeds."""
    address = os.fsdecode(path)
    # Each store has exceptions of its own.
    with writing(address, Exception):
        fs, target = connect(address)
        if fs.isdir(target):
            raise ProfileError("it is a folder. Give a file's name")
    is_local = isinstance(fs, LocalFileSystem)
    with writing(address):
        if is_local and (os.path.isfile(target) or not os.path.exists(target)):
            yield from _beside(Path(os.path.realpath(target)))
            return
        with tempfile.TemporaryDirectory() as folder:
            yield (draft := Path(folder) / "draft")
            if is_local:
                _write_into(target, draft)
                return
            with writing(address, Exception):
                fs.put_file(str(draft), target)


def _beside(target: Path) -> Iterator[Path]:
    """A draft in the target's folder, so that one rename puts it in place."""
    draft, old = target.with_name(f".{uuid.uuid4().hex}.part"), None
    with suppress(FileNotFoundError):
        old = target.stat()
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        # What replaces a private file is never readable by others.
        draft.touch(0o600 if old else 0o666)
        yield draft
        if old:
            with suppress(PermissionError, AttributeError):
                os.chown(draft, old.st_uid if os.geteuid() == 0 else -1, old.st_gid)
            draft.chmod(stat.S_IMODE(old.st_mode))
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _write_into(special: str, draft: Path) -> None:
    """A device or a pipe stays what it is. Opening a pipe that nobody reads would wait for ever."""
    descriptor = os.open(special, os.O_WRONLY | getattr(os, "O_NONBLOCK", 0))
    with open(descriptor, "wb") as stream, draft.open("rb") as content:
        os.set_blocking(descriptor, True)
        shutil.copyfileobj(content, stream)
