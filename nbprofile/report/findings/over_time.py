"""Pauses, and how a job changes as it runs, in words."""

from __future__ import annotations

from ...attribution.over_time.stalls import Stall
from ...attribution.recurrence import Recurrence
from ...findings.claim import Finding
from ...findings.rules.over_time.contention import HeldGil, NoCore, TooManyThreads
from ...findings.rules.over_time.garbage_collection import Collections
from ...findings.rules.over_time.growth import Growth
from ...trace.frames import us
from ...units import agreeing, counted, duration, size
from ..advice import Advice
from ..cures import CURES
from .phrases import Phrases, Told, capitalised, how_often, in_code

# A process's memory varies by this much with no leak.
_NOTABLE_BYTES = 20e6


def _stalls(recurrence: Recurrence) -> str:
    stall = agreeing(1 if recurrence.period else len(recurrence.struck), "stalls", "stall")
    return f"{capitalised(how_often(recurrence))} {stall} for {duration(us(recurrence.each_ps))}"


def _calling(callee: str) -> str:
    package, _, name = callee.partition(": ")
    return f", calling {name if '.' in name else f'{package}.{name}'}" if callee else ""


def _cores(cores: float) -> str:
    return f"{cores:g} {agreeing(1 if cores == 1 else 2, 'core')}"


def stall(words: Phrases, finding: Finding[Stall]) -> Told:
    found = finding.claim.evidence
    title = (
        f"{_stalls(found.recurrence)}{in_code(found.source)}{_calling(found.callee)}: "
        f"{words.of_time(finding.host, finding.share)}."
    )
    cure = next((each for each in CURES if each.calls(found.callee)), None)
    text = "The other steps do not do this. Do it less often, or in another thread or process."
    advice = cure.advice(words.trace) if cure else Advice(text)
    if found.is_wait:
        advice = Advice(
            "This line only waits for the device or for other ranks, so it is they that are slow "
            "in these steps. Load all ranks' files, or trace such a step with skip and steps."
        )
    if finding.claim.sight.event < 0:
        advice = advice.before("No traced step has it: the figures are from run.history.")
    return Told(title, advice)


def collections(words: Phrases, finding: Finding[Collections]) -> Told:
    (are_explicit, recurrence), source = finding.claim.evidence, finding.claim.source
    opening = f"Each step spends {duration(us(recurrence.each_ps))}"
    if words.execution.host_steps[finding.host].is_whole_run and len(recurrence.by_step_ps) == 1:
        opening = f"The job spends {duration(us(recurrence.each_ps))}"
    elif recurrence.is_occasional:
        opening = _stalls(recurrence)
    share = words.of_time(finding.host, finding.share)
    if finding.is_one_off:
        return Told(
            f"Python's garbage collector takes {duration(us(recurrence.by_step_ps.sum()))}, "
            f"nearly all in one collection{in_code(source)}: {share}.",
            Advice("One collection does not tell how often they come. Record more steps."),
        )
    if are_explicit:
        text = (
            "gc.collect() walks every object of the process, and frees nothing that is not in a "
            "cycle. Take it out of the loop, or freeze what lasts once the model is built."
        )
        return Told(
            f"{opening} in gc.collect(){in_code(source)}: {share}.", Advice(text, "gc.freeze()")
        )
    where = f", mostly set off{in_code(source)}" if source.file else ""
    text = (
        "Python collects when many new lists, tuples or objects stay alive, and a full collection "
        "walks every object of the process. Keep such data in arrays. Or freeze what lasts once it "
        "is loaded and collect less often, or call gc.disable() and collect between epochs."
    )
    code = "gc.freeze(); gc.set_threshold(200_000, 50, 100)"
    return Told(f"{opening} in Python's garbage collector{where}: {share}.", Advice(text, code))


def held_gil(words: Phrases, finding: Finding[HeldGil]) -> Told:
    (thread, callee), source = finding.claim.evidence, finding.claim.source
    who = f"the thread {thread}" if thread else "another thread"
    title = (
        f"The loop waits for the GIL for {words.of_time(finding.host, finding.share)}, while {who} "
        f"holds it{in_code(source)}{_calling(callee)}."
    )
    text = (
        "Only one thread runs Python at a time, and after each op the loop waits up to 5 ms to get "
        "the GIL back. If that thread polls, let it block on an Event or a Queue. If it computes, "
        "move it to a process."
    )
    return Told(title, Advice(text), "without these waits")


def no_core(words: Phrases, finding: Finding[NoCore]) -> Told:
    cores, is_throttled, has_workers, since = finding.claim.evidence
    why = "its container is throttled" if is_throttled else "other work has the cores"
    title = (
        f"The loop waits for a core for {words.of_time(finding.host, finding.share)}"
        f"{f', from step {since:,} on' if since >= 0 else ''}: {why}."
    )
    its = f"its {_cores(cores)}" if cores else "its cores"
    text = "No line of the job is at fault. See what else runs on the machine, with top or ps."
    if is_throttled:
        text = (
            f"The job uses more than the quota of {its}. Raise the container's CPU limit, or use "
            "fewer threads and workers."
        )
    elif has_workers:
        text += f" The loader's workers compete for {its} too, so try a lower num_workers."
    return Told(title, Advice(text), "with a core of its own")


def too_many_threads(words: Phrases, finding: Finding[TooManyThreads]) -> Told:
    threads, cores = finding.claim.evidence
    title = (
        f"{counted(threads, 'thread')} take turns on {_cores(cores)}, which wastes an estimated "
        f"{words.of_time(finding.host, finding.share)}."
    )
    count = max(int(cores), 1)
    advice = words.advice(
        "A parallel op ends only when each of its threads has had a core. Libraries count the "
        "machine's cores, not a container's or a job's share of them. Start the job with "
        f"OMP_NUM_THREADS={count}, or set the library's own limit.",
        f"torch.set_num_threads({count})",
        tensorflow=f"tf.config.threading.set_intra_op_parallelism_threads({count})",
    )
    return Told(title, advice, "with no more threads than cores")


def growth(words: Phrases, finding: Finding[Growth]) -> Told:
    found, source = finding.claim.evidence, finding.claim.source
    what, unit = ("The loop's rounds", "round") if found.are_visits else ("Steps", "step")
    title = (
        f"{what} get slower{words.on_host(finding.host)}, from {duration(us(found.first_ps))} to "
        f"{duration(us(found.last_ps))} over {counted(found.steps, unit)}"
    )
    title += f", mostly{in_code(source)}{_calling(found.callee)}." if source.file else "."
    if found.added_bytes > _NOTABLE_BYTES:
        title += f" Memory grows with them, by {size(found.added_bytes)}."
    more = f"Each step runs {counted(round(found.ops_each_step), 'more op')} than the one before."
    if found.is_backward:
        advice = words.advice(
            "The backward pass goes back through earlier steps, so a tensor that is carried from "
            "step to step still has its graph. Call detach() on it, and drop retain_graph=True.",
            "state = state.detach()",
        )
    elif found.ops_each_step:
        advice = Advice(
            "Something is added in each step and never removed: a hook or a callback that is "
            "registered in the loop, or a list that is gone through whole. Register it once, or "
            "keep its handle and call remove()."
        )
    else:
        advice = Advice(
            "Usually a history piles up, and each step copies or goes through all of it. Keep a "
            "running total or a window of fixed length, or gather the parts in a list and join "
            "them once. If the batches themselves grow, nothing is wrong."
        )
    return Told(title, advice.after(more if found.ops_each_step else ""), "if they did not grow")
