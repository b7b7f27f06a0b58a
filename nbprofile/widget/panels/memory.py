"""The Memory tab: each allocator's use over time, and what was live at any moment."""

from __future__ import annotations

import numpy as np

from ... import units
from ...analysis.memory import Usage, failures, history, live, snapshots_alone
from ...findings.claim import Finding
from ...profile import Profile
from ...report.findings import memory_use
from ...report.findings.phrases import Phrases
from ...report.findings.telling import tell
from ...report.headline import leading
from ...report.memory import live_table
from ...trace.arrays import Array, appended, ints, union
from ...trace.frames import us
from .. import blocks
from ..blocks import Block
from ..protocol import blocks as wire
from ..protocol import invalid
from .choosing import chosen
from .shown import Shown

_KINDS = ("out_of_memory", "fragmentation", "leak", "memory")
# A saved page has no kernel to ask, so it holds this many moments beside those that are marked.
_SAVED_MOMENTS = 8


def label(shown: Shown) -> str | None:
    return "Memory" if shown.among(shown.profile.analyses.allocators) else None


def comes_first(shown: Shown) -> bool:
    """Whether this tab, and not the timeline, backs the headline."""
    if not label(shown):
        return False
    finding = leading(shown.profile)
    is_of_memory = finding is not None and finding.kind in _KINDS and finding.host in shown.hosts
    return is_of_memory or snapshots_alone(shown.profile.trace)


def build(shown: Shown, choice: str) -> list[Block]:
    """`choice` is an allocator's number, or that and one of its chart's moments: "0@17"."""
    profile = shown.profile
    usages = [each for each in profile.analyses.usages if each.allocator.host in shown.hosts]
    if not choice and len(usages) > 1:
        return [_offer(profile, usages)]
    number, has_moment, moment = choice.partition("@")
    usage = chosen(usages, number)
    moments = history.moments(usage)
    if not has_moment:
        chart = _chart(usage, moments, f"memory:{number or 0}@")
        return [_figures(usage), *_advice(profile, usage), chart]
    if not (moment.isdecimal() and int(moment) < len(moments)):
        raise invalid("moment")
    return _live(usage, int(moments[int(moment)]))


def _offer(profile: Profile, usages: list[Usage]) -> Block:
    """The allocator that a finding is about comes first, and then the others by name."""
    hosts = profile.trace.hosts
    labels = [
        (f"{hosts[u.allocator.host]} " if len(hosts) > 1 else "") + u.allocator.label
        for u in usages
    ]
    first = next((i for i, usage in enumerate(usages) if _findings(profile, usage)), None)
    least_bytes = usages[0].allocator.peak_bytes / 2

    def rank(i: int) -> tuple[bool, bool, list[str]]:
        return i != first, usages[i].allocator.peak_bytes < least_bytes, units.natural(labels[i])

    return blocks.choice([(labels[i], f"memory:{i}") for i in sorted(range(len(usages)), key=rank)])


def _findings(profile: Profile, usage: Usage) -> list[Finding[object]]:
    each = usage.allocator
    own = appended(each.event, each.traced.event if each.traced else ints())
    return [f for f in profile.findings if f.kind in _KINDS and f.claim.sight.event in own]


def _figures(usage: Usage) -> Block:
    each = usage.allocator
    figures = {"peak": units.size(each.peak_allocated_bytes)}
    if (requested := units.size(each.peak_bytes)) != figures["peak"]:
        figures["as requested"] = requested
    if each.capacity_bytes:
        share = each.peak_allocated_bytes / each.capacity_bytes
        figures[f"of {units.size(each.capacity_bytes)}"] = units.percent(share)
    figures["reached at"] = units.duration(us(usage.time_ps[each.peak]))
    if each.bytes_reserved is not None:
        figures["reserved at most"] = units.size(each.bytes_reserved.max())
    if each.fragmentation is not None:
        what = "fragmentation" if each.origin == "xla" else "of the reserve unused"
        figures[f"{what} at the peak"] = units.percent(each.fragmentation)
    return blocks.figures(figures)


def _advice(profile: Profile, usage: Usage) -> list[Block]:
    if found := _findings(profile, usage):
        # The headline already states the leading one.
        told = ((each is leading(profile), tell(profile, each)) for each in found)
        return [blocks.note("" if leads else each.title, each.advice) for leads, each in told]
    if usage.allocator.origin != "snapshot":
        return []
    advice = memory_use.cures(Phrases(profile.execution), usage, usage.allocator.peak)
    return [blocks.note("", advice._replace(code="", link=""))] if advice.text else []


def _chart(usage: Usage, moments: Array, panel: str) -> Block:
    each, failure = usage.allocator, failures.last(usage)
    marks = {each.peak: "peak"} | ({failure.moment: "out of memory"} if failure else {})
    marked = np.searchsorted(moments, list(marks))
    spaced = np.linspace(0, len(moments) - 1, _SAVED_MOMENTS).astype(np.int64)
    splits = {
        "By role": history.by_role(usage, moments),
        "By line": history.by_place(usage, moments),
    }
    # Where roles tell little, lines tell more.
    by_role = splits["By role"]
    is_untold = by_role["unknown"][marked[-1]] > 0.5 * each.bytes_in_use[moments[marked[-1]]]
    reserved = None if each.bytes_reserved is None else each.bytes_reserved[moments]
    highest = max(each.peak_bytes, 0 if reserved is None else reserved.max())
    return wire.LayersBlock(
        title=units.shorten(f"Memory in use: {each.label}", 200)
        + (", above its lowest level" if each.is_relative else ""),
        time_us=us(usage.time_ps[moments]),
        reading=moments.astype(np.int32),
        is_even=history.is_squeezed(usage),
        splits=[
            wire.Split(name, [blocks.layer(*layer) for layer in layers.items()])
            for name, layers in splits.items()
        ],
        split=int(is_untold),
        reserved=None if reserved is None else reserved.astype(np.float32),
        capacity=each.capacity_bytes if (each.capacity_bytes or np.inf) < 2 * highest else None,
        marks=list(zip(marks.values(), marked.tolist(), strict=True)),
        panel=panel,
        saved=union(marked, spaced).astype(np.int32),
    )


def _live(usage: Usage, moment: int) -> list[Block]:
    each = usage.allocator
    when = f"at {units.duration(us(usage.time_ps[moment]))}"
    if moment in usage.failed[0]:
        when = "when it ran out"
    elif moment == each.peak:
        when = "at the peak"
    if not len(usage.live(moment)):
        return [blocks.note(f"Nothing that was recorded is live {when}.")]
    held = memory_use.allocated(each.bytes_allocated[moment], each.bytes_in_use[moment])
    title = f"Live {when}: {held}, by stack"
    flame = blocks.flame(title, live.flame(usage, moment), "bytes")
    return [flame, live_table(usage, moment, f"Live {when}")]
