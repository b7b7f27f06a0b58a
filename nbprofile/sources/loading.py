"""Reading a run's files into one trace."""

from __future__ import annotations

from collections.abc import Iterable

from ..errors import ProfileError
from ..formats import registry, trace_event
from ..trace.merge import merge, rename
from ..trace.model import Trace
from ..trace.notices import Notices
from ..trace.progress import progress
from . import budget, span_files
from .files import File, blame


def by_host(files: list[File]) -> list[list[File]]:
    """Each host's files: its profile, then the spans recorded with it; or the spans alone."""
    hosts = [[file] for file in files if not span_files.is_spans(file)]
    owners = {span_files.owner(own[0]): own for own in hosts}
    for file in filter(span_files.is_spans, files):
        if own := owners.pop(span_files.owner(file), None):
            own.append(file)
        else:
            hosts.append([file])
    return hosts


def host_name(files: list[File]) -> str:
    """The name of one of `by_host`'s groups."""
    return span_files.owner(files[0])[1] if span_files.is_spans(files[0]) else files[0].host()


def host_names(files: list[File]) -> list[str]:
    """A distinct name for each of `by_host(files)`."""
    return numbered([host_name(own) for own in by_host(files)])


def numbered(names: list[str]) -> list[str]:
    distinct: dict[str, None] = {}
    uses: dict[str, int] = {}
    for name in names:
        free = name
        while free in distinct:
            uses[name] = uses.get(name, 1) + 1
            free = f"{name} ({uses[name]})"
        distinct[free] = None
    return list(distinct)


def read_file(file: File) -> Trace:
    notices = Notices()
    with blame(file.path):
        trace = span_files.read(file) if span_files.is_spans(file) else _read_profile(file, notices)
        if not len(trace) and not trace.counters:
            reasons = " ".join(notice.message for notice in [*notices, *trace.notices])
            raise ProfileError(
                "it holds no events. "
                + (reasons or "Check that the work ran between the profiler's start and stop.")
            )
    trace.notices.extend(notices)
    return trace


def _read_profile(file: File, notices: Notices) -> Trace:
    # JSON is many times larger than its events, and can be read as it comes.
    if file.size > registry.HEAD_BYTES and registry.reader_for(file.head()) is trace_event.read:
        return trace_event.read_chunks(file.chunks(notices), file.stem)
    data = file.read(notices)
    return registry.reader_for(data[: registry.HEAD_BYTES])(data, file.stem)


def read_host(files: list[File]) -> Trace:
    if len(files) == 1:
        return read_file(files[0])
    try:
        profile = read_file(files[0])
    except ProfileError as error:
        spans = span_files.read(files[1])
        if not len(spans):
            raise
        spans.notices.add("unreadable_file", 1, f"Only the spans were read. {error}")
        return spans
    try:
        return span_files.join(profile, span_files.read(files[1]))
    except ProfileError as error:
        profile.notices.add("unreadable_file", 1, f"The spans are missing. {error}")
        return profile


def read_run(files: list[File], hosts: str | Iterable[str] | None = None) -> Trace:
    """Read the chosen hosts. Among several, a file that cannot be read becomes a notice."""
    chosen = [("", own) for own in by_host(files)]
    if hosts is not None:
        named = dict(zip(host_names(files), by_host(files), strict=True))
        chosen = _choose(named, [hosts] if isinstance(hosts, str | int) else list(hosts))
    budget.check([own for _, own in chosen])
    traces: list[Trace | None] = []
    names, failures = [], []
    with progress("Reading the profile", len(chosen)) as bar:
        for name, own in chosen:
            try:
                traces.append(trace := read_host(own))
                names.append(name or trace.hosts[0])
            except ProfileError as error:
                # The error's traceback would keep the file's content.
                failures.append(str(error))
                names.append(name or host_name(own))
                traces.append(None)
            bar.done += 1
        if len(failures) == len(chosen):
            raise ProfileError(failures[0])
        # A host keeps its number when one of the same name before it fails.
        pairs = zip(traces, numbered(names), strict=True)
        trace = merge([rename(each, name) for each, name in pairs if each is not None])
    missing = (name for each, name in zip(traces, numbered(names), strict=True) if each is None)
    for name, failure in zip(missing, failures, strict=True):
        trace.notices.add("unreadable_file", 1, f"A host is missing. {failure}", host=name)
    return trace


def _choose(named: dict[str, list[File]], wanted: list[str]) -> list[tuple[str, list[File]]]:
    known = {own[0].stem: host for host, own in named.items()} | {host: host for host in named}
    missing = [host for host in wanted if host not in known]
    if missing or not wanted:
        listed = ", ".join(map(repr, list(named)[:20])) + (", …" if len(named) > 20 else "")
        cause = f"no host {missing[0]!r}" if missing else "hosts, but none was chosen"
        raise ProfileError(f"The run has {cause}. Choose from {listed}.")
    chosen = {known[host] for host in wanted}
    return [(host, own) for host, own in named.items() if host in chosen]
