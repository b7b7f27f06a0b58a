"""Each kernel, copy, collective and CPU op: what kind of work it is, and what launched it."""

from __future__ import annotations

from enum import IntEnum
from functools import cached_property

import numpy as np

from ..frameworks import GPU_WORK, NAMES, jax, pytorch, tensorflow, xla
from ..frameworks.hardware import gpu_runtime
from ..frameworks.ops.op_names import scope_of
from ..hlo.events import device_ops
from ..hlo.profile import Modules
from ..trace.arrays import (
    Array,
    appended,
    codes,
    excluding,
    first_rows,
    groups,
    is_among,
    joined,
    position,
    union,
)
from ..trace.intervals import Intervals
from ..trace.model import PS_PER_US, Links, Trace
from . import links
from .programs import Programs

# Dispatching an op takes microseconds, so one that is this long by itself is computing.
COMPUTING_PS = 500 * PS_PER_US
# A pause of the whole thread may fall into a read by chance, but not for this share of a run.
_WAITING_READ_PS, _WAITING_READS_SHARE = 1000 * PS_PER_US, 0.1


class Kind(IntEnum):
    """Named as the parts of a step that they count towards."""

    compute = 0
    collective = 1
    copy = 2
    input = 3


class Work:
    """Arrays of events hold ascending ids. A track is a stream, and its process a device."""

    def __init__(self, trace: Trace, modules: Modules) -> None:
        self.trace, self.modules = trace, modules
        self._busy: dict[int, Intervals] = {}

    @cached_property
    def on_devices(self) -> Array:
        """Kernels, copies and a TPU's innermost ops. A loop's op only stands for its body."""
        trace = self.trace
        ops = device_ops(trace)
        ops = ops[trace.self_ps[ops] >= trace.duration_ps[ops] // 2]
        queued = trace.in_category([*GPU_WORK, *NAMES.communication])
        queued = queued[~trace.is_thread[trace.track[queued]] | trace.is_in(queued, GPU_WORK)]
        return union(queued[~trace.is_named(queued, NAMES.device_wait)], ops)

    @cached_property
    def host_ops(self) -> Array:
        """Every framework op that a thread ran."""
        ids = self.trace.in_category(NAMES.host_ops)
        return ids[~self.trace.is_named(ids, NAMES.not_an_op)]

    @cached_property
    def on_cpu(self) -> Array:
        """The model's own ops, and communication that threads do themselves.

        Left out are the ops of an input pipeline's threads, and those that a compiler tries out.
        """
        trace = self.trace
        ids = union(
            self.host_ops,
            trace.on_threads(self.modules.events.event),
            self.thread_collectives,
        )
        ids = ids[~trace.is_on(ids, lambda track: NAMES.input_thread(track.name))]
        if len(self.compilations):
            ids = ids[trace.ancestor(ids, self.compilations) < 0]
            ids = excluding(ids, self.compilations)
        return ids

    @cached_property
    def thread_collectives(self) -> Array:
        trace = self.trace
        stated = trace.in_category(NAMES.communication)
        return trace.on_threads(union(trace.named(NAMES.host_collective), stated))

    @cached_property
    def compilations(self) -> Array:
        """The outermost events in which a program is traced, compiled or tuned."""
        trace = self.trace
        ids = self._without_pipeline_tracing(trace.on_threads(trace.named(NAMES.compilation)))
        if len(ids):
            # A jitted call that compiles spends the rest of its time on tracing and lowering.
            ids = union(ids, trace.ancestor(ids, trace.outermost(trace.named(jax.CALL.match))))
        ids = union(ids, self.benchmarks)
        return trace.outermost(ids[ids >= 0])

    def _without_pipeline_tracing(self, ids: Array) -> Array:
        """Building a tf.data pipeline traces its functions, which compiles nothing of the model's.

        Tracing counts where a function that has not run before comes next, and no pipeline.
        """
        trace = self.trace
        tracing = ids[trace.is_named(ids, tensorflow.TRACING)]
        if not len(tracing):
            return ids
        builds, known = trace.named(tensorflow.BUILDS_PIPELINE), []
        runs = union(trace.named(tensorflow.FUNCTION_CALL.match), builds)
        for host, at in groups(trace.host_of(tracing)):
            own = trace.in_time_order(trace.on_host(runs, host))
            is_new = np.zeros(len(own) + 1, bool)
            is_new[first_rows(codes(trace.name[own]))] = is_new[-1] = True
            is_new[:-1] &= ~is_among(own, builds)
            following = np.searchsorted(trace.start_ps[own], trace.end_ps(tracing[at]))
            known.append(tracing[at][~is_new[following]])
        return excluding(ids, joined(known))

    @cached_property
    def benchmarks(self) -> Array:
        """Convolutions in which cuDNN timed its algorithms on a new shape."""
        trace = self.trace
        syncs = trace.named(gpu_runtime.EVENT_SYNC)
        if not len(syncs):
            return syncs
        around = np.unique(trace.ancestor(syncs, trace.named(pytorch.CUDNN_CONVOLUTION)))
        return around[around >= 0]

    @cached_property
    def launches(self) -> Links:
        return links.launch_links(self.trace)

    @cached_property
    def launch_calls(self) -> Array:
        return links.launch_calls(self.trace)

    @cached_property
    def programs(self) -> list[Programs]:
        """By host: the compiled programs that ran on its CPU, where it has no other device."""
        trace = self.trace
        launches = trace.outermost(trace.on_threads(trace.named(NAMES.program_launch)))
        ends, found = trace.on_threads(trace.named(NAMES.program_end)), []
        for host in range(len(trace.hosts)):
            own = trace.on_host(ends, host)
            # Other devices' programs are launched under the same names, and end unmarked.
            is_known = len(own) and self.computes_on_cpu(host)
            launched = trace.on_host(launches, host) if is_known else own[:0]
            found.append(Programs.matched(trace, launched, own))
        return found

    def launch_sources(self, host: int) -> Array:
        """The calls that a host's work is linked to."""
        launch = union(self.launch[self.trace.on_host(self.on_devices, host)])
        return launch[launch >= 0]

    def lost_launches(self, host: int) -> int:
        """How many of a host's launches have no kernel."""
        trace = self.trace
        calls = trace.on_host(self.launch_calls, host)
        inner = self.launch_sources(host)
        is_linked = is_among(calls, union(inner, trace.ancestor(inner, calls)))
        if is_linked.any():
            return int((~is_linked).sum())
        # Without ids to link them by, only the counts can be compared.
        return max(len(calls) - len(trace.on_host(self.on_devices, host)), 0)

    def lacks_kernels(self, host: int) -> bool:
        """Whether enough are missing to make a device look idle. Stopping always loses a few."""
        return self.lost_launches(host) > 0.05 * len(self.trace.on_host(self.launch_calls, host))

    @cached_property
    def launch(self) -> Array:
        """By event id: the call that launched it, or -1. A TPU's op has its module's."""
        trace = self.trace
        launch = np.full(len(trace), -1, np.int32)
        launch[self.launches.target] = self.launches.source
        runs, work = trace.in_category(NAMES.module_runs), self.on_devices
        runs = runs[launch[runs] >= 0]
        ops = work[launch[work] < 0] if len(runs) else runs
        for device, at in groups(trace.process_of(ops)):
            own = trace.in_time_order(runs[trace.process_of(runs) == device])
            run = Intervals(trace.start_ps[own], trace.end_ps(own)).at(trace.start_ps[ops[at]])
            launch[ops[at]] = appended(launch[own], -1)[run]
        return launch

    def on_thread(self, ids: Array) -> Array:
        """For work whose launch is known that launch, and for any other event itself."""
        return np.where(self.launch[ids] >= 0, self.launch[ids], ids)

    @cached_property
    def kind(self) -> Array:
        """By event id: its `Kind`, or -1 if it is no work."""
        kind = np.full(len(self.trace), -1, np.int8)
        for ids in (self.on_devices, self.on_cpu):
            kind[ids] = self._kinds(ids)
        kind[self.thread_collectives] = Kind.collective
        return kind

    def _kinds(self, ids: Array) -> Array:
        trace = self.trace
        # Events of one name do the same, so the first of each speaks for the rest.
        alike = codes(trace.name[ids], trace.category[ids])
        first = ids[first_rows(alike)]
        kind = np.full(len(first), Kind.compute, np.int8)
        is_copy = trace.is_in(first, NAMES.copies + NAMES.fills)
        kind[is_copy | trace.is_named(first, NAMES.device_copy)] = Kind.copy
        kind[trace.is_named(first, NAMES.device_input)] = Kind.input
        kind[self._are_collectives(first)] = Kind.collective
        result: Array = kind[alike]
        return result

    def _are_collectives(self, ids: Array) -> Array:
        """By what the trace states and, where it states nothing, by name."""
        trace = self.trace
        is_kernel = trace.is_in(ids, NAMES.kernels)
        found = trace.is_named(ids, NAMES.collective_op)
        found[is_kernel] |= trace.is_named(ids[is_kernel], NAMES.collective_kernel)
        category = self._hlo_categories(ids)
        for row in np.flatnonzero(category != "").tolist():
            if not xla.OPAQUE_CATEGORY(category[row]):
                found[row] = False
            found[row] |= xla.COLLECTIVE_CATEGORY(category[row])
        on_device = ~trace.is_thread[trace.track[ids]]
        for key in filter(trace.args.may_have, NAMES.collective_keys):
            found[on_device] |= trace.arg(ids[on_device], key).texts() != ""
        result: Array = found | trace.is_in(ids, NAMES.communication)
        return result

    def _hlo_categories(self, ids: Array) -> Array:
        trace, ran = self.trace, self.modules.events
        category = np.full(len(ids), "", object)
        if trace.args.may_have(xla.HLO_CATEGORY_KEY):
            category = trace.arg(ids, xla.HLO_CATEGORY_KEY).texts()
        # Parsing a module takes time, so only those that mention a collective are asked.
        opcodes = [opcode.encode() for opcode in xla.COLLECTIVE_OPCODES]
        asked = {name for name, proto in trace.programs.items() if any(o in proto for o in opcodes)}
        at = position(ran.event, ids)
        for row in np.flatnonzero((category == "") & (at >= 0)).tolist() if asked else ():
            op = ran.op[at[row]]
            if ran.module[op] in asked:
                described = self.modules.describe(ran.module[op], ran.instruction[op])
                category[row] = described.opcode if described else ""
        return category

    def are_backward(self, ids: Array) -> Array:
        """Which ops or kernels of a compiled program belong to its backward pass."""
        trace, ran = self.trace, self.modules.events
        described = (
            self.modules.describe(*op) for op in zip(ran.module, ran.instruction, strict=True)
        )
        of_op = np.array([*(bool(e and scope_of(e.op_name)[1]) for e in described), False])
        found = of_op[appended(ran.op, -1)[position(ran.event, ids)]]
        return found | (
            trace.is_in(ids, xla.NAMES.host_ops)
            & trace.is_named(ids, lambda name: scope_of(name)[1])
        )

    def busy(self, host: int) -> Intervals:
        """When any of a host's devices has work."""
        if host not in self._busy:
            self._busy[host] = Intervals.of(self.trace, self.trace.on_host(self.on_devices, host))
        return self._busy[host]

    def has_device(self, host: int) -> bool:
        return len(self.trace.on_host(self.on_devices, host)) > 0

    @cached_property
    def unread_devices(self) -> Array:
        """Events in a process that is named like a device, of which none is understood."""
        trace = self.trace
        ids = trace.on_tracks(lambda track: gpu_runtime.DEVICE_PROCESS(track.process))
        ids = ids[~np.isin(trace.host_of(ids), trace.host_of(self.on_devices))]
        return ids[~trace.is_in(ids, NAMES.bookkeeping) & (trace.duration_ps[ids] > 0)]

    @cached_property
    def unseen_waits(self) -> Array:
        """Reads of one number that take long, again and again, on a host with no device's work.

        They wait for a device that the profiler does not trace, such as Apple's.
        """
        trace = self.trace
        ids = trace.named(pytorch.READS_NUMBER)
        ids = ids[trace.duration_ps[ids] > _WAITING_READ_PS]
        host = trace.host_of(ids)
        total_ps = np.bincount(host, trace.duration_ps[ids])
        is_habit = (np.bincount(host) > 1) & (total_ps > _WAITING_READS_SHARE * trace.span_ps)
        return ids[is_habit[host] & ~np.isin(host, trace.host_of(self.on_devices))]

    def computes_on_cpu(self, host: int) -> bool:
        signs = (self.on_devices, self.unread_devices, self.launch_calls, self.unseen_waits)
        return not any(len(self.trace.on_host(each, host)) for each in signs)

    def of_kind(self, kind: Kind, host: int) -> Array:
        """A host's work. Beside a device, the CPU's ops only hand work over, and do not count."""
        trace = self.trace
        if self.computes_on_cpu(host):
            ids = trace.on_host(self.on_cpu, host)
        else:
            ids = union(
                *(trace.on_host(each, host) for each in (self.on_devices, self.thread_collectives))
            )
        return ids[self.kind[ids] == kind]

    @cached_property
    def computing(self) -> list[Array]:
        """By host, the model's own compute: no op that only calls a program or waits for input."""
        found = []
        for host in range(len(self.trace.hosts)):
            ids = self.of_kind(Kind.compute, host)
            if self.computes_on_cpu(host):
                ids = self.modules.events.own_ops(self.trace, ids)
                ids = ids[~self.trace.is_named(ids, NAMES.input_op)]
            found.append(ids)
        return found

    def devices(self, host: int) -> list[Array]:
        """The work of each device, leaving out any that is barely used."""
        return self._devices[host]

    @cached_property
    def _devices(self) -> list[list[Array]]:
        trace, found = self.trace, []
        for host in range(len(trace.hosts)):
            work = trace.on_host(self.on_devices, host)
            each = [work[at] for _, at in groups(trace.process_of(work))]
            busy_ps = [trace.duration_ps[own].sum() for own in each]
            least_ps = 0.01 * max(busy_ps, default=0)
            found.append([own for own, ps in zip(each, busy_ps, strict=True) if ps >= least_ps])
        return found

    def seen_from(self, device: Array | None, ids: Array) -> Intervals:
        """When those of `ids` run that count for one of `devices`: its own, and the threads'."""
        trace = self.trace
        if device is not None:
            is_own = trace.process_of(ids) == trace.process_of(device[:1])[0]
            ids = ids[is_own | trace.is_thread[trace.track[ids]]]
        return Intervals.of(trace, ids)
