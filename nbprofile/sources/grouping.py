"""Which files are one host's: the windows of a schedule, its spans and its memory snapshot."""

from __future__ import annotations

import os
from collections.abc import Hashable

from . import headers, ranks, snapshot_files, span_files
from .files import File
from .headers import Header, handler_name
from .history_files import is_history


def by_host(files: list[File]) -> list[list[File]]:
    """Each host's files: its windows in time order, their spans, its history, its snapshot."""
    if len(files) > 1 and (snapshots := snapshot_files.among(files)):
        return snapshot_files.attach(by_host([f for f in files if f not in snapshots]), snapshots)
    added = dict.fromkeys(f for f in files if span_files.is_own(f) or span_files.is_later_window(f))
    hosts = _by_process([file for file in files if file not in added])
    owners = {span_files.owner(file): own for own in hosts for file in own}
    for file in sorted(added, key=_order):
        if (key := span_files.owner(file)) not in owners:
            hosts.append(owners.setdefault(key, []))
        owners[key].append(file)
    return hosts


def _order(file: File) -> tuple[bool, ...]:
    return is_history(file), span_files.is_spans(file), span_files.is_later_window(file)


def host_name(files: list[File], rank: int | None = None) -> str:
    """What to call one of `by_host`'s groups."""
    files = snapshot_files.split(files)[0]
    stems = list(dict.fromkeys(span_files.owner(file)[1] for file in files))
    if stated := ranks.in_name(files[0].name):
        rank = stated.number
    if rank is not None or len(stems) == 1:
        return stems[0] if rank is None else f"rank {rank}"
    shared = os.path.commonprefix(stems).rstrip("0123456789").rstrip("._- ")  # noqa: RUF071
    return handler_name(files[0])[0] or shared or stems[0]


def expected_name(files: list[File]) -> str:
    """The name that reading would give the host, without decoding any event."""
    return host_name(files, headers.with_rank(files[0]).rank)


def host_names(files: list[File]) -> list[str]:
    """A distinct name for each of `by_host(files)`."""
    return numbered([expected_name(own) for own in by_host(files)])


def numbered(names: list[str]) -> list[str]:
    return list(map(Numbering().distinct, names))


class Numbering:
    """Gives the second host called "trace" the name "trace (2)"."""

    def __init__(self, form: str = "{} ({})") -> None:
        self._form = form
        self._uses: dict[str, int] = {}

    def distinct(self, name: str) -> str:
        free = name
        while free in self._uses:
            self._uses[name] += 1
            free = self._form.format(name, self._uses[name])
        self._uses[free] = 1
        return free


def _by_process(files: list[File]) -> list[list[File]]:
    if len(files) < 2:
        return [files] if files else []
    # Only PyTorch writes several files for one process.
    header = {file: own if own.is_torch else Header() for file, own in headers.read(files).items()}
    processes: list[list[File]] = []
    latest: dict[Hashable, list[File]] = {}
    workers: dict[str, list[File]] = {}
    # Files that give no time come last, so that a damaged window finds its worker's others.
    for file in sorted(files, key=lambda file: header[file].start_s or float("inf")):
        own, worker = header[file], handler_name(file)[0]
        key = worker, own.machine, own.pid, own.rank
        if not own.start_s and worker in workers:
            workers[worker].append(file)
        elif own.start_s and key in latest and _continues(latest[key][-1], file):
            latest[key].append(file)
        else:
            processes.append(process := [file])
            if own.start_s:
                latest[key] = process
                workers |= {worker: process} if worker else {}
    position = {file: i for i, file in enumerate(files)}
    return sorted(processes, key=lambda own: position[own[0]])


def _continues(earlier: File, later: File) -> bool:
    """A schedule's steps count on from window to window. A cell that is run again starts anew."""
    first, second = headers.with_steps(earlier), headers.with_steps(later)
    if first.steps and second.steps:
        return first.start_s < second.start_s and max(first.steps) < min(second.steps)
    is_unknown = later.is_remote and all(each.steps or each.is_partial for each in (first, second))
    return is_unknown and first.end_s <= second.start_s
