"""Real collectives of JAX, over two CPU devices."""

import invariants
import jax
import pytest
from jax.sharding import PartitionSpec

import nbprofile

jax.config.update("jax_num_cpu_devices", 2)
COLLECTIVES = {
    "psum": lambda x: jax.lax.psum(x, "i"),
    "all_gather": lambda x: jax.lax.all_gather(x, "i").sum(0),
    "ppermute": lambda x: jax.lax.ppermute(x, "i", [(0, 1), (1, 0)]),
    None: lambda x: x,
}


@pytest.mark.parametrize("name", COLLECTIVES)
def test_a_collective_counts_as_one(name):
    mesh, rows = jax.sharding.Mesh(jax.devices(), ["i"]), PartitionSpec("i")

    def body(x):
        return COLLECTIVES[name](jax.numpy.tanh(x))

    step = jax.jit(jax.shard_map(body, mesh=mesh, in_specs=rows, out_specs=rows, check_vma=False))
    x = step(step(jax.numpy.ones((512, 512)))).block_until_ready()
    with nbprofile.record() as recording:
        for _ in range(5):
            x = step(x).block_until_ready()
    run = recording.run
    invariants.check(run)
    assert len(run.steps) == 5
    assert (run.steps.collective_us.sum() > 0) == bool(name)
    assert run.notices.empty
