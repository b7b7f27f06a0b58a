"""Keeping a recording's files in a log directory, laid out as TensorBoard expects.

The ranks of a job find each other's run by looking at the directory. A collective would hang
where only some of them record, and the process group may be gone by the time that one ends.
"""

from __future__ import annotations

import itertools
import os
import posixpath
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from fsspec.implementations.local import LocalFileSystem

from ...errors import refusing
from ...export.target import address_of
from ...sources import history_files, ranks, span_files
from ...sources.files import File
from ...sources.stores import connect
from .job_ranks import Member, process_began_s

_FACTS = re.compile(rb'"job":"(\w+)","began_s":([\d.]+),"ended_s":([\d.]+)')
_OWN_ENDINGS = span_files.ENDING, history_files.ENDING
_FACTS_BYTES, _RUNS_TO_TRY = 256, 20
_POLL_S, _BETTER_RUN_S, _STALE_LOCK_S = 0.05, 2, 30


class Share(NamedTuple):
    """One rank's part in a run."""

    member: Member
    began_s: float
    ended_s: float

    def facts(self) -> dict[str, object]:
        """For the start of each of its own files, where the other ranks look."""
        return {"job": self.member.job, "began_s": self.began_s, "ended_s": self.ended_s}


class LogDirectory:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        """Creates it at once, so that a bad path is refused before the work and not after."""
        self._path, self._lock = address_of(path), threading.Lock()
        self._folder = self._history = ""
        self._member: Member | None = None
        self._has_ended = False
        with self._writing():
            self._fs, root = connect(self._path)
            self._runs = f"{root.rstrip('/')}/plugins/profile"
            self._fs.makedirs(self._runs, exist_ok=True)

    def keep(self, written: list[Path], own: File | None, share: Share | None) -> None:
        """Add a profiler's files, and one of the recording's own, to its run."""
        with self._lock, self._writing():
            self._keep_own(own, share)
            for file in written:
                self._put(file.name, lambda to, at=file: self._fs.put_file(str(at), to))  # type: ignore[misc]

    def keep_history(self, history: File, share: Share | None, is_final: bool) -> None:
        """In place of the one before. One that is late never replaces the final one."""
        with self._lock, self._writing():
            if not self._has_ended:
                self._has_ended = is_final
                self._keep_own(history, share)
                self._history = history.name

    def _keep_own(self, own: File | None, share: Share | None) -> None:
        # A job may join its process group only after its history was first written.
        if (member := share and share.member) != self._member:
            self._remove_history()
        with nullcontext(self._folder) if self._folder else self._run_for(share) as folder:
            self._folder, self._member = folder, member
            self._fs.makedirs(folder, exist_ok=True)
            if own:
                self._put(own.name, lambda to: self._fs.pipe_file(to, own.content))

    def give_up(self) -> None:
        """Take back the history, which is all that has been kept."""
        with self._lock, self._writing():
            self._has_ended = True
            self._remove_history()

    def _remove_history(self) -> None:
        if self._history:
            with suppress(OSError):
                self._fs.rm_file(f"{self._folder}/{self._history}")
                self._fs.rmdir(self._folder)
        self._folder = self._history = ""

    @property
    def run(self) -> str:
        """The name of the run, once anything has been kept."""
        return posixpath.basename(self._folder)

    def finished_ranks(self) -> int:
        """How many have written the last of their files."""
        with self._writing():
            histories = (
                name for name in self.names(self.run) if name.endswith(history_files.ENDING)
            )
            heads = (self._fs.cat_file(f"{self._folder}/{n}", 0, _FACTS_BYTES) for n in histories)
            return sum(b'"is_final":true' in head for head in heads)

    def address(self, run: str) -> str:
        # The job may have changed its working directory.
        if isinstance(self._fs, LocalFileSystem):
            return f"{self._runs}/{run}"
        return f"{self._path.rstrip('/')}/plugins/profile/{run}"

    def names(self, run: str) -> list[str]:
        """Of the files that are in a run by now."""
        self._fs.invalidate_cache()
        return list(map(posixpath.basename, self._fs.ls(f"{self._runs}/{run}", detail=False)))

    def _put(self, name: str, write: Callable[[str], object]) -> None:
        """A part of a file would pass for the newest run, and hide the one before."""
        folder = self._folder
        target = f"{folder}/{name}"
        # A bucket shows a file only once it is whole.
        draft = f"{folder}/.{name}.part" if isinstance(self._fs, LocalFileSystem) else target
        try:
            write(draft)
            if draft != target:
                os.replace(draft, target)
        except BaseException:
            with suppress(Exception):
                self._fs.rm_file(draft)
            raise

    @contextmanager
    def _run_for(self, share: Share | None) -> Iterator[str]:
        """The first rank to come begins the run, and the block makes it known to the others."""
        if share is None:
            yield self._new_run()
        elif folder := self._run_of_job(share, _BETTER_RUN_S):
            yield folder
        else:
            with self._alone(share.member.job):
                yield self._run_of_job(share, 0) or self._new_run()

    def _run_of_job(self, share: Share, patience_s: float) -> str | None:
        """One from another time may be that of a rank which recorded alone, so it has to wait."""
        deadline_s = time.monotonic() + patience_s
        while found := sorted(self._candidates(share)):
            apart_s, folder = found[0]
            if not apart_s or time.monotonic() >= deadline_s:
                return folder
            time.sleep(5 * _POLL_S)
        return None

    def _candidates(self, share: Share) -> Iterator[tuple[float, str]]:
        """The runs of this job that lack this rank, with how far each is from it in time."""
        self._fs.invalidate_cache()
        listed = self._fs.ls(self._runs, detail=True) if self._fs.exists(self._runs) else []
        folders = sorted(each["name"].rstrip("/") for each in listed if each["type"] == "directory")
        for folder in folders[-_RUNS_TO_TRY:]:
            names = self.names(posixpath.basename(folder))
            present = {ranks.in_name(n): n for n in names if n.endswith(_OWN_ENDINGS)}
            present.pop(None, None)
            if not present or share.member.rank in present:
                continue
            head = self._fs.cat_file(f"{folder}/{min(present.values())}", 0, _FACTS_BYTES)
            if (facts := _FACTS.search(head)) and facts[1].decode() == share.member.job:
                began_s, ended_s = float(facts[2]), float(facts[3])
                # The same command run again is another job.
                if ended_s > process_began_s():
                    yield max(began_s - share.ended_s, share.began_s - ended_s, 0), folder

    @contextmanager
    def _alone(self, job: str) -> Iterator[None]:
        lock, deadline_s = f"{self._runs}/.{job}.lock", time.monotonic() + _STALE_LOCK_S
        while time.monotonic() < deadline_s:
            try:
                self._fs.open(lock, "xb").close()
                break
            except FileExistsError:
                time.sleep(_POLL_S)
            # The store cannot create a file only if it is absent.
            except (ValueError, NotImplementedError):
                break
        try:
            yield
        finally:
            with suppress(FileNotFoundError):
                self._fs.rm_file(lock)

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
