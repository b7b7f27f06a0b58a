import pytest

import nbprofile
from nbprofile import load_hlo
from nbprofile.hlo import schema
from nbprofile.run import profile_of


def replayed_peak(assignment):
    """XLA's heap trace, replayed by counting references, on top of what is always held."""
    size = {buffer.id: buffer.size for buffer in assignment.buffers}
    canonical, references, live, peak = {}, {}, 0, 0
    for event in (event for trace in assignment.traces for event in trace.events):
        if event.kind != 1:
            shared = canonical[event.canonical_id] if event.kind == 2 else event.buffer_id
            canonical[event.buffer_id] = shared
        owner = canonical[event.buffer_id]
        before = references.get(owner, 0)
        references[owner] = after = before + (-1 if event.kind == 1 else 1)
        live += size[owner] * (bool(after) - bool(before))
        peak = max(peak, live)
    return peak + sum(
        each.size
        for each in assignment.allocations
        if each.is_parameter or each.is_constant or each.is_live_out or each.is_thread_local
    )


def proto_of(run, name):
    full = next(each for each in run.hlo if each.startswith(f"{name}("))
    return schema.Hlo.FromString(profile_of(run).trace.programs[full])


def test_totals_agree_with_jax(jax_run, jax_figures, program):
    memory = jax_run.hlo[f"jit_{program}"].memory
    for key in ("argument_bytes", "output_bytes", "temp_bytes"):
        assert memory[key] == jax_figures[program][key]


@pytest.mark.parametrize("with_traces", [True, False])
def test_the_peak_agrees_with_the_heap_simulator(jax_run, program, with_traces):
    proto = proto_of(jax_run, f"jit_{program}")
    wanted = replayed_peak(proto.assignment)
    if not with_traces:
        del proto.assignment.traces[:]
    module = load_hlo(proto)
    # The simulator leaves out tuples' tables of pointers.
    assert wanted <= module.memory.peak_bytes <= wanted + 64
    held = module.buffers[module.buffers.live_at_peak]
    assert held.bytes.sum() == module.memory.peak_bytes
    assert set(held.instruction) <= set(module.instructions.name)


def test_arguments_are_named_by_the_entry_parameters(jax_run):
    buffers = jax_run.hlo["jit_scan"].buffers
    held = buffers[buffers.live_at_peak & (buffers.kind == "argument")]
    assert dict(zip(held.op_name, held.bytes, strict=True)) == {
        "inputs": 5 * 8 * 32 * 4,
        "weights": 32 * 32 * 4,
    }


def test_text_has_sizes_but_no_buffers(text_of):
    module = load_hlo(text_of("scan.hlo"))
    assert module.memory.tolist() == [(5 * 8 + 32) * 32 * 4, (8 * 32 + 5) * 4, None, None]
    assert module.buffers.empty and "live_at_peak" in module.buffers


def test_the_peak_of_the_recorded_transformer(samples):
    run = nbprofile.load(samples / "recorded/jax_train.xplane.pb")
    wanted = replayed_peak(proto_of(run, "jit_train_step").assignment)
    assert run.hlo["jit_train_step"].memory.peak_bytes == wanted
