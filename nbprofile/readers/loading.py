"""Reading a run's files into one trace."""

from __future__ import annotations

from collections.abc import Iterable

from ..errors import ProfileError
from ..trace.merge import merge, rename
from ..trace.model import Trace
from ..trace.notices import Notices
from . import formats
from .files import File, blame


def host_names(files: list[File]) -> list[str]:
    """A distinct name for each file's host, from the start of each file alone."""
    return _numbered([file.host() for file in files])


def _numbered(names: list[str]) -> list[str]:
    uses: dict[str, int] = {}
    distinct = []
    for name in names:
        uses[name] = uses.get(name, 0) + 1
        distinct.append(name if uses[name] == 1 else f"{name} ({uses[name]})")
    return distinct


def read_file(file: File) -> Trace:
    notices = Notices()
    with blame(file.path):
        # No name is bound to the content here, so that a reader can free it when it is done.
        trace = _read_content([file.read(notices)], file.stem)
        if not len(trace) and not trace.counters:
            reasons = " ".join(notice.message for notice in [*notices, *trace.notices])
            raise ProfileError(
                "it holds no events. "
                + (reasons or "Check that the work ran between the profiler's start and stop.")
            )
    trace.notices.extend(notices)
    return trace


def _read_content(holder: list[bytes], host: str) -> Trace:
    return formats.reader_for(holder[0][: formats.HEAD_BYTES])(holder.pop(), host)


def read_run(files: list[File], hosts: str | Iterable[str] | None = None) -> Trace:
    """Read the chosen hosts. Among several, a file that cannot be read becomes a notice."""
    chosen = None
    if hosts is not None:
        named = dict(zip(host_names(files), files, strict=True))
        chosen = _choose(named, [hosts] if isinstance(hosts, str) else list(hosts))
    traces, names, failures = [], [], []
    for name, file in chosen.items() if chosen else (("", file) for file in files):
        try:
            traces.append(read_file(file))
            names.append(name or traces[-1].hosts[0])
        except ProfileError as error:
            failures.append(error)
    if not traces:
        raise failures[0]
    trace = merge([rename(*pair) for pair in zip(traces, _numbered(names), strict=True)])
    for failure in failures:
        trace.notices.add("unreadable_file", 1, f"A host is missing. {failure}")
    return trace


def _choose(named: dict[str, File], wanted: list[str]) -> dict[str, File]:
    known = {file.stem: host for host, file in named.items()} | {host: host for host in named}
    missing = [host for host in wanted if host not in known]
    if missing or not wanted:
        listed = ", ".join(map(repr, list(named)[:20])) + (", …" if len(named) > 20 else "")
        cause = f"no host {missing[0]!r}" if missing else "hosts, but none was chosen"
        raise ProfileError(f"The run has {cause}. Choose from {listed}.")
    chosen = {known[host] for host in wanted}
    return {host: file for host, file in named.items() if host in chosen}
