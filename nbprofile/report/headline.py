"""The sentence that a run opens on."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np

from ..analysis.costs import devices
from ..analysis.memory import snapshots_alone
from ..attribution.ledger import Ledger
from ..execution.steps.bounds import HostSteps
from ..findings.claim import Finding
from ..findings.engine import is_cold_start
from ..findings.rules.host import Model
from ..frameworks.hardware import gpu_runtime
from ..frameworks.hardware.kernel_names import Class
from ..profile import Profile
from ..trace.frames import us
from ..units import counted, duration, listed, percent, shorten
from . import breakdown, latency, recording
from .findings.phrases import Phrases
from .findings.telling import NOTABLE_OVERHEAD, tell, with_gain
from .input import verdict
from .memory import peak_sentence
from .tables.table import by_name

_MAX_CHARS = 500
# The hardware is busy if it computes for this share of the steps. A CPU also runs the loop itself.
_BUSY_DEVICE, _BUSY_CPU = 0.8, 0.65
# Steps are steady while outliers add less than this share to their time.
_UNSTEADY_SHARE = 0.1
_COMPUTING = (breakdown.KERNELS, breakdown.MODELS_OPS)
_MAY_BE_PYTHON = (breakdown.UNEXPLAINED, breakdown.PYTHON, breakdown.BETWEEN_OPS)
_LOSSES = {
    "only_history": "the run has its history and no trace",
    "cut_short": "the file is cut short",
    "broken_compression": "the file's compression is damaged",
    "unreadable_file": "a file could not be read",
    "lost_packets": "the tracer lost some of its records",
    "profiler_error": "the profiler reported an error",
    "event_cap": "the profiler stopped at its limit",
    "no_device_events": "none of the GPU's work was recorded",
    "unseen_device": "the host waits for a device whose work was not recorded",
    "unread_device_events": "the device's events are of a kind that cannot be read",
    "other_clock": "some of the device's events were on another clock",
    "launches_without_kernels": "launches have no kernels",
}


class Headline(NamedTuple):
    text: str
    more: str
    tone: Literal["good", "bad", "plain"]

    def __str__(self) -> str:
        return f"{self.text} {self.more}".strip()


def headline(profile: Profile) -> Headline:
    text, more, tone = _verdict(profile)
    more = " ".join(filter(None, [more, *recording.sentences(profile)]))
    # What ended the job holds, whatever else is missing.
    if (loss := _loss(profile)) and all(f.kind != "out_of_memory" for f in profile.findings):
        # What is left of the trace is a weaker guide than its verdict sounds.
        text, tone = f"Events are missing: {loss}. Of what is there: {text}", "bad"
    return Headline(shorten(text, _MAX_CHARS), shorten(more, _MAX_CHARS), tone)


def leading(profile: Profile) -> Finding[object] | None:
    """The finding that the headline states. What happens once leads only in a cold start."""
    found = profile.findings
    is_cold = is_cold_start(found, profile.execution.steps)
    return next((each for each in found if is_cold or not each.is_one_off), None)


def slowest(profile: Profile) -> HostSteps:
    """The host whose steps speak for the run where no finding names one."""
    return max(profile.execution.steps or profile.execution.host_steps, key=lambda e: e.typical_ps)


def _loss(profile: Profile) -> str:
    work, hosts = profile.execution.work, range(len(profile.trace.hosts))
    messages = {notice.kind: notice.message for notice in profile.notices}
    if not any(map(work.lacks_kernels, hosts)):
        messages.pop("launches_without_kernels", "")
    # A job on the CPU loses nothing where a GPU's tracer fails to start.
    if gpu_runtime.TRACER(messages.get("profiler_error", "")) and all(
        map(work.computes_on_cpu, hosts)
    ):
        del messages["profiler_error"]
    return next((words for kind, words in _LOSSES.items() if kind in messages), "")


def _verdict(profile: Profile) -> Headline:
    first = leading(profile)
    others = [each for each in profile.findings if each is not first]
    once = [tell(profile, each).title for each in others if each.is_one_off]
    if first:
        count = len(others) - len(once)
        more = [*_facts(profile.execution.host_steps[first.host]), *once]
        more += [f"{counted(count, 'more finding')}."] if count else []
        text = with_gain(tell(profile, first), first)
        is_fault = not isinstance(first.claim.evidence, Model)
        return Headline(text, " ".join(more), "bad" if is_fault else "plain")
    if snapshots_alone(profile.trace) and profile.analyses.allocators:
        return Headline(peak_sentence(profile), "", "plain")
    if not len(profile.trace):
        return Headline("No events were recorded.", "", "plain")
    steps = slowest(profile)
    of_input = [verdict.judge(profile).summary] if profile.analyses.inputs else []
    more = _facts(steps) or ["No steps were found."]
    loop, ledger = (
        profile.attribution.activities[steps.host].loop,
        profile.attribution.ledgers[steps.host],
    )
    if loop.computes:
        text, is_good = _by_ledger(profile, ledger)
        more += [_checked(profile, steps.host)] if is_good else []
        if (overhead := ledger.profiler_share) > NOTABLE_OVERHEAD:
            more.append(f"The shares leave out the profiler's own cost, about {percent(overhead)}.")
        return Headline(text, " ".join([*more, *once, *of_input]), "good" if is_good else "plain")
    if len(loop.syncs):
        words, call = Phrases(profile.execution), loop.longest(loop.syncs)
        waited = words.of_time(steps.host, ledger.share_during(loop.waiting))
        text = f"The host waits for the device for {waited}, in {words.name(call)}."
        return Headline(text, " ".join([*more, *of_input]), "plain")
    if of_input:
        return Headline(of_input[0], " ".join([*more, "No model's ops were recorded."]), "plain")
    return Headline(_by_name(profile), " ".join([*more, *once]), "plain")


def _facts(steps: HostSteps) -> list[str]:
    if steps.is_whole_run:
        return []
    count, typical = len(steps.start_ps), duration(us(steps.typical_ps))
    return [latency.sentence(steps) or f"{counted(count, 'step')} of about {typical}."]


def _by_name(profile: Profile) -> str:
    """For a trace that is of no model."""
    frame = by_name(profile.trace, None, "").frame.head(2)
    shares = zip(frame["name"], frame["share"], strict=True)
    names = [f"{shorten(name, 60)} ({percent(share)})" for name, share in shares if share]
    if not names:
        return "Nothing that was recorded takes any time."
    return f"Most time goes to {listed(names)}."


def _by_ledger(profile: Profile, ledger: Ledger) -> tuple[str, bool]:
    """Where the time goes, and whether that is healthy."""
    words, host, shares = Phrases(profile.execution), ledger.host, breakdown.shares(ledger)
    whole, leader = words.whole(host) + words.on_host(host), _leader(profile, host)
    if _is_healthy(profile, ledger, sum(shares.get(each, 0) for each in _COMPUTING)):
        if breakdown.KERNELS not in shares:
            share = percent(shares.get(breakdown.MODELS_OPS, 0))
            cpu = f"on the CPU{words.on_host(host).replace(' on ', ' of ', 1)}"
            text = f"The model's ops take {share} of {words.whole(host)} {cpu}"
            return f"{text}{leader}. Nothing else stands out.", True
        own = devices.of_host(profile.execution, profile.analyses.costs, host)
        used = float(np.mean([each.flops_share for each in own]))
        of_peak = f", at {percent(used)} of its peak flops" if used >= 0.005 else ""
        text = f"The accelerator computes for {percent(shares[breakdown.KERNELS])} of {whole}"
        return f"{text}{leader}{of_peak}. Nothing else stands out.", True
    aside = f" ({leader.removeprefix(', ')})" if leader else ""
    groups = [
        f"{percent(share)} {group.label}{aside if group in _COMPUTING else ''}"
        for group, share in shares.items()
        if share >= 0.05
    ]
    text = f"No one cause stands out. Of {whole}: {listed(groups, 6) or 'too little to split'}."
    text += _leading_lines(profile, host)
    if sum(shares.get(each, 0) for each in _MAY_BE_PYTHON) > 0.2:
        text += words.to_name_the_line
    return text, False


def _leading_lines(profile: Profile, host: int) -> str:
    if not profile.execution.lines.are_recorded(host):
        return ""
    rows = profile.analyses.lines[host].frame.head(2)
    places = zip(rows["file"], rows["line"], rows["share"], strict=True)
    named = [f"{file}:{line} ({percent(share)})" for file, line, share in places if share >= 0.05]
    return f" Most of it goes to {listed(named)}." if named else ""


def _checked(profile: Profile, host: int) -> str:
    """An all-clear is worth only as much as the recording let the rules see."""
    execution = profile.execution
    names = ["stalls", "compiling", "launching", *(["input"] if profile.analyses.inputs else [])]
    names += ["kernels"] if execution.work.has_device(host) else []
    names += ["collectives"] if len(profile.trace.hosts) > 1 else []
    if execution.lines.are_recorded(host):
        names += ["your own lines", "pauses", "settings"]
    return f"Checked: {listed(names, len(names))}."


def _is_healthy(profile: Profile, ledger: Ledger, computing_share: float) -> bool:
    """The steps are steady and spent in computing, and every check was made."""
    steps, work = ledger.steps, profile.execution.work
    own_ps = np.bincount(steps.step_at(ledger.start_ps), ledger.counted_ps, len(steps.start_ps))
    excess_ps = np.maximum(own_ps - steps.typical_ps, 0)[steps.is_outlier].sum()
    if excess_ps > _UNSTEADY_SHARE * ledger.total_ps:
        return False
    if any(notice.kind in ("rule_failed", "no_device_events") for notice in profile.notices):
        return False
    least_share = _BUSY_CPU if work.computes_on_cpu(ledger.host) else _BUSY_DEVICE
    return computing_share >= least_share


def _leader(profile: Profile, host: int) -> str:
    trace, work = profile.trace, profile.execution.work
    ids, steady = work.computing[host], profile.execution.host_steps[host].steady
    if not len(ids := ids[steady.at(trace.start_ps[ids]) >= 0]):
        return ""
    name = trace.name[ids]
    event = int(ids[np.argmax(name == np.bincount(name, trace.self_ps[ids]).argmax())])
    if (kind := profile.analyses.costs.heavy_class(event)) is not None:
        return (
            ", led by attention" if kind == Class.attention else ", led by matmuls or convolutions"
        )
    op = trace.ancestor(work.launch[[event]], work.host_ops)[0] if work.launch[event] >= 0 else -1
    return f", led by {Phrases(profile.execution).name(int(op) if op >= 0 else event)}"
