"""What each framework calls things. Analyses look here instead of branching on the framework.

Older PyTorch releases capitalise their categories; XLA's come from `readers.xla_categories`.
"""

KERNELS = frozenset({"kernel", "Kernel"})
GPU_COPIES = frozenset({"gpu_memcpy", "Memcpy"})
GPU_WORK = KERNELS | GPU_COPIES | {"gpu_memset", "Memset"}
GPU_CALLS = frozenset({"cuda_runtime", "cuda_driver", "Runtime", "xpu_runtime"})
# The argument that a launch shares with its kernel, in PyTorch and in XLA.
CORRELATION_KEYS = ("correlation", "correlation_id")
