"""Keeping a recording's files in a log directory, laid out as TensorBoard expects."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path

from ..errors import ProfileError
from ..sources.places import connect


class LogDirectory:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        """Creates it at once, so that a bad path is refused before the work and not after."""
        self._path = os.fsdecode(path)
        with self._writing():
            self._fs, root = connect(self._path)
            self._runs = f"{root.rstrip('/')}/plugins/profile"
            self._fs.makedirs(self._runs, exist_ok=True)

    def keep(self, files: list[Path]) -> None:
        with self._writing():
            folder = self._new_run()
            for file in files:
                self._fs.put_file(str(file), f"{folder}/{file.name}")

    def _new_run(self) -> str:
        """Runs are named by the second, so one that finds its name taken takes the next."""
        now = datetime.now()
        self._fs.invalidate_cache()
        for seconds in itertools.count():
            folder = f"{self._runs}/{now + timedelta(seconds=seconds):%Y_%m_%d_%H_%M_%S}"
            if not self._fs.exists(folder):
                with suppress(FileExistsError):
                    self._fs.makedirs(folder, exist_ok=False)
                    break
        return folder

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        # Each store has exceptions of its own.
        except Exception as error:
            raise ProfileError(
                f"Cannot keep the recording in {self._path}: {error}. Choose another log directory."
            ) from error
