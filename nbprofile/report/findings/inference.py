"""Advice for a model that generates text, in place of that which is meant for training."""

from __future__ import annotations

from ...findings.claim import Finding
from ...findings.rules.kernels.precision import ThirtyTwoBits
from ...findings.tasks import Task
from ...frameworks.hardware.peaks import BFLOAT16
from ...frameworks.inference import decoding, serving
from .. import cures
from ..advice import Advice
from .phrases import Phrases

_STATIC_CACHE = 'model.generate(..., cache_implementation="static")  # which compiles decoding'
# By kind: the text, then the code by engine. "" is a loop of the user's own.
_ADVICE = {
    "launch": (
        "A token's kernels are so small that launching them takes longer than running them. "
        "Replay each decode step as a CUDA graph, or generate for more prompts at once.",
        {
            decoding.ENGINE: _STATIC_CACHE,
            serving.VLLM: "LLM(..., enforce_eager=False)  # with graphs for these batch sizes",
            serving.SGLANG: "--cuda-graph-max-bs-decode N  # and no --disable-decode-cuda-graph",
            "": 'decode = torch.compile(decode, mode="reduce-overhead")  # with a static cache',
        },
    ),
    "synchronisation": (
        "The host waits for each token before it prepares the next step, and the device then waits "
        "for the host. Let the host run a step ahead, and keep other reads out of the loop.",
        {
            decoding.ENGINE: _STATIC_CACHE,
            serving.VLLM: "LLM(..., async_scheduling=True)",
            serving.SGLANG: "# start the server without --disable-overlap-schedule",
            "": "tokens.append(next_token)  # and test for the end only every few tokens",
        },
    ),
    "host": (
        "The model does not run meanwhile. Tokenize, detokenize and stream on another thread, or "
        "generate for more prompts at once, so that they share this cost.",
        {serving.VLLM: "LLM(..., async_scheduling=True)  # if this is the scheduler's time"},
    ),
    "precision": (
        "Nothing is trained, so keep the weights themselves in 16 bits. Each token then reads half "
        "as much, and matmuls use the Tensor Cores.",
        {
            decoding.ENGINE: "AutoModelForCausalLM.from_pretrained(..., dtype=torch.bfloat16)",
            serving.VLLM: 'LLM(..., dtype="bfloat16")',
            serving.SGLANG: "--dtype bfloat16",
            "": "model = model.to(torch.bfloat16)",
        },
    ),
    "fusion": (
        "A compiler makes one kernel of each chain. It needs a KV cache of fixed size.",
        {
            decoding.ENGINE: _STATIC_CACHE,
            serving.VLLM: "LLM(..., enforce_eager=False)",
            serving.SGLANG: "--enable-torch-compile",
            "": "model = torch.compile(model)",
        },
    ),
    "compilation": (
        "Each new batch size, prompt length or cache length makes a new program. Pad prompts to a "
        "few lengths, keep the cache's size fixed, and generate once before serving.",
        {decoding.ENGINE: "tokenizer(prompts, padding=True, pad_to_multiple_of=64)"},
    ),
}


def adapted(words: Phrases, finding: Finding[object]) -> Advice | None:
    passes, evidence = words.execution.host_steps[finding.host].passes, finding.claim.evidence
    if passes is None or finding.kind not in _ADVICE or finding.is_one_off:
        return None
    text, codes = _ADVICE[finding.kind]
    code = codes.get(passes.engine, "")
    if isinstance(evidence, ThirtyTwoBits):
        # Where only a few ops run in float32, the weights are in 16 bits already.
        if evidence.is_mixed:
            return None
        code = code.replace(BFLOAT16, evidence.peaks.half_dtype if evidence.peaks else BFLOAT16)
    # Whatever is known to be something else has a cure of its own, the same in any loop.
    is_between_tokens = (
        isinstance(evidence, Task)
        and evidence.task.made_of == "python"
        and cures.fitting(words.trace, evidence.library_calls) in (None, cures.TOKENIZING)
    )
    if finding.kind == "host" and not is_between_tokens:
        return None
    return Advice(
        text + (words.to_name_the_line if finding.kind == "synchronisation" else ""), code
    )
