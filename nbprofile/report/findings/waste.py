"""Work that nobody needs, in words."""

from __future__ import annotations

from ...execution.evidence import Subnormals
from ...findings import thresholds
from ...findings.claim import Finding
from ...findings.rules.waste.debugging import Switch
from ...findings.rules.waste.gradients import DenseUpdate, Unused, UnusedGraph
from ...findings.rules.waste.numbers import Float64
from ...findings.rules.waste.padding import Padded
from ...findings.rules.waste.recomputation import Recomputed
from ...frameworks import settings as names
from ...units import counted, percent, size, times
from ..advice import Advice
from .phrases import Phrases, Told

_UNTIL_NEEDED = "Turn it on only while you look for a fault."
_EAGER = "Python starts each op by itself in every step, where a compiled function would run all."
_READS_BACK = "After each compiled call, the host waits for all of its results and tests them."
# What to call each switch, what it does, and how to turn it off.
_SWITCHES = {
    names.ANOMALY: (
        "Autograd's anomaly detection",
        "It notes the Python stack of every op, and tests every gradient for NaN. In Lightning, "
        "it is the Trainer's detect_anomaly.",
        "torch.autograd.set_detect_anomaly(False)",
    ),
    names.LAUNCH_BLOCKING: (
        names.LAUNCH_BLOCKING,
        "Each launch waits for its kernel, so the host and the GPU take turns.",
        f'os.environ.pop("{names.LAUNCH_BLOCKING}", None)  # before CUDA starts',
    ),
    **{
        name: (name, effect, f'jax.config.update("{name}", False)')
        for name, effect in {
            names.DEBUG_NANS: _READS_BACK,
            names.DEBUG_INFS: _READS_BACK,
            names.DISABLE_JIT: _EAGER,
        }.items()
    },
    names.RUN_EAGERLY: ("run_eagerly", _EAGER, "model.compile(optimizer, loss, run_eagerly=False)"),
    names.FUNCTIONS_EAGERLY: (
        "run_functions_eagerly",
        _EAGER,
        "tf.config.run_functions_eagerly(False)",
    ),
    names.CHECK_NUMERICS: (
        "TensorFlow's check_numerics",
        "Each op is followed by one that tests its result. A function that has been traced with "
        "it keeps those.",
        "tf.debugging.disable_check_numerics()",
    ),
}


def _at(finding: Finding[object]) -> str:
    """The line may be the one that made the choice, and not one that runs in the step."""
    return f" ({finding.claim.source.place})" if finding.claim.source.file else ""


def _figures(words: Phrases, finding: Finding[object]) -> tuple[str, str]:
    return _at(finding), words.of_time(finding.host, finding.share)


def switch(words: Phrases, finding: Finding[Switch]) -> Told:
    found, (where, share) = finding.claim.evidence, _figures(words, finding)
    name, effect, code = _SWITCHES[found.name]
    state = "is on" if found.is_recorded else "seems to be on"
    advice = Advice(f"{effect} {_UNTIL_NEEDED}", code)
    return Told(f"{name} {state}{where}, and takes {share}.", advice)


def unused(words: Phrases, finding: Finding[Unused]) -> Told:
    found, (where, share) = finding.claim.evidence, _figures(words, finding)
    what = (
        f"The backward pass{where} computes gradients for {counted(found.parameters, 'parameter')}"
    )
    if found.are_cleared:
        advice = Advice(
            "They are thrown away before their optimizer steps. Detach that model's result where "
            "the other one learns from it.",
            "loss = criterion(critic(fake.detach()), labels)",
        )
        return Told(f"{what}, which are cleared unused: {share}.", advice, "without them")
    advice = Advice(
        "Leaving a model out of the optimizer does not freeze it, nor do eval() or a rate of 0. "
        "Freeze it, "
        "or run it under torch.no_grad() if nothing before it learns. If it is meant to learn, "
        "give its parameters to the optimizer.",
        "backbone.requires_grad_(False)",
    )
    return Told(f"{what} that no optimizer updates: {share}.", advice, "with them frozen")


def unused_graph(words: Phrases, finding: Finding[UnusedGraph]) -> Told:
    where, share = _at(finding), words.of_time(finding.host, finding.claim.evidence.share)
    which = "" if finding.claim.evidence.has_backward else " in the recording"
    return Told(
        f"The model{where} runs with gradients on for {share}, and no backward pass{which} "
        "uses them.",
        Advice(
            "Autograd keeps every activation for as long as the result lives, and eval() does not "
            "stop that. Turning it off saves that memory, and the time of getting it.",
            "with torch.no_grad():\n    output = model(batch)",
        ),
        "under no_grad",
    )


def dense_update(words: Phrases, finding: Finding[DenseUpdate]) -> Told:
    (table, count), (where, share) = finding.claim.evidence, _figures(words, finding)
    which = "an embedding" if count == 1 else f"the largest of {count} embeddings"
    text = "Make its gradient sparse, so that only the rows of the batch are updated."
    if words.framework == "torch":
        text += " SparseAdam, Adagrad and SGD take those; keep your optimizer for the rest."
    if words.framework == "tensorflow":
        text = "The gradient is sparse, but of Keras's optimizers only plain SGD keeps it so."
    return Told(
        f"Each update{where} goes over all {table.rows:,} rows of {which}, of which a batch reads "
        f"at most {table.lookups:,}: {share}.",
        words.advice(
            f"{text} The other rows then get no momentum or weight decay in that step.",
            "embedding.sparse = True  # nn.Embedding(..., sparse=True)\n"
            "optimizer = torch.optim.SparseAdam(embedding.parameters())",
            "grads = jax.grad(loss)(table[ids])  # under jit, with the table donated\n"
            "table = table.at[ids].add(-learning_rate * grads)",
            "model.compile(keras.optimizers.SGD(learning_rate), loss)",
        ),
        "with sparse gradients",
    )


def recomputed(words: Phrases, finding: Finding[Recomputed]) -> Told:
    found, (where, share) = finding.claim.evidence, _figures(words, finding)
    title = f"Gradient checkpointing{where} computes the forward pass again: {share}."
    memory = f"The activations would take up to {size(found.needed_bytes)}"
    memory += f", and {size(found.free_bytes or 0)} is free"
    if found.has_room is False:
        trade = f"That is a trade of time for memory. {memory}, so keep it, or checkpoint less."
        return Told(title, Advice(trade), "")
    if found.has_room is None:
        trade = (
            "That is a trade of time for memory, and the profile does not say whether the "
            "activations would fit. If they do, checkpoint fewer layers, or none."
        )
        return Told(title, Advice(trade), "without it, if memory allows")
    torch = "y = block(x)  # in place of checkpoint(block, x)"
    if found.uses_transformers:
        torch = "model.gradient_checkpointing_disable()  # and gradient_checkpointing=False"
    jax = "y = block(x)  # in place of jax.checkpoint(block)(x)"
    tensorflow = "y = block(x)  # in place of tf.recompute_grad(block)(x)"
    text = f"{memory}, so turn checkpointing off."
    return Told(title, words.advice(text, torch, jax, tensorflow))


def padding(words: Phrases, finding: Finding[Padded]) -> Told:
    found, where = finding.claim.evidence, _at(finding)
    title = (
        f"{percent(found.share)} of each batch{where} is padding{words.on_host(finding.host)}: it "
        f"is {found.width:,.0f} long, and its sequences {found.mean:,.0f} on average and "
        f"{found.longest:,.0f} at most."
    )
    text = "Pad each batch only to its longest sequence."
    torch = 'ids = nn.utils.rnn.pad_sequence(rows, batch_first=True)  # or padding="longest"'
    jax = (
        "width = -(-max(map(len, rows)) // 16) * 16\n"
        "ids = np.stack([np.pad(row, (0, width - len(row))) for row in rows])"
    )
    tensorflow = "dataset = dataset.padded_batch(batch_size)"
    if words.framework == "jax":
        text += " Round that up to one of a few lengths, since each is compiled anew."
    if not found.needs_buckets:
        if found.longest > thresholds.WORTH_REWRITING * thresholds.BUCKET_SLACK * found.mean:
            text += " Batches of sequences of like length would gain more."
        return Told(title, words.advice(text, torch, jax, tensorflow), "if padded to the longest")
    buckets = (
        "rows = sorted(rows, key=len)\n"
        "batches = [rows[i : i + batch_size] for i in range(0, len(rows), batch_size)]\n"
        "random.shuffle(batches)"
    )
    text = f"A few long sequences set the width, so batch those of like length together. {text}"
    return Told(title, Advice(text, buckets), "in buckets by length")


def float64(words: Phrases, finding: Finding[Float64]) -> Told:
    found, (where, share) = finding.claim.evidence, _figures(words, finding)
    text = "Unless you need its accuracy, cast the data to float32 once, and keep the model in it."
    jax = "batch = batch.astype(jnp.float32)"
    if found.is_switched_on:
        jax = f'jax.config.update("{names.X64}", False)  # before any array is made'
    else:
        text = f"NumPy's arrays are float64 by default. {text}"
    return Told(
        f"The model computes in float64{where}: {share}.",
        words.advice(
            text,
            "model, batch = model.float(), batch.float()",
            jax,
            'keras.config.set_dtype_policy("float32")  # before the model is built',
        ),
        "in float32" if found.on_cpu else "or more in float32",
    )


def subnormals(words: Phrases, finding: Finding[Subnormals]) -> Told:
    found, where = finding.claim.evidence, _at(finding)
    values = f"{percent(found.share)} of a layer's {'weights' if found.are_weights else 'inputs'}"
    cost = f"which make the model's products {times(found.slowdown)} slower on this CPU"
    if found.slowdown < thresholds.WORTH_CURING:
        cost = "which cost this CPU next to nothing, though some are many times slower with them"
    return Told(
        f"{values}{where} are subnormal (denormal) values, {cost}.",
        Advice(
            "Have the CPU take values under 1e-38 for zero. Do that first in the program, since "
            "threads that are already running keep their own setting.",
            "torch.set_flush_denormal(True)",
        ),
        "with them flushed to zero",
    )
