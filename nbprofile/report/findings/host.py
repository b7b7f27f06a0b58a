"""What keeps the host from handing over work, in words."""

from __future__ import annotations

import numpy as np

from ...findings.claim import Finding
from ...findings.rules.allocator import Allocations
from ...findings.rules.compilation import Compiling
from ...findings.rules.host import FirstUse, Model
from ...findings.rules.idle import Gaps, Owner, UnusedGpu
from ...findings.rules.synchronisation import Waiting
from ...frameworks import libraries
from ...trace.frames import us
from ...units import counted, duration, percent
from ..advice import Advice
from .phrases import Phrases, Told, calling, capitalised, in_code

_NEW_PROGRAM = {
    "": "Each new shape, dtype or Python value makes a new program. Pad batches to a few fixed "
    "shapes, pass changing numbers as arrays, and wrap each function only once.",
    "torch": "Each new shape, dtype or Python value makes a new graph. Pad batches to a few fixed "
    "shapes or compile with dynamic=True, and pass changing numbers as tensors. "
    "TORCH_LOGS=recompiles says what changed.",
    "jax": "jit makes a new program for each new shape, dtype or static argument. Pad batches to a "
    "few fixed shapes, take changing numbers out of static_argnums, and wrap each function only "
    "once. The option jax_explain_cache_misses says what changed.",
    "tensorflow": "tf.function traces again for each new shape, dtype or Python value. Pass "
    "changing numbers as tensors, give shapes that vary an input_signature, and wrap each function "
    "only once.",
}


def first_use(words: Phrases, finding: Finding[FirstUse]) -> Told:
    took = duration(us(finding.claim.evidence.total_ps))
    return Told(
        f"First use takes {took}{words.on_host(finding.host)}, "
        f"once, mostly in {words.name(finding.claim.sight.event)}: {percent(finding.share)} of the "
        "profile.",
        Advice(
            "The runtime makes its context and loads libraries and kernels, which does not slow "
            "later steps. Run the model a few times before recording."
        ),
    )


def leading_line(words: Phrases, finding: Finding[Model]) -> Told:
    calls = calling(words.trace, finding.claim.evidence.library_calls)
    return Told(
        f"Most time is spent{in_code(finding.claim.source)}{calls}: "
        f"{words.of_time(finding.host, finding.share)}.",
        Advice("Nothing was found that the job could do without, so no gain is forecast."),
    )


def compiling(words: Phrases, finding: Finding[Compiling]) -> Told:
    (name, is_tuning, total_ps, count), host = finding.claim.evidence, finding.host
    took, source = duration(us(total_ps)), finding.claim.source
    if finding.is_one_off:
        what = "cuDNN's benchmarking" if is_tuning else f"Compiling {name}".strip()
        return Told(
            f"{what} takes {took}{words.on_host(host)}, once: {percent(finding.share)} of the "
            "profile.",
            words.advice(
                "It does not slow later steps. Run a step before recording, and keep compiled "
                "programs from one run to the next." + words.graph_breaks,
                'os.environ["TORCHINDUCTOR_CACHE_DIR"] = path',
                'jax.config.update("jax_compilation_cache_dir", path)',
                'os.environ["TF_XLA_FLAGS"] = f"--tf_xla_persistent_cache_directory={path}"',
            ),
        )
    what = f"{name or 'The model'} is compiled again"
    advice = words.advice(
        f"{_NEW_PROGRAM.get(words.framework, _NEW_PROGRAM[''])}{words.graph_breaks}",
        tensorflow="step(batch, tf.constant(rate))  # in place of a Python number",
    )
    if libraries.WRAPS_FOR_COMPILING(source.text):
        advice = words.advice(
            "This line wraps the function anew each time, and each wrapper compiles for itself. "
            "Wrap it once, before the loop, and call that.",
            jax="step = jax.jit(step)  # once, before the loop",
            tensorflow="step = tf.function(step)  # once, before the loop",
        )
    if is_tuning:
        what = "cuDNN benchmarks new shapes"
        advice = words.advice(
            "With cudnn.benchmark on, each new input shape has every algorithm timed. Pad batches "
            "to a few fixed shapes, or turn it off.",
            "torch.backends.cudnn.benchmark = False",
        )
    place, steps = f" ({source.place})" if source.file else "", words.execution.host_steps[host]
    title = (
        f"{what}{place} in {count} of {len(steps.start_ps)} steps, for {took}: "
        f"{words.of_time(host, finding.share)}."
    )
    return Told(title, advice)


def allocating(words: Phrases, finding: Finding[Allocations]) -> Told:
    return Told(
        f"Allocating and freeing memory{in_code(finding.claim.source)} takes "
        f"{words.of_time(finding.host, finding.share)} "
        f"({counted(finding.claim.evidence.calls, 'call')} to the driver).",
        words.advice(
            "Once warm, a caching allocator needs the driver no more. Take empty_cache() out of "
            "the loop, keep shapes fixed, or leave more memory free.",
            'os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"',
        ),
    )


def waiting(words: Phrases, finding: Finding[Waiting]) -> Told:
    (count, call, is_copy_to_device), host = finding.claim.evidence, finding.host
    steps, each = words.execution.host_steps[host], ""
    if not steps.is_whole_run and count >= len(steps.steady):
        count, each = round(count / len(steps.steady)), " a step"
    title = (
        f"The host waits {'once' if count == 1 else f'{count:,} times'}{each} for "
        f"{words.device(host)}, mostly in {words.name(call)}{in_code(finding.claim.source)}, which "
        f"costs {words.of_time(host, finding.share)}."
    )
    advice = words.advice(
        "The host stops to read a result, so the device's queue runs dry. Keep values on the "
        "device: do not print, convert, branch on or index by a tensor inside the step."
        + words.to_name_the_line,
        "running_loss += loss.detach()  # and call item() once an epoch",
        "losses.append(loss)  # and call jax.device_get(losses) once an epoch",
        "metric.update_state(loss)  # and call result() once an epoch",
    )
    if is_copy_to_device:
        advice = words.advice(
            "A blocking copy to the device first waits for all earlier work. Make constants on the "
            "device once, and copy batches from pinned memory without blocking."
            + words.to_name_the_line,
            "batch.to(device, non_blocking=True)  # with DataLoader(..., pin_memory=True)",
        )
    return Told(title, advice, "without these waits")


def owner(words: Phrases, finding: Finding[Owner]) -> Told:
    event, host = finding.claim.evidence.event, finding.host
    idle = f"{capitalised(words.device(host))} is idle for {words.of_time(host, finding.share)}"
    if event < 0:
        text = f"No one call explains it.{words.to_name_the_line}"
        return Told(f"{idle}, waiting for the host.", Advice(text))
    is_loops = len(words.execution.threads.on_driving(np.array([event]), host))
    who = "the host is" if is_loops else "the host waits for a thread that is"
    return Told(
        f"{idle} while {who} in {words.name(event)}{in_code(finding.claim.source)}.",
        Advice("No cure is known for this call. See on the timeline what it does or waits for."),
    )


def gaps(words: Phrases, finding: Finding[Gaps]) -> Told:
    host = finding.host
    idle = f"{capitalised(words.device(host))} is idle for {words.of_time(host, finding.share)}"
    if finding.claim.evidence.is_launch_known:
        text = (
            "The gaps lie between kernels that were launched in time. Many tiny kernels, a wait "
            "for another device, or another process on this one can each cause that."
        )
        return Told(f"{idle}, with work already queued.", Advice(text))
    text = (
        "The launches of its work were not recorded, or kernels are missing. See the notices, and "
        "record the host's activity together with the device's."
    )
    return Told(f"{idle}, and the profile does not say why.", Advice(text))


def unused_gpu(words: Phrases, finding: Finding[UnusedGpu]) -> Told:
    gpu = finding.claim.evidence.model or "GPU"
    return Told(
        f"The model runs on the CPU, for {words.of_time(finding.host, finding.share)}, and the "
        f"machine's {gpu} is unused.",
        words.advice(
            "Move the model and its batches to the GPU. This recording cannot tell the gain.",
            'model, batch = model.to("cuda"), batch.to("cuda")',
            "jax.devices()  # lists no GPU unless jax[cuda] is installed",
            'tf.config.list_physical_devices("GPU")  # is empty without the CUDA libraries',
        ),
    )
