"""Track descriptors: the process, thread and name behind each track's uuid."""

from __future__ import annotations

from itertools import count
from typing import Any, NamedTuple

from ...trace.build import tell_apart
from ...trace.schema import text
from ..wire import LENGTH
from . import schema
from .schema import PacketField
from .sequences import Sequences
from .table import Table

# The tree of tracks is a few levels deep, unless a damaged file makes it a ring.
_MAX_ANCESTORS = 32
_COUNTER_TYPES = {1: "thread_time", 2: "thread_instruction_count"}


class Place(NamedTuple):
    pid: int | None
    tid: int | None
    """That of the thread which the track is, or is under."""
    is_thread: bool
    name: str


class Descriptors:
    def __init__(self, packets: Table, sequences: Sequences) -> None:
        self._tracks: dict[int, Any] = {}
        self._processes: dict[int | None, str] = {}
        self._threads: dict[tuple[int | None, int | None], str] = {}
        self._writers: dict[int, int] = {}
        self._unused_uuids = (uuid for uuid in count(-(2**63)) if uuid not in self._tracks)
        for row, packet in sequences.parsed(packets.has(PacketField.TRACK, LENGTH)):
            track = packet.track
            # A track is described again whenever its sequence starts afresh, perhaps more fully.
            self._tracks.setdefault(track.uuid, schema.Track()).MergeFrom(track)
            thread, process, name = track.thread, track.process, _name(track)
            if track.HasField("thread"):
                self._writers.setdefault(int(sequences.sequence[row]), thread.pid)
                if name := text(thread.name) or name:
                    self._threads[thread.pid, thread.tid] = name
            elif process.HasField("pid") and (name := text(process.name) or name):
                self._processes[process.pid] = name

    def __getitem__(self, uuid: int) -> Any:
        return self._tracks.get(uuid) or schema.Track()

    def place(self, uuid: int) -> Place:
        own = track = self[uuid]
        name = _name(own) or _COUNTER_TYPES.get(own.counter.type, "")
        for _ in range(_MAX_ANCESTORS):
            if track.HasField("thread"):
                return Place(track.thread.pid, track.thread.tid, track is own, name)
            if track.process.HasField("pid"):
                return Place(track.process.pid, None, False, name)
            if not track.parent:
                break
            track = self[track.parent]
        return Place(None, None, False, name)

    def writer(self, sequence: int, default_track: int) -> int:
        """The pid of the process that wrote a sequence, or 0 if it does not say."""
        return self.place(default_track).pid or self._writers.get(sequence, 0)

    def add_thread(self, pid: int, tid: int) -> int:
        """The uuid of a new track for a thread. Tracks of one thread share its name and stack."""
        uuid = next(self._unused_uuids)
        self._tracks[uuid] = schema.Track(thread={"pid": pid, "tid": tid})
        return uuid

    def thread(self, place: Place) -> str:
        return self._threads.get((place.pid, place.tid)) or f"thread {place.tid}"

    def processes(self) -> dict[int | None, str]:
        """A distinct name for every process: Chromium has many that are called Renderer."""
        described = [t.thread.pid for t in self._tracks.values() if t.HasField("thread")]
        described += [t.process.pid for t in self._tracks.values() if t.process.HasField("pid")]
        pids = [None, *dict.fromkeys(described)]
        names = ["Global", *(self._processes.get(pid, f"process {pid}") for pid in pids[1:])]
        return dict(zip(pids, tell_apart(names, [None] * len(pids), pids), strict=True))


def _name(track: Any) -> str:
    return text(track.name or track.static_name or track.atrace_name)
