"""The settings that a recording notes, by their names in `run.settings`, and how code sets them."""

from __future__ import annotations

CORES, TORCH_THREADS = "cores", "torch.num_threads"

ANOMALY, LAUNCH_BLOCKING = "torch.detect_anomaly", "CUDA_LAUNCH_BLOCKING"
DEBUG_NANS, DEBUG_INFS, DISABLE_JIT = "jax_debug_nans", "jax_debug_infs", "jax_disable_jit"
FUNCTIONS_EAGERLY, CHECK_NUMERICS = "tensorflow.run_functions_eagerly", "tensorflow.check_numerics"
RUN_EAGERLY, X64 = "keras.run_eagerly", "jax_enable_x64"

# No other variable is read, and these only if they hold a number.
VARIABLES = (
    LAUNCH_BLOCKING,
    "PYTORCH_NO_CUDA_MEMORY_CACHING",
    "TORCHDYNAMO_DISABLE",
    *(f"{each}_NUM_THREADS" for each in ("OMP", "MKL", "OPENBLAS")),
)
# Their versions are noted, where the job has imported them.
PACKAGES = ("numpy", "torch", "jax", "tensorflow", "keras", "flax", "transformers", "lightning")

# What other profilers' files say of the job, and its name here.
STATED = {
    "jax_version": "jax.version",
    "tensorflow_version": "tensorflow.version",
    "cuda_driver_version": "cuda.driver_version",
    "cuda_runtime_version": "cuda.runtime_version",
    "backend": "distributed.backend",
    "world_size": "distributed.world_size",
    "nccl_version": "nccl.version",
    "with_stack": "record.stacks",
    "profile_memory": "record.memory",
    "record_shapes": "record.shapes",
}
# The name under which a host's properties hold those that head a trace of PyTorch's.
HEADER = "trace header"

# Choices that no framework can be asked about, but whose line is worth knowing.
FLOAT64, CHECKPOINTING, FIXED_LENGTH = "float64", "checkpointing", "fixed length"

_ON = r"(?!\W*(False|None|0))"
# What a statement that makes each choice looks like, in the libraries' own words.
SET_BY = {
    ANOMALY: rf"detect_anomaly\b{_ON}",
    LAUNCH_BLOCKING: rf"{LAUNCH_BLOCKING}{_ON}",
    **{
        each: rf"(update\(.|jax\.|environ\W+)(?i:(jax_)?{each.removeprefix('jax_')})\b{_ON}"
        for each in (DEBUG_NANS, DEBUG_INFS, DISABLE_JIT)
    },
    FUNCTIONS_EAGERLY: rf"run_functions_eagerly{_ON}",
    CHECK_NUMERICS: r"enable_check_numerics\(",
    RUN_EAGERLY: rf"\brun_eagerly\W* ?[=:]{_ON}",
    TORCH_THREADS: r"\bset_num_threads\(",
    FLOAT64: rf"\.double\(\)|(?i:enable_x64){_ON}|precision=.64|\btorch\.(float64|double)\b"
    r"|set_(floatx|global_policy|dtype_policy)\(.*float64",
    CHECKPOINTING: rf"gradient_checkpointing_enable\(|gradient_checkpointing\W* ?[=:]{_ON}"
    r"|set_grad_checkpointing\(|\b(checkpoint(_sequential|_wrapper)?|remat|recompute_grad)\(",
    FIXED_LENGTH: r"padding\W* ?[=:].*['\"]max_length['\"]",
}
