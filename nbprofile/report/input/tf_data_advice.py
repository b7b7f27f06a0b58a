"""What to change for each kind of stage."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ...frameworks.loaders import tf_data as names
from ..advice import Advice

_GUIDE = "https://www.tensorflow.org/guide/data_performance"
_API = "https://www.tensorflow.org/api_docs/python/tf/data"
_AUTO = "num_parallel_calls=tf.data.AUTOTUNE"
_PREFETCH = "ds = ds.prefetch(tf.data.AUTOTUNE)"

_FILE_READERS = {
    "TFRecord": "TFRecordDataset",
    "TextLine": "TextLineDataset",
    "FixedLengthRecord": "FixedLengthRecordDataset",
    "CSV": "experimental.CsvDataset",
}
_OTHER_FILES = (
    "LMDB",
    "SSTable",
    "RecordIO",
    "ArrayRecord",
    "Snapshot",
    "Load",
    "FileCache",
    "Sql",
)
_MEMORY = ("FromTensor", "Tensor", "TensorSlice", "SparseTensorSlice", "Range", "List", "Random")
_REMOTE = ("Reverb", "ReverbEpisode", "ReverbTrajectory", "ReverbTimestep", "Kafka", "BigQuery")
_PARALLEL_MAPS = ("ParallelMap", "MapAndBatch", "ParseExample", "ParallelBatch", "ParallelFilter")
_PARALLEL_READS = ("ParallelInterleave", "LegacyParallelInterleave")


def for_stage(
    long_name: str, recorded: Mapping[str, Any], pattern: str = "steady", others: Iterable[str] = ()
) -> Advice:
    """By the parameters recorded with a stage, the shape of its cost, and the other stages."""
    kind = names.family(long_name)
    sources = [names.family(each) for each in others if each.rpartition("::")[0] == long_name]
    # Slicing and joining again are one cost, with one cure.
    kind = "TensorSlice" if kind == "Batch" and sources == ["TensorSlice"] else kind
    above = [names.family(segment) for segment in long_name.split("::")[:-1]]
    advice = _for_kind(kind, above, recorded)
    shuffled, cached = any("Shuffle" in each for each in above), any("Cache" in e for e in above)
    if pattern == "start-up":
        why = "filling the cache" if cached else "filling the shuffle buffer" if shuffled else ""
        once = f"This is paid once, {'while ' + why if why else 'at the start'}"
        return advice.after(f"{once}, so it matters only to short runs.")
    if pattern == "recurring" and shuffled and not any("Repeat" in each for each in above):
        return advice.after(
            "The waits come in bursts. If the shuffle buffer refills at each epoch, shrink it, or "
            "call repeat() before shuffle() and keep one iterator."
        )
    if pattern == "recurring":
        return advice.after("The waits come in bursts, which a deeper prefetch would smooth.")
    if cached:
        return advice.after("A cache follows this stage, so it is free once a whole pass is done.")
    return advice


def _for_kind(kind: str, above: list[str], recorded: Mapping[str, Any]) -> Advice:
    in_parallel = any(each in _PARALLEL_READS for each in above)
    if kind in _FILE_READERS or kind.removesuffix("Reader") in _OTHER_FILES:
        return _files(kind, in_parallel)
    if kind in _MEMORY or kind.startswith("MemoryCache"):
        return Advice(
            "The data is in memory, but is copied out one element at a time. Slice whole batches "
            "instead: batch the indices and gather.",
            f"ds = tf.data.Dataset.range(n).batch(size).map(lambda i: tf.gather(data, i), {_AUTO})",
            f"{_GUIDE}#vectorizing_mapping",
        )
    if kind == "Generator":
        return _generator(above, in_parallel)
    if kind == "DataService":
        return Advice(
            "The tf.data service delivers too slowly. Profile a worker to find its slow stage; "
            "otherwise add workers, or allow more requests in flight.",
            "ds = ds.apply(tf.data.experimental.service.distribute("
            "..., max_outstanding_requests=64))",
            f"{_API}/experimental/service",
        )
    if kind in _REMOTE:
        return Advice(
            "Elements come from a remote server, and each request waits on the network. Keep "
            "several requests in flight, and run the server near the training job.",
            f"ds = tf.data.Dataset.range(8).interleave(lambda _: remote_dataset(), {_AUTO})",
            f"{_GUIDE}#parallelizing_data_extraction",
        )
    if kind in _PARALLEL_MAPS or kind in _PARALLEL_READS:
        return _parallel(kind, recorded)
    return _sequential(kind, recorded)


def _files(kind: str, in_parallel: bool) -> Advice:
    link = f"{_GUIDE}#parallelizing_data_extraction"
    if in_parallel:
        return Advice(
            "Files are already read in parallel, and storage is still the limit. Read more at "
            "once, move the data nearer, or cache it after the first pass.",
            f"ds = files.interleave(read_file, cycle_length=32, {_AUTO}, deterministic=False)",
            link,
        )
    reader = f"tf.data.{_FILE_READERS[kind]}" if kind in _FILE_READERS else "read_file"
    return Advice(
        "Files are read one at a time, so every read and decompression holds up the rest. Split "
        "the data into several files and read them together.",
        f"ds = files.interleave({reader}, {_AUTO})",
        link,
    )


def _generator(above: list[str], in_parallel: bool) -> Advice:
    if not any("FlatMap" in each for each in above):
        return Advice(
            "This stage brings batches from the host's pipeline to the device, and the time is in "
            "the transfer or in a pipeline that was not recorded. Send less: cast on the device.",
            "ds = ds.map(lambda x, y: (tf.cast(x, tf.uint8), y))",
            f"{_GUIDE}#prefetching",
        )
    limit = (
        "Several generators share Python's lock"
        if in_parallel
        else "from_generator runs Python on one thread"
    )
    return Advice(
        f"{limit}. Yield only file names or indices, and do the work in a parallel map, with "
        "TensorFlow ops where you can. If this is a Keras PyDataset, give it workers=4.",
        f"ds = tf.data.Dataset.from_tensor_slices(paths).map(load, {_AUTO})",
        f"{_GUIDE}#parallelizing_data_transformation",
    )


def _parallel(kind: str, recorded: Mapping[str, Any]) -> Advice:
    width = recorded.get("parallelism")
    width = width if isinstance(width, int) and width > 0 else None
    is_tuned = str(recorded.get("autotune")).lower() == "true"
    reads = kind in _PARALLEL_READS
    link = f"{_GUIDE}#parallelizing_data_{'extraction' if reads else 'transformation'}"
    call = {"ParallelBatch": "batch(size", "ParallelFilter": "filter(fn"}.get(kind, "map(fn")
    call = "interleave(fn" if reads else call
    fused = "The map, which tf.data fused with the batch," if kind == "MapAndBatch" else "The stage"
    if width and not is_tuned:
        pace = "one element at a time" if width == 1 else f"only {width} elements at a time"
        text = f"{fused} works on {pace}. Let tf.data choose how many."
        return Advice(text, f"ds = ds.{call}, {_AUTO})", link)
    state = f"{fused} is already parallel" + (f" ({width} at a time, autotuned)" if width else "")
    if reads:
        ordered = str(recorded.get("deterministic")).lower() != "false"
        text = (
            "keeping the order makes it wait for its slowest file"
            if ordered
            else "opening its inputs is slow"
        )
        return Advice(
            f"{state}, but {text}. Open more at once, in any order.",
            f"ds = ds.interleave(fn, cycle_length=32, {_AUTO}, deterministic=False)",
            link,
        )
    return Advice(
        f"{state}, so the function itself is the limit. Cache its result if it is the same in "
        "each epoch, apply it to whole batches, replace py_function by TensorFlow ops, or add "
        "cores.",
        f"ds = ds.{call}, {_AUTO}).cache()",
        f"{_GUIDE}#caching",
    )


def _sequential(kind: str, recorded: Mapping[str, Any]) -> Advice:
    transform = f"{_GUIDE}#parallelizing_data_transformation"
    if kind == "Map":
        return Advice(
            "The function runs on one element at a time. Run it on several at once.",
            f"ds = ds.map(fn, {_AUTO})",
            transform,
        )
    if kind in ("Interleave", "FlatMap"):
        return Advice(
            "The inner datasets are opened one at a time. Open and read several at once.",
            f"ds = ds.interleave(fn, {_AUTO})",
            f"{_GUIDE}#parallelizing_data_extraction",
        )
    if kind == "Filter":
        return Advice(
            "filter tests one element at a time. Compute the test in a parallel map and filter "
            "on its result, or filter once and cache.",
            f"ds = ds.map(lambda x: (x, keep(x)), {_AUTO})"
            ".filter(lambda x, k: k).map(lambda x, k: x)",
            transform,
        )
    if kind in ("Batch", "PaddedBatch"):
        size = recorded.get("batch_size")
        size = size if isinstance(size, int) else "size"
        pads = kind == "PaddedBatch"
        return Advice(
            "Elements are copied into each batch on one thread. "
            + ("Pad them in a parallel map, and copy" if pads else "Copy")
            + " several batches at once; smaller types, such as uint8, also copy faster.",
            f"ds = ds.batch({size}, {_AUTO})",
            f"{_API}/Dataset#batch",
        )
    if "Shuffle" in kind:
        size = recorded.get("buffer_size")
        held = f" of {size:,} elements" if isinstance(size, int) else ""
        return Advice(
            f"Keeping the shuffle buffer{held} is slow. Shuffle file names or indices, before the "
            "elements grow large, and keep only a small buffer afterwards.",
            "ds = files.shuffle(len(files)).interleave(read_file).shuffle(1000)",
            f"{_API}/Dataset#shuffle",
        )
    if kind in ("Prefetch", "Root", "Model"):
        return Advice(
            "No earlier stage was recorded at work during this time. It is the fixed cost of a "
            "call, work begun before the recording, or threads short of a free core. Larger "
            "batches make fewer calls.",
            _PREFETCH,
            f"{_GUIDE}#prefetching",
        )
    return Advice(
        f"{kind} runs on one thread and has no parallel form. Give it a thread of its own with a "
        "prefetch on each side, or run several copies of the pipeline on shards.",
        f"ds = tf.data.Dataset.range(n).interleave(lambda i: pipeline(shard=i), {_AUTO})",
        f"{_GUIDE}#prefetching",
    )
