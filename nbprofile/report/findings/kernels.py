"""What a busy device does that it need not, in words."""

from __future__ import annotations

from ...analysis.costs.updates import Unfused
from ...findings.claim import Finding
from ...findings.rules.copy import Copies
from ...findings.rules.kernels.alignment import Misaligned
from ...findings.rules.kernels.attention import WrittenScores
from ...findings.rules.kernels.fusion import Chains
from ...findings.rules.kernels.layout import Transposes
from ...findings.rules.kernels.precision import ThirtyTwoBits
from ...findings.rules.op import LeadingOp
from ...findings.rules.waste.kv_cache import NoCache
from ...frameworks import pytorch
from ...frameworks.hardware.peaks import BFLOAT16, FLOAT16, FLOAT32, TFLOAT32
from ...frameworks.inference import decoding
from ...units import counted, size
from ..advice import Advice
from .phrases import Phrases, Told, in_code

_WAYS = {
    "to_device": ("to the device", "from"),
    "to_host": ("to the host", "into"),
    "within": ("within the device", "in"),
}


def _figures(words: Phrases, finding: Finding[object]) -> tuple[str, str]:
    """Where in the code it is, and its share."""
    return in_code(finding.claim.source), words.of_time(finding.host, finding.share)


def precision(words: Phrases, finding: Finding[ThirtyTwoBits]) -> Told:
    found, (where, share) = finding.claim.evidence, _figures(words, finding)
    peaks, is_plain = found.peaks, found.dtype == FLOAT32
    how = "TF32"
    if is_plain:
        how = "float32" if found.uses_tensor_cores else "float32, without Tensor Cores"
    half = peaks.half_dtype if peaks else BFLOAT16
    text = f"Compute in {half} and keep the weights in float32."
    if found.is_mixed:
        text = "The rest of the model runs in 16 bits: these ops are outside autocast, or cast up."
    if peaks:
        ratio = peaks.half_flops_per_s / peaks.rate(found.dtype)
        text = f"The {peaks.model} multiplies {ratio:.0f} times as fast in {half}. {text}"
    torch = f'with torch.autocast("cuda", torch.{half}):\n    loss = model(batch)'
    jax = f"y = x.astype(jnp.{half}) @ w.astype(jnp.{half})  # in Flax: dtype=jnp.{half}"
    if half == FLOAT16:
        text += " It has no bfloat16, and float16's gradients need loss scaling."
        torch += "\nscaler.scale(loss).backward()  # scaler = torch.amp.GradScaler()"
    if found.is_led_by_convolutions:
        text += " Tensor Cores want channels last."
        torch = f"model = model.to(memory_format=torch.channels_last)\n{torch}"
    if is_plain and peaks and peaks.rate(TFLOAT32) > peaks.rate(FLOAT32):
        text += " If 16 bits are too few, TF32 takes one line and gains less."
        torch += '\n# or: torch.set_float32_matmul_precision("high")'
        jax += '\n# or: jax.config.update("jax_default_matmul_precision", "tensorfloat32")'
    return Told(
        f"{'Convolutions' if found.are_convolutions else 'Matmuls'}{where} run in {how}: {share}.",
        words.advice(text, torch, jax, f'keras.mixed_precision.set_global_policy("mixed_{half}")'),
        "in 16 bits" if peaks else "or more in 16 bits",
    )


def attention(words: Phrases, finding: Finding[WrittenScores]) -> Told:
    found, (where, share) = finding.claim.evidence, _figures(words, finding)
    amount = f", {size(found.largest_bytes)} at a time," if found.largest_bytes > 0 else ""
    text = "A fused kernel keeps the scores on the chip, which also frees their memory."
    if found.is_fallback:
        text = (
            "scaled_dot_product_attention is called, but falls back on plain ops. Its fused "
            "kernels want inputs of four dimensions and one dtype, and heads of a multiple of 8."
        )
    return Told(
        f"Attention{where} writes its scores to memory{amount} between matmul, softmax and "
        f"matmul: {share}.",
        words.advice(
            text,
            "y = F.scaled_dot_product_attention(q, k, v, is_causal=causal)\n"
            '# in Hugging Face: from_pretrained(..., attn_implementation="sdpa")',
            'y = jax.nn.dot_product_attention(q, k, v, is_causal=causal, implementation="cudnn")',
            "model.compile(..., jit_compile=True)  # fuses the mask and the softmax, at least",
        ),
        "fused",
    )


def no_cache(words: Phrases, finding: Finding[NoCache]) -> Told:
    found, passes = finding.claim.evidence, words.execution.host_steps[finding.host].passes
    return Told(
        f"No KV cache is in use: each decode step runs about {found.tokens:,.0f} tokens through "
        f"the model where {found.new_tokens:,.0f} would do, for {_figures(words, finding)[1]}.",
        Advice(
            "Keep each layer's keys and values, and give the model only the newest token. Reading "
            "the weights, or the host, then sets the pace.",
            "model.generate(..., use_cache=True)"
            if passes and passes.engine == decoding.ENGINE
            else "",
        ),
        "with a cache",
    )


def alignment(words: Phrases, finding: Finding[Misaligned]) -> Told:
    found, (where, share) = finding.claim.evidence, _figures(words, finding)
    odd, padded = "that is no multiple of 8", "padded"
    text = (
        "Pad the vocabulary, hidden size or length to a multiple of 64. Record with "
        f"{words.option('shapes=True', 'record_shapes=True')} to learn which it is."
    )
    if found.size:
        odd, padded = f"of {found.size:,}", f"padded to {found.padded_size:,}"
        text = f"Pad {found.size:,} to {found.padded_size:,}, and ignore or mask what is added."
    new_size = found.padded_size or "padded_size"
    return Told(
        f"A size {odd} puts matmuls{where} on slow kernels: {share}.",
        words.advice(
            f"The fastest kernels load 8 elements at once. {text}",
            f"head = nn.Linear(hidden, {new_size})  # if it is a vocabulary\n"
            "# in Hugging Face: model.resize_token_embeddings(pad_to_multiple_of=64)",
            f"head = nn.Dense({new_size})  # if it is a vocabulary",
            f"head = keras.layers.Dense({new_size})  # if it is a vocabulary",
        ),
        padded,
    )


def layout(words: Phrases, finding: Finding[Transposes]) -> Told:
    found, (where, share) = finding.claim.evidence, _figures(words, finding)
    each_step = round(found.kernels / len(words.execution.host_steps[finding.host].start_ps))
    norm = ", and batch norm runs in NCHW" if found.with_batch_norm else ""
    return Told(
        f"Convolutions{where} transpose between NCHW and NHWC {counted(each_step, 'time')} a "
        f"step{norm}: {share}.",
        words.advice(
            "Tensor Cores convolve with the channels last. Hold weights and images that way.",
            "model = model.to(memory_format=torch.channels_last)\n"
            "images = images.to(memory_format=torch.channels_last)",
            'lax.conv_general_dilated(..., dimension_numbers=("NHWC", "HWIO", "NHWC"))',
            'keras.config.set_image_data_format("channels_last")',
        ),
        "with channels last",
    )


def fusion(words: Phrases, finding: Finding[Chains]) -> Told:
    where, share = _figures(words, finding)
    return Told(
        f"Chains of up to {finding.claim.evidence.longest} elementwise kernels{where} each pass "
        f"over memory again. With the other kernels that would fuse, they take {share}.",
        words.advice(
            "A compiler makes one kernel of each chain. The forecast is for compiling the whole "
            "model, which also fuses its casts, norms and loss.",
            "model = torch.compile(model)",
            "train_step = jax.jit(train_step)",
            "model.compile(..., jit_compile=True)",
        ),
        "compiled",
    )


def optimizer(words: Phrases, finding: Finding[Unfused]) -> Told:
    found, (where, share) = finding.claim.evidence, _figures(words, finding)
    text = "It has no fused form. Compile its step, or use foreach=True if it takes that."
    code = "step = torch.compile(optimizer.step)"
    if found.name in pytorch.OPTIMIZER_PASSES:
        text = "A fused optimizer reads and writes each parameter and its state once."
        code = f"optimizer = torch.optim.{found.name}(model.parameters(), fused=True)"
    how = "op by op" if found.is_foreach else "one parameter at a time"
    kernels = counted(found.kernels_a_step, "kernel")
    title = f"{found.name}{where} updates {how}, in {kernels} a step: {share}."
    return Told(title, words.advice(text, code), "fused")


def leading_op(words: Phrases, finding: Finding[LeadingOp]) -> Told:
    where, share = _figures(words, finding)
    return Told(
        f"One op, {words.name(finding.claim.sight.event)}{where}, takes {share}, in "
        f"{counted(finding.claim.evidence.calls, 'call')}.",
        Advice(
            "Matmuls or convolutions usually lead, and this is not known as one. Look at its "
            "shapes under Ops: a fused form, another layout or a smaller input may help."
        ),
        "if it took half as long",
    )


def copies(words: Phrases, finding: Finding[Copies]) -> Told:
    found, (where, share) = finding.claim.evidence, _figures(words, finding)
    way, preposition = _WAYS[found.way]
    memory = f" {preposition} {found.memory} memory" if found.memory else ""
    title = (
        f"Copies, mostly {way}{memory}{where}, run with no compute beside them for {share} "
        f"({counted(found.calls, 'call')})."
    )
    # Not "hidden": there may be too little compute to hide them behind.
    return Told(title, _for_copies(words, found), "if they took no time")


def _for_copies(words: Phrases, found: Copies) -> Advice:
    if found.way == "within":
        return words.advice(
            "The program itself moves this data, to change a layout or to keep an input intact. "
            "See under Ops which ops do, and update arrays in place where you can.",
            jax="step = jax.jit(step, donate_argnums=0)",
        )
    if found.way == "to_host":
        return words.advice(
            "Results are copied back while the device waits. Reduce them on the device, and fetch "
            "them less often.",
            "host_buffer.copy_(result, non_blocking=True)  # into pinned memory",
            "result.copy_to_host_async()",
        )
    text = {
        "pageable": "Pageable memory is slow to copy and blocks the host. Pin it. ",
        "pinned": "The memory is already pinned, but the copies share a stream with the model. ",
    }.get(found.memory, "")
    pinning = "" if found.memory == "pinned" else "loader = DataLoader(..., pin_memory=True)\n"
    return words.advice(
        f"{text}Copy the next batch while this one is in use, and send smaller types, such as "
        "uint8.",
        f"{pinning}with torch.cuda.stream(copy_stream):  # a step ahead\n"
        "    next_batch = batch.to(device, non_blocking=True)",
        "next_batch = jax.device_put(next(batches))  # before this step's result is read",
        'ds = ds.apply(tf.data.experimental.prefetch_to_device("/gpu:0"))',
    )
