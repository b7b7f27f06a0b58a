"""Whether files will fit in memory once loaded, judged before they are read."""

from __future__ import annotations

from ..errors import ProfileError
from ..formats import trace_event
from . import compression, free_memory
from .files import File

# The peak of a load with its `events` frame, by measurement. Protobuf events take some 30 bytes
# each in every profiler's files, but JSON events take from 60 to 600.
_PER_PROTOBUF_BYTE, _PER_JSON_BYTE, _PER_JSON_EVENT = 5, 0.6, 200
_SAMPLED_FILES = 3


def needed_bytes(files: list[File]) -> float:
    """Hosts write alike, so a few files of each kind stand for the rest."""
    kinds: dict[str, list[File]] = {}
    for file in sorted(files, key=lambda each: -each.size):
        kinds.setdefault(file.name.removeprefix(file.stem), []).append(file)
    total = 0.0
    for own in kinds.values():
        sampled = own[:_SAMPLED_FILES]
        share = sum(file.size for file in sampled) / max(sum(file.size for file in own), 1)
        total += sum(map(_needed_by, sampled)) / (share or 1)
    return total


def _needed_by(file: File) -> float:
    try:
        content, size = file.sample()
    except ProfileError:
        # Reading refuses it at once, for a reason that more memory would not cure.
        return 0
    per_byte: float = _PER_PROTOBUF_BYTE
    if trace_event.sniff(content[: 2**18]):
        per_byte = _PER_JSON_BYTE + _PER_JSON_EVENT * content.count(b'"ph"') / len(content)
    return size * per_byte


def fits(files: list[File], released: list[File] | None = None) -> bool:
    """`released` are loaded files that would be let go of first."""
    free = free_memory.free_bytes() + needed_bytes(released or [])
    # Small loads need no look inside.
    is_small = sum(file.size for file in files) * compression.MAX_EXPANSION <= free
    return is_small or needed_bytes(files) <= free


def describe(files: list[File]) -> str:
    needed, free = _size(needed_bytes(files)), _size(free_memory.free_bytes())
    return f"about {needed} of memory, and {free} is free"


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.{int(count < 1e7)}f} MB"


def check(hosts: list[list[File]]) -> None:
    files = [file for own in hosts for file in own]
    if fits(files):
        return
    override = f"To try anyway, set {free_memory.VARIABLE} to inf."
    if len(hosts) == 1:
        raise ProfileError(
            f"it needs {describe(files)}. Free some memory, use a larger machine or record fewer "
            f"steps. {override}",
            path=files[0].path,
        )
    room = int(free_memory.free_bytes() / needed_bytes(files) * len(hosts))
    raise ProfileError(
        f"Cannot open {len(hosts):,} hosts at once ({files[0].path} and the rest): they need "
        f"{describe(files)}, enough for about {room:,}. Choose some with load(..., hosts=[...]); "
        f"summarize(...) and show(...) compare them all, one at a time. {override}"
    )
