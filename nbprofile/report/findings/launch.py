"""Ops that take longer to start than to run, in words."""

from __future__ import annotations

from ...findings.claim import Finding
from ...findings.rules.launch import Launches, TinyOps, Why
from ...trace.frames import us
from ...units import counted, duration
from ..advice import Advice
from .phrases import Phrases, Told, in_code

VECTORISE = (
    "A loop in Python runs the same few ops again and again. Vectorise it: give each op all "
    "samples or classes at once."
)
_OVER_TIME = "A loop over time steps needs a fused layer, such as nn.GRU, or a compiler."
_GAINS: dict[Why, str] = {
    "eager": "as one compiled function",
    "loop": "if it were vectorised",
    "small_batch": "with a large batch",
    "layers": "if launching took no time",
}


def _advice(words: Phrases, why: Why) -> Advice:
    if why == "eager":
        return words.advice(
            "These ops are dispatched from Python one by one. Compile the whole step, the "
            "optimizer's update too.",
            jax="train_step = jax.jit(train_step)",
            tensorflow="train_step = tf.function(train_step)",
        )
    if why == "loop":
        return Advice(f"{VECTORISE} {_OVER_TIME}")
    if why == "small_batch":
        return words.advice(
            "Each op does too little to hide the cost of its call. Give the model a larger batch.",
            "outputs = model(torch.stack(samples))",
        )
    return Advice(
        "Each op does too little to hide the cost of its call. Use larger batches, or compile "
        "the model. If a loop runs it on one sample or time step at a time, vectorise that."
    )


def tiny_ops(words: Phrases, finding: Finding[TinyOps]) -> Told:
    (calls, usual_ps, why), steps = finding.claim.evidence, words.execution.host_steps[finding.host]
    each = ""
    if not steps.is_whole_run:
        calls, each = round(calls / len(steps.steady)), " a step"
    title = (
        f"Starting {counted(calls, 'op')}{each} of about {duration(us(usual_ps))}"
        f"{in_code(finding.claim.source)} costs more than their computing: "
        f"{words.of_time(finding.host, finding.share)}."
    )
    return Told(title, _advice(words, why), _GAINS[why])


def launching(words: Phrases, finding: Finding[Launches]) -> Told:
    found, host = finding.claim.evidence, finding.host
    device, waited = words.device(host), words.of_time(host, finding.share)
    gain = _GAINS["eager" if found.why == "eager" else "layers"]
    if not found.are_many:
        advice = words.advice(
            "Each call does too little to hide its own cost. Use larger batches.",
            jax="jax.lax.scan(step, state, several_batches)",
            tensorflow="model.compile(..., steps_per_execution=32)",
        )
        return Told(f"The host's ops keep {device} waiting for {waited}.", advice, gain)
    title = (
        f"Launch-bound: {device} waits {waited} for the host to launch "
        f"{counted(found.kernels, 'kernel')} of about {duration(us(found.usual_ps))}."
    )
    if found.why in ("eager", "small_batch"):
        return Told(title, _advice(words, found.why), gain)
    advice = words.advice(
        "Launching these kernels takes longer than running them. Compile the whole step, replay it "
        "as a CUDA graph, or use larger batches." + words.graph_breaks,
        'model = torch.compile(model, mode="reduce-overhead")',
        "train_step = jax.jit(train_step)",
        "model.compile(..., jit_compile=True)",
    )
    if found.why == "loop":
        advice = advice.after(_advice(words, "loop").text)
    return Told(title, advice, gain)
