"""Each snippet of the advice for a PyTorch job on a CPU, in the place of what it cures."""

import os
import re

import pytest
from recording.children import forked
from recording.snippets import check_cure, findings

from nbprofile.report.cures import CURES

MODEL = """
import functools, gc
import numpy as np, pandas as pd, torch
torch.set_num_threads(1)
net, x = torch.nn.Linear(384, 384), torch.randn(256, 384)
optimizer = torch.optim.SGD(net.parameters(), 0)
def learn():
    net(x).sum().backward()
    optimizer.step()
"""
ROWS = """
df = pd.DataFrame(np.zeros((300, 20))).assign(name="a")
columns = list(range(20))
rows = df[columns].to_numpy("float32")
"""
LAYERS = """
model, follower = (torch.nn.Sequential(*(torch.nn.Linear(2, 2) for _ in range(20))) for _ in "ab")
torch.nn.ModuleList([model, follower]).requires_grad_(False)
rate = 0.1
"""
# By the start of each snippet: what the job sets up, its slow statement, and the cured one.
OF_CALLS = {
    "gc.freeze": ("kept = [[] for _ in range(100_000)]\nSNIPPET", "gc.collect()", "gc.collect()"),
    "torch.distributed.checkpoint": (
        "import torch.distributed.checkpoint\npath = __file__ + '.saved'\n"
        "state = {'weights': torch.zeros(20_000_000)}",
        "if i == 4:\n    torch.save(state, path)",
        "if i == 4:\n    SNIPPET",
    ),
    "torch._foreach_lerp_": (
        LAYERS,
        "for name, value in follower.state_dict().items():\n"
        "    value.lerp_(model.state_dict()[name], rate)",
        "SNIPPET",
    ),
    "seen.append": (
        "from sklearn.metrics import roc_auc_score\n"
        "seen, labels, scores = [], np.arange(60_000) % 2, np.random.rand(60_000)",
        "roc_auc_score(labels, scores)",
        "SNIPPET",
    ),
    "points.append": (
        "from matplotlib.figure import Figure\npoints, value = [], 1",
        "Figure().subplots().plot([value])",
        "SNIPPET",
    ),
    "batch = fitted.transform": (
        "from sklearn.preprocessing import StandardScaler\ndata = np.random.rand(20_000, 100)\n"
        "fitted = StandardScaler().fit(data)",
        "batch = data[:8]\nbatch = StandardScaler().fit(data).transform(batch)",
        "batch = data[:8]\nSNIPPET",
    ),
    "row = rows[i]": (
        ROWS,
        "for i in range(300):\n    row = df.iloc[i]",
        "for i in range(300):\n    SNIPPET",
    ),
    "value = dataset[i][column]": (
        "import datasets\ncolumn = 'a'\n"
        "dataset = datasets.Dataset.from_dict({column: np.zeros((10_000, 16)).tolist()})",
        "value = dataset[column][:][i]",
        "SNIPPET",
    ),
    "batch = torch.from_numpy": (
        "arrays = list(np.zeros((64, 2048), 'float32'))",
        "batch = torch.tensor(arrays)",
        "SNIPPET",
    ),
    "pieces.append": (
        "pieces, piece, whole = [], np.ones(10), np.ones(6_000_000)",
        "np.concatenate([whole, piece])",
        "SNIPPET",
    ),
    "data = load(path)": (
        "path = __file__ + '.csv'\npd.DataFrame(np.random.rand(3000, 20)).to_csv(path)\n"
        "load = functools.cache(pd.read_csv)",
        "data = pd.read_csv(path)",
        "SNIPPET",
    ),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("start", OF_CALLS)
def test_of_a_library_call(start, tmp_path):
    setup, slow, cured = OF_CALLS[start]
    kind = "garbage_collection" if start.startswith("gc") else "host"
    bodies = (f"{each}\nlearn()" for each in (slow, cured))
    check_cure(tmp_path, "torch", kind, MODEL + setup, *bodies, start)


def test_a_loop_over_samples_is_told_to_vectorise_whatever_it_calls(tmp_path):
    body = "for k in range(2000):\n    x[k % 256, :4].argmax().item()\nlearn()"
    found = findings(tmp_path / "job.py", "torch", MODEL, body)
    assert "Vectorise" in found.query("kind in ('host', 'launch')").advice.iloc[0]


def test_every_snippet_of_the_table_is_tried():
    codes = [each.code if isinstance(each.code, str) else each.code["torch"] for each in CURES]
    # These are tried with their own frameworks.
    codes = [e for e in codes if e and not re.search(r"predict_on_batch|\b(jnp|tf)\.", e)]
    assert [code for code in codes if not code.startswith(tuple(OF_CALLS))] == []


def test_of_a_model_that_is_given_one_sample_at_a_time(tmp_path):
    setup = f"{MODEL}model = torch.nn.Linear(16, 16).requires_grad_(False)\n"
    setup += "samples = list(torch.randn(300, 16))"
    slow = "outputs = [model(each).relu() for each in samples]"
    cured = "SNIPPET\ntorch.mm(x, net.weight.detach())"
    check_cure(tmp_path, "torch", "launch", setup, slow, cured, "outputs = model(")


LOADING = """
import itertools, time
from torch.utils.data import DataLoader
class Samples:
    def __len__(self):
        return {count}
    def __getitem__(self, i):
        return time.sleep({sleep_s}) or i
dataset = Samples()
loader = SNIPPET
batches = itertools.chain.from_iterable(itertools.repeat(loader))
"""


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("workers", "count", "sleep_s"), [(0, 100, 0.02), (1, 3, 0)], ids=["none", "restarted"]
)
def test_of_a_loaders_workers(workers, count, sleep_s, tmp_path):
    setup = MODEL + LOADING.format(count=count, sleep_s=sleep_s)
    body = "next(batches)\ntime.sleep(0.02)\nlearn()"
    before = f"DataLoader(dataset, num_workers={workers})"
    check_cure(tmp_path, "torch", "input", setup, body, body, "DataLoader(", before)


GENERATING = """
import torch, transformers
sizes = {"n_layer": 1, "n_head": 2, "n_embd": 128, "bos_token_id": 0, "eos_token_id": None}
model = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=64, **sizes)).eval()
prompt = torch.ones((1, 400), dtype=torch.long)
"""


def test_a_default_recording_shows_a_missing_cache(tmp_path):
    for use_cache in False, True:
        body = f"i or model.generate(prompt, max_new_tokens=8, use_cache={use_cache})"
        found = findings(tmp_path / "job.py", "torch", GENERATING, body)
        found = found[found.kind == "attention"]
        assert found.source_text.tolist() == [body] * (not use_cache)


CARRYING = """
cell, state = torch.nn.GRUCell(64, 64), torch.zeros(64, 64)
kept, inputs = [state], torch.ones(64, 64)
"""
RECURRING = """state = cell(inputs, kept.pop())
state.sum().backward(retain_graph=True)
{}
kept.append(state)
optimizer.step()"""


def test_of_a_graph_that_is_kept(tmp_path):
    bodies = (RECURRING.format(each) for each in ("", "SNIPPET"))
    check_cure(tmp_path, "torch", "growth", MODEL + CARRYING, *bodies, "state = state.detach()")


@forked
def test_of_automatic_collections(tmp_path):
    setup = f"{MODEL}gc.unfreeze()\ngc.collect()\nkept = [None] * 2\nSNIPPET"
    body = "kept[i % 2] = [[] for _ in range(90_000)]\nlearn()"
    check_cure(tmp_path, "torch", "garbage_collection", setup, body, body, "gc.freeze(); gc.set_")


def test_of_more_threads_than_cores(tmp_path):
    setup = f"{MODEL}torch.set_num_threads({16 * os.cpu_count()})\nSNIPPET"
    body = "for _ in range(5):\n    learn()"
    check_cure(tmp_path, "torch", "contention", setup, body, body, "torch.set_num_threads(")
