"""Wording that the findings share."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from ...attribution.code.library_calls import LibraryCalls
from ...attribution.code.source_code import Source
from ...attribution.recurrence import Recurrence
from ...execution.model import Execution
from ...frameworks import NAMES, python, pytorch, recorders
from ...frameworks.hardware import gpu_runtime, nvtx
from ...frameworks.identify import framework_of
from ...trace.model import Trace
from ...units import ordinal, percent, shorten
from ..advice import Advice

_TORCH_GUIDE = "https://docs.pytorch.org/tutorials/recipes/recipes/tuning_guide.html"


class Told(NamedTuple):
    title: str
    advice: Advice
    gain: str = "without it"
    """Ends the sentence "2× faster …". Empty if the title states the gain itself."""


class Phrases:
    """For one run: its framework's terms, and how its hosts and its time are referred to."""

    def __init__(self, execution: Execution) -> None:
        self.execution, self.trace = execution, execution.trace

    @cached_property
    def framework(self) -> str:
        return framework_of(self.trace)

    def advice(self, text: str, torch: str = "", jax: str = "", tensorflow: str = "") -> Advice:
        """With the code for the framework that made the profile."""
        code = {"torch": torch, "jax": jax, "tensorflow": tensorflow}.get(self.framework, "")
        return Advice(text, code, _TORCH_GUIDE if self.framework == "torch" and code else "")

    def on_host(self, host: int) -> str:
        return f" on {self.trace.hosts[host]}" if len(self.trace.hosts) > 1 else ""

    def whole(self, host: int) -> str:
        """What a share is of."""
        steps = self.execution.host_steps[host]
        if not steps.is_whole_run:
            return "step time"
        # The profiler may have run for long before the first op, or after the last.
        fills_run = steps.steady.total_ps > 0.9 * self.trace.span_ps
        return "the run" if fills_run else "the time from the first op to the last"

    def of_time(self, host: int, share: float) -> str:
        """As in "40% of step time on rank 1"."""
        return f"{percent(share)} of {self.whole(host)}{self.on_host(host)}"

    def device(self, host: int) -> str:
        devices = self.execution.work.devices(host)
        if len(devices) != 1:
            return "every device"
        return gpu_runtime.device_name(self.trace.tracks[self.trace.track[devices[0][0]]].process)

    def name(self, event: int) -> str:
        return event_name(self.trace, event)

    def option(self, ours: str, theirs: str) -> str:
        """The argument of `record()` where that made the recording, or else the profiler's."""
        return (
            ours
            if any(name == recorders.RECORDING for _, name in self.trace.properties)
            else theirs
        )

    @property
    def stacks_option(self) -> str:
        theirs = {"torch": "with_stack=True", "": "Python stacks"}
        return self.option("stacks=True", theirs.get(self.framework, "python_tracer_level=1"))

    @property
    def to_name_the_line(self) -> str:
        """A sentence to append on how to record Python, or "" if it is recorded."""
        if self.execution.python.functions:
            return ""
        if nvtx.RECORDED_BY_NSIGHT in self.trace.properties.values():
            return " Put NVTX ranges around the parts of the loop to name them."
        return f" Record with {self.stacks_option} to name the line."

    @property
    def graph_breaks(self) -> str:
        matches = map(pytorch.COMPILED_REGION.match, self.trace.names)
        if (regions := len({match[1] for match in matches if match})) < 2:
            return ""
        return (
            f" torch.compile made {regions} separate graphs; if you compiled fewer functions than "
            "that, these are graph breaks, and fullgraph=True shows where."
        )


def in_code(source: Source) -> str:
    if source.function.startswith("<"):
        return f" at {source.place}"
    return f" in {source.function} ({source.place})" if source.file else ""


def calling(trace: Trace, calls: LibraryCalls) -> str:
    """As in ", calling DataFrame.iloc", or "" if no one function takes much of the time."""
    return f", calling {event_name(trace, event)}" if (event := calls.main(trace)) >= 0 else ""


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def how_often(recurrence: Recurrence) -> str:
    """As in "every 5th step" or "3 of 12 steps"."""
    if recurrence.period:
        return f"every {ordinal(recurrence.period)} step"
    count = len(recurrence.struck)
    return f"{'one' if count == 1 else f'{count:,}'} of {len(recurrence.by_step_ps):,} steps"


def event_name(trace: Trace, event: int) -> str:
    name = trace.names[trace.name[event]]
    if trace.categories[trace.category[event]] in NAMES.python_calls:
        return shorten(python.parse(name).name, 60)
    if trace.categories[trace.category[event]] == recorders.CALLEE:
        package, _, function = name.partition(": ")
        return shorten(function if "." in function else f"{package}.{function}", 60)
    if pytorch.DATA_LOADER(name):
        return "the DataLoader"
    return shorten(name.removeprefix(pytorch.NODE_PREFIX).partition(" = ")[0].lstrip("%"), 60)
