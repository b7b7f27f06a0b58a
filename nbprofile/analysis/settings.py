"""A job's settings, as a recording noted them or another profiler's file states them."""

from __future__ import annotations

from typing import Any

import pandas as pd

from ..attribution.code import source_code
from ..attribution.code.source_code import Source
from ..execution.python_calls import stored_source
from ..frameworks import python, recorders
from ..frameworks import settings as names
from ..frameworks.recorders import RECORDING
from ..trace.frames import from_rows
from ..trace.model import Trace

Value = bool | int | float | str
_OPTIONS = ("stacks", "memory", "shapes", "max_events")
_SWITCHES = ("record.stacks", "record.memory", "record.shapes")


def recorded(trace: Trace, host: int, key: str) -> dict[str, Any]:
    return recorders.noted(trace, host, key, dict[str, Any], {})


def of_host(trace: Trace, host: int) -> dict[str, Value]:
    found: dict[str, Any] = {}
    for (owner, process), said in trace.properties.items():
        if owner == trace.hosts[host] and process != RECORDING:
            found |= {name: said[key] for key, name in names.STATED.items() if key in said}
    options = trace.properties.get((trace.hosts[host], RECORDING), {})
    found |= recorded(trace, host, "settings")
    found |= {f"record.{each}": options[each] for each in _OPTIONS if each in options}
    # PyTorch writes its own options as numbers.
    found |= {name: bool(found[name]) for name in _SWITCHES if name in found}
    return {name: value for name, value in found.items() if isinstance(value, Value)}


def line(trace: Trace, noted: object) -> Source:
    """From "FILE:LINE in FUNCTION". It has its text only if it took time."""
    return source_code.locate(python.parse_line(str(noted), stored_source(trace)))


def source(trace: Trace, host: int, name: str) -> Source:
    """The line that set it, if that is known."""
    return line(trace, recorded(trace, host, "setting_sources").get(name))


def frame(trace: Trace) -> pd.DataFrame:
    rows = [
        (host, name, str(value), str(source(trace, at, name)))
        for at, host in enumerate(trace.hosts)
        for name, value in of_host(trace, at).items()
    ]
    return from_rows(rows, {"host": str, "name": str, "value": str, "source": str})
