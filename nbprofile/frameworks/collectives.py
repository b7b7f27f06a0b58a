"""Communication libraries: NCCL, RCCL, MSCCL, Gloo, oneCCL, DeepEP, and servers' own kernels."""

from .names import Names, Patterns

# A kernel's own name, without its template's or its parameters' types.
_WITHIN_NAME = r"(?:[^<(]|\(anonymous namespace\))*"

NAMES = Names(
    collective_kernel=Patterns(
        # Inductor names a compute kernel after the ops around it, collectives among them.
        rf"(?!triton_(poi|red|per|tem|for)_)(?i:{_WITHIN_NAME}"
        r"([nrx]ccl|msccl|oneccl|ccl::|deep_ep::|nvshmem|cross_device_reduce|multimem_|quick_?reduce"
        r"|all_?reduce|all_?gather|reduce_?scatter|all_?to_?all|all2all))"
    ),
    collective_op=Patterns(r"(c10d::|[nr]ccl:|oneccl_bindings_for_pytorch::)"),
    host_collective=Patterns(r"(gloo|mpi|ucc|ccl):(?!:)"),
)
