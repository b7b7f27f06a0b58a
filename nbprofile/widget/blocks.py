"""The parts that a tab is made of. The page draws each kind and knows nothing of its subject."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ..analysis.flame import Flame
from ..attribution.parts import PARTS
from ..report.advice import Advice
from ..report.breakdown import Group
from ..report.findings.phrases import capitalised
from ..report.tables.table import Table
from ..trace.arrays import Array, appended
from ..units import percent, shorten
from .protocol import blocks as wire
from .protocol.message import MAX_NAME_CHARS, Json, Unit
from .timeline.viewport import colour

Block = wire.Block | Table
_MAX_BARS = 400


def destination(go: Json | None) -> wire.Go | None:
    """From a dict of its fields, with `window` for `window_us` and dicts for messages."""
    if not go:
        return None
    fields = dict(go)
    window, instruction = fields.pop("window", None), fields.pop("instruction", None)
    line = fields.pop("line", None)
    return wire.Go(
        **fields,
        window_us=window,
        instruction=instruction and wire.Instruction(**instruction),
        line=line and wire.CodeLine(**line),
    )


def _with_destination(fields: Json) -> Json:
    return fields | {"go": destination(fields.get("go"))}


def advice_message(advice: Advice) -> wire.Advice:
    return wire.Advice(shorten(advice.text, 2000), advice.code, advice.link)


def note(text: str, advice: Advice | None = None) -> wire.NoteBlock:
    return wire.NoteBlock(shorten(text, 2000), None if advice is None else advice_message(advice))


def figures(values: Mapping[str, str]) -> wire.FiguresBlock:
    return wire.FiguresBlock([(label, shorten(value, 80)) for label, value in values.items()])


def choice(options: Sequence[tuple[str, str]]) -> wire.ChoiceBlock:
    """Buttons that each show another panel below them: a label and the panel's key for each."""
    return wire.ChoiceBlock([(shorten(label, MAX_NAME_CHARS), key) for label, key in options])


def layer(name: str, values: Array) -> wire.Series:
    return wire.Series(shorten(name, 60), values.astype(np.float32))


def bars(
    title: str,
    labels: Sequence[str],
    series: Mapping[str, Array],
    go: Sequence[Json | None],
    muted: Array | None = None,
    unit: Unit = "us",
) -> wire.BarsBlock:
    """A stacked bar for each label. Of too many, each bar shows the tallest of its neighbours."""
    heights = np.sum([np.abs(values) for values in series.values()], axis=0)
    per_bar = -(-len(labels) // _MAX_BARS)
    padded = appended(heights, np.full(-len(labels) % per_bar, -1)).reshape(-1, per_bar)
    kept = padded.argmax(axis=1) + np.arange(len(padded)) * per_bar
    return wire.BarsBlock(
        title=title + (f" (each bar is the tallest of {per_bar})" if per_bar > 1 else ""),
        unit=unit,
        labels=[shorten(labels[i], MAX_NAME_CHARS) for i in kept],
        series=[layer(name, np.asarray(values)[kept]) for name, values in series.items()],
        go=[destination(go[i]) for i in kept],
        muted=None if muted is None else muted[kept].astype(np.uint8),
    )


def shares(title: str, of_groups: Mapping[Group, float]) -> wire.SharesBlock:
    """One bar, split among a ledger's groups in the colours of `bars`."""
    return wire.SharesBlock(
        title,
        [
            wire.Share(f"{capitalised(label)} {percent(share)}", share, PARTS.index(part))
            for (label, part), share in of_groups.items()
            if share >= 0.005
        ],
    )


def area(
    title: str, time_us: Array, value: Array, event: Array, marks: Mapping[str, float]
) -> wire.AreaBlock:
    """Bytes over time, as each stretch's highest reading, with labelled levels."""
    bucket = ((time_us - time_us[0]) / max(time_us[-1] - time_us[0], 1e-6) * 599).astype(int)
    order = np.lexsort((value, bucket))
    last = np.flatnonzero(np.diff(bucket, append=600))
    kept = np.union1d(order[last], last)
    return wire.AreaBlock(
        title=shorten(title, 200),
        unit="bytes",
        x=time_us[kept],
        y=value[kept].astype(np.float64),
        event=event[kept].astype(np.int32),
        marks=list(marks.items()),
    )


def scatter(
    title: str, axes: tuple[str, str], points: list[Json], line: list[list[float]]
) -> wire.ScatterBlock:
    """Points of x, y, size, label and go on logarithmic axes, under a line."""
    dots = [wire.ScatterPoint(**_with_destination(each)) for each in points]
    return wire.ScatterBlock(title, axes, dots, line)


def flame(title: str, nodes: Flame, unit: Unit = "us") -> wire.FlameBlock:
    return wire.FlameBlock(
        title=title,
        names=[shorten(name, 160) for name in nodes.name],
        colour=np.array([colour(name) for name in nodes.name], np.uint8),
        parent=nodes.parent.astype(np.int32),
        total=nodes.total / (1e6 if unit == "us" else 1),
        unit=unit,
        event=nodes.event.astype(np.int32),
    )


def tree(title: str, nodes: list[Json]) -> wire.TreeBlock:
    """Nodes of label, detail, parent (a position, or -1), share, guilty and go; parents first."""
    cards = [wire.TreeNode(**_with_destination(each)) for each in nodes]
    return wire.TreeBlock(shorten(title, 200), cards)
