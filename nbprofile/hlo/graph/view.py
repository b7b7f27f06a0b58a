"""What to draw."""

from __future__ import annotations

import difflib
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeVar

from ...errors import ProfileError
from ..model import Computation, Instruction, Program

COLORS = ("kind", "sharding", "time")
_Named = TypeVar("_Named")


@dataclass(frozen=True)
class View:
    """The paths `between` two instructions, else what is `around` one, else a computation."""

    computation: Computation | None = None
    around: Instruction | None = None
    radius: int = 3
    boundary: frozenset[Instruction] = frozenset()
    """A neighbourhood shows these but does not go past them."""
    between: tuple[Instruction, Instruction] | None = None
    path_limit: int = 100
    color: str = "kind"
    expand_all: bool = True
    expanded: frozenset[Instruction] = frozenset()
    collapsed: frozenset[Instruction] = frozenset()
    backend_config: bool = False

    @property
    def marked(self) -> tuple[Instruction, ...]:
        return self.between or ((self.around,) if self.around else ())

    @staticmethod
    def named(
        program: Program, computation: Any, around: Any, radius: Any, between: Any, color: Any
    ) -> View:
        """Check the arguments of `HloModule.graph`, and look up their names."""
        if not isinstance(color, str) or color not in COLORS:
            raise ProfileError(f"color is {color!r}. Use one of {', '.join(map(repr, COLORS))}.")
        if not isinstance(radius, Integral) or radius < 0:
            raise ProfileError(f"radius is {radius!r}. Use a whole number, 0 or more.")
        if around is not None and between is not None:
            raise ProfileError("Both around and between were given. Give one of them.")
        if between is not None and not (isinstance(between, tuple | list) and len(between) == 2):
            raise ProfileError(f"between is {between!r}. Give the names of two instructions.")
        chosen, instructions = None, program.by_name
        if computation is not None:
            # A fusion's name is better known than that of its computation.
            known = {name: each.fused for name, each in instructions.items() if each.fused}
            known |= {each.name: each for each in program.computations}
            chosen = _look_up(known, computation, "computation", program)
            instructions = instructions | {each.name: each for each in chosen.instructions}

        def find(name: Any) -> Instruction:
            return _look_up(instructions, name, "instruction", program)

        return View(
            chosen,
            None if around is None else find(around),
            int(radius),
            between=None if between is None else (find(between[0]), find(between[1])),
            color=color,
        )


def _look_up(known: Mapping[str, _Named], name: Any, what: str, program: Program) -> _Named:
    found = known.get(name, known.get(name.removeprefix("%"))) if isinstance(name, str) else None
    if found is None:
        close = difflib.get_close_matches(str(name)[:200], list(known)[-5000:])
        raise ProfileError(
            f"{program.name} has no {what} named {name!r}. "
            + (f"Did you mean {', '.join(close)}? " if close else "")
            + "The module's `instructions` lists the names."
        )
    return found
