"""Tracing, compiling and tuning, once or again and again."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import numpy as np

from ...advice import Advice
from ...analysis import source_code
from ...analysis.analyses import Analyses
from ...analysis.source_code import Source
from ...execution import changes
from ...execution.replay import Change, speedup
from ...frameworks import jax, pytorch, tensorflow
from ...trace.arrays import Array
from ...trace.frames import us
from ...units import duration, percent
from .. import phrases
from ..finding import Finding

_NOTABLE_SHARE = 0.05


def find(analyses: Analyses, host: int) -> Iterator[Finding]:
    execution, trace = analyses.execution, analyses.trace
    ids, steps = trace.on_host(execution.work.compilations, host), execution.host_steps[host]
    if not len(ids):
        return
    compiling = execution.compiling(host)
    took_ps = compiling.within(steps.marks.start_ps, steps.marks.end_ps)
    count, took = np.count_nonzero(took_ps), duration(us(compiling.total_ps))
    event = phrases.longest(analyses, host, ids)
    name, source = _function(analyses, host, ids, event)
    is_tuning = event in execution.work.benchmarks
    if count > 1 and took_ps[~steps.is_warmup].any():
        share = min(took_ps.sum() / max(steps.duration_ps.sum(), 1), 1.0)
        what = (
            "cuDNN benchmarks new shapes"
            if is_tuning
            else f"{name or 'The model'} is compiled again"
        )
        title = (
            f"{what}{f' ({source.place})' * bool(source.file)} in {count} of "
            f"{len(took_ps)} steps, for {took}: {phrases.of_time(analyses, host, share)}."
        )
        yield Finding(
            "compilation",
            host,
            title,
            _again(analyses, is_tuning),
            share,
            event,
            ids,
            speedup=_speedup(analyses, host, took_ps > 0),
            source=source,
        )
    elif (share := min(compiling.total_ps / max(trace.span_ps, 1), 1)) > _NOTABLE_SHARE:
        what = "cuDNN's benchmarking" if is_tuning else f"Compiling {name}".strip()
        where = phrases.on_host(analyses, host)
        title = f"{what} takes {took}{where}, once: {percent(share)} of the profile."
        advice = phrases.advice(
            analyses,
            "It does not slow later steps. Run a step before recording, and keep compiled programs "
            "from one run to the next." + graph_breaks(analyses),
            'os.environ["TORCHINDUCTOR_CACHE_DIR"] = path',
            'jax.config.update("jax_compilation_cache_dir", path)',
            'os.environ["TF_XLA_FLAGS"] = f"--tf_xla_persistent_cache_directory={path}"',
        )
        yield Finding(
            "compilation",
            host,
            title,
            advice,
            share,
            event,
            ids,
            least_speedup=0,
            source=source,
            key="once",
            is_one_off=True,
        )


def _speedup(analyses: Analyses, host: int, compiles: Array) -> float:
    """Over all steps: where compiling comes again, a first step that compiles is no warm-up."""
    execution = analyses.execution
    cure = changes.of_loop(execution.graph, host, execution.compiling(host))
    before_ps, after_ps = (
        execution.replay.step_times(each, unprofiled=True)[host] for each in (Change(), cure)
    )
    # A new program's first run is slow too, which the steps that reuse one do not pay.
    if not compiles.all():
        after_ps = np.where(
            compiles, np.minimum(after_ps, np.median(after_ps[~compiles])), after_ps
        )
    return max(float(speedup(before_ps.sum(), after_ps.sum())), 1.0)


def _function(analyses: Analyses, host: int, ids: Array, event: int) -> tuple[str, Source]:
    """The function that takes longest to compile, and its place or else its caller's."""
    trace, python = analyses.trace, analyses.execution.python
    took_ps: Counter[str] = Counter()
    for name, ps in zip(trace.name[ids].tolist(), trace.duration_ps[ids].tolist(), strict=True):
        if (call := jax.CALL.match(trace.names[name])) and call[1]:
            took_ps[call[1]] += ps
    name = max(took_ps, key=took_ps.__getitem__, default="")
    # Tracing runs the function, so it is among the calls inside.
    users = trace.on_host(python.users, host)
    traced = trace.outermost(users[trace.ancestor(users, ids) >= 0])
    functions = [python.functions[each] for each in np.unique(python.function_of(traced))]
    if function := next((each for each in functions if each.name == name or not name), None):
        return function.name, source_code.locate(function)
    calls = trace.on_host(trace.named(tensorflow.FUNCTION_CALL.match), host)
    calls = trace.in_time_order(
        calls[trace.end_ps(calls) >= trace.start_ps[event] + trace.duration_ps[event]]
    )
    if (
        not name
        and len(calls)
        and (call := tensorflow.FUNCTION_CALL.match(trace.names[trace.name[calls[0]]]))
    ):
        name = call[1]
    return name, analyses.source(event, source_code.calls(name))


def _again(analyses: Analyses, is_tuning: bool) -> Advice:
    if is_tuning:
        return phrases.advice(
            analyses,
            "With cudnn.benchmark on, each new input shape has every algorithm timed. Pad batches "
            "to a few fixed shapes, or turn it off.",
            "torch.backends.cudnn.benchmark = False",
        )
    return phrases.advice(
        analyses,
        "Each new shape, dtype or Python value makes a new program. Pad batches to a few fixed "
        "shapes, pass changing numbers as arrays, and wrap each function only once."
        + graph_breaks(analyses),
        "torch._logging.set_logs(recompiles=True)  # says what changed",
        'jax.config.update("jax_explain_cache_misses", True)  # says what changed',
        "step = tf.function(step, reduce_retracing=True)",
    )


def graph_breaks(analyses: Analyses) -> str:
    matches = map(pytorch.COMPILED_REGION.match, analyses.trace.names)
    if (regions := len({match[1] for match in matches if match})) < 2:
        return ""
    return (
        f" torch.compile made {regions} separate graphs; if you compiled fewer functions than "
        "that, these are graph breaks, and fullgraph=True shows where."
    )
