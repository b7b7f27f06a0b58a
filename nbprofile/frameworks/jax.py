"""JAX."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from .names import Names, Patterns

# A call of a jitted function, with its name. Each is recorded twice, one inside the other.
CALL = re.compile(r"PjitFunction\((.*)\)$|PjitFunction\(")
_CALL = Patterns(r"PjitFunction\(")

# In the names of instructions: what `jax.checkpoint` computes again, and a lookup's gradient.
RECOMPUTED, SCATTER = "rematted_computation", b"scatter-add"
LOOKUP_GRADIENT = Patterns(r".*transpose\(.*scatter-add")

NAMES = Names(
    step_marker=Patterns(r"Profiled batch ?\d{1,18}$"),
    compiled_call=_CALL,
    # XLA names an instruction after the primitive that made it.
    collective_op=Patterns(
        r"%?(psum|pmax|pmin|ppermute|pbroadcast|psum_scatter|reduce_scatter|all_gather"
        r"|(ragged_)?all_to_all)(_invariant|2)?(-start|-done)?([._]\d+)*( =|$)"
    ),
    compilation=Patterns(r"backend_compile|lower_sharding_computation$|trace_to_jaxpr"),
    dispatch=_CALL,
    value_wait=Patterns(r"np\.asarray\(jax\.Array\)|.*block_until_ready$|.*BlockUntilReady"),
)


def with_backward_pass(programs: Mapping[str, bytes]) -> set[str]:
    """The modules that have ops which differentiation made."""
    return {name for name, proto in programs.items() if b"transpose(jvp" in proto}


def with_products(programs: Mapping[str, bytes]) -> set[str]:
    """Those that multiply matrices or convolve, as a model does and an optimizer does not."""
    texts = b"dot_general", b"conv_general"
    return {name for name, proto in programs.items() if any(each in proto for each in texts)}


def calls_of(modules: Iterable[str]) -> Patterns:
    """A module has its function's name, with an underscore for each sign."""
    functions = (name.removeprefix("jit_").partition("(")[0].rstrip("_") for name in modules)
    words = (re.escape(each).replace("_", r"[\W_]") for each in functions)
    return Patterns(*(rf"PjitFunction\({each}[\W_]*\)$" for each in sorted(set(words))))
