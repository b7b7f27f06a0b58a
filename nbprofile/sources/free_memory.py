"""How much more memory this process can take before it is killed."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ..errors import ProfileError

VARIABLE = "NBPROFILE_FREE_BYTES"
# By a line's controller in /proc/self/cgroup: version 2, which names none, then version 1.
_CGROUPS = {
    "": ("memory.max", "memory.current", r"^(?:in)?active_file (\d+)"),
    "memory": (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        r"^total_(?:in)?active_file (\d+)",
    ),
}


def free_bytes(root: Path = Path("/")) -> float:
    if setting := os.environ.get(VARIABLE, "").strip():
        with suppress(ValueError):
            if float(setting) > 0:
                return float(setting)
        raise ProfileError(
            f"{VARIABLE} is {setting!r}. Set it to a number of bytes, such as 20e9, or to inf."
        )
    return max(min([_on_machine(root), *_in_cgroups(root)]), 0)


def _on_machine(root: Path) -> float:
    with suppress(OSError):
        said = (root / "proc/meminfo").read_text()
        if found := re.findall(r"^(?:MemAvailable|SwapFree): *(\d+)", said, re.MULTILINE):
            return sum(map(int, found)) * 1024
    # macOS and Windows page to disk without a fixed limit, and do not kill for it.
    return math.inf


def _in_cgroups(root: Path) -> Iterator[int]:
    """The room under each limit, from this process's group up to the container's."""
    try:
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for _, controller, path in (line.split(":", 2) for line in lines):
        if controller not in _CGROUPS:
            continue
        limit, usage, cache = _CGROUPS[controller]
        group = Path(path.lstrip("/"))
        for each in (group, *group.parents):
            folder = root / "sys/fs/cgroup" / controller / each
            # A group without a limit says "max", and a container hides those above its own.
            with suppress(OSError, ValueError):
                room = int((folder / limit).read_text()) - int((folder / usage).read_text())
                # Cached files count as used, but are dropped to make room.
                cached = re.findall(cache, (folder / "memory.stat").read_text(), re.MULTILINE)
                yield room + sum(map(int, cached))
