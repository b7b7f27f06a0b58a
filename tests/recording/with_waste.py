"""PyTorch: what a recording learns from the first steps, and the findings that rest on it."""

import gc
import importlib
import warnings
import weakref
from contextlib import nullcontext

import pytest
import torch
from recording.children import forked
from recording.snippets import any_gain, check_kind_goes, kinds
from torch import nn

import nbprofile
from nbprofile.execution import evidence
from nbprofile.run import profile_of

START = """
import random, torch
from torch import nn
from torch.utils.checkpoint import checkpoint
torch.set_num_threads(1)
def net(*sizes):
    return nn.Sequential(*(nn.Linear(*pair) for pair in zip(sizes, sizes[1:])))
def learn(loss):
    optimizer.zero_grad()
    loss.backward()  # here
    optimizer.step()  # here
model, batch = net(256, 256, 256, 256), torch.randn(256, 256)
optimizer = torch.optim.SGD(model.parameters(), 0)
"""
LEARN = "learn(model(batch).sum())  # here"
TEXTS = """
model = nn.Sequential(nn.Embedding(50, 256), model)
rows, batch_size = [torch.arange(n) % 49 + 1 for n in LENGTHS], 16
pad = nn.utils.rnn.pad_sequence
"""
GAN = """
maker, critic = model, net(256, 1)
other, criterion, labels = torch.optim.SGD(critic.parameters(), 0), nn.MSELoss(), batch[:, :1]
def judge(loss):
    other.zero_grad()
    loss.backward(retain_graph=True)  # here
    other.step()
"""
# A kind, a part of its title, the set-up, the slow step, and the cured one if that differs.
WASTE = {
    "anomaly": (
        "debugging",
        "anomaly detection is on",
        "model, batch = net(*[4] * 8), batch[:, :4]\n"
        "torch.autograd.set_detect_anomaly(True)  # here\nSNIPPET",
        LEARN,
    ),
    "not frozen": (
        "gradients",
        "197,376 parameters that no optimizer updates",
        "backbone, head = model, net(256, 2)\noptimizer = torch.optim.SGD(head.parameters(), 0)\n"
        "SNIPPET",
        "learn(head(backbone(batch)).sum())",
    ),
    "not detached": (
        "gradients",
        "197,376 parameters, which are cleared unused",
        GAN,
        "fake = maker(batch)\njudge(criterion(critic(fake), labels))\nlearn(critic(fake).sum())",
        "fake = maker(batch)\nSNIPPET\njudge(loss)\nlearn(critic(fake).sum())",
    ),
    "without no_grad": (
        "gradients",
        "with gradients on",
        "model, batch, kept = net(*[8] * 9, 1), torch.randn(20_000, 8), []",
        "kept.append(model(batch))  # here",
        "SNIPPET\nkept.append(output)",
    ),
    "a rate of 0": (
        "gradients",
        "197,376 parameters that no optimizer updates",
        "backbone, head = model, net(256, 2)\noptimizer = torch.optim.SGD(head.parameters(), 1)\n"
        "optimizer.add_param_group({'params': backbone.parameters(), 'lr': 0})\nSNIPPET",
        "learn(head(backbone(batch)).sum())",
    ),
    "dense": (
        "gradients",
        "all 40,000 rows of an embedding, of which a batch reads at most 24",
        "embedding = nn.Embedding(40_000, 16)\noptimizer = torch.optim.Adam([embedding.weight])\n"
        "SNIPPET",
        "learn(embedding(torch.arange(24)).sum())",
    ),
    **{
        f"checkpoint, reentrant={each}": (
            "recomputation",
            "forward pass again",
            "block, x = model.append(nn.Tanh()), batch.requires_grad_()",
            f"learn(checkpoint(block, x, use_reentrant={each}).sum())  # here",
            "SNIPPET\nlearn(y.sum())",
        )
        for each in (False, True)
    },
    "padded": (
        "padding",
        "it is 64 long, and its sequences 12 on average and 14 at most",
        TEXTS.replace("LENGTHS", "[10, 14] * 4")
        + "ids = nn.functional.pad(pad(rows, True), (0, 50))\nSNIPPET",
        "learn(model(ids).sum())  # here",
    ),
    "ragged": (
        "padding",
        "it is 64 long, and its sequences 8 on average and 64 at most",
        TEXTS.replace("LENGTHS", "([4] * 15 + [64]) * 16")
        + "batches = [rows[:16]] * 16\nSNIPPET\nbatches = [pad(each, True) for each in batches]",
        "learn(model(batches[i]).sum())  # here",
    ),
    "float64": (
        "precision",
        "float64",
        "model, batch = model.double(), batch.double()  # here\nSNIPPET",
        LEARN,
    ),
    "subnormal": (
        "precision",
        "25% of a layer's weights",
        "model[1].weight.data[::4] = 1e-41\nSNIPPET",
        LEARN,
    ),
}


@pytest.fixture(autouse=True)
def _switches_off():
    yield
    torch.autograd.set_detect_anomaly(False), torch.set_flush_denormal(False)


@pytest.mark.parametrize("name", WASTE)
def test_the_advice_removes_the_finding(name, tmp_path):
    kind, said, setup, *steps = WASTE[name]
    check_kind_goes(tmp_path, "torch", kind, said, START + setup, *steps)


COMPILED = {
    "not frozen": "backbone, head = (torch.compile(e, backend='aot_eager') for e in (model, head))",
    "padded": "model.compile(backend='aot_eager')",
    "float64": "model = torch.compile(model, backend='aot_eager')",
}


@pytest.mark.parametrize("name", COMPILED)
def test_a_compiled_model_has_the_same_waste(name, tmp_path):
    kind, said, setup, step = WASTE[name]
    check_kind_goes(tmp_path, "torch", kind, said, f"{START}{setup}\n{COMPILED[name]}", step)


def test_so_has_one_that_is_compiled_whole_with_its_frozen_part(tmp_path):
    setup = START + WASTE["not frozen"][2].replace("SNIPPET", "")
    setup += "whole = torch.compile(nn.Sequential(backbone, head), backend='aot_eager')"
    with any_gain():
        assert "gradients" in kinds(tmp_path, "torch", setup, "learn(whole(batch).sum())")


def test_padding_is_followed_through_convolutions_that_shorten_it():
    model = nn.Sequential(*(nn.Conv1d(8, 8, 3) for _ in range(3)))
    embedding = nn.Embedding(9000, 8)
    with nbprofile.record() as recording:
        model(embedding(padded_ids()).transpose(1, 2))
    found = evidence_of(recording)
    assert found.batches and found.padded_share == 1


HEALTHY = {
    "a GAN, whose critic has gradients from the generator's loss too": (
        GAN + "maker, critic = net(256, 256), net(256, 256, 256, 1)\n"
        "optimizer, other = (torch.optim.SGD(each.parameters(), 0) for each in (maker, critic))",
        "fake = maker(batch)\njudge(critic(fake.detach()).sum())\nlearn(critic(fake).sum())",
    ),
    "a first pass that the job reads itself": (
        "",
        "model(batch).sum().backward()\nmodel[0].weight.grad.norm()\n" + LEARN,
    ),
    "master weights": (
        "masters = [each.detach().clone() for each in model[0].parameters()]\n"
        "optimizer = torch.optim.SGD([*masters, *model[2].parameters()], 0)",
        "model(batch).sum().backward()\nfor master, own in zip(masters, model[0].parameters()):\n"
        "    master.grad = own.grad\noptimizer.step()",
    ),
    "an optimizer that steps seldom": (
        "optimizer, other = (torch.optim.SGD(e.parameters(), 0) for e in (model[2], model[:2]))",
        LEARN + "\nif i == 6:\n    other.step()",
    ),
    "a table that is tied to the last layer": (
        "table = nn.Embedding(20_000, 16)\noptimizer = torch.optim.Adam([table.weight])",
        "learn((table(torch.arange(4)) @ table.weight.T).sum())",
    ),
    "a gradient penalty": (
        "batch.requires_grad_()",
        "learn(torch.autograd.grad(model(batch).sum(), batch, create_graph=True)[0].sum())",
    ),
    "packed sequences": (
        TEXTS.replace("LENGTHS", "[6, 4] * 8") + "model[0].requires_grad_(False)\n"
        "ids, lengths = nn.functional.pad(pad(rows, True), (0, 26)), [6, 4] * 8",
        "packed = nn.utils.rnn.pack_padded_sequence(model[0](ids), lengths, True, False)\n"
        "learn(model[1](packed.data).sum())",
    ),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_what_only_looks_like_waste(name, tmp_path):
    setup, step = HEALTHY[name]
    found = kinds(tmp_path, "torch", START + setup, step)
    assert not found & {"gradients", "recomputation", "padding", "precision", "debugging"}


def evidence_of(recording):
    assert "recording_failed" not in set(recording.run.notices["kind"])
    return evidence.of_host(profile_of(recording.run).trace, 0)


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(9000, 32)
        self.layer = nn.TransformerEncoderLayer(32, 2, 512, batch_first=True)

    def forward(self, ids):
        return self.layer(self.embed(ids), src_key_padding_mask=ids == 0)


def padded_ids():
    return (torch.arange(40) + 7777) * (torch.arange(40) < torch.tensor([[4], [9], [5], [6]]))


def trained(steps=3):
    torch.manual_seed(0)
    model, ids = Encoder(), padded_ids()
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(steps):
        optimizer.zero_grad()
        model(ids).square().sum().backward()
        optimizer.step()
    return [*model.parameters(), *(each.grad for each in model.parameters()), torch.rand(3)]


def test_looking_changes_no_result_adds_no_op_and_stores_no_data(tmp_path):
    plain = trained()
    with nbprofile.record(tmp_path) as recording:
        watched = trained()
    assert all(map(torch.equal, plain, watched))
    assert evidence_of(recording).batches == [evidence.Batch(4, 40, 9, 24)] * 3
    with torch.profiler.profile() as theirs:
        trained()
    ours = recording.run.events.query("category == 'cpu_op'")["name"]
    assert len(ours) == (nbprofile.load(theirs).events["category"] == "cpu_op").sum()
    (own,) = tmp_path.rglob("*.spans.json")
    assert "7778" not in own.read_text().partition('"evidence"')[2].partition("traceEvents")[0]


def test_the_time_of_looking_is_the_profilers():
    with nbprofile.record() as recording:
        trained()
    looks = recording.run.events.query("category == 'evidence'")
    path = recording.run.critical_path
    looks = looks[looks["start_us"] > path["start_us"].min()].nlargest(2, "duration_us")
    for middle_us in looks["start_us"] + looks["duration_us"] / 2:
        assert path["activity"][path["start_us"] <= middle_us].iloc[-1] == "profiler"
    assert len(looks) == 2


def test_no_tensor_is_kept_alive_or_pinned():
    gc.disable()
    try:
        with nbprofile.record() as recording:
            model, batch = nn.Linear(512, 512), torch.randn(4, 8, 512)
            result = model(batch)
            result.sum().backward()
            batch.resize_(50_000)
            alive = [weakref.ref(each) for each in (batch, result, model.weight)]
            del batch, result, model
            assert [each() for each in alive] == [None] * 3
    finally:
        gc.enable()
    assert evidence_of(recording).model_inputs == [("Linear", [4, 8, 512])]


def test_the_fast_path_stays_and_is_known_to_drop_padding():
    layer = nn.TransformerEncoderLayer(32, 2, batch_first=True)
    model, batch = nn.TransformerEncoder(layer, 1).eval(), torch.randn(4, 40, 32)
    with nbprofile.record() as recording, torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for _ in range(3):
            model(batch, src_key_padding_mask=padded_ids() == 0)
    assert (recording.run.events["name"] == "aten::_transformer_encoder_layer_fwd").sum() == 3
    assert evidence_of(recording).batches and "padding" not in set(recording.run.findings["kind"])


@forked
def test_a_compiled_step_is_compiled_once_and_whole():
    graphs, model, batch = [], nn.Linear(4, 4), torch.ones(2, 4)
    compiled = torch.compile(model, backend=lambda g, _: graphs.append(g) or g, fullgraph=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*hook")
        for _ in range(2):
            with nbprofile.record() as recording:
                for _ in range(6):
                    compiled(batch).sum().backward()
            compiled(batch)
            evidence_of(recording)
    assert len(graphs) == 1


@forked
def test_so_is_one_that_holds_its_backward_pass_and_its_update():
    graphs, model = [], nn.Linear(4, 4)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)

    def count(recording):
        def step(batch):
            model(batch).sum().backward()
            optimizer.step()

        torch.compiler.reset(), graphs.clear()
        with recording:
            compiled = torch.compile(step, backend=lambda g, _: graphs.append(g) or g)
            for _ in range(6):
                compiled(torch.ones(2, 4))
        return len(graphs)

    assert count(recording := nbprofile.record()) == count(nullcontext()) > 0
    assert evidence_of(recording).model_inputs[0][1] == [2, 4]


def test_a_compiler_that_is_imported_in_the_block_keeps_nothing_of_ours(monkeypatch):
    original, name = nn.Module._call_impl, "unpatched_nn_module_call_impl"
    utilities = importlib.import_module("torch._dynamo.utils")
    with nbprofile.record():
        # As its import does.
        monkeypatch.setattr(utilities, name, nn.Module._call_impl)
        assert getattr(utilities, name) is not original
        model = nn.Linear(2, 2)
        model.compile(backend="eager")
        assert getattr(utilities, name) is original
    assert model._compiled_call_impl.__wrapped__.__func__ is original


def test_transforms_and_tracers_are_left_alone():
    model, batch = nn.Linear(256, 256), torch.ones(3, 64, 256)
    with nbprofile.record() as recording, warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.vmap(model)(batch)
        traced = torch.jit.trace(model, batch, check_trace=False)
    assert [each.kind() for each in traced.graph.nodes() if "aten" in each.kind()] == [
        "aten::linear"
    ]
    evidence_of(recording)


def test_settings_that_the_block_changes_and_a_loaders_arguments():
    with nbprofile.record() as recording, torch.autograd.set_detect_anomaly(True):
        for _ in torch.utils.data.DataLoader(range(6), batch_size=3):
            trained(1)
    found = recording.run.settings.set_index("name")
    assert found["value"][["torch.detect_anomaly", "DataLoader.batch_size"]].tolist() == [
        "True",
        "3",
    ]
    line = test_settings_that_the_block_changes_and_a_loaders_arguments.__code__.co_firstlineno + 1
    assert f"with_waste.py:{line} " in found["source"]["torch.detect_anomaly"]


@pytest.mark.parametrize("name", ["anomaly", "dense", "checkpoint, reentrant=False", "float64"])
def test_in_a_profile_of_pytorchs_own(name):
    kind, _, setup, step, *_ = WASTE[name]
    job = {}
    exec(START + setup.replace("SNIPPET", "") + "\n" + step, job)
    with torch.profiler.profile(record_shapes=True) as profile:
        for _ in range(6):
            exec(step, job)
    with any_gain():
        found = nbprofile.load(profile).findings.set_index("kind")
    assert kind in found.index
    assert (kind == "recomputation") == ("trade" in found["advice"][kind])


def test_what_a_recurrent_layer_does_for_each_position_is_no_cost_of_starting_ops(tmp_path):
    setup = """
import torch
from torch import nn
model, rows = nn.GRU(8, 256), torch.ones(24, 64, 8)
optimizer = torch.optim.SGD(model.parameters(), 0.001)
packed = nn.utils.rnn.pack_padded_sequence(rows, [24] * 64)
"""
    step = "optimizer.zero_grad()\nmodel(packed)[1].sum().backward()\noptimizer.step()"
    assert "launch" not in kinds(tmp_path, "torch", setup, step)
