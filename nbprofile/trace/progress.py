"""A progress bar that appears only once the work has proved long."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

DELAY_S = 3.0
_REDRAW_S = 0.5


@dataclass
class Progress:
    label: str
    total: int
    done: int = 0


@contextmanager
def progress(label: str, total: int = 0) -> Iterator[Progress]:
    """Show the time spent and, given a `total` above 1, how much of it is `done`.

    A thread draws it, because the work is often one long call that cannot report.
    """
    state, finished = Progress(label, total), threading.Event()
    painter = threading.Thread(target=_paint, args=(state, finished), name="nbprofile", daemon=True)
    painter.start()
    try:
        yield state
    finally:
        finished.set()
        painter.join()


class _CellOutput:
    """A file for tqdm that redraws one output of the cell.

    Lines on stderr would chop up the cell's own output, and tqdm's widget would stay in the saved
    notebook as an error.
    """

    def __init__(self) -> None:
        from IPython.display import display

        self._handle = display({"text/plain": ""}, raw=True, display_id=True)

    def write(self, text: str) -> None:
        self._handle.update({"text/plain": text.strip()}, raw=True)

    def flush(self) -> None:
        pass


def _paint(state: Progress, finished: threading.Event) -> None:
    began = time.monotonic()
    if finished.wait(DELAY_S):
        return
    from tqdm import tqdm

    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    file: Any = _CellOutput() if hasattr(shell, "kernel") else sys.stderr
    layout = "{desc} {bar:20} {n}/{total}" if state.total > 1 else "{desc}"
    # `disable=None` keeps the bar out of a stream that is no terminal, such as a job's log.
    with tqdm(
        desc=state.label, total=state.total, bar_format=layout, file=file, leave=False, disable=None
    ) as bar:
        while not finished.is_set():
            bar.n = state.done
            bar.set_description_str(f"{state.label}, {time.monotonic() - began:.0f} s")
            finished.wait(_REDRAW_S)
