"""A fill for each node, and the legend that explains the fills."""

from __future__ import annotations

from bisect import bisect_right

from .. import kinds
from ..measures import Measures
from ..model import Instruction

MUTED = "#f3f4f6"
_BY_KIND = {
    kinds.PARAMETER: "#fde3b8",
    kinds.ELEMENTWISE: "#fdf6b2",
    kinds.MOVEMENT: "#c9ecd0",
    kinds.MATMUL: "#b5d3fa",
    kinds.REDUCTION: "#ddccf7",
    kinds.COMMUNICATION: "#f9c0c0",
    kinds.CONTROL: "#b4e9ea",
    kinds.OTHER: "#ddd3c8",
    kinds.FREE: MUTED,
}
_SHARE_EDGES = (0.003, 0.01, 0.03, 0.1)
_BY_SHARE = {
    "under 0.3% of the time": "#fff6dc",
    "0.3–1%": "#fee6a8",
    "1–3%": "#fdc880",
    "3–10%": "#fca368",
    "10% or more": "#f77f69",
}
_SHARDING_FILLS = [fill for fill in _BY_KIND.values() if fill != MUTED]
_MAX_LEGEND_CHARS = 60


class Palette:
    def __init__(self, color: str, measures: Measures) -> None:
        self._color, self._measures = color, measures
        self._fills = dict({"kind": _BY_KIND, "time": _BY_SHARE}.get(color, {}))
        self._used: set[str] = set()

    def fill(self, instruction: Instruction) -> str:
        meaning = self._meaning(instruction)
        self._used.add(meaning)
        return self._fills.setdefault(meaning, MUTED)

    def legend(self) -> list[tuple[str, str]]:
        """The meaning of each fill that was asked for."""
        return [
            (meaning[:_MAX_LEGEND_CHARS], fill)
            for meaning, fill in self._fills.items()
            if meaning in self._used
        ]

    def _meaning(self, instruction: Instruction) -> str:
        if self._color == "kind":
            return kinds.kind(instruction)
        if self._color == "time":
            # The parts of a fusion run as one, so they take its colour.
            time_ps = self._measures.inclusive_ps(instruction.outermost())
            if not time_ps:
                return "not measured"
            return list(_BY_SHARE)[bisect_right(_SHARE_EDGES, time_ps / self._measures.total_ps)]
        sharding = instruction.attributes.get("sharding")
        if sharding is None:
            return "no sharding"
        if sharding not in self._fills:
            taken = sum(fill != MUTED for fill in self._fills.values())
            if taken >= len(_SHARDING_FILLS) - 1:
                sharding = "other shardings"
            self._fills.setdefault(sharding, _SHARDING_FILLS[min(taken, len(_SHARDING_FILLS) - 1)])
        return sharding
