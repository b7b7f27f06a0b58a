"""Where in the user's code a kernel's op is written."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from ...attribution.code import source_code
from ...attribution.code.ownership import Ownership
from ...attribution.code.source_code import LineTest, Source
from ...frameworks import notebook
from ...frameworks.python import Function
from ...trace.arrays import Array, groups
from .kernels import KernelCosts


class Origins:
    def __init__(self, owners: Ownership, costs: KernelCosts) -> None:
        self._owners, self._costs = owners, costs

    def sources(self, ids: Array, *tests: LineTest) -> list[Source]:
        """For a backward op that of its forward one, and also under jit."""
        owners, locate = self._owners, cache(lambda function: source_code.locate(function, *tests))
        frames = owners.user_frame(owners.written_at(ids))
        found = [locate(owners.python.function(frame)) for frame in frames.tolist()]
        for source, at in self.traced(ids):
            for row in at.tolist():
                found[row] = source
        return found

    def traced(self, ids: Array) -> Iterator[tuple[Source, Array]]:
        """For each compiled op that knows the user's line: the line, and positions in `ids`."""
        calls, python = self._costs.calls, self._owners.python
        cells, files = notebook.stored(python.trace), {each.file for each in python.functions}

        @cache
        def at_line(call: Function) -> Source:
            """A program has the whole path, of which the watch and the tracers keep the end."""
            source = source_code.at_line(call, cells)
            alike = (file for file in files if f"/{source.file}".endswith(f"/{file}"))
            return source._replace(file=max(alike, key=len, default=source.file))

        for op, at in groups(calls.instruction_of(ids)):
            instruction = calls.instructions[op].instruction if op >= 0 else None
            if call := source_code.traced_call(instruction.frame if instruction else None):
                yield at_line(call), at

    def main_source(self, ids: Array, time_ps: Array, *tests: LineTest) -> Source:
        """The one behind most of these kernels' time."""
        # Steps repeat, so the first few thousand tell as well as all do.
        ids, time_ps = ids[:5000], time_ps[:5000]
        is_commonest = self._owners.commonest_caller(self._owners.written_at(ids), time_ps)
        return self.sources(ids[[(time_ps * is_commonest).argmax()]], *tests)[0]
