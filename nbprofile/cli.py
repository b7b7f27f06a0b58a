"""The command line: `record`, `summary`, `report` and `compare`."""

from __future__ import annotations

import argparse
import dataclasses
import io
import json
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import pandas as pd

from .analysis.input.causes import across_hosts
from .analysis.memory import snapshots_alone
from .attribution.parts import PARTS
from .comparison import compare
from .errors import ProfileError
from .profile import Profile
from .recording.adapters.base import Options
from .recording.choice import CHOICES
from .recording.script import Script
from .recording.script_recording import ScriptRecording
from .recording.step_window import MAX_EVENTS, Bounds, event_count
from .report import latency
from .report import text as plain
from .report.errors import sentence
from .report.findings.telling import tell, with_gain
from .report.headline import leading, slowest
from .report.memory import peak_table
from .report.tables import columns as col
from .report.tables.efficiency import device_table
from .report.tables.functions import function_table
from .report.tables.lines import are_all, line_table
from .report.tables.table import Table, by_name
from .run import Run, load, profile_of

_FINE, _REGRESSED, _FAILED, _INTERRUPTED = 0, 1, 2, 130
_TEXT_ROWS, _JSON_ROWS = 8, 20
_JSON_FRAMES = (
    "findings",
    "lines",
    "ops",
    "kernels",
    "scopes",
    "spans",
    "functions",
    "devices",
    "efficiency",
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ProfileError(f"{message}. See {self.prog} --help.")


def _parser() -> _Parser:
    parser = _Parser(
        prog="nbprofile",
        description="Record and read machine-learning profiles.",
        allow_abbrev=False,
    )
    commands = parser.add_subparsers(required=True)
    path_help = "a profile, a run's folder, a log directory, a quoted glob or a URL"

    def command(name: str, action: Any, help_: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=help_, description=help_, allow_abbrev=False)
        added.set_defaults(action=action)
        return added

    record = command("record", _record, "run a script under its framework's profiler")
    record.usage = "%(prog)s [options] (SCRIPT | -m MODULE) [ARGS]"
    record.add_argument(
        "--logdir",
        metavar="DIR",
        default="nbprofile_logs",
        help="where to keep the files (default: %(default)s)",
    )
    record.add_argument("--framework", choices=CHOICES, help="default: the one that it imports")
    for flag, what in (("stacks", "Python calls"), ("memory", "allocations"), ("shapes", "shapes")):
        record.add_argument(f"--{flag}", action="store_true", help=f"also record {what}")
    record.add_argument("--skip", metavar="N", type=int, default=0, help="let N steps pass first")
    record.add_argument("--steps", metavar="N", type=int, help="trace only N steps")
    record.add_argument(
        "--max-events",
        metavar="N",
        type=event_count,
        default=MAX_EVENTS,
        help="without --steps, end the trace at about N events, or none (default: %(default)s)",
    )
    record.add_argument("-m", dest="is_module", action="store_true", help="run a module")
    record.add_argument(
        "command", nargs=argparse.REMAINDER, metavar="SCRIPT [ARGS]", help="as for python"
    )

    summary = command("summary", _summary, "print the verdict and the top tables")
    summary.add_argument("path", metavar="PATH", help=path_help)
    summary.add_argument("--json", action="store_true", help="print one JSON object")

    report = command("report", _report, "write a self-contained HTML page")
    report.add_argument("path", metavar="PATH", help=path_help)
    report.add_argument("-o", "--output", metavar="FILE.html", required=True, help="the page")

    both = command("compare", _compare, "exit with 0 if fine, 1 on a regression, 2 on an error")
    for side in ("base", "new"):
        both.add_argument(side, metavar=side.upper(), help=path_help)
        both.add_argument(
            f"--{side}-rerun",
            metavar="PATH",
            action="append",
            default=[],
            help=f"another run of {side.upper()}, to measure noise; may be repeated",
        )
    both.add_argument(
        "--threshold",
        metavar="FRACTION",
        type=float,
        default=0.05,
        help="the slowdown to tolerate (default: 0.05)",
    )
    commands.metavar = "{" + ",".join(commands.choices) + "}"
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    try:
        given = _parser().parse_args(argv)
        text, status = given.action(given)
        if text:
            _write(text)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Exception as error:
        # Python's own status for an exception is 1, which would read as a regression.
        print(f"nbprofile: {plain.printable(sentence(error))}", file=sys.stderr)
        return _FAILED
    return status


def _write(text: str) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        print(text, flush=True)
    except BrokenPipeError:
        # A reader such as `head` has had enough. Python would otherwise fail to flush at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _record(given: argparse.Namespace) -> tuple[str, int]:
    words = given.command[given.command[:1] == ["--"] :]
    script = Script.found(words, given.is_module)
    options = Options(given.stacks, given.memory, given.shapes)
    bounds = Bounds.checked(given.skip, given.steps, given.max_events)
    recording, text = ScriptRecording(given.logdir, given.framework, options, bounds), ""
    try:
        recording.execute(script)
        text = _recorded(recording, has_failed=recording.status != _FINE)
    except Exception as error:
        if recording.status is None:
            raise
        print(f"nbprofile: {plain.printable(sentence(error))}", file=sys.stderr)
    # Whatever became of the recording, a script's own failure is the one to tell.
    return text, recording.status or (_FINE if recording.is_kept_whole else _FAILED)


def _recorded(recording: ScriptRecording, has_failed: bool) -> str:
    if recording.kept_at is None:
        return "\n".join(["Nothing was recorded.", *recording.run.notices["message"]])
    where = f"The files are in {recording.kept_at}"
    if not recording.leads():
        return where
    # When one rank fails, the launcher waits for it before it ends the others.
    if not has_failed and recording.wait_for_ranks():
        return f"{_as_text(load(recording.kept_at))}\n\n{where}"
    return f"{_as_text(recording.run)}\n\n{where}"


def _report(given: argparse.Namespace) -> tuple[str, int]:
    load(given.path).to_html(given.output)
    return f"Wrote {given.output}", _FINE


def _compare(given: argparse.Namespace) -> tuple[str, int]:
    base, new = [given.base, *given.base_rerun], [given.new, *given.new_rerun]
    comparison = compare(base, new, threshold=given.threshold)
    return repr(comparison), _REGRESSED if comparison.regressed else _FINE


def _summary(given: argparse.Namespace) -> tuple[str, int]:
    run = load(given.path)
    return json.dumps(_as_json(run), indent=2, allow_nan=False) if given.json else _as_text(
        run
    ), _FINE


def _steps(run: Run) -> pd.DataFrame:
    """For each host, the count of steps, and the mean of those after warm-up."""
    times = ["duration_us", *(f"{part}_us" for part in PARTS)]
    means = run.steps[run.steps["counted"]].groupby("host", sort=False)[times].mean()
    means.insert(0, "steps", run.steps.groupby("host").size())
    return means.reset_index()


def _as_json(run: Run) -> dict[str, Any]:
    def records(frame: pd.DataFrame) -> Any:
        return json.loads(frame.to_json(orient="records"))

    peaks = run.memory.groupby(["host", "allocator"], observed=True)["bytes_in_use"].max()
    return {
        "run": profile_of(run).name,
        "events": len(profile_of(run).trace),
        "summary": run.summary,
        "input": dataclasses.asdict(run.input),
        "steps": records(_steps(run)),
        "latency": records(latency.frame(profile_of(run).trace, profile_of(run).execution.steps)),
        **{name: records(getattr(run, name).head(_JSON_ROWS)) for name in _JSON_FRAMES},
        "bottlenecks": records(run.tf_data.bottlenecks.head(_JSON_ROWS)),
        "memory": records(peaks.reset_index(name="peak_bytes")),
        "notices": records(run.notices),
    }


def _as_text(run: Run) -> str:
    profile = profile_of(run)
    paragraphs = [[repr(run).partition("\n")[0], run.summary]]
    for finding in profile.findings:
        told, source = tell(profile, finding), finding.claim.source
        # The verdict may be the first finding's title.
        if not paragraphs[0][1].startswith(told.title):
            paragraphs.append([with_gain(told, finding)])
        paragraphs[-1] += [f"  {source.place}: {source.text}"] if source.text else []
        paragraphs[-1] += [f"  {line}" for line in told.advice.as_text().splitlines()]
    parts = ["\n".join(map(plain.printable, lines)) for lines in paragraphs]
    parts += [plain.table(table, _TEXT_ROWS) for table in _tables(run) if len(table.frame)]
    notices = [plain.printable(f"Notice: {message}") for message in run.notices["message"]]
    return "\n\n".join(filter(None, [*parts, "\n".join(notices)]))


def _lines(profile: Profile) -> list[Table]:
    """Of the host that the verdict is about. A tracer's functions have a table of their own."""
    if not len(profile.execution.lines.event) and not profile.trace.programs:
        return []
    host = (leading(profile) or slowest(profile)).host
    table = line_table(profile, host, _TEXT_ROWS)
    frame = table.frame[table.frame["time_us"] > 0]
    if not profile.execution.lines.are_recorded(host):
        frame = frame[frame["where"] == "compiled"]
    return [dataclasses.replace(table, frame=frame)]


def _tables(run: Run) -> list[Table]:
    steps = _steps(run)
    parts = {
        f"{part}_us": col.time(part.capitalize()) for part in PARTS if steps[f"{part}_us"].any()
    }
    times = {"self_us": col.time("Self"), "total_us": col.time("Total")}
    causes = [
        (c.label, c.share, c.speedup) for _, c in across_hosts(profile_of(run).analyses.inputs)
    ]
    waits = {
        "stage": col.text("Stage"),
        "wait_share": col.share("Waiting"),
        "speedup": col.ratio("Without it"),
    }
    found = [
        *_lines(profile_of(run)),
        latency.table(profile_of(run).trace, profile_of(run).execution.steps),
        Table(
            "Mean step",
            steps,
            {
                "host": col.text("Host"),
                "steps": col.number("Steps"),
                "duration_us": col.time("Time"),
            }
            | parts,
        ),
        device_table(profile_of(run)),
        Table("Input", pd.DataFrame(causes, columns=list(waits)), waits),
        function_table(profile_of(run), users_only=True),
    ]
    for (side, level), ops in run.ops.groupby(["side", "level"]):
        title = f"{'HLO ops' if level == 'hlo' else 'Ops'} on the {side}"
        found.append(
            Table(title, ops, {"name": col.text("Op"), "calls": col.number("Calls")} | times)
        )
    if (
        not len(run.ops)
        and not snapshots_alone(profile_of(run).trace)
        and not are_all(profile_of(run))
    ):
        found.append(by_name(profile_of(run).trace, None, "Most time"))
    if profile_of(run).analyses.allocators:
        found.append(peak_table(profile_of(run).analyses))
    peaks = [
        (each.label, profile_of(run).trace.hosts[each.host], each.peak_bytes)
        for each in profile_of(run).analyses.allocators
    ]
    memory = {
        "allocator": col.text("Allocator"),
        "host": col.text("Host"),
        "peak_bytes": col.size("Peak"),
    }
    return [
        *found,
        Table(
            "Kernels",
            profile_of(run).analyses.kernels.by_name,
            {
                "name": col.text("Kernel"),
                "calls": col.number("Calls"),
                "total_us": col.time("Total"),
            },
        ),
        Table("Scopes", run.scopes, {"scope": col.text("Scope")} | times),
        Table("Memory", pd.DataFrame(peaks, columns=list(memory)), memory),
    ]
