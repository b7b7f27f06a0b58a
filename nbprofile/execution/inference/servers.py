"""The passes that vLLM, SGLang or the user's own ranges mark."""

from __future__ import annotations

import numpy as np

from ...frameworks import NAMES
from ...frameworks.hardware import gpu_runtime
from ...frameworks.inference import serving
from ...frameworks.inference.serving import Engine, Phase
from ...trace.arrays import Array, appended, codes, first_rows, ints, max_by, union
from ...trace.intervals import Intervals
from ...trace.model import Trace
from ..threads import Threads
from ..work import Work
from .passes import Passes


def marked_passes(work: Work, threads: Threads, engine: Engine, host: int) -> Passes | None:
    trace = work.trace
    ids = threads.named(engine.step, host)
    ids = trace.outermost(ids[trace.is_in(ids, NAMES.annotations + NAMES.python_calls)])
    if not len(ids):
        return None
    track = np.bincount(trace.track[ids]).argmax()
    ids = ids[trace.track[ids] == track]
    phase, tokens = _stated(trace, ids)
    # An engine with no requests goes on marking steps.
    starts = union(work.launch_sources(host), work.host_ops, threads.named(NAMES.dispatch, host))
    starts = starts[trace.track[starts] == track]
    starts_work = np.diff(starts.searchsorted(ids), append=len(starts)) > 0
    is_busy = np.where(tokens < 0, starts_work | ~starts_work.any(), tokens > 0)
    end_ps = _ends(work, threads, host, ids, is_busy & (phase != Phase.prefill))
    ids, phase, tokens, end_ps = (each[is_busy] for each in (ids, phase, tokens, end_ps))
    prefills, decodes = (np.count_nonzero(phase == each) for each in (Phase.prefill, Phase.decode))
    # Images are decoded too, and one range around all decoding is no token.
    if not len(ids) or not (engine.name or 0 < prefills < decodes):
        return None
    start_ps = trace.start_ps[ids]
    asked_ps = None if engine.name else start_ps
    return Passes(engine.name, ids, start_ps, end_ps, phase, tokens, asked_ps)


def _stated(trace: Trace, ids: Array) -> tuple[Array, Array]:
    """By each step's own name or, if that says nothing, by the names of the events inside."""
    phase, tokens = _named(trace, ids)
    if phase.any() or not tokens.all():
        return phase, tokens
    inner = trace.events_of(trace.track[ids[:1]])
    inner = inner[trace.is_named(inner, lambda name: serving.stated(name).phase)]
    step = Intervals(trace.start_ps[ids], trace.end_ps(ids)).at(trace.start_ps[inner])
    inner_phase, inner_tokens = _named(trace, inner[step >= 0])
    step = step[step >= 0]
    return max_by(step, inner_phase, len(ids), 0), max_by(step, inner_tokens, len(ids), -1)


def _named(trace: Trace, ids: Array) -> tuple[Array, Array]:
    name = codes(trace.name[ids])
    said = [serving.stated(trace.names[each]) for each in trace.name[ids[first_rows(name)]]]
    phase, tokens = ints(said).reshape(-1, 2)[name].T
    return phase, tokens


def _ends(work: Work, threads: Threads, host: int, ids: Array, follows_on: Array) -> Array:
    """Sampling and scheduling follow a step's mark, so it lasts until the next step begins.

    But before a prefill the engine may have had nothing to do. There, a step ends with its last
    launch or wait.
    """
    trace = work.trace
    start_ps, end_ps = trace.start_ps[ids], trace.end_ps(ids)
    calls = union(
        work.launch_sources(host),
        trace.on_host(work.host_ops, host),
        threads.named(gpu_runtime.SYNC, host),
    )
    calls = calls[trace.track[calls] == trace.track[ids[0]]]
    calls = calls[trace.ancestor(calls, trace.on_host(work.thread_collectives, host)) < 0]
    calls = calls[~trace.is_named(calls, NAMES.collective_op + gpu_runtime.DEVICE_SYNC)]
    step = np.searchsorted(start_ps, trace.start_ps[calls], "right") - 1
    busy_ps = np.maximum(
        end_ps, max_by(step[step >= 0], trace.end_ps(calls[step >= 0]), len(ids), 0)
    )
    next_ps, window = appended(start_ps[1:], trace.span_ps), trace.window_at(host, start_ps)
    goes_on = appended(follows_on[1:] & (window[1:] == window[:-1]), False)
    return np.where(goes_on, next_ps, np.minimum(busy_ps, next_ps))
