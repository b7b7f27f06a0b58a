"""Events sorted by what kind of work they are. Each array holds ascending event ids."""

from __future__ import annotations

from functools import cached_property

from ..frameworks import vocabulary as words
from ..hlo.profile import Modules
from ..trace.arrays import Array, union
from ..trace.model import Trace, Track


def is_thread(track: Track) -> bool:
    return track.kind == "thread"


class Activity:
    def __init__(self, trace: Trace, modules: Modules) -> None:
        self.trace, self._modules = trace, modules

    @cached_property
    def device_work(self) -> Array:
        """Kernels, copies and a TPU's innermost ops. A loop's op only stands for its body."""
        trace = self.trace
        ops = trace.in_category(words.DEVICE_OPS)
        gpus = {(track.host, track.process) for track in trace.tracks if track.kind == "stream"}
        repeats_kernels = trace.is_on(ops, lambda track: (track.host, track.process) in gpus)
        is_outer = trace.self_ps[ops] < trace.duration_ps[ops] // 2
        return union(trace.in_category(words.GPU_WORK), ops[~repeats_kernels & ~is_outer])

    @cached_property
    def host_ops(self) -> Array:
        trace = self.trace
        ids = trace.in_category(words.XLA_HOST_OPS | words.TORCH_OPS | words.ONNX_OPS)
        return ids[~trace.is_named(ids, words.ANNOTATION_NAME.match)]

    @cached_property
    def host_work(self) -> Array:
        """The model's own ops on the CPU: those of the input pipeline's threads are left out."""
        trace, compiled = self.trace, self._modules.events.event
        ids = self.host_ops
        if len(compiled):
            ids = union(ids, compiled[trace.is_on(compiled, is_thread)])
        is_input = trace.is_on(ids, lambda track: track.name.startswith(words.INPUT_THREAD))
        return ids[~is_input]

    def split(self, ids: Array) -> dict[str, Array]:
        """Work, by the part of a step that it counts towards."""
        trace = self.trace
        is_collective = trace.is_named(ids, words.COLLECTIVE.match)
        is_input = trace.is_named(ids, words.DEVICE_INPUT.match)
        is_copy = trace.category_mask(words.GPU_WORK - words.KERNELS)[trace.category[ids]]
        is_copy |= trace.is_named(ids, words.DEVICE_COPY.match)
        return {
            "compute": ids[~(is_collective | is_copy | is_input)],
            "collective": ids[is_collective],
            "copy": ids[is_copy],
            "input": ids[is_input],
        }

    @cached_property
    def on_device(self) -> dict[str, Array]:
        return self.split(self.device_work)

    @cached_property
    def on_cpu(self) -> dict[str, Array]:
        return self.split(self.host_work)

    @cached_property
    def syncs(self) -> Array:
        return self.trace.named(words.SYNC_CALL.match)

    @cached_property
    def compilations(self) -> Array:
        return self.trace.named(words.COMPILATION.match)
