"""The terminal's last row, kept out of the region in which the job's output scrolls."""

from __future__ import annotations

import os
import sys
from contextlib import suppress

from ...report.text import printable
from ...units import percent
from .status import Status

_SAVE, _RESTORE, _WHOLE_SCREEN, _ERASE = "\x1b7", "\x1b8", "\x1b[r", "\x1b[2K"
# Scrolls if the cursor is on the last row, and leaves it where it was in the job's text.
_MAKE_ROOM = "\x1bD\x1b[A"
_DIM = "\x1b[0;2m"
_USUAL_SIZE = 80, 24


def is_here() -> bool:
    """The ranks of a machine share one terminal."""
    takes_codes = os.environ.get("TERM") != "dumb" and (
        os.name != "nt" or "WT_SESSION" in os.environ
    )
    is_first = os.environ.get("LOCAL_RANK", "0") == "0"
    return bool(sys.stderr and sys.stderr.isatty() and takes_codes and is_first)


class LastRow:
    def __init__(self) -> None:
        # The job may put a logger in the place of `sys.stderr`, or close it.
        self._file, self._rows = os.dup(sys.stderr.fileno()), 0

    def show(self, status: Status) -> None:
        if self._is_in_background():
            return
        columns, rows = _USUAL_SIZE
        with suppress(OSError):
            if min(size := os.get_terminal_size(self._file)) > 2:
                columns, rows = size
        lines = (f"{percent(each.share)} {each.place} {each.text}" for each in status.lines[:1])
        text = printable("  ".join([status.title, *lines]))[: columns - 1]
        room, self._rows = _MAKE_ROOM * (rows != self._rows), rows
        self._write(f"{room}{_SAVE}\x1b[1;{rows - 1}r\x1b[{rows};1H{_ERASE}{_DIM}{text}{_RESTORE}")

    def close(self) -> None:
        if self._rows:
            self._write(f"{_SAVE}{_WHOLE_SCREEN}\x1b[{self._rows};1H{_ERASE}{_RESTORE}")
        os.close(self._file)

    def _is_in_background(self) -> bool:
        # Windows has no such thing, and a launcher's process may not control the terminal.
        with suppress(AttributeError, OSError):
            return os.tcgetpgrp(self._file) != os.getpgrp()
        return False

    def _write(self, text: str) -> None:
        """At once, so that nothing of the job's comes in between. The terminal may have gone."""
        with suppress(OSError):
            os.write(self._file, text.encode(os.device_encoding(self._file) or "utf-8", "replace"))
