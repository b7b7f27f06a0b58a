"""What each of the usual cures would free of the memory that is live at a moment."""

from __future__ import annotations

import posixpath
from collections import defaultdict
from typing import NamedTuple

import pandas as pd

from ...frameworks import NAMES
from ...frameworks.memory import training
from .phases import Phase
from .roles import Role
from .stacks import Frame, Stack
from .usage import Usage


class Recomputation(NamedTuple):
    module: str
    freed_bytes: int
    """One call's activations are live again during the backward pass, so those are not freed."""


class Savings(NamedTuple):
    recomputation: Recomputation | None
    half_batch_bytes: int
    state_bytes: int
    """The optimizer's."""
    update_bytes: int
    """The temporaries of the optimizer's step."""


def at(usage: Usage, moment: int) -> Savings:
    live = usage.live(moment)
    is_temporary, in_update = live["role"] == Role.temporary, live["phase"] == Phase.OPTIMIZER
    activations = live[live["role"] == Role.activation]
    by_batch = activations["bytes"].sum() + live["bytes"][is_temporary & ~in_update].sum()
    return Savings(
        _recomputation(usage, activations),
        int(by_batch // 2),
        int(live["bytes"][live["role"] == Role.optimizer].sum()),
        int(live["bytes"][is_temporary & in_update].sum()),
    )


class _Kept(NamedTuple):
    """The activations of one stack."""

    first_born: int
    blocks: int
    held_bytes: int
    frame: Frame


def _recomputation(usage: Usage, activations: pd.DataFrame) -> Recomputation | None:
    """The module, called again and again in one pass, whose calls keep the most."""
    by_stack = activations.groupby("stack").agg({"born": ["min", "size"], "bytes": "sum"})
    modules: dict[tuple[Stack, str], list[_Kept]] = defaultdict(list)
    for number, born, count, held in by_stack.itertuples():
        stack = usage.stacks[number]
        has_classes = any(NAMES.module_call(frame.name) for frame in stack)
        for depth, frame in enumerate(stack if count > 1 else ()):
            if training.LAYER(frame.name) and not (has_classes and frame.function.file):
                # A snapshot has no classes, so a `forward` is known by its file and its caller.
                key = stack[:depth], frame.function.file or frame.name
                modules[key].append(_Kept(born, count, held, frame))
    found = [(_freed(rows), len(above), _name(rows)) for (above, _), rows in modules.items()]
    # A module around the repeated one holds hardly more, and is no use to recompute as a whole.
    most = max(found, default=(0,))[0]
    near = (each for each in found if each[0] >= 0.8 * most)
    freed, _, name = max(near, key=lambda each: each[1], default=(0, 0, ""))
    return Recomputation(name, freed) if freed else None


def _freed(rows: list[_Kept]) -> int:
    # What a call makes last is its result, which is kept either way.
    inner = sorted(rows, key=lambda each: each.first_born)[:-1]
    held = sum(each.held_bytes for each in inner)
    # Each call keeps at least one block of each stack.
    calls = min((each.blocks for each in inner if each.held_bytes >= 0.01 * held), default=1)
    return held - held // calls


def _name(rows: list[_Kept]) -> str:
    frames = [each.frame for each in rows]
    if not frames[0].function.file:
        return frames[0].label
    lines = sorted({frame.shown_line for frame in frames})
    span = f"{lines[0]}–{lines[-1]}" if len(lines) > 1 else f"{lines[0]}"
    return f"the module at {posixpath.basename(frames[0].shown_file)}:{span}"
