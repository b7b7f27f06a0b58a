"""Telling apart the ranks that were merged into one file.

The format has processes but no hosts. So each rank is first found by a label or by its main
process, and what remains, such as GPUs that all have pid 0, is then shared out among the ranks.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from ...frameworks import GPU_WORK, NAMES, pytorch, rank_marks
from ...trace.arrays import (
    Array,
    appended,
    codes,
    first_rows,
    groups,
    ints,
    matches,
    max_by,
    run_starts,
)
from ...trace.build import tell_apart
from .metadata import Metadata
from .records import Labels, Records

_UNKNOWN = -1


@dataclass
class Hosts:
    names: list[str]
    of_process: Array
    """For each code of `Records.pid`, a position in `names`."""

    def of_records(self, records: Records, rows: Array) -> Array:
        result: Array = self.of_process[records.pid.code[rows]]
        return result


def separate(
    records: Records, usable: Array, time_ps: Array, metadata: Metadata, name: str
) -> Hosts:
    """The file's hosts; `name` if it has one. A pid that ranks share gets a code for each."""
    pids = records.pid
    sizes = np.bincount(pids.code[usable], minlength=len(pids.texts))
    names, host = _labelled(records, usable, sizes, metadata) or _by_main_process(
        records, usable, time_ps, metadata, name
    )
    if len(names) < 2:
        return Hosts([name], np.zeros(len(pids.texts), np.int64))
    rows = np.flatnonzero(usable & (host == _UNKNOWN))
    if len(rows):
        host[rows] = _share_out(records, usable, time_ps, host, rows)
    host[~usable] = 0
    code = codes(host, pids.code)
    first = first_rows(code)
    records.pid = Labels(code, [pids.at(row) for row in first.tolist()])
    return Hosts(names, host[first])


def _labelled(
    records: Records, usable: Array, sizes: Array, metadata: Metadata
) -> tuple[list[str], Array] | None:
    """The hosts that a merger named, and each record's."""
    pids, used = records.pid.texts, np.flatnonzero(sizes).tolist()
    stated = {code: metadata.hosts.get(pids[code]) or _label(pids[code], metadata) for code in used}
    if not any(stated.values()):
        stated = _ranks_in_arguments(records, usable)
    labelled = {code: host for code, host in stated.items() if host}
    found = set(labelled.values())
    # A stray "rank 1" in the title of a page or a tool does not make a file a merged one.
    if len(found) < 2 or 2 * sizes[list(labelled)].sum() < sizes.sum():
        return None
    exported = [host for host in dict.fromkeys(metadata.hosts.values()) if host in found]
    names = exported + sorted(found.difference(exported), key=_numeric_order)
    number = {host: i for i, host in enumerate(names)}
    of_process = np.full(len(pids), _UNKNOWN)
    of_process[list(labelled)] = [number[host] for host in labelled.values()]
    return names, of_process[records.pid.code]


def _label(pid: str, metadata: Metadata) -> str | None:
    texts = pid, metadata.process_names.get(pid, ""), metadata.process_labels.get(pid, "")
    return next(filter(None, map(rank_marks.host_in, texts)), None)


def _numeric_order(host: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), host)


def _ranks_in_arguments(records: Records, usable: Array) -> dict[int, str | None]:
    rows = np.flatnonzero(usable)
    if not len(rows) or rank_marks.ORIGINAL_PID_KEY not in records.args.dicts(rows[:1])[0]:
        return {}
    # A pid that is text gets no offset, so all ranks share it.
    rows = rows[records.pid.where(str.isdecimal)[rows]]
    rows = rows[first_rows(codes(records.pid.code[rows]))]
    ranks = (args.get(rank_marks.RANK_KEY) for args in records.args.dicts(rows))
    return {
        code: f"rank {rank}" if isinstance(rank, int) else None
        for code, rank in zip(records.pid.code[rows].tolist(), ranks, strict=True)
    }


def _by_main_process(
    records: Records, usable: Array, time_ps: Array, metadata: Metadata, name: str
) -> tuple[list[str], Array]:
    """A host for each process that runs a training loop, and for its records that host."""
    pids = records.pid
    file_ends = np.flatnonzero(records.name.among([rank_marks.END_OF_FILE]))
    is_op = records.category.among(pytorch.OPS + NAMES.annotations)
    signs = [
        is_op & records.name.where(lambda text: text.startswith(rank_marks.TRAINING_LOOP)),
        records.category.among(NAMES.runtime_calls),
        pids.where(lambda pid: metadata.process_names.get(pid) == rank_marks.XLA_HOST),
    ]
    # A DataLoader's workers run ops too, so ops count only where files were plainly joined.
    is_joined = len(file_ends) > 1
    is_main = np.zeros(len(pids.texts), bool)
    for sign in [*signs, is_op] if is_joined else signs:
        shows = np.bincount(pids.code[sign & usable], minlength=len(is_main)) > 0
        if is_joined or shows.sum() > 1:
            is_main |= shows
    if not is_main.any():
        return [], ints()
    rows = np.flatnonzero(usable & is_main[pids.code])
    rank = _concurrent_copies(pids.code[rows], np.searchsorted(file_ends, rows), time_ps[rows])
    if not rank.any():
        return [], ints()
    host = np.full(len(usable), _UNKNOWN)
    host[rows] = rank
    names = [f"{name} pid {pids.at(row)}" for row in rows[first_rows(rank)].tolist()]
    return tell_apart(names, [None] * len(names), range(len(names))), host


def _concurrent_copies(pid: Array, file: Array, time_ps: Array) -> Array:
    """Number the ranks. Containers give ranks one pid, but one process is never twice at once."""
    recording = codes(pid, file)
    first = first_rows(recording)
    last_ps, first_ps = (max_by(recording, s * time_ps, len(first), -(2**62)) * s for s in (1, -1))
    copy = np.zeros(len(first), np.int64)
    for _, own in groups(pid[first]):
        busy: list[list[tuple[int, int]]] = []
        for each in own.tolist():
            start, end = int(first_ps[each]), int(last_ps[each])
            is_free = [all(b <= start or end <= a for a, b in spans) for spans in busy]
            if not any(is_free):
                busy.append([])
            copy[each] = number = [*is_free, True].index(True)
            busy[number].append((start, end))
    return codes(pid[first], copy)[recording]


def _share_out(records: Records, usable: Array, time_ps: Array, host: Array, rows: Array) -> Array:
    """The host of each of `rows`, which have none yet."""
    known = np.flatnonzero(usable & (host != _UNKNOWN))
    after = np.searchsorted(known, rows)
    previous = host[known[np.maximum(after - 1, 0)]]
    following = appended(host[known], _UNKNOWN)[after]
    is_work = records.category.among(GPU_WORK)[rows]
    calls = known[records.category.among(NAMES.runtime_calls)[known]]
    stretches = host[known][run_starts(host[known])]
    # Most mergers append one file to another, so that a rank's records follow its first.
    is_appended = len(stretches) == len(set(stretches.tolist())) and (
        (previous == following)[is_work & (after > 0)].any()
        or set(previous[is_work].tolist()) == set(host[calls].tolist())
    )
    if is_appended or not is_work.any():
        result: Array = previous
        return result
    launcher = _launchers(records, time_ps, host, calls, rows[is_work])[records.pid.code[rows]]
    return np.where(launcher == _UNKNOWN, previous, launcher)


def _launchers(records: Records, time_ps: Array, host: Array, calls: Array, work: Array) -> Array:
    """For each GPU's pid code, the host whose launches precede most of its kernels.

    Ranks count correlation ids alike. Where that leaves a tie, the first rank with no GPU wins.
    """
    sides = []
    for rows in calls, work:
        columns = records.args.decode(rows, NAMES.correlation_keys[:1]).values()
        value, present = next((each.ints() for each in columns), (ints(), np.zeros(0, bool)))
        sides.append((rows[np.flatnonzero(present)], value[present]))
    (calls, call_ids), (kernels, kernel_ids) = sides
    call, kernel = matches([call_ids], [kernel_ids])
    call, kernel = calls[call], kernels[kernel]
    in_order = time_ps[call] <= time_ps[kernel]
    call, kernel = call[in_order], kernel[in_order]
    launcher = np.full(len(records.pid.texts), _UNKNOWN)
    gpus = np.zeros(host.max() + 1, np.int64)
    votes = {
        pid: np.bincount(host[call[at]], minlength=len(gpus))
        for pid, at in groups(records.pid.code[kernel])
    }

    def clearest_first(pid: int) -> tuple[int, str]:
        return (votes[pid] == votes[pid].max()).sum(), _numeric_order(records.pid.texts[pid])

    for pid in sorted(votes, key=clearest_first):
        launcher[pid] = np.lexsort((gpus, -votes[pid]))[0]
        gpus[launcher[pid]] += 1
    return launcher
