"""Reading a run's files into one trace."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from ..errors import ProfileError, opening
from ..formats import registry, trace_event
from ..trace.merge import join_windows, merge, rename, select
from ..trace.model import Trace
from ..trace.notices import Notices
from ..trace.progress import progress
from . import budget, headers, history_files, ranks, snapshot_files, span_files
from .files import File
from .grouping import Numbering, by_host, expected_name, host_name

_NO_SNAPSHOT = "The memory snapshot is missing"

_NO_EVENTS = "it holds no events. "
_NO_WORK = "Check that the work ran between the profiler's start and stop."


def read_run(files: list[File], hosts: str | Iterable[str] | None = None) -> Trace:
    """Read the chosen hosts. Among several, a file that cannot be read becomes a notice."""
    groups = by_host(files)
    if hosts is None:
        chosen = [(own, list[str](), set[str]()) for own in groups]
    else:
        chosen = _choose(groups, [hosts] if isinstance(hosts, str | int) else list(hosts))
    budget.check([own for own, _, _ in chosen])
    traces, failures, numbering = [], {}, Numbering()
    with progress("Reading the profile", len(chosen)) as bar:
        for own, names, kept in chosen:
            try:
                trace = read_host(own)
            except ProfileError as error:
                # A host keeps its number when one of the same name before it fails. The error's
                # traceback would keep the file's content.
                name = numbering.distinct(names[0] if names else expected_name(own))
                failures[name] = ProfileError(error.cause, path=error.path)
            else:
                names = names if len(names) == len(trace.hosts) else trace.hosts
                trace = rename(trace, list(map(numbering.distinct, names)))
                traces.append(select(trace, kept) if kept & set(trace.hosts) else trace)
            bar.done += 1
        if not traces:
            raise next(iter(failures.values()))
        trace = merge(traces)
    for name, failure in failures.items():
        trace.notices.add("unreadable_file", 1, f"A host is missing. {failure}", host=name)
    ranks.note_missing(trace, chosen[0][0][0])
    return trace


def _choose(
    groups: list[list[File]], wanted: list[str]
) -> list[tuple[list[File], list[str], set[str]]]:
    """The groups to read, each with its hosts' names and those to keep. A stem stands for all."""
    stems = {file.stem: number for number, own in enumerate(groups) for file in own}
    # Only reading a file shows whether ranks were merged into it, so that is the last resort.
    for names_of in (_expected_names, _read_names):
        numbering = Numbering()
        names = [list(map(numbering.distinct, names_of(own))) for own in groups]
        listed = {name: number for number, own in enumerate(names) for name in own}
        known = stems | listed
        missing = [host for host in wanted if host not in known]
        if not missing:
            break
    if missing or not wanted:
        choices = ", ".join(map(repr, list(listed)[:20])) + (", …" if len(listed) > 20 else "")
        cause = f"no host {missing[0]!r}" if missing else "hosts, but none was chosen"
        raise ProfileError(f"The run has {cause}. Choose from {choices}.")
    whole = {stems[host] for host in wanted if host not in listed}
    return [
        (groups[number], names[number], set() if number in whole else set(wanted))
        for number in sorted({known[host] for host in wanted})
    ]


def _expected_names(files: list[File]) -> list[str]:
    return [expected_name(files)]


def _read_names(files: list[File]) -> list[str]:
    with suppress(ProfileError):
        if not headers.handler_name(files[0])[0] and trace_event.sniff(files[0].head()):
            budget.check([files])
            return read_host(files).hosts
    return _expected_names(files)


def read_host(files: list[File]) -> Trace:
    """One of `by_host`'s groups. A file of merged ranks gives several hosts."""
    files, beside = snapshot_files.split(files)
    if not beside:
        return _read_with_history(files)
    parts, failures = [], []
    for own, lost in ((files, "Only the memory snapshot was read"), (beside, _NO_SNAPSHOT)):
        try:
            parts.append(_read_with_history(own))
        except ProfileError as error:
            failures.append((lost, ProfileError(error.cause, path=error.path)))
    if not parts:
        raise failures[0][1]
    trace = parts[0] if failures else snapshot_files.join(*parts)
    for lost, failure in failures:
        trace.notices.add("unreadable_file", 1, f"{lost}. {failure}")
    return trace


def _read_with_history(files: list[File]) -> Trace:
    if not history_files.is_history(history := files[-1]):
        return _read_windows(files)
    if len(files) == 1:
        return history_files.read_alone(history, host_name(files))
    trace = _read_windows(files[:-1])
    try:
        history_files.attach(trace, history, host_name(files))
    except ProfileError as failure:
        trace.notices.add("unreadable_file", 1, f"The history is missing. {failure}")
    return trace


def _read_windows(files: list[File]) -> Trace:
    windows, spans, failures = [], [], []
    for file in files:
        try:
            if span_files.is_spans(file) and len(files) > 1:
                spans.append(span_files.read(file))
            else:
                windows.append((file, _read_file(file)))
        except ProfileError as error:
            lost = "The spans are missing" if span_files.is_spans(file) else "A window is missing"
            failures.append((lost, ProfileError(error.cause, path=error.path)))
    if windows:
        file, first = windows[0]
        # A reader names a host after its file, unless it finds a rank.
        is_unnamed = first.hosts in ([file.stem], [span_files.owner(file)[1]])
        names = [host_name(files)] if is_unnamed else first.hosts
        traces = (span_files.with_clock(w) if spans else w for _, w in windows)
        trace = join_windows(
            [rename(w, names) if len(w.hosts) == len(names) else w for w in traces]
        )
        trace = span_files.join(trace, spans) if spans else trace
    elif any(map(len, spans)):
        trace = rename(span_files.join(None, spans), [host_name(files)])
        # Nothing is lost where a framework was imported and never used.
        lost_files = (error for _, error in failures if error.cause != _NO_EVENTS + _NO_WORK)
        failures = [("Only the spans were read", error) for error in lost_files]
    else:
        raise (
            failures[0][1] if failures else ProfileError("it holds no events.", path=files[0].path)
        )
    for lost, failure in failures:
        trace.notices.add("unreadable_file", 1, f"{lost}. {failure}")
    return trace


def _read_file(file: File) -> Trace:
    notices = Notices()
    with opening(file.path):
        trace = span_files.read(file) if span_files.is_spans(file) else _read_profile(file, notices)
        if not len(trace) and not trace.counters:
            reasons = " ".join(notice.message for notice in [*notices, *trace.notices])
            raise ProfileError(_NO_EVENTS + (reasons or _NO_WORK))
    trace.notices.extend(notices)
    return trace


def _read_profile(file: File, notices: Notices) -> Trace:
    is_large = file.size > registry.HEAD_BYTES
    if is_large and (read_chunks := registry.format_of(file.head()).read_chunks):
        return read_chunks(file.chunks(notices), file.stem)
    data = file.read(notices)
    return registry.format_of(data[: registry.HEAD_BYTES]).read(data, file.stem)
