"""PyTorch, and Kineto, its profiler. Older releases capitalise their categories.

Of Kineto's activity types, those not listed here hold no time of the job's: `cpu_instant_event`,
`cuda_event`, `external_correlation` and `mtia_counters`.
"""

from __future__ import annotations

import re

from .names import Names, Patterns

OPS = ("cpu_op", "Operator")
MODULE_PREFIX = "nn.Module: "
FORWARD_TO_BACKWARD = ("fwdbwd", "forward_backward")
# What autograd puts before the name of each node that it runs.
NODE_PREFIX = "autograd::engine::evaluate_function: "
DATA_LOADER = Patterns(r"enumerate\(DataLoader\)#")
OPENS_LOADER = Patterns(r".*dataloader\.py\S* _get_iterator$")
IN_PROCESS_LOADER = Patterns(r".*SingleProcessDataLoaderIter")
# One for each graph that torch.compile made of a function: more than one means graph breaks.
COMPILED_REGION = re.compile(r"Torch-Compiled Region: (\d+)/")
# Only while it times its algorithms on a new shape does a convolution wait for the GPU.
CUDNN_CONVOLUTION = Patterns(r"aten::(cudnn_convolution|miopen_convolution|convolution_backward)")
# The ops behind `.item()`, `.cpu()`, `if tensor:` and `tensor[mask]`.
TENSOR_OP = Patterns(r"aten::")
PICKS_BACKWARD = Patterns(r".*(Select|Slice|Index)Backward")
IN_PLACE_OP = Patterns(r"aten::\w+_$")
READS_VALUE = Patterns(r"aten::(item|is_nonzero|_local_scalar_dense|to|copy_|nonzero|index)$")
# In the host's own memory this takes a microsecond.
READS_NUMBER = Patterns(r"aten::_local_scalar_dense$")
# The ops that make up a model, as against those around it.
MATMUL = Patterns(r"aten::(linear|matmul|addmm|mm|bmm|baddbmm|einsum)$")
EMBEDDING = Patterns(r"aten::embedding$")
MODEL_OP = (
    MATMUL
    + EMBEDDING
    + Patterns(
        r"aten::(lstm|gru)$",
        r"aten::\w*(conv\dd|convolution|attention)\w*$|Torch-Compiled Region",
    )
)
CPU_ONLY_OP = Patterns(r"aten::(_?mkldnn_|_?slow_conv|thnn_conv|_nnpack_|\w+_for_cpu)")
UNFUSED_ATTENTION = Patterns(r"aten::_scaled_dot_product_attention_math$")
# Autograd's nodes, as they name themselves.
STORES_GRADIENT = "torch::autograd::AccumulateGrad"
_PRODUCT = r"(Addmm|Mm|Bmm|Baddbmm|Mv|Addmv|Linear|Convolution|\w+Rnn\w*)Backward"
_LOOKUP = r"Embedding(Bag)?Backward"
PRODUCT_NODE, LOOKUP_NODE = Patterns(_PRODUCT), Patterns(_LOOKUP)
VIEW_NODE = Patterns(
    r"(T|Transpose|Permute|(Unsafe)?(View|Split\w*)|Expand|Select|Slice|Unbind|Alias)Backward",
    r"(ReshapeAlias|(Uns|S)queeze|AsStrided)Backward",
)
# The events in which they run. Only an op that may make a node records a sequence number.
NODE, SEQUENCE_KEY = Patterns(NODE_PREFIX), "Sequence number"
RUNS_PRODUCT_NODE, RUNS_LOOKUP_NODE = (
    Patterns(NODE_PREFIX + _PRODUCT),
    Patterns(NODE_PREFIX + _LOOKUP),
)
BACKWARD = NODE + Patterns(r"[\w:]+Backward\d*$", STORES_GRADIENT)
LAYER_OP = Patterns(r"aten::(linear|conv(_transpose)?\dd|scaled_dot_product_attention|lstm|gru)$")
LINEAR, DENSE_LOOKUP_GRADIENT = "aten::linear", "aten::embedding_dense_backward"
# Views, and ops that leave all of their work to another.
COMPUTES_NOTHING = Patterns(
    r"aten::(t|transpose|permute|(_unsafe_)?view|expand|select|slice|(un)?squeeze|clone)$",
    r"aten::(convolution|relu_?|embedding)$",
)
CLEARS_GRADIENTS, CONVOLUTION = Patterns(r"Optimizer\.zero_grad#"), Patterns(r".*(?i:conv)")
# What anomaly detection runs on each node's results.
NAN_CHECK = Patterns(r"aten::(isnan|_is_any_true|ne|any|item|is_nonzero)$")
# Their work goes with the square of a sequence's length.
COMPILED_NODE = "CompiledFunctionBackward"
ATTENTION_SCORES = Patterns(r"(?i:.*(scaled_?dot|(?<!log)(?<!log_)softmax|bmm))")
DROPS_PADDING = Patterns(r"aten::(_pack_padded_sequence|_nested_tensor_from_mask)$|.*(?i:varlen)")
# For the optimizers that take `fused=True`: how many tensors of a parameter's size a step reads or
# writes when it is fused, and when each of its ops is a kernel. SGD's are with momentum.
OPTIMIZER_PASSES = {"Adam": (7, 18), "AdamW": (7, 20), "SGD": (5, 8), "Adagrad": (5, 11)}

# In a `cuda_sync` record of a stream that waits for an event: the stream that records the event,
# and the correlation id of the call that did.
WAITED_STREAM_KEY, WAITED_RECORD_KEY = "wait_on_stream", "wait_on_cuda_event_record_corr_id"
STREAM_KEY = "stream"

NAMES = Names(
    kernels=("kernel", "Kernel", "mtia_ccp_events"),
    copies=("gpu_memcpy", "Memcpy"),
    fills=("gpu_memset", "Memset"),
    sync_records=("cuda_sync", "xpu_sync"),
    host_ops=OPS,
    runtime_calls=(
        "Runtime",
        "hpu_op",
        *(f"{each}_runtime" for each in ("cuda", "glow", "mtia", "privateuse1", "xpu")),
        *(f"{each}_driver" for each in ("cuda", "privateuse1", "xpu")),
    ),
    annotations=("user_annotation",),
    python_calls=("python_function",),
    communication=("collective_comm",),
    bookkeeping=(
        "Trace",
        "overhead",
        "gpu_user_annotation",
        "cuda_profiler_range",
        "xpu_scope_profiler",
        "mtia_insight",
    ),
    correlation_keys=("correlation",),
    input_shape_keys=("Input Dims",),
    launch_shape_keys=("grid", "block", "registers per thread"),
    collective_keys=("Collective name",),
    step_marker=Patterns(r"ProfilerStep#\d{0,18}$"),
    optimizer_step=Patterns(r"Optimizer\.step#"),
    module_call=Patterns(re.escape(MODULE_PREFIX)),
    own_annotation=DATA_LOADER
    + Patterns(
        r"ProfilerStep#|Optimizer\.\w+#|(gloo|nccl|xccl|mpi|ucc):|FSDP::",
        r"(Fully)?(Sharded|Distributed)DataParallel\.|.*: compile_id=",
    ),
    fetch=DATA_LOADER,
    # MTIA files its transfers and waits with its kernels.
    device_copy=Patterns(r"__amd_rocclr_(copy|fill)Buffer", r"dma_request"),
    device_wait=Patterns(r"event_(record|wait)$"),
    backward_op=Patterns(r"autograd::engine::evaluate_function|\w+Backward\d*$"),
    compilation=Patterns(
        r"dynamo$|entire_(frame|backward)_compile|_compile\.compile_inner|CachingAutotuner|.*\(dynamo_timed\)$"
    ),
    not_an_op=DATA_LOADER + Patterns(r"ProfilerStep#|Optimizer\.\w+#"),
)


def op_type(name: str) -> str:
    return name.rpartition("::")[2]


def optimizer_name(step: str) -> str:
    """The "AdamW" of "Optimizer.step#AdamW.step"."""
    return step.partition("#")[2].removesuffix(".step")
