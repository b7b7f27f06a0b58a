"""A comparison in words: the summary, and the notes on how far to trust it."""

from __future__ import annotations

import re
from typing import Any, Literal

from ... import units
from ...analysis.compare.noise import MACHINE_FACTOR
from ...analysis.compare.outcome import Outcome, Speeds
from ...analysis.compare.settings import BATCH_SIZE
from ...frameworks.inference.serving import Phase
from ..findings.telling import tell
from . import cause
from .cause import MAX_NAME, leader
from .compared import Compared

# Of a finding, by the side that is slower, and by whether the other has it too.
_STATES = (("Cured", "Partly cured"), ("New finding", "Worse"))
_SIZE = re.compile(r"[1-9]\d* [1-9]\d*")
_PHASES = {Phase.decode: "a token takes", Phase.prefill: "a prefill takes"}


def summary(compared: Compared) -> str:
    """The verdict with its cause; then the finding and the settings that go with it."""
    outcome = compared.outcome
    if not outcome.has_times:
        lines = outcome.table("peak_lines")
        return f"Peak memory is {_peaks(outcome, lines['base'].sum(), lines['new'].sum())}."
    is_clear = outcome.regressed or outcome.improved
    why, finding = "", ""
    # The same ops can be slow for a reason that a finding knows, such as their values.
    is_found = outcome.is_changed and (moved := compared.moved) and not moved.is_shared
    if outcome.looks_like_machine and not (is_clear and is_found):
        finding = _finding(compared) if is_found else ""
        why = ", but the ops, shapes and settings are the same, so it looks like the machine"
        why += " or its set-up" * is_clear
    elif is_clear or (outcome.is_changed and not outcome.core_wait_us):
        why, finding = cause.find(compared).text, _finding(compared)
    if outcome.core_wait_us and not outcome.looks_like_machine:
        waited = units.duration(abs(outcome.core_wait_us[1] - outcome.core_wait_us[0]))
        why += f", {'though' if is_clear else 'but'} {waited} of the change is waiting for a core"
        why += ", so it looks like the machine" * (not is_clear)
    first = f"{_verdict(outcome)}{why}{_memory(outcome)}."
    return " ".join(filter(None, [first, finding, *_settings(outcome)]))


def tone(outcome: Outcome) -> Literal["good", "bad", "plain"]:
    return "bad" if outcome.regressed else "good" if outcome.improved else "plain"


def _verdict(outcome: Outcome) -> str:
    speeds, limit = outcome.speeds, f"{outcome.threshold * 100:g}% threshold"
    subject = "steps take" if outcome.has_steps else "the recording takes"
    change = _change(subject, speeds)
    if outcome.phases:
        change = " and ".join(_change(_PHASES[key], each) for key, each in outcome.phases.items())
    if outcome.regressed:
        return f"Regression: {change}"
    if outcome.improved:
        return f"Faster: {change}"
    if outcome.looks_like_machine or outcome.core_wait_us:
        return f"No clear change: {change}"
    if not outcome.is_changed and speeds.low <= 1:
        return f"No regression: {subject} the same time, within noise ({_times(speeds)})"
    if speeds.low <= 1:
        return f"No clear change: {change}, which is within noise"
    if speeds.ratio <= 1 + outcome.threshold:
        return f"No regression: {change}, within the {limit}"
    return f"No clear regression: {change}, which is within noise of the {limit}"


def _change(subject: str, speeds: Speeds) -> str:
    if speeds.ratio <= 0.5:
        subject = subject.replace("take", "run")
        return f"{subject} {units.times(1 / speeds.ratio)} as fast ({_times(speeds)})"
    return f"{subject} {_by_how_much(speeds.ratio)} ({_times(speeds)})"


def _times(speeds: Speeds) -> str:
    return f"{units.duration(speeds.new_us)} against {units.duration(speeds.base_us)}"


def _by_how_much(ratio: float) -> str:
    if ratio >= 2:
        return f"{units.times(ratio)} as long"
    if abs(ratio - 1) < 0.005:
        return "the same time"
    return f"{units.percent(abs(ratio - 1))} {'longer' if ratio > 1 else 'less time'}"


def _finding(compared: Compared) -> str:
    if (moved := compared.moved) is None:
        return ""
    state = _STATES[moved.side][moved.is_shared]
    title, source = (
        tell(compared.profiles[moved.side], moved.finding).title,
        moved.finding.claim.source,
    )
    where = f" in {source.function} ({source.place})" if source.place not in title else ""
    return f"{state}{where}: {title}"


def _settings(outcome: Outcome) -> list[str]:
    found, rows = [], outcome.settings.of_job.to_numpy().tolist()
    changes = [
        units.shorten(f"{name} from {base or 'none'} to {new or 'none'}", MAX_NAME)
        for name, base, new in rows
    ]
    if changes:
        found.append(f"Changed: {units.listed(changes)}.")
    for name, base, new in rows:
        if name == BATCH_SIZE and outcome.has_steps and _SIZE.fullmatch(f"{base} {new}"):
            found.append(
                f"A sample takes {_by_how_much(outcome.speeds.ratio * int(base) / int(new))}."
            )
    if options := outcome.settings.options:
        found.append(f"The sides were recorded with different options: {units.listed(options)}.")
    return found


def since_last(compared: Compared) -> str:
    """For the view of a cell that was run again."""
    outcome, before = compared.outcome, compared.profiles[0]
    ratio = outcome.speeds.ratio
    factor = max(ratio, 1 / ratio)
    amount = units.times(factor) if factor >= 1.1 else units.percent(factor - 1)
    pace = f"{amount} {'slower' if ratio > 1 else 'faster'} than the last run"
    is_clear = outcome.speeds.high < 1 or outcome.speeds.low > 1
    if not outcome.is_changed:
        said = ["As fast as the last run."]
    else:
        said = [f"{pace}." if is_clear else f"{pace}, which may be noise."]
    gone = [each for each in before.findings if not each.is_one_off and not compared.twins(0, each)]
    # A small finding may come and go by chance.
    if gone and (gone[0].claim.urgency or (is_clear and ratio < 1)):
        forecast = f"; {units.times(gone[0].speedup)} was forecast" * (gone[0].speedup >= 1.05)
        said.append(f"The {gone[0].kind.replace('_', ' ')} finding is gone{forecast}.")
    elif is_clear and outcome.is_changed and (moved := compared.moved):
        state = ("smaller", "larger" if moved.is_shared else "new")[moved.side]
        forecast = f"; {units.times(moved.finding.speedup)} was forecast" * (not moved.side)
        said.append(f"The {moved.finding.kind.replace('_', ' ')} finding is {state}{forecast}.")
    return " ".join([*said, *_settings(outcome)])


def changed_peak(outcome: Outcome) -> Any:
    """The row of the allocator whose peak moved most, if by a tenth of the largest; else None."""
    peaks = outcome.table("memory").query("status == 'matched'")
    is_notable = len(peaks) and abs(peaks["delta"].iloc[0]) >= 0.1 * peaks["base"].max()
    return peaks.iloc[0] if is_notable else None


def _memory(outcome: Outcome) -> str:
    peak = changed_peak(outcome)
    return "" if peak is None else f"; peak memory is {_peaks(outcome, peak['base'], peak['new'])}"


def _peaks(outcome: Outcome, base_bytes: float, new_bytes: float) -> str:
    text = f"{units.size(new_bytes)} against {units.size(base_bytes)}"
    line = leader(outcome.table("peak_lines"), new_bytes - base_bytes, 0.2)
    if line is None or line["name"].startswith("("):
        return text
    change = ("+" if line["delta"] > 0 else "−") + units.size(abs(line["delta"]))
    return f"{text}, above all from {units.shorten(line['name'], MAX_NAME)} ({change})"


def notes(outcome: Outcome) -> list[str]:
    if not outcome.has_times:
        return ["A memory snapshot has no steps to time, so only memory is compared."]
    found = [_on_noise(outcome)]
    if not outcome.has_steps:
        found.append(
            "No steps were found on one side or both, so each recording counts as one step, "
            "whatever it holds."
        )
    if outcome.is_untraced:
        found.append(
            "The times are those of the steps that ran without the tracer"
            + (", as the lines are." if outcome.is_past_the_trace else "; the tables are not.")
        )
    for label, side in zip(("base", "new"), outcome.sides, strict=True):
        traced = [(e.steps, e.counts) for e in side if e.steps and not outcome.is_untraced]
        warmup = sum(int(steps.is_warmup.sum()) for steps, _ in traced)
        one_offs = sum(int((steps.is_counted & ~counts).sum()) for steps, counts in traced)
        kinds = ((warmup, "warm-up step"), (one_offs, "one-off outlier"))
        if left_out := [units.counted(*kind) for kind in kinds if kind[0]]:
            found.append(f"Left out of {label}: {' and '.join(left_out)}.")
        hosts, steps = side[0].analyses.trace.hosts, side[0].analyses.execution.steps
        # Ranks that wait for one another all take as long, whichever is at fault.
        if max(times_ps := [each.typical_ps for each in steps] or [0]) > 1.1 * min(times_ps):
            found.append(f"Of {len(hosts)} hosts in {label}, {hosts[side[0].host]} is slowest.")
    if outcome.one_side_lacks_hlo:
        found.append("One side holds no HLO, so scopes are not compared. Give its .xplane.pb.")
    ops = outcome.table("ops")
    if len(ops) and not (ops["status"] == "matched").any():
        found.append("The two sides have no op in common, so only their step times compare.")
    elif len(ops) and not outcome.has_same_ops:
        counts = (
            ((ops["status"] == "new").sum(), "new"),
            ((ops["status"] == "vanished").sum(), "vanished"),
            (ops["is_resized"].sum(), "with other shapes"),
        )
        said = ", ".join(f"{count:,} {what}" for count, what in counts if count)
        found.append(f"The ops differ: {said or 'some are called more or less often'}.")
    if outcome.moved_alike and not outcome.has_same_work and outcome.settings.of_job.empty:
        found.append(
            "The ops all moved alike. Shapes would tell larger inputs from a slower machine."
        )
    return found


def _on_noise(outcome: Outcome) -> str:
    base, new = outcome.sides
    allowance = f"The interval allows a factor of {MACHINE_FACTOR} for the machine"
    remedy = "Give reruns of both sides to measure that."
    if outcome.looks_like_machine and not outcome.has_reruns:
        return f"{allowance}. {remedy}"
    if len(base) > 1 or len(new) > 1:
        return f"The interval comes from the spread between reruns: {len(base)} and {len(new)}."
    if len(base[0].timing.times_us) == len(new[0].timing.times_us) == 1:
        return f"{allowance}, since one step a side shows no noise. {remedy}"
    return f"The interval comes from the spread between steps; whole runs differ more. {remedy}"
