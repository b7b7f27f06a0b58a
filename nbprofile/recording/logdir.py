"""Keeping a recording's files in a log directory, laid out as TensorBoard expects."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path

from ..errors import refusing
from ..export.target import address_of
from ..sources.files import File
from ..sources.stores import connect


class LogDirectory:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        """Creates it at once, so that a bad path is refused before the work and not after."""
        self._path = address_of(path)
        with self._writing():
            self._fs, root = connect(self._path)
            self._runs = f"{root.rstrip('/')}/plugins/profile"
            self._fs.makedirs(self._runs, exist_ok=True)

    def keep(self, written: list[Path], spans: File | None) -> None:
        with self._writing():
            folder = self._new_run()
            for file in written:
                with self._whole(f"{folder}/{file.name}") as target:
                    self._fs.put_file(str(file), target)
            if spans:
                with self._whole(f"{folder}/{spans.name}") as target:
                    self._fs.pipe_file(target, spans.content)

    @contextmanager
    def _whole(self, target: str) -> Iterator[str]:
        """A part of a file would pass for the newest run, and hide the one before."""
        try:
            yield target
        except BaseException:
            with suppress(Exception):
                self._fs.rm_file(target)
            raise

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

    def _writing(self) -> AbstractContextManager[None]:
        advice = "Choose another log directory, or free space."
        return refusing("keep the recording in", self._path, advice, Exception)
