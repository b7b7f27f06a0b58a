"""The Memory tab: each allocator's use over time, and what was live at its peak."""

from __future__ import annotations

from ... import units
from ...analysis import memory
from ...profile import Profile
from ...report import columns as col
from ...report.tables import Table
from ...trace.frames import us
from .. import blocks
from ..blocks import Block
from .choosing import chosen, offer


def label(profile: Profile) -> str | None:
    return "Memory" if profile.analyses.allocators else None


def build(profile: Profile, choice: str) -> list[Block]:
    trace, allocators = profile.trace, profile.analyses.allocators
    if not choice and len(allocators) > 1:
        several = len(trace.hosts) > 1
        return [
            offer(
                "memory",
                [f"{trace.hosts[each.host]} " * several + each.name for each in allocators],
            )
        ]
    each = chosen(allocators, choice)
    time_us = us(trace.start_ps[each.event])
    figures = {
        "peak": units.size(each.peak_bytes),
        "reached at": units.duration(time_us[each.peak]),
    }
    marks = {"peak": float(each.peak_bytes)}
    if each.capacity_bytes:
        figures[f"of {units.size(each.capacity_bytes)}"] = units.percent(
            each.peak_bytes / each.capacity_bytes
        )
        if each.capacity_bytes < 2 * each.peak_bytes:
            marks["capacity"] = each.capacity_bytes
    if each.fragmentation is not None:
        figures["fragmentation at the peak"] = units.percent(each.fragmentation)
    title = f"Memory in use: {each.name}" + ", above its lowest level" * each.is_relative
    live, events = memory.live_at_peak(trace, each, profile.execution.op_calls)
    columns = {
        "op": col.text("Op"),
        "shape": col.text("Shape"),
        "share": col.share("Share"),
        "live_bytes": col.size("Size"),
        "count": col.number("Allocations"),
    }
    return [
        blocks.figures(figures),
        blocks.area(title, time_us, each.bytes_in_use, each.event, marks),
        Table("Live at the peak", live, columns, events.__getitem__, page_rows=15),
    ]
