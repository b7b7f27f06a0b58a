"""Which categories of event a profiler records apart from the rest, so that they need not nest."""

# Spans that begin and end wherever they are told to. `record_function` begins inside the frame of
# `__enter__` and ends inside that of `__exit__`; a GPU's copy of it covers whichever kernels it
# launched; a `cuda_sync` record is the host's wait, drawn on the stream. XLA's "host" events mix
# such annotations with CUPTI's calls, which are on another clock.
FREE_SPANS = frozenset(
    {"user_annotation", "gpu_user_annotation", "cuda_sync", "Trace", "overhead", "host"}
)
