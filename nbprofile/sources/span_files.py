"""The spans that a recording keeps beside its framework's file, as part of that file's host."""

from __future__ import annotations

import posixpath
import re
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from ..errors import ProfileError, opening
from ..formats import registry, trace_event
from ..frameworks.recorders import RECORDING
from ..trace.arrays import ints
from ..trace.merge import join_windows, merge, rename
from ..trace.model import MAX_TIME_PS, Trace
from ..trace.notices import Notices
from .files import File
from .history_files import is_history

ENDING = ".spans.json"
# Where `otherData` holds what becomes the property `RECORDING`.
FACTS_KEY = "recording"
# An event whose argument gives the time of day, for profilers that do not record their start.
CLOCK_EVENT, CLOCK_KEY = "nbprofile clock", "epoch_ns"
# Where it holds when each stretch that the file covers began and ended, as times of day.
TRACED_KEY = "traced_ns"
_EPOCH_PS = 10**20
_LATER_WINDOW = re.compile(r"\.window-\d{1,9}$")


class _OtherData(msgspec.Struct):
    notices: list[tuple[str, int, str]] = []
    """Each one's kind, count and message."""
    recording: dict[str, Any] = {}
    traced_ns: list[tuple[int, int]] = []


class _Header(msgspec.Struct, rename="camel"):
    other_data: _OtherData


def is_spans(file: File) -> bool:
    return file.name.removesuffix(".gz").endswith(ENDING)


def is_own(file: File) -> bool:
    """Whether a recording wrote it itself."""
    return is_spans(file) or is_history(file)


def in_window(stem: str, number: int) -> str:
    """The stem of the files of a recording's second window, and of those after it."""
    return f"{stem}.window-{number}" if number > 1 else stem


def _stem(file: File) -> str:
    return file.stem.rpartition(".")[0] if is_own(file) else file.stem


def is_later_window(file: File) -> bool:
    return _LATER_WINDOW.search(_stem(file)) is not None


def owner(file: File) -> tuple[str, str]:
    """What all files of a recording's host share: the folder and the stem."""
    return posixpath.dirname(file.location or file.path), _LATER_WINDOW.sub("", _stem(file))


def read(file: File) -> Trace:
    """The result may hold no events, only what the recording had to say."""
    notices = Notices()
    with opening(file.path):
        data = file.read(notices)
        if not trace_event.sniff(data[: registry.HEAD_BYTES]):
            raise ProfileError("it is empty, cut short or overwritten. Copy it again.")
        trace = trace_event.read(data, owner(file)[1])
    said = _OtherData()
    # Reading the events has already reported any damage.
    with suppress(ValueError, msgspec.DecodeError, RecursionError):
        said = msgspec.json.decode(data, type=_Header).other_data
    for notice in said.notices:
        notices.add(*notice)
    for host in trace.hosts or [owner(file)[1]]:
        trace.properties[host, RECORDING] = said.recording
    if len(trace):
        # A step begins before its first op, so a window's events do not tell where it opens.
        edges_ps = (1000 * ns - trace.origin_ps for pair in sorted(said.traced_ns) for ns in pair)
        within_ps = ints([min(max(each, 0), trace.span_ps) for each in edges_ps]).reshape(-1, 2)
        if len(within_ps) > 1:
            trace.windows = dict.fromkeys(trace.hosts, within_ps)
    trace.notices.extend(notices)
    return trace


def with_clock(profile: Trace) -> Trace:
    """With the time of day at which it began, where only the recording's marks tell that."""
    if profile.origin_ps < _EPOCH_PS and len(marks := profile.named(CLOCK_EVENT.__eq__)):
        epoch_ns = profile.args.get(marks, [CLOCK_KEY])[CLOCK_KEY].ints()[0]
        profile.origin_ps = int(epoch_ns[-1]) * 1000 - int(profile.start_ps[marks[-1]])
    return profile


def join(profile: Trace | None, windows: list[Trace]) -> Trace:
    """With the spans of each of the host's windows. With no profile, some must have events."""
    facts = [said for each in windows for said in each.properties.values()]
    filled = [each for each in windows if len(each)]
    hosts = (profile if profile is not None else filled[0]).hosts[:1]
    parts = [join_windows([rename(each, hosts) for each in filled])] if filled else []
    trace = merge(parts if profile is None else [*parts, profile])
    for each in windows:
        if not len(each):
            trace.notices.extend(each.notices)
    bounds_ps = [
        each.windows.get(each.hosts[0], ints([[0, each.span_ps]]))
        + (each.origin_ps - trace.origin_ps)
        for each in filled
        if abs(each.origin_ps - trace.origin_ps) < MAX_TIME_PS
    ]
    for host in hosts:
        trace.properties[host, RECORDING] = _together(facts)
        if sum(map(len, bounds_ps)) > 1:
            trace.windows[host] = np.concatenate(bounds_ps)
    return trace


def _together(facts: list[dict[str, Any]]) -> dict[str, Any]:
    """The first window's, with what later ones add to its tables, such as that of source lines."""
    found: dict[str, Any] = {}
    for key in dict.fromkeys(key for said in facts for key in said):
        own = [said[key] for said in facts if key in said]
        are_tables = len(own) > 1 and all(isinstance(each, dict) for each in own)
        found[key] = _together(own) if are_tables else own[0]
    return found
