"""What to do about each kind of finding, with code for the framework that made the profile."""

from __future__ import annotations

from ..frameworks import vocabulary as words
from ..trace.model import Trace
from .advice import Advice

_TORCH_GUIDE = "https://docs.pytorch.org/tutorials/recipes/recipes/tuning_guide.html"

# The text, then the code for PyTorch, for JAX and for TensorFlow.
_REMEDIES = {
    "synchronisation": (
        "The host stops to read a result, so the device's queue runs dry. Keep values on the "
        "device: do not print, convert or branch on a tensor inside the step.",
        "running_loss += loss.detach()  # and call item() once an epoch",
        "losses.append(loss)  # and call jax.device_get(losses) once an epoch",
        "metric.update_state(loss)  # and call result() once an epoch",
    ),
    "launch": (
        "Launching these kernels takes longer than running them. Fuse them by compiling the whole "
        "step, or use larger batches.",
        'model = torch.compile(model, mode="reduce-overhead")',
        "train_step = jax.jit(train_step)",
        "model.compile(..., jit_compile=True)",
    ),
    "host": (
        "The host does other work between launches. See what it runs just before this event, and "
        "move that out of the step or onto another thread.",
        "",
        "",
        "model.compile(..., steps_per_execution=32)",
    ),
    "collective": (
        "Communication is not overlapped, or this host is waiting for a slower one: compare the "
        "hosts' steps. Accumulate gradients over several batches, or send them in 16 bits.",
        "with model.no_sync(): loss.backward()  # on all but the last of several batches",
        "optimizer = optax.MultiSteps(optimizer, every_k_schedule=4)",
        "keras.optimizers.Adam(gradient_accumulation_steps=4)",
    ),
    "copy": (
        "The device waits for data to move. Start copies earlier, send smaller types, and keep "
        "on the device what every step uses.",
        "batch.to(device, non_blocking=True)  # with DataLoader(..., pin_memory=True)",
        "next_batch = jax.device_put(next(batches))  # before this step's result is read",
        'ds = ds.apply(tf.data.experimental.prefetch_to_device("/gpu:0"))',
    ),
    "recompilation": (
        "Each new shape, dtype or Python value makes a new program. Pad batches to a few fixed "
        "shapes, pass changing numbers as arrays, and wrap each function only once.",
        "torch._logging.set_logs(recompiles=True)  # says what changed",
        'jax.config.update("jax_explain_cache_misses", True)  # says what changed',
        "step = tf.function(step, reduce_retracing=True)",
    ),
    "compilation": (
        "If this happens only once, run a step before recording, and keep compiled programs from "
        "one run to the next.",
        'os.environ["TORCHINDUCTOR_CACHE_DIR"] = path',
        'jax.config.update("jax_compilation_cache_dir", path)',
        'os.environ["TF_XLA_FLAGS"] = f"--tf_xla_persistent_cache_directory={path}"',
    ),
    "op": (
        "Look at its shapes and types under Ops. Lower precision, sizes that are multiples of 8, "
        "or a fused form of it are what usually help.",
        'with torch.autocast("cuda", torch.bfloat16): ...',
        "x = x.astype(jnp.bfloat16)",
        'keras.mixed_precision.set_global_policy("mixed_bfloat16")',
    ),
    "memory": (
        "A slightly larger batch may fail, and the allocator may already be slow. See what is "
        "live at the peak under Memory; recompute activations, or use 16 bits.",
        "torch.utils.checkpoint.checkpoint(block, x, use_reentrant=False)",
        "block = jax.checkpoint(block)",
        "block = tf.recompute_grad(block)",
    ),
}


def remedy(kind: str, trace: Trace) -> Advice:
    text, torch, jax, tensorflow = _REMEDIES[kind]
    if trace.category_mask(words.TORCH_OPS).any():
        return Advice(text, torch, _TORCH_GUIDE)
    if trace.name_mask(words.JAX_CALL.match).any():
        return Advice(text, jax)
    return Advice(text, tensorflow if trace.category_mask(words.XLA_HOST_OPS).any() else "")
