"""Record the JAX fixtures: `python tests/hlo/record_jax.py FOLDER`, with JAX installed.

For each program this writes the compiled text, and JAX's own figures in `jax.json`. One profile
holds a run of them all, with their protos.
"""

import gzip
import json
import os
import sys
import tempfile
from pathlib import Path

os.environ["XLA_FLAGS"] = (
    os.environ.get("XLA_FLAGS", "") + " --xla_force_host_platform_device_count=4"
)

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

jax.config.update("jax_hlo_source_file_canonicalization_regex", ".*/")


def conv(image, kernel, depthwise):
    def loss(kernel, depthwise):
        layout = ("NHWC", "HWIO", "NHWC")
        x = lax.conv_general_dilated(image, kernel, (2, 2), "SAME", dimension_numbers=layout)
        x = lax.conv_general_dilated(
            jax.nn.relu(x), depthwise, (1, 1), "SAME", None, (2, 2), layout, feature_group_count=8
        )
        return lax.reduce_window(x, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID").sum()

    return jax.grad(loss, (0, 1))(kernel, depthwise)


def scan(weights, inputs):
    def step(state, x):
        state = jnp.tanh(state @ weights + x)
        return state, state.sum()

    return lax.scan(step, jnp.zeros_like(inputs[0]), inputs)


def cond(index, x):
    y = lax.switch(index, [lambda x: x @ x, lambda x: x + 1, lambda x: x.T * 2], x)
    return lax.cond(y.sum() > 0, lambda y: y * y, jnp.negative, y)


def assorted(x, rows):
    picked = jnp.sort(x[rows], axis=1)[::2, 1:9]
    padded = lax.pad(picked, 0.5, [(1, 2, 1), (0, 0, 0)])
    small = jnp.array([[1.5, 2, 3], [4, 5, 6]], jnp.bfloat16) * x[:2, :3].astype(jnp.bfloat16)
    factor = jnp.linalg.cholesky(x @ x.T + jnp.eye(len(x)))
    return padded, small, factor, x.at[rows].add(1), jnp.fft.rfft(x), jnp.cumsum(x, 0), x.argmax(1)


def sharded(x, weights):
    return jax.nn.softmax(x @ weights, axis=0).T @ x


def programs():

    mesh = Mesh(np.reshape(jax.devices(), (2, 2)), ("data", "model"))

    def spread(shape, *axes):
        return jax.device_put(jnp.ones(shape), NamedSharding(mesh, PartitionSpec(*axes)))

    return {
        conv: (jnp.ones((2, 16, 16, 3)), jnp.ones((3, 3, 3, 8)), jnp.ones((3, 3, 1, 8))),
        scan: (jnp.ones((32, 32)), jnp.ones((5, 8, 32))),
        cond: (jnp.int32(0), jnp.ones((48, 48))),
        assorted: (jnp.ones((16, 16)), jnp.arange(6)),
        sharded: (spread((64, 32), "data", "model"), spread((32, 16), "model")),
    }


def main(folder):
    figures, calls = {}, []
    for function, args in programs().items():
        lowered = jax.jit(function).lower(*args)
        compiled = lowered.compile()
        memory, name = compiled.memory_analysis(), function.__name__
        figures[name] = {
            "flops": compiled.cost_analysis()["flops"],
            "bytes_accessed": compiled.cost_analysis()["bytes accessed"],
            "argument_bytes": memory.argument_size_in_bytes,
            "output_bytes": memory.output_size_in_bytes,
            "temp_bytes": memory.temp_size_in_bytes,
            "lowered_flops": lowered.cost_analysis()["flops"],
        }
        write(folder / f"{name}.hlo.txt.gz", compiled.as_text().encode())
        write(folder / f"{name}.lowered.txt.gz", lowered.as_text("hlo", debug_info=True).encode())
        calls.append((compiled, args))
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with tempfile.TemporaryDirectory() as logdir:
        with jax.profiler.trace(logdir, profiler_options=options):
            for compiled, args in calls * 3:
                jax.block_until_ready(compiled(*args))
        write(folder / "jax.xplane.pb.gz", next(Path(logdir).rglob("*.xplane.pb")).read_bytes())
    (folder / "jax.json").write_text(json.dumps(figures, indent=1) + "\n")


def write(path, content):
    path.write_bytes(gzip.compress(content, mtime=0))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
