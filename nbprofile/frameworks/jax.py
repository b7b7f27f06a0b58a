"""JAX."""

from __future__ import annotations

import re
from collections.abc import Mapping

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


def with_backward_pass(programs: Mapping[str, bytes]) -> Patterns:
    """The calls of the functions whose modules have ops that differentiation made."""
    return _calls_with(programs, b"transpose(jvp")


def with_products(programs: Mapping[str, bytes]) -> Patterns:
    """Those that multiply matrices or convolve, as a model does and an optimizer does not."""
    return _calls_with(programs, b"dot_general") + _calls_with(programs, b"conv_general")


def _calls_with(programs: Mapping[str, bytes], text: bytes) -> Patterns:
    modules = (name for name, proto in programs.items() if text in proto)
    functions = (name.removeprefix("jit_").partition("(")[0] for name in modules)
    return Patterns(*(rf"PjitFunction\({re.escape(each)}\)$" for each in functions))
