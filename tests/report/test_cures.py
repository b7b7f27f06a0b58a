"""The cure goes by the library function that is called, and by nothing that the user named."""

import pytest
from jobs import host
from jobs.lines import Watched


@pytest.mark.parametrize(
    "function", ["geometric_augment", "sync_latest_weights", "save_checkpoint", "log_metrics"]
)
def test_none_is_invented_from_the_name_of_a_users_function(function):
    (found,) = host.calling("<built-in function sleep>", function).findings.itertuples()
    assert found.source == f"track.py:5 in {function}"
    assert "No cure is known" in found.advice and "Try:" not in found.advice


@pytest.mark.parametrize(
    ("function", "callee", "words"),
    [
        ("geometric_augment", "PIL/Image.py(9): rotate", "Decoding and resizing"),
        ("sync_latest_weights", host.SAVE, "Save less often"),
        ("save_checkpoint", "wandb/sdk/wandb_run.py(9): log", "Logging blocks"),
        ("tokenize", "sklearn/metrics/_ranking.py(9): roc_auc_score", "once an epoch"),
        ("log_metrics", "transformers/tokenization_utils.py(9): encode", "Tokenize once"),
        ("validate", "copy.py(128): deepcopy", "Make the copy once"),
    ],
)
def test_a_tracers_frames_choose_it(function, callee, words):
    (found,) = host.calling(callee, function).findings.itertuples()
    assert found.source == f"track.py:5 in {function}"
    assert words in found.advice


def test_saving_is_no_evaluation_though_it_copies_the_model_in_few_steps():
    def save(job):
        with job.line(30, "torch.save(state, path)"), job.callee("torch: save"):
            job.host("aten::copy_", 9000)

    numbers = iter(range(12))

    def step(job):
        with job.line(20), job.callee("torch: Module.__call__"):
            job.host("aten::linear", 3000)
        job.host("Optimizer.step#SGD.step", 20, "user_annotation")
        if next(numbers) % 4 == 3:
            save(job)

    (found,) = Watched().steps(step, 12).findings.itertuples()
    assert "Save less often" in found.advice
