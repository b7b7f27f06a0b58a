"""Hugging Face's Trainer, Lightning, DeepSpeed, and the loaders of MONAI and torchdata."""

import itertools
import os
import sys
from contextlib import nullcontext

import lightning
import pytest
import torch
import transformers
from json_support import notices
from recording.children import forked, status_of
from recording.datasets_for_workers import Blur
from recording.datasets_for_workers import Rows as Samples

import nbprofile
from nbprofile.cli import main

pytestmark = pytest.mark.filterwarnings("ignore")
ACCUMULATED = 2
# On a busy machine, threads that spin for each other would make the model slower than its input.
torch.set_num_threads(1)


class Rows(torch.utils.data.Dataset):
    def __init__(self, blur):
        self.blur = blur

    def __len__(self):
        return 8 * ACCUMULATED

    def __getitem__(self, index):
        return {"input_ids": self.blur(torch.arange(8)), "labels": index % 2}


def bert():
    sizes = {"hidden_size": 8, "num_attention_heads": 1, "intermediate_size": 8, "vocab_size": 8}
    return transformers.BertForSequenceClassification(
        transformers.BertConfig(num_hidden_layers=1, **sizes)
    )


# What each child would otherwise import for itself.
bert()


def hugging_face(rows, folder):
    arguments = transformers.TrainingArguments(
        folder,
        per_device_train_batch_size=1,
        gradient_accumulation_steps=ACCUMULATED,
        num_train_epochs=2,
        dataloader_num_workers=1,
        save_strategy="no",
        report_to="none",
        use_cpu=True,
        disable_tqdm=True,
    )
    trainer = transformers.Trainer(model := bert(), arguments, train_dataset=rows)
    return model, trainer.train, lambda: trainer.state.global_step


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = bert()

    def training_step(self, batch):
        return self.model(**batch).loss

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters())


def with_lightning(rows, _, **options):
    trainer = lightning.Trainer(
        accelerator="cpu",
        max_epochs=2,
        accumulate_grad_batches=ACCUMULATED,
        logger=False,
        enable_checkpointing=False,
        **options,
    )
    module, loader = Classifier(), torch.utils.data.DataLoader(rows, num_workers=1)
    return module.model, lambda: trainer.fit(module, loader), lambda: trainer.global_step


# The forked tests come first: after a recording, a child skips the destructors that may crash.
@pytest.mark.parametrize("options", [{}, {"memory": True}, {"skip": 1, "steps": 6, "memory": True}])
@forked
def test_lightnings_own_profiler_works_whole(options, tmp_path):
    def profiled(recording):
        torch.manual_seed(0)
        own = lightning.pytorch.profilers.PyTorchProfiler(tmp_path, "own")
        model, fit, _ = with_lightning(Rows(Blur(0)), None, profiler=own, max_steps=8)
        with recording:
            fit()
        events = sorted(each.name for each in own.function_events if "aten::" in each.name)
        return events, model.classifier.weight.tolist()

    recording = nbprofile.record(framework="torch", **options)
    events, weights = profiled(recording)
    assert events and (events, weights) == profiled(nullcontext())
    assert {"profiler_gave_way", "profiler_not_started"} & set(notices(recording.run))


PREEMPTED = """
import os, signal, sys, lightning
tests = sys.modules[sys.argv[1]]
class Preempted(lightning.Callback):
    def on_train_batch_end(self, trainer, *_):
        if trainer.global_step == 3:
            os.kill(os.getpid(), signal.SIGTERM)
    def on_exception(self, trainer, *_):
        if trainer.received_sigterm:
            trainer.save_checkpoint("saved.ckpt")
tests.with_lightning(tests.Rows(tests.Blur(0)), None, callbacks=[Preempted()])[1]()
"""


def test_lightning_saves_after_sigterm_under_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.py").write_text(PREEMPTED)
    command = ["record", "--framework", "torch", "--steps", "9", "train.py", __name__]
    assert status_of(main, command) == 0
    assert torch.load("saved.ckpt")["global_step"] == 3
    assert nbprofile.load("nbprofile_logs").steps["step"].tolist() == [0, 1, 2]


@forked
def test_deepspeeds_zero_makes_one_step_of_its_groups():
    import deepspeed

    os.environ.update(RANK="0", LOCAL_RANK="0", WORLD_SIZE="1", GLOO_SOCKET_IFNAME="lo")
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    # It would compile a library for talking to other ranks.
    sys.modules["deepspeed.comm.torch"].build_shm_op = lambda: None
    for stage, window in itertools.product((2, 3), ({}, {"skip": 2, "steps": 6})):
        model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Linear(8, 1))
        optimizer = torch.optim.AdamW([{"params": layer.parameters()} for layer in model])
        zero = {"stage": stage, "reduce_bucket_size": 999, "allgather_bucket_size": 1000}
        settings = {"train_batch_size": 4, "zero_optimization": zero}
        engine, *_ = deepspeed.initialize(model=model, optimizer=optimizer, config=settings)
        with nbprofile.record(framework="torch", **window) as recording:
            for _ in range(12):
                engine.backward(engine(torch.ones(4, 8)).sum())
                engine.step()
        steps, names = recording.run.steps, recording.run.events["name"]
        assert steps["step"].tolist() == list(range(2, 8) if window else range(12))
        assert names.str.startswith("Optimizer.step#").sum() == 2 * len(steps)


@forked
def test_a_loader_whose_workers_are_threads_yields_its_batches():
    from monai.data import ThreadDataLoader

    loader = ThreadDataLoader(range(6), use_thread_workers=True, num_workers=2, batch_size=2)
    with nbprofile.record(framework="torch") as recording:
        assert [batch.tolist() for batch in loader] == [[0, 1], [2, 3], [4, 5]]
    assert "recording_failed" not in notices(recording.run)


@forked
def test_a_stateful_loader_is_followed_and_resumes_where_it_was():
    with nbprofile.record(framework="torch", stacks=True) as recording:
        from torchdata.stateful_dataloader import StatefulDataLoader

        loader = StatefulDataLoader(Samples(6, Blur(0.1)), num_workers=1)
        seen = [int(index) for index, *_ in itertools.islice(loader, 4)]
        state = loader.state_dict()
    loader = StatefulDataLoader(Samples(6, Blur(0)), num_workers=1)
    loader.load_state_dict(state)
    assert seen + [int(index) for index, *_ in loader] == list(range(6))
    run = recording.run
    fetches = run.events.index[run.events["category"] == "worker_fetch"]
    assert len(set(fetches) & set(run.flows["source"])) == 4
    assert "Blur.__call__" in set(run.functions["function"]) and run.notices.empty


@forked
def test_one_with_no_workers_is_not_told_of_workers_that_start():
    from torchdata.stateful_dataloader import StatefulDataLoader

    with nbprofile.record(framework="torch") as recording:
        for row in StatefulDataLoader(Samples(6, Blur(0.1))):
            row[2].tanh()
    assert "num_workers=0" in recording.run.findings.query("kind == 'input'")["advice"].iloc[0]


@pytest.mark.parametrize("make", [hugging_face, with_lightning])
def test_steps_have_the_trainers_own_numbers_and_the_transform_is_named(make, tmp_path):
    model, fit, global_step = make(Rows(Blur(0.15)), tmp_path)
    model.register_forward_pre_hook(
        lambda *_: nbprofile.span("forward", number=global_step()).start().end() and None
    )
    with nbprofile.record(framework="torch", skip=5, steps=6, stacks=True) as recording:
        fit()
    run = recording.run
    assert global_step() == 16
    assert run.steps["step"].tolist() == [5, 6, 7, 8, 9, 10]
    forward = run.events[run.events["name"] == "forward"]
    step = run.steps["step"][run.steps["start_us"].searchsorted(forward["start_us"]) - 1]
    assert run.args(forward)["number"].tolist() == step.tolist() == sorted([*range(5, 11)] * 2)
    assert run.events["name"].str.startswith("Optimizer.step#").sum() == 6
    assert run.findings["source"][0].endswith("in Blur.__call__")
    assert run.notices.empty
