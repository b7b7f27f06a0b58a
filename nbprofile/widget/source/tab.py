"""The Source tab's requests."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path

import numpy as np

from ...attribution.code import source_code
from ...execution.graph.replay import Change
from ...execution.python_calls import stored_source
from ...report.tables import dock
from ...report.tables import lines as words
from ...units import duration, fine_percent, shorten
from .. import blocks
from ..panels import Shown, history
from ..protocol.blocks import Block, CodeLine
from ..protocol.message import MAX_NAME_CHARS, invalid, item
from ..protocol.source import Listing, TimedLine
from ..tables import PagedTable, Tables
from ..timeline.summary_tracks import has_much_hlo

KEY = "source"
_MAX_LINES = 200
_NOTABLE_SHARE = 0.05


class SourceTab:
    def __init__(self, shown: Shown, tables: Tables, is_large: bool) -> None:
        self._shown, self._profile, self._tables = shown, shown.profile, tables
        self.is_quick = not is_large and not has_much_hlo(shown.profile.trace)
        """Whether the first screen can wait for a listing."""

    @cached_property
    def hosts(self) -> list[int]:
        """Those on show that have lines or, where it is slow to tell, may have."""
        profile = self._profile

        def has_lines(host: int) -> bool:
            if len(profile.attribution.owners.frames(host)):
                return True
            has_hlo = bool(profile.trace.programs)
            return has_hlo and (not self.is_quick or bool(profile.analyses.lines[host].sources))

        return list(filter(has_lines, self._shown.hosts))

    def table(self, host: int) -> PagedTable:
        if host not in self.hosts:
            raise invalid("host")
        if (key := f"lines {host}") not in self._tables:
            self._tables.add(key, words.line_table(self._profile, host, _MAX_LINES))
        return self._tables[key]

    def listing(self, host: int) -> Listing:
        profile, table = self._profile, self.table(host)
        lines = [
            TimedLine(
                line=CodeLine(**row["go"]["line"]),
                where=row["where"],
                figure=fine_percent(row["share"])
                if row["where"] in ("loop", "compiled")
                else duration(row["time_us"]),
                share=round(row["weight"], 4),
                event=row["longest"],
                total_share=round(row["total_share"], 4),
                job_share=round(np.nan_to_num(row["job_share"]), 4),
                callee=shorten(row["callee"], 100),
                work=row["work"],
            )
            for row in table.table.frame.to_dict("records")
        ]
        places = words.Places(profile)
        findings = [
            (CodeLine(**places.of(host, each.claim.source)), dock.cause(each))
            for each in profile.findings
            if each.host == host and each.claim.source.file
        ]
        names = [(each, shorten(profile.trace.hosts[each], MAX_NAME_CHARS)) for each in self.hosts]
        whole = "the run" if profile.execution.host_steps[host].is_whole_run else "a step"
        is_watched = profile.execution.lines.are_recorded(host)
        remarks = ["by function"] * (not is_watched and any(e.where != "compiled" for e in lines))
        remarks += [f"the run's top {_MAX_LINES} lines"] * (len(lines) == _MAX_LINES)
        ledger = profile.attribution.ledgers[host]
        if (away := ledger.share(ledger.on_host != host)) >= _NOTABLE_SHARE:
            remarks.append(f"and other hosts set the pace for {fine_percent(away)}")
        return Listing(host, names, table.key, lines, findings, whole, ", ".join(remarks))

    def text(self, host: int, file: str) -> list[str]:
        """The real text, which is sent only in reply and so is never saved with the notebook."""
        profile = self._profile
        listing = self.listing(host)
        named = [*(each.line for each in listing.lines), *(line for line, _ in listing.findings)]
        past = history.watched(profile, host)
        stored = (past.source if past else {}).get(file, {}) | stored_source(profile.trace).get(
            file, {}
        )
        known = {each.number: each.text for each in named if each.file == file}
        known |= {int(number): text for number, text in stored.items() if number.isdecimal()}
        # A log directory often lies beside the script.
        files = profile.offered[0].files[:1] if profile.offered else []
        folders = [str(folder) for each in files for folder in Path(each.path).parents]
        return source_code.whole_text(file, known, folders)

    def _line(self, host: int, row: int) -> int:
        return item(self.table(host).table.frame.index.tolist(), row, "line")

    def details(self, host: int, row: int) -> list[Block]:
        line, found = self._line(host, row), self.table(host).table.frame.iloc[row]
        runs = words.runs_table(self._profile, host, line, found["where"] == "outside")
        parts: list[blocks.Block] = [blocks.figures(words.figures(self._profile, host, found))]
        return self._tables.publish(f"line {host} {row}", parts + [runs] * bool(len(runs.frame)))

    def change(self, host: int, row: int, scale: float) -> Change:
        return self._profile.analyses.lines[host].change(self._line(host, row), scale)
