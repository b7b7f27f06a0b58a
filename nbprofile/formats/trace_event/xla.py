"""Undoing what XLA's export to JSON does to an XSpace.

The export writes no categories, every argument as text, a short name in place of the full one, and
a picosecond for an event of no length.
"""

from __future__ import annotations

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from ...frameworks import xla_categories
from ...trace.args import Column
from ...trace.arrays import Array, Interner, codes, first_rows, ints
from ...trace.build import Recorded
from .args import ArgTexts
from .records import Records

_FULL_NAME = "long_name"
# The export leaves out the first of each pair as internal. The second is the same count before XLA
# adjusts it for the op's precision.
_STAND_INS = {"flops": "model_flops", "bytes_accessed": "raw_bytes_accessed"}
_ASYNC = "_a"
# A step can be called "7".
_NAMES = {_FULL_NAME, "step_name", "name", "tf_op", "hlo_op", "hlo_module"}
_INTEGER = re.compile(r"-?[0-9]{1,20}")
_REAL = re.compile(r"-?[0-9]+(\.[0-9]+|(\.[0-9]+)?e[+-][0-9]+)")


def restore(recorded: Recorded, records: Records, rows: Array) -> None:
    """Change those of the events that XLA exported. `rows` has each event's record."""
    on_plane = np.array([xla_categories.is_plane(each.process) for each in recorded.tracks], bool)
    if not on_plane.any():
        return
    # Our own export of an XSpace has categories, and has lost nothing.
    is_exported = on_plane[recorded.track] & records.category.among([""])[rows]
    events = np.flatnonzero(is_exported)
    if not len(events):
        return
    named = events[records.args.mention(_FULL_NAME)[rows[events]]]
    _restore_names(recorded, named, records.args, rows[named])
    _categorize(recorded, events)
    recorded.duration_ps[is_exported & (recorded.duration_ps == 1)] = 0
    recorded.args = _TypedArgs(recorded, is_exported)
    _set_async_apart(recorded, events[records.args.mention(_ASYNC)[rows[events]]])


def _restore_names(recorded: Recorded, events: Array, args: ArgTexts, rows: Array) -> None:
    column = args.decode(rows, [_FULL_NAME]).get(_FULL_NAME, Column(len(rows)))
    full_name = column.texts()
    events, full_name = events[full_name != ""], full_name[full_name != ""]
    names = Interner({text: code for code, text in enumerate(recorded.names)})
    code = codes(full_name)
    first = first_rows(code)
    labels = {
        full: xla_categories.label(recorded.names[short])
        for full, short in zip(full_name[first], recorded.name[events[first]].tolist(), strict=True)
    }
    recorded.name[events] = ints([names[full] for full in full_name[first]])[code]
    recorded.names = list(names)
    recorded.labels = [labels.get(name, name) for name in names]


def _categorize(recorded: Recorded, events: Array) -> None:
    lines = [track.name for track in recorded.tracks]
    categories, code = xla_categories.categorize(
        recorded.tracks, lines, recorded.track[events], recorded.names, recorded.name[events]
    )
    texts = Interner({text: code for code, text in enumerate(recorded.categories)})
    recorded.category[events] = ints([texts[text] for text in categories])[code]
    recorded.categories = list(texts)


def _set_async_apart(recorded: Recorded, events: Array) -> None:
    """Each async event is a family of one, so it takes no part in nesting."""
    flags = recorded.args.decode(events, [_ASYNC]).get(_ASYNC, Column(len(events)))
    events = events[flags.ints()[0] != 0]
    if len(events):
        if recorded.family is None:
            recorded.family = np.zeros(len(recorded.track), np.int32)
        recorded.family[events] = recorded.family.max() + 1 + np.arange(len(events))


class _TypedArgs:
    """Text that spells a number is that number, which is XLA's own rule when it records."""

    def __init__(self, recorded: Recorded, is_exported: Array) -> None:
        self._texts, self._is_exported = recorded.args, is_exported

    def may_have(self, key: str) -> bool:
        return self._texts.may_have(key) or self._texts.may_have(_STAND_INS.get(key, key))

    def decode(self, rows: Array, keys: Collection[str] | None) -> dict[str, Column]:
        stand_ins = {key: other for key, other in _STAND_INS.items() if keys is None or key in keys}
        found = self._texts.decode(rows, None if keys is None else [*keys, *stand_ins.values()])
        is_exported = self._is_exported[rows]
        columns = {
            key: column if key in _NAMES else _typed(column, is_exported)
            for key, column in found.items()
        }
        for key, other in stand_ins.items():
            if other in columns and columns[other].parts:
                own = columns.get(key, Column(len(rows))).parts
                columns[key] = Column(len(rows), columns[other].parts + own)
        return {key: column for key, column in columns.items() if keys is None or key in keys}


def _typed(column: Column, is_exported: Array) -> Column:
    typed = Column(column.size)
    for rows, values in column.parts:
        if pd.api.types.infer_dtype(values) != "string":
            typed.add(rows, values)
            continue
        code, distinct = pd.factorize(values)
        parsed = np.fromiter(map(_number, distinct), object, len(distinct))[code]
        typed.add_objects(rows, np.where(is_exported[rows], parsed, values).tolist())
    return typed


def _number(text: str) -> int | float | str:
    if _INTEGER.fullmatch(text):
        return int(text) if -(2**63) <= int(text) < 2**64 else text
    return float(text) if _REAL.fullmatch(text) else text
