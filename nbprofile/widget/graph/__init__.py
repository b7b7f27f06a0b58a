"""The Graph tab's requests."""

from __future__ import annotations

from collections.abc import Callable
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from ...errors import ProfileError
from ...profile import Profile
from ...units import shorten
from ..protocol import Json, Request

if TYPE_CHECKING:
    from ..session import Session
    from .module_view import ModuleView

_MAX_MODULES = 300
_SAVED_MODULES = 3
_SAVED_DETAILS = 80


def is_available(profile: Profile) -> bool:
    """Also for XLA's ops without their HLO, since the tab then says how to get it."""
    trace = profile.trace
    return bool(trace.programs) or "xla_op" in trace.categories or trace.args.may_have("hlo_op")


def for_event(profile: Profile, event: int) -> Json | None:
    """The instruction that an event ran, with its line of Python where that is known."""
    op = profile.execution.modules.events.op_of(event) if is_available(profile) else None
    if op is None:
        return None
    from .details import source

    found = {"module": shorten(op[0], 2000), "name": shorten(op[1], 2000)}
    instruction = profile.execution.modules._instruction(*op)
    return found | (source(instruction) if instruction else {})


class Graph:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._modules = session.profile.execution.modules
        self._modules_on_show: dict[str, ModuleView] = {}

    def answer(self, request: Request) -> Any:
        from . import details, picture, reports

        ask = request.text("ask")
        if ask == "modules":
            return self._overview()
        handlers: dict[str, Callable[[ModuleView, Request], Any]] = {
            "draw": picture.draw,
            "save": picture.save,
            "details": details.describe,
            "find": details.find,
            "report": reports.build,
        }
        if ask not in handlers:
            raise request.refuse("operation")
        return handlers[ask](self._module_view(request), request)

    def _module_view(self, request: Request) -> ModuleView:
        from .module_view import ModuleView

        name = request.text("module")
        if name not in self._session.trace.programs:
            raise request.refuse("module")
        if name not in self._modules_on_show:
            key = f"graph {len(self._modules_on_show)}"
            self._modules_on_show[name] = ModuleView(self._session, self._modules, name, key)
        return self._modules_on_show[name]

    def _overview(self) -> Json:
        """The modules that ran longest come first, then the largest."""
        programs, timings = self._session.trace.programs, self._modules._timings
        time_us = {
            name: sum(each.self_ps for each in timings.get(name, {}).values()) / 1e6
            for name in programs
            if len(name) <= 2000
        }
        names = sorted(time_us, key=lambda name: (-time_us[name], -len(programs[name])))
        problems = [shorten(each, 2000) for each in self._modules._join_problems()]
        sizes = accumulate(len(ascii(name)) for name in names[:_MAX_MODULES])
        listed = [[n, time_us[n]] for n, size in zip(names, sizes, strict=False) if size < 400_000]
        if len(listed) < len(programs):
            problems.append(f"The {len(listed)} busiest modules are listed. run.hlo has them all.")
        return {"modules": listed, "problems": problems}

    def saved_requests(self) -> list[Json]:
        if not is_available(self._session.profile):
            return []
        asked: list[Json] = [{"ask": "modules"}]
        for name, _ in self._overview()["modules"][:_SAVED_MODULES]:
            opening = {"ask": "draw", "module": name}
            try:
                parts = self.answer(Request(opening))["parts"][:_SAVED_DETAILS]
            except ProfileError:
                continue
            asked.append(opening)
            asked += [{"ask": "details", "module": name, "instruction": p["id"]} for p in parts]
            reports = ("instructions", "lines", "memory")
            asked += [{"ask": "report", "module": name, "report": key} for key in reports]
        return [{"op": "graph", **fields} for fields in asked]
