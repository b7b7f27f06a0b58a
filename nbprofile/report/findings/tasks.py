"""What a loop does on the side, and what to do about it."""

from __future__ import annotations

import numpy as np

from ...findings.claim import Finding
from ...findings.tasks import Task
from ...frameworks.inference.serving import Phase
from ...trace.frames import us
from ...units import agreeing, counted, duration, listed, percent
from .. import cures
from ..advice import Advice
from .launch import VECTORISE
from .phrases import Phrases, Told, calling, capitalised, how_often, in_code

_NOTABLE_SHARE = 0.2
_NO_CURE = "The model does not run meanwhile. No cure is known for this call."
_OWN_CODE = (
    "This is your code's own work, and the model does not run meanwhile. If it gives the same "
    "result each time, compute that once. If it goes through items one by one, vectorise it."
)
_UPDATE = (
    "The optimizer runs on the CPU. Keep its parameters and state on the device if they fit, or "
    "use fused=True, or accumulate gradients to update less often."
)
_BY_MAKE = {
    "python": _NO_CURE,
    "evaluation": "Nothing is learnt from this computing. If it is validation, run it less often, "
    "on fewer or larger batches, or in another process on saved weights.",
    "cpu_ops": "These tensors are in the host's memory. Move them to the device first, or do this "
    "in a loader's workers.",
    "slow_calls": "That is far longer than a launch takes. A library may plan a kernel for each "
    "new shape, so pad batches to a few fixed ones, and make streams, handles and pinned buffers "
    "only once.",
    "unrecorded": "The profile does not show why: the loop may run Python here, or wait for a file "
    "or another process.",
}


def tell(words: Phrases, finding: Finding[Task]) -> Told:
    task, steps = finding.claim.evidence, words.execution.host_steps[finding.host]
    recurrence = finding.claim.recurrence or task.recurrence
    took = duration(us(recurrence.each_ps))
    if steps.is_whole_run:
        opening = f"The host spends {took}"
    elif (steps.phase[steps.is_counted][task.recurrence.struck] == Phase.prefill).all():
        stretches = task.task.stretches
        is_between = 2 * (stretches & steps.between_calls).total_ps > stretches.total_ps
        when = "Between one call and the next" if is_between else "Before a first token"
        opening = f"{when}, the host spends {took}"
    elif recurrence.is_occasional:
        stall = agreeing(1 if recurrence.period else len(recurrence.struck), "stalls", "stall")
        opening = f"{capitalised(how_often(recurrence))} {stall} for {took}"
    else:
        opening = f"{'Each step' if len(steps.start_ps) > 1 else 'The only step'} spends {took}"
    # Beside a device, queued work may hide a part of that time.
    cost = ", which costs" if words.execution.work.has_device(finding.host) else ":"
    title = f"{opening} {where(words, task)}{cost} {words.of_time(finding.host, finding.share)}."
    return Told(title, advice(words, task))


def where(words: Phrases, task: Task) -> str:
    """As in "in write_logs (train.py:9)"."""
    made_of, source, outer = task.task.made_of, task.source, task.outer
    name = words.name(task.sight.event)
    if made_of in ("cpu_ops", "slow_calls"):
        if others := len(np.unique(words.trace.name[task.task.calls])) - 1:
            name += f" and {counted(others, 'other op')}"
        return f"{'on the CPU in' if made_of == 'cpu_ops' else 'inside'} {name}{in_code(source)}"
    if made_of == "evaluation" and (task.is_line or not len(task.task.calls)):
        return f"running the model without training it{in_code(source)}"
    if task.is_line:
        under = (
            f", under {outer.file}:{outer.line}" if outer and outer.name != source.function else ""
        )
        return f"{in_code(source).strip()}{calling(words.trace, task.library_calls)}{under}"
    if not len(task.task.calls):
        if source.file:
            return f"in the code of {source.function} itself ({source.place})"
        inside = f" in {words.name(task.span)}" if task.span >= 0 else ""
        return f"where nothing was recorded{inside}{_between(words, *task.neighbours)}"
    if outer is None:
        return f"in {name}"
    if task.is_users:
        under = "" if outer.name == source.function else f", under {outer.name}"
        return f"{in_code(source).strip()}{under}"
    if source.file:
        return f"in {outer.name}, called from {source.function} ({source.place})"
    return f"in {outer.name} ({outer.file})" if outer.file else f"in {outer.name}"


def _between(words: Phrases, before: int, after: int) -> str:
    sides = {"after": before, "before": after}
    names = {side: words.name(event) for side, event in sides.items() if event >= 0}
    if len(names) == 2 and names["after"] == names["before"]:
        return f", between two calls of {names['after']}"
    return f", {listed([f'{side} {name}' for side, name in names.items()])}" if names else ""


def advice(words: Phrases, task: Task) -> Advice:
    made_of, stretches = task.task.made_of, task.task.stretches
    text, code = _UPDATE if task.is_update else _BY_MAKE[made_of], ""
    if made_of != "evaluation":
        if cure := cures.fitting(words.trace, task.library_calls):
            text, code, _ = cure.advice(words.trace)
        elif task.repeats_ops:
            text = VECTORISE
        elif task.is_users:
            text = _NO_CURE if task.library_calls.main(words.trace) >= 0 else _OWN_CODE
    if (
        made_of in ("unrecorded", "slow_calls")
        and 2 * stretches.length_ps.max() > stretches.total_ps
    ):
        text += " It was seen once, so it may not recur: record more steps to tell."
    if (share := task.task.collecting.total_ps / max(stretches.total_ps, 1)) > _NOTABLE_SHARE:
        text += (
            f" {percent(share)} of this time is Python's garbage collector, which the objects made "
            "here set off: gc.freeze() after set-up and a higher gc.set_threshold() lessen that."
        )
    return Advice(text + words.to_name_the_line, code)
