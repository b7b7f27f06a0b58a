"""Time by name scope or `nn.Module`, with a scope's backward pass counted as its own."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pandas as pd

from ...execution.op_runs import OpRuns
from ...frameworks import NAMES, pytorch
from ...frameworks.ops.op_names import scope_of
from ...trace import nesting
from ...trace.arrays import (
    Array,
    Interner,
    appended,
    best_by,
    codes,
    first_rows,
    groups,
    ints,
    joined,
    nearest_marked,
    position,
    sum_by,
    union,
)
from ...trace.frames import us
from ...trace.model import Trace
from ..flame import Flame, pruned
from .table import Ops

_MAX_DEPTH = 40
_ROOT = 0


class Scopes:
    """A tree of scopes, with node 0 for no scope, and the work that is directly in each.

    The work is that of the accelerator if there is one, and otherwise the CPU's ops.
    """

    def __init__(self, ops: Ops) -> None:
        self._nodes = Interner[tuple[int, str]]({(-1, ""): _ROOT})
        trace = ops.trace
        on_device = len(ops.work.on_devices) > 0
        sources = [ops.device] if on_device else [ops.compiled, ops.host.runs]
        placed = [self._by_name(trace, runs) for runs in sources]
        self.event = joined([runs.event for runs in sources])
        self.time_ps = joined([runs.self_ps for runs in sources])
        self.node = joined([node for node, _ in placed])
        self._is_backward = joined([backward for _, backward in placed], bool)
        if trace.category_mask(pytorch.OPS).any():
            launch = ops.work.launch[self.event]
            calls = np.where(launch >= 0, launch, self.event)
            self.node, self._is_backward = self._by_frames(trace, calls, *ops.host.forward_links)
        self.parent = ints([parent for parent, _ in self._nodes])
        self.label = [label for _, label in self._nodes]

    def _child(self, node: int, path: list[str]) -> int:
        for label in path:
            node = self._nodes[node, label]
        return node

    def _by_name(self, trace: Trace, runs: OpRuns) -> tuple[Array, Array]:
        scopes = [scope_of(name) for name in runs.name]
        node = ints([self._child(_ROOT, path) for path, _ in scopes])[runs.op]
        return node, np.array([backward for _, backward in scopes], bool)[runs.op]

    def _by_frames(
        self, trace: Trace, calls: Array, forward: Array, backward: Array
    ) -> tuple[Array, Array]:
        """PyTorch's scopes are the modules and `record_function` blocks that a call is inside."""
        frames = union(trace.named(NAMES.module_call), trace.in_category(NAMES.annotations))
        frames = frames[~trace.is_named(frames, NAMES.step_marker)]
        ids = union(frames, calls, forward, backward)
        is_frame, is_backward = position(frames, ids) >= 0, np.zeros(len(ids) + 1, bool)
        is_backward[position(ids, backward)] = True
        parent = nesting.parents(trace.track[ids], trace.end_ps(ids), is_frame | is_backward[:-1])
        frame = appended(nearest_marked(parent, is_frame), -1)

        node = np.zeros(len(ids) + 1, np.int64)
        rows = np.flatnonzero(is_frame)
        for depth, at in groups(nesting.depths(parent)[rows]):
            own = rows[at]
            above = node[frame[parent[own]]]
            code = codes(above, trace.name[ids[own]])
            first = first_rows(code)
            labels = [
                trace.names[name].removeprefix(pytorch.MODULE_PREFIX)
                for name in trace.name[ids[own[first]]]
            ]
            made = (
                [
                    self._nodes[a, label]
                    for a, label in zip(above[first].tolist(), labels, strict=True)
                ]
                if depth < _MAX_DEPTH
                else above[first]
            )
            node[own] = ints(made)[code]
        node = node[frame]
        # Work inside a backward op belongs where its forward op ran.
        origin = np.zeros(len(ids) + 1, np.int64)
        origin[position(ids, backward)] = node[position(ids, forward)]
        at = position(ids, calls)
        inside = nearest_marked(parent, is_backward[:-1])[at]
        return np.where(origin[inside] != _ROOT, origin[inside], node[at]), inside >= 0

    def totals(self, time_ps: Array) -> Array:
        total_ps = sum_by(self.node, time_ps, len(self.label))
        for node in range(len(self.label) - 1, 0, -1):
            total_ps[self.parent[node]] += total_ps[node]
        return total_ps

    def _longest(self) -> Array:
        best = best_by(self.node, self.time_ps, len(self.label))
        time_ps = appended(self.time_ps, -1)
        for node in range(len(self.label) - 1, 0, -1):
            if time_ps[best[node]] > time_ps[best[self.parent[node]]]:
                best[self.parent[node]] = best[node]
        return appended(self.event, -1)[best]

    @cached_property
    def _paths(self) -> list[str]:
        paths = [""]
        for parent, label in zip(self.parent[1:].tolist(), self.label[1:], strict=True):
            paths.append(f"{paths[parent]}/{label}" if parent else label)
        return paths

    def frame(self) -> pd.DataFrame:
        """Indexed by node."""
        paths = self._paths
        total_ps, backward_ps = (
            self.totals(self.time_ps),
            self.totals(self.time_ps * self._is_backward),
        )
        frame = pd.DataFrame(
            {
                "scope": pd.Series(paths, dtype=str),
                "total_us": us(total_ps),
                "self_us": us(sum_by(self.node, self.time_ps, len(paths))),
                "forward_us": us(total_ps - backward_ps),
                "backward_us": us(backward_ps),
                "event": self._longest(),
            }
        )[1:]
        return frame[frame["total_us"] > 0].sort_values("total_us", ascending=False, kind="stable")

    def path_of(self, event: int) -> str:
        """The scope that a piece of work is in, or ""."""
        nodes = self.node[self.event == event]
        return self._paths[nodes[0]] if len(nodes) else ""

    def events(self, node: int) -> Array:
        is_within = nearest_marked(self.parent, np.arange(len(self.parent)) == node) >= 0
        return self.event[is_within[self.node]]

    def flame(self) -> Flame:
        total_ps = self.totals(self.time_ps).astype(float)
        total_ps[_ROOT] = self.time_ps[self.node == _ROOT].sum()
        longest = self._longest()
        longest[_ROOT] = appended(self.event, -1)[
            best_by(self.node, self.time_ps, len(self.label))[_ROOT]
        ]
        parent = np.where(self.parent == _ROOT, -1, self.parent)
        return pruned(["(no scope)", *self.label[1:]], parent, total_ps, longest)
