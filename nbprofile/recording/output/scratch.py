"""A recording's temporary folder, which a cleaner may remove at any time in a job of days."""

from __future__ import annotations

import os
import re
import shutil
import socket
import tempfile
import weakref
from pathlib import Path
from typing import BinaryIO


def host_name() -> str:
    """As a part of a file's name."""
    return re.sub(r"[^\w.-]", "_", socket.gethostname()) or "host"


class Scratch:
    def __init__(self) -> None:
        self._root = Path(tempfile.mkdtemp(prefix="nbprofile-"))
        self._owner = self._root.lstat().st_uid
        self._pinned: dict[Path, BinaryIO] = {}
        self.remove = weakref.finalize(self, _remove, self._root, self._pinned, os.getpid())

    def path(self, name: str) -> Path:
        return self._root / name

    def folder(self, name: str) -> Path:
        """It exists, for now."""
        self._root.mkdir(0o700, parents=True, exist_ok=True)
        # Once it is gone, anyone may take the name, and what is in the folder gets unpickled.
        if self._root.lstat().st_uid != self._owner:
            raise PermissionError(f"{self._root} now belongs to someone else")
        (path := self._root / name).mkdir(exist_ok=True)
        return path

    def pin(self, files: list[Path]) -> None:
        """An open file keeps its content even if its name is removed."""
        self._pinned |= {path: path.open("rb") for path in files}

    def restore(self) -> None:
        """Put back those of the pinned files that are gone."""
        for path, content in self._pinned.items():
            if not path.exists():
                self.folder("")
                path.parent.mkdir(parents=True, exist_ok=True)
                content.seek(0)
                with path.open("wb") as copy:
                    shutil.copyfileobj(content, copy)


def _remove(root: Path, pinned: dict[Path, BinaryIO], pid: int) -> None:
    if os.getpid() == pid:
        while pinned:
            pinned.popitem()[1].close()
        shutil.rmtree(root, ignore_errors=True)
