"""The Ops tab: ops, kernels, scopes, the roofline and a device's idle time."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import pandas as pd

from ...analysis import idle as gaps
from ...analysis.ops import roofline
from ...frameworks import vocabulary as words
from ...profile import Profile
from ...report.tables import Table
from ...units import shorten
from .. import blocks
from ..blocks import Block
from ..protocol import invalid

_TIMES = {"share": "Share", "self_us": "Self", "total_us": "Total", "calls": "Calls"}
_MAX_POINTS = 300


def label(profile: Profile) -> str | None:
    analyses = profile.analyses
    found = analyses.activity.host_ops, analyses.activity.device_work, analyses.modules.events.event
    return "Ops" if any(map(len, found)) else None


def build(profile: Profile, choice: str) -> list[Block]:
    views = _views(profile)
    if not choice:
        return [blocks.choice([(name, f"ops:{name}") for name in views])]
    if choice not in views:
        raise invalid("choice")
    return views[choice]()


def _views(profile: Profile) -> dict[str, Callable[[], list[Block]]]:
    analyses, ops = profile.analyses, profile.analyses.ops.frame()
    views: dict[str, Callable[[], list[Block]]] = {}
    for name, side, level in (
        ("Device ops", "device", "framework"),
        ("HLO ops", "device", "hlo"),
        ("HLO ops on the CPU", "host", "hlo"),
        ("Host ops", "host", "framework"),
    ):
        if ((ops["side"] == side) & (ops["level"] == level)).any():
            views[name] = partial(_ops, profile, name, side, level)
    peaks = roofline.peaks(profile.trace)
    offered = {
        "Kernels": (profile.trace.category_mask(words.KERNELS).any(), _kernels),
        "By input shape": (profile.trace.args.may_have("Input Dims"), _by_shape),
        "Scopes": (len(analyses.scopes.frame()), _scopes),
        "Roofline": (peaks and len(roofline.points(ops, peaks)), _roofline),
        "Idle time": (any(len(each.event) for each in analyses.gaps), _idle),
    }
    return views | {name: partial(view, profile) for name, (has, view) in offered.items() if has}


def _ops(profile: Profile, title: str, side: str, level: str) -> list[Block]:
    ops = profile.analyses.ops
    frame = ops.frame().query("side == @side and level == @level")
    frame = frame.assign(share=frame["self_us"] / frame["self_us"].sum())
    columns = {"name": "Op", "type": "Type"}
    if level == "hlo":
        columns["module"] = "Module"
        go = [
            {"instruction": {"module": module, "name": name}}
            if module in profile.trace.programs
            else {}
            for module, name in zip(frame["module"], frame["name"], strict=True)
        ]
        frame["go"] = pd.Series(go, frame.index)
    elif all(
        name.endswith(type_) for name, type_ in zip(frame["name"], frame["type"], strict=True)
    ):
        del columns["type"]
    return [Table(title, frame, columns | _TIMES, lambda row: ops.events(frame.index[row]))]


def _kernels(profile: Profile) -> list[Block]:
    kernels = profile.analyses.kernels
    frame = kernels.frame.assign(share=lambda table: table["total_us"] / table["total_us"].sum())
    columns = {"name": "Kernel", "op": "Launched by", "share": "Share", "total_us": "Total"}
    columns |= {"calls": "Calls", "grid": "Grid", "block": "Block", "registers": "Regs"}
    return [Table("Kernels", frame, columns | {"launch_delay_us": "Delay"}, kernels.events)]


def _by_shape(profile: Profile) -> list[Block]:
    runs = profile.analyses.ops.by_shape()
    frame = runs.frame().sort_values("self_us", ascending=False, kind="stable")
    frame["share"] = frame["self_us"] / frame["self_us"].sum()
    columns = {"name": "Op", "type": "Input shapes"} | _TIMES
    return [
        Table(
            "Host ops by input shape",
            frame,
            columns,
            lambda row: runs.event[runs.op == frame.index[row]],
        )
    ]


def _scopes(profile: Profile) -> list[Block]:
    scopes = profile.analyses.scopes
    frame = scopes.frame().assign(
        share=lambda table: table["total_us"] * 1e6 / scopes.time_ps.sum()
    )
    columns = {"scope": "Scope", "share": "Share", "total_us": "Total", "self_us": "Self"}
    if frame["backward_us"].any():
        columns |= {"forward_us": "Forward", "backward_us": "Backward"}
    side = "Device" if len(profile.analyses.activity.device_work) else "Op"
    table = Table("Scopes", frame, columns, lambda row: scopes.events(frame.index[row]))
    return [blocks.flame(f"{side} time by scope", scopes.flame()), table]


def _roofline(profile: Profile) -> list[Block]:
    ops, peaks = profile.analyses.ops, roofline.peaks(profile.trace)
    assert peaks is not None
    frame = roofline.points(ops.frame(), peaks)
    ridge = peaks.flops_per_s / peaks.bytes_per_s
    ends = min(frame["intensity"].min(), ridge) / 2, ridge, max(frame["intensity"].max(), ridge) * 2
    points = [
        {
            "x": op["intensity"],
            "y": op["tflops"],
            "size": op["self_us"] / frame["self_us"].max(),
            "label": shorten(op["name"], 100),
            "go": {"event": op["event"]},
        }
        for op in frame.head(_MAX_POINTS).to_dict("records")
    ]
    roof = [[x, min(peaks.flops_per_s, x * peaks.bytes_per_s) / 1e12] for x in ends]
    title = f"Roofline: {peaks.flops_per_s / 1e12:,.0f} TFLOP/s in 16 bits"
    title += f", {peaks.bytes_per_s / 1e9:,.0f} GB/s"
    columns = {"name": "Op", "bound": "Bound by", "roof_share": "Of its roof", "self_us": "Self"}
    columns |= {"intensity": "Flops per byte", "tflops": "TFLOP/s"}
    return [
        blocks.scatter(title, ("flops per byte", "TFLOP/s"), points, roof),
        Table("Ops", frame, columns, lambda row: ops.events(frame.index[row])),
    ]


def _idle(profile: Profile) -> list[Block]:
    frame, events = gaps.table(profile.trace, profile.analyses.gaps)
    columns = {"cause": "Cause", "device": "Device", "share": "Share", "idle_us": "Idle"}
    columns |= {"gaps": "Gaps", "longest_us": "Longest"}
    return [
        Table(
            "Idle time between a device's first work and its last",
            frame,
            columns,
            events.__getitem__,
        )
    ]
