"""The library calls that slow a loop, each with its cure. The first that fits is given.

A pattern takes a callee as the watch names it, "package: function", or a frame as a tracer does.
Every snippet is run by a test, in the place of the call that it cures.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ..attribution.code.library_calls import LibraryCalls
from ..frameworks import libraries, python, tensorflow
from ..frameworks.identify import framework_of
from ..frameworks.names import Patterns
from ..trace.model import Trace
from .advice import Advice


class Cure(NamedTuple):
    calls: Patterns
    text: str
    code: str | Mapping[str, str] = ""
    """For any framework, or by framework."""

    def advice(self, trace: Trace) -> Advice:
        code = self.code
        return Advice(
            self.text, code if isinstance(code, str) else code.get(framework_of(trace), "")
        )


TOKENIZING = Cure(
    Patterns(
        r"(tokenizers|sentencepiece|tiktoken|nltk|spacy): |transformers: \w*Tokenizer",
        r"(.*/)?(tokenizers/|transformers/tokenization_)",
    ),
    "Tokenize once, ahead of time and many texts in one call, and keep the ids.",
)
_FROM_LIST = (
    "Given a list, it reads one number at a time, so keep the data in NumPy arrays and stack "
    "those. If it is the same each time, make the tensor once."
)
CURES = (
    Cure(
        python.GARBAGE_COLLECTION,
        "This is Python's garbage collector, which walks every object. Do not call it in each "
        "step, and freeze what lasts once the model is built.",
        "gc.freeze()",
    ),
    Cure(
        libraries.RUNS_LOOP + tensorflow.TRACING,
        "Model.predict builds a tf.data pipeline and its callbacks in every call. Build a pipeline "
        "once, and for a single batch call the model itself.",
        "y = model.predict_on_batch(x)",
    ),
    Cure(
        Patterns(r"orbax: [\w.]+\.save$|torch: async_save$|tensorflow: AsyncCheckpoint"),
        "Even a save that writes on another thread first waits for the last one, and copies the "
        "state. Save less often.",
    ),
    Cure(
        libraries.SAVES
        + Patterns(
            r"(_?pickle|joblib|json): dump$|pandas: \w+\.to_(csv|parquet|pickle|json)$",
            r".*(serialization|npyio\w*|saving_\w+)\.py\S* _?(save|to_bytes)",
            r".*checkpoint(er|_manager|s)\.py\S* save",
            r".*(safetensors/|distributed/checkpoint/).* save|.* save_(pretrained|checkpoint)$",
            r"<built-in function dump>|\$_pickle dump$",
        ),
        "Saving blocks the loop. Save less often, or write a copy of the state on another thread.",
        {
            "torch": "torch.distributed.checkpoint.async_save(state, checkpoint_id=path)",
            "jax": "saver.save(path, state)  # saver = orbax.checkpoint.StandardCheckpointer()",
            "tensorflow": "checkpoint.save(path, tf.train.CheckpointOptions(enable_async=True))",
        },
    ),
    Cure(
        Patterns(r"torch: \w+\.(load_)?state_dict$", r".*module\.py\S* (load_)?state_dict$"),
        "Each call of state_dict walks the whole model. Call it once, outside any loop over "
        "parameters. To keep an average or a target of a model, update its parameters in place.",
        "torch._foreach_lerp_(list(follower.parameters()), list(model.parameters()), rate)"
        "  # under no_grad",
    ),
    Cure(
        Patterns(r"copy: deepcopy$", r"(.*/|\$)?copy\.py\S* deepcopy$"),
        "deepcopy builds every object anew. Make the copy once and update it in place, or copy "
        "only when the copy will be kept.",
    ),
    Cure(
        Patterns(
            r"sklearn: \w+_(score|error|report|matrix|curve|loss|support)$|torchmetrics: ",
            r"(.*/)?(sklearn/metrics|torchmetrics)/",
        ),
        "A metric checks and sorts its input in every call. Keep the predictions, or running sums "
        "on the device, and compute it once an epoch.",
        "seen.append((labels, scores))  # and compute the metric on all of them at the end",
    ),
    Cure(
        Patterns(r"(matplotlib|seaborn|plotly): ", r"(.*/)?(matplotlib|seaborn|plotly)/"),
        "A figure takes long to draw. Keep the numbers, and draw less often or after the loop.",
        "points.append(value)  # and plot them at the end",
    ),
    Cure(
        Patterns(r"sklearn: \w+\.fit(_transform)?$"),
        "Every call fits it anew. If its data has not changed, fit it once, before the loop, and "
        "only transform each batch.",
        "batch = fitted.transform(batch)  # with fitted = transformer.fit(data) before the loop",
    ),
    Cure(
        Patterns(
            r"pandas: .*(__getitem__|__getattr__|\.i?(loc|at)|\.iter(rows|tuples)|\.apply)$",
            r"(.*/)?pandas/core/(indexing|series|frame)\.py\S* (__getitem__|iterrows|apply)$",
        ),
        "pandas builds a Series for every row that it hands out. Convert the frame to arrays once, "
        "and index those or compute on whole columns.",
        'row = rows[i]  # with rows = df[columns].to_numpy("float32") made once',
    ),
    Cure(
        Patterns(r"datasets: Column\.", r".*arrow_dataset\.py\S* __iter__$"),
        "A column's name fetches and formats the whole column. Pick the row first.",
        "value = dataset[i][column]",
    ),
    Cure(
        Patterns(r"torch: (as_tensor|tensor|\w*Tensor)$", r"<built-in method (as_)?tensor of"),
        _FROM_LIST,
        "batch = torch.from_numpy(np.stack(arrays))",
    ),
    Cure(Patterns(r"jax: (as)?array$"), _FROM_LIST, "batch = jnp.asarray(np.stack(arrays))"),
    Cure(
        Patterns(r"tensorflow: (constant|convert_to_tensor\w*)$"),
        _FROM_LIST,
        "batch = tf.constant(np.stack(arrays))",
    ),
    Cure(
        Patterns(r"numpy: (as)?array$|<built-in function (as)?array>"),
        "Making an array of a list copies every item. Keep the data in an array that is made once, "
        "or convert only the items that are needed.",
    ),
    Cure(
        Patterns(r"numpy: (append|concatenate|[hv]stack)$|pandas: concat$"),
        "Joining copies all that is joined. If it adds to an earlier result, collect the pieces "
        "and join them once.",
        "pieces.append(piece)  # and join them at the end",
    ),
    Cure(
        Patterns(
            r"(numpy|torch|json|_?pickle|joblib|yaml): (safe_)?load|pandas: read_",
            r"h5py: File\.__init__$|\w+: \w+\.from_pretrained$",
        ),
        "A file is opened and parsed in every call. Read each once and keep it, or map it into "
        "memory if it is too large for that.",
        "data = load(path)  # with load = functools.cache(load)",
    ),
    Cure(
        Patterns(
            r"(logging|wandb|mlflow|neptune|comet_ml|clearml|tensorboardX?|requests|tqdm): ",
            r"torch: SummaryWriter\.|builtins: print$",
            r"(.*/)?(logging|wandb|mlflow|neptune|comet_ml|clearml|tensorboardX?|requests|tqdm)/",
            r"(.*/)?torch/utils/tensorboard/|<built-in function print>|\$builtins print$",
        ),
        "Logging blocks the loop. Log every few hundred steps, or hand the values to a thread "
        "through a queue.",
    ),
    TOKENIZING,
    Cure(
        Patterns(
            r"(PIL|cv2|skimage|imageio|albumentations|torchvision|librosa|soundfile|torchaudio): ",
            r"(.*/)?(PIL|skimage|albumentations|torchvision/transforms)/",
            r".*/image_(processing|transforms)",
        ),
        "Decoding and resizing give the same result in every epoch. Do them once, ahead of time, "
        "and cache the result. Only random transforms have to be repeated.",
    ),
)


def fitting(trace: Trace, calls: LibraryCalls) -> Cure | None:
    return next((each for each in CURES if calls.are_mostly(trace, each.calls)), None)
