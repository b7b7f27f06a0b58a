"""The Graph tab's requests."""

from __future__ import annotations

from collections.abc import Callable
from itertools import accumulate
from typing import TYPE_CHECKING, Any, cast

from ...errors import ProfileError
from ..protocol import Json, Request, shorten

if TYPE_CHECKING:
    from ...hlo.profile import Modules
    from ...run import Run
    from ..session import Session
    from .subject import Subject

_MAX_MODULES = 300
_SAVED_MODULES = 3
_SAVED_DETAILS = 80


def _modules(run: Run) -> Modules:
    return cast("Modules", run.hlo)


def is_available(run: Run) -> bool:
    """Also for XLA's ops without their HLO, since the tab then says how to get it."""
    trace = run._trace
    return bool(trace.programs) or "xla_op" in trace.categories or trace.args.may_have("hlo_op")


def for_event(run: Run, event: int) -> Json | None:
    """The instruction that an event ran, with its line of Python where that is known."""
    op = _modules(run).events.op_of(event) if is_available(run) else None
    if op is None:
        return None
    from .details import source

    found = {"module": shorten(op[0], 2000), "name": shorten(op[1], 2000)}
    instruction = _modules(run)._instruction(*op)
    return found | (source(instruction) if instruction else {})


class Graph:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._modules = _modules(session.run)
        self._subjects: dict[str, Subject] = {}

    def answer(self, request: Request) -> Any:
        from . import details, picture, reports

        ask = request.text("ask")
        if ask == "modules":
            return self._overview()
        handlers: dict[str, Callable[[Subject, Request], Any]] = {
            "draw": picture.draw,
            "save": picture.save,
            "details": details.describe,
            "find": details.find,
            "report": reports.build,
        }
        if ask not in handlers:
            raise request.refuse("operation")
        return handlers[ask](self._subject(request), request)

    def _subject(self, request: Request) -> Subject:
        from .subject import Subject

        name = request.text("module")
        if name not in self._session.trace.programs:
            raise request.refuse("module")
        if name not in self._subjects:
            key = f"graph {len(self._subjects)}"
            self._subjects[name] = Subject(self._session, self._modules, name, key)
        return self._subjects[name]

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
        if not is_available(self._session.run):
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
