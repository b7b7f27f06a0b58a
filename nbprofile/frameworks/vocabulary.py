"""What each framework calls things. Analyses look here instead of branching on the framework.

Older PyTorch releases capitalise their categories; XLA's come from `readers.xla_categories`.
"""

import re

KERNELS = frozenset({"kernel", "Kernel"})
GPU_COPIES = frozenset({"gpu_memcpy", "Memcpy"})
GPU_WORK = KERNELS | GPU_COPIES | {"gpu_memset", "Memset"}
GPU_CALLS = frozenset({"cuda_runtime", "cuda_driver", "Runtime", "xpu_runtime"})
# The argument that a launch shares with its kernel, in PyTorch and in XLA.
CORRELATION_KEYS = ("correlation", "correlation_id")

DEVICE_OPS = frozenset({"xla_op"})
XLA_HOST_OPS = frozenset({"framework_op"})
ITERATORS = frozenset({"tf_data"})
TORCH_OPS = frozenset({"cpu_op", "Operator"})
ONNX_OPS = frozenset({"Node"})
ANNOTATIONS = frozenset({"user_annotation"})
# Older PyTorch files these with the operators.
ANNOTATION_NAME = re.compile(r"ProfilerStep#|enumerate\(DataLoader\)#|Optimizer\.\w+#")

STEP_MARKER = re.compile(r"(?:ProfilerStep#|Profiled batch ?)(\d{0,18})|model_run")
STEP_NUMBER_KEY = "step_num"
OPTIMIZER_STEP = re.compile(r"Optimizer\.step#")
# What a loop calls once a step, most telling first.
STEP_FUNCTIONS = (
    re.compile(r"PjitFunction\(|EagerLocalExecute: __inference_|SessionRun$"),
    re.compile(r"nn\.Module: "),
)
JAX_CALL = re.compile(r"PjitFunction\(")
MODULE = re.compile(r"nn\.Module: (.*)", re.DOTALL)
FORWARD_TO_BACKWARD = ("fwdbwd", "forward_backward")
DATA_LOADER = re.compile(r"enumerate\(DataLoader\)#")
INPUT_THREAD = "tf_data_"
INPUT_OP_TYPE = re.compile(r"Dataset$|IteratorGetNext|MakeIterator|MultiDeviceIterator")

# These match a kernel's or an op's name, or the line of HLO text that names a TPU op.
COLLECTIVE = re.compile(
    r"(?:void )?(?:[nr]ccl|msccl|gloo:|c10d::)|.*:Collective[A-Z]\w*$"
    r"|(?:%?|.* )(?:all-reduce|all-gather|all-to-all|reduce-scatter|collective-permute"
    r"|collective-broadcast)(?:-start|-done)?(?:[.(]| =|$)",
    re.IGNORECASE,
)
DEVICE_COPY = re.compile(r"%?(?:copy-start|copy-done|outfeed)\b|__amd_rocclr_(?:copy|fill)Buffer")
DEVICE_INPUT = re.compile(r"%?infeed\b")
KERNEL_LAUNCH = re.compile(r"(?:cuda|cu|hip|hipModule|hipExt|hipExtModule)Launch\w*Kernel")
SYNC_CALL = re.compile(r"(?:cuda|cu|hip)(?:(?:Device|Stream|Event|Ctx)Synchronize|Memcpy$)")
COMPILATION = re.compile(
    r"backend_compile|lower_sharding_computation$|trace_to_jaxpr|tf\.function-graph_building$"
    r"|\w+Compiler::(?:Compile|RunBackend|RunHloPasses)|\w+Client::Compile"
    r"|.*\(dynamo_timed\)$|_compile\.compile_inner|entire_frame_compile"
)

# Where a device event names the framework op that it ran for, most exact first.
OP_NAME_KEYS = ("tf_op", "level 0", "name")
XLA_ALLOCATIONS = frozenset({"MemoryAllocation", "MemoryDeallocation"})
TORCH_ALLOCATION = "[memory]"
