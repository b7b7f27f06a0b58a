"""What an iterator's long name, such as `Iterator::Root::FlatMap[3]::TFRecord`, tells."""

from __future__ import annotations

import re

_ASYNC = {
    "Prefetch",
    "ParallelInterleave",
    "ParallelMap",
    "ParseExample",
    "MapAndBatch",
    "DataService",
    "LegacyParallelInterleave",
    "ParallelBatch",
    "ParallelFilter",
}
# In these, `[n]` picks one of several inputs. Elsewhere it counts instances of one inner dataset.
_BRANCHING = {"Zip", "Concatenate", "DirectedInterleave", "WeightedFlatMap", "ChooseFastest"}
# Stages that hand elements over through a buffer, with a Produce and a Consume event for each.
BUFFERED = (
    "Prefetch",
    "ParallelInterleave",
    "ParallelMap",
    "MapAndBatch",
    "ParseExample",
    "ParallelBatch",
)
# Stages that get their elements from outside, which may be another pipeline in the profile.
READS_PIPELINES = ("Generator", "DataService")
# The one thread of tf.data's own on which a training loop's call can run.
GET_NEXT_THREAD = "tf_data_iterator_get_next"
# The call that starts a parallel stage's function on another pool.
FUNCTION_START = "InstantiatedCapturedFunction::RunAsync"
# It shares an `id` with the start, and hands the element to the stage.
FUNCTION_END = "ExecutorDoneCallback"
# The arguments that tell how a stage is set up, the most telling first, and those that do not.
BATCH_SIZE = "batch_size"
SETTINGS = ("parallelism", "cycle_length", BATCH_SIZE, "buffer_size", "buffer_limit")
NOT_SETTINGS = frozenset({"id", "parent_id", "name", "group_id", "is_eager", "step_name"})
_INDEXED = re.compile(r"(\w+)((?:\[\d+\])+)")
# A prefetch onto a device reads the host's pipeline through a generator.
_DEVICE_SOURCE = re.compile(r"Iterator(::Root)?::Prefetch::Generator")


def is_iterator(name: str) -> bool:
    return name.startswith("Iterator::")


def is_root(long_name: str) -> bool:
    return long_name.count("::") == 1


def short_name(long_name: str) -> str:
    return long_name.rpartition("::")[2]


def family(long_name: str) -> str:
    """The kind of dataset, whatever its version: `ParallelMapV2` is a `ParallelMap`."""
    return re.sub(r"(Dataset)?(V\d+)?(\[\d+\])*$", "", short_name(long_name))


def is_async(long_name: str) -> bool:
    return family(long_name) in _ASYNC


def is_device_source(long_name: str) -> bool:
    return bool(_DEVICE_SOURCE.fullmatch(long_name))


def stage_name(long_name: str) -> str:
    """One name for all instances of a stage. `FlatMap[]::X` stays apart from `FlatMap::X`."""

    def without_index(match: re.Match[str]) -> str:
        kind = family(match[1])
        if kind in _BRANCHING:
            return match[0]
        return match[1] if kind.endswith("Repeat") else f"{match[1]}[]"

    return _INDEXED.sub(without_index, long_name)


def label(long_name: str) -> str:
    """A short name for a sentence, with the branch if the stage is on one."""
    branches = [m[0] for m in _INDEXED.finditer(long_name) if family(m[1]) in _BRANCHING]
    return short_name(long_name) + (f" (in {branches[-1]})" if branches else "")
