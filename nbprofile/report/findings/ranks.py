"""Late ranks and exposed collectives, in words."""

from __future__ import annotations

import math

import numpy as np

from ...analysis import collectives
from ...analysis.input.causes import HostInput
from ...attribution.ranks.pace import Paces
from ...attribution.ranks.slower_work import SlowerWork
from ...attribution.recurrence import Recurrence
from ...execution.collectives import faults
from ...execution.collectives.faults import Hang
from ...findings.claim import Finding
from ...findings.rules.collective import Transfers
from ...findings.rules.straggler import Straggler
from ...findings.tasks import Task
from ...frameworks.hardware.collectives import Collective
from ...trace.frames import us
from ...units import agreeing, bandwidth, counted, duration, listed, percent, size, times
from ..advice import Advice
from ..input import verdict
from . import tasks
from .phrases import Phrases, Told, how_often, in_code

# Latency takes most of a small collective's time, and a tiny one says nothing of the bandwidth.
_SMALL_BYTES, _TINY_BYTES = 2**18, 2**10
_UNEVEN = (
    "Share the work out evenly: give every rank the same number of samples or tokens, as by "
    "grouping sequences of like length, and balance the stages of a pipeline."
)
_SLOW_HARDWARE = (
    "Check that machine's clock rates, temperature and power limit, and whether another process "
    "shares its hardware. If the slowness stays with the machine, replace it."
)


def straggler(words: Phrases, finding: Finding[Straggler]) -> Told:
    paces, causes, _ = finding.claim.evidence
    rows, (where, advice) = sorted(each.row for each in causes), _doing(words, finding)
    is_struck = paces.is_late[rows][:, paces.is_steady].any(axis=0)
    lost_ps = np.where(paces.is_late[rows], paces.late_ps[rows], 0).max(axis=0)[paces.is_steady]
    when = "a step" if is_struck.all() else f"in {how_often(Recurrence(np.asarray(is_struck)))}"
    cost = f"{duration(us(lost_ps[is_struck].mean()))} {when}"
    if paces.take_turns:
        title = f"The ranks take turns to hold the others back, by {cost}, {where}."
        return Told(title, advice, "if all kept pace")
    names = listed([_name(words, paces, row) for row in rows])
    late, who = int(paces.is_late.any(axis=1).sum()), agreeing(len(rows), "it", "they")
    if late > len(rows):
        who = "both late ranks" if late == 2 else f"all {late:,} late ranks"
    title = f"{names} {agreeing(len(rows), 'holds', 'hold')} the others back by {cost}, {where}."
    return Told(title, advice, f"if {who} kept pace")


def _name(words: Phrases, paces: Paces, row: int) -> str:
    trace, host, parts = words.trace, int(paces.host[row]), words.execution.collectives.parts
    if (paces.host == host).sum() == 1:
        return trace.hosts[host]
    own = (parts["host"] == host) & parts["on_device"] & (parts["device"] == paces.device[row])
    return trace.tracks[trace.track[parts["event"][own][0]]].process + words.on_host(host)


def _doing(words: Phrases, finding: Finding[Straggler]) -> tuple[str, Advice]:
    _, (cause, *_), detail = finding.claim.evidence
    if isinstance(detail, Task):
        advice = tasks.advice(words, detail).after("Every rank waits while one does this.")
        return tasks.where(words, detail), advice
    if isinstance(detail, SlowerWork):
        return _slower_work(words, finding, detail)
    if cause.doing == "input":
        text = (
            "Its batches come slower than the other ranks' do: compare its shard of the data, its "
            "storage and its share of the CPU with theirs."
        )
        if not isinstance(detail, HostInput):
            return "waiting for input", Advice(text)
        stage = detail.causes[0]
        return f"waiting for input from {stage.label}", verdict.advice(
            words.trace, detail, stage
        ).after(text)
    if cause.doing == "compilation":
        return f"compiling{in_code(finding.claim.source)}", Advice(
            "It meets shapes that it has not seen, and all ranks wait while it compiles for them. "
            "Pad the batches to a few fixed shapes."
        )
    return "with a host that is slower throughout", Advice(
        "No one function explains it. Check whether its process shares its cores with others, "
        "such as a loader's workers, or runs on a slower CPU." + words.to_name_the_line
    )


def _slower_work(
    words: Phrases, finding: Finding[Straggler], work: SlowerWork
) -> tuple[str, Advice]:
    name, noun = words.name(finding.claim.sight.event), "copies"
    if finding.claim.evidence.causes[0].doing == "compute":
        noun = "kernels" if words.execution.work.has_device(finding.host) else "ops"
    slower = f"they take {times(work.times)} as long, {name} above all"
    more = f"{times(work.calls)} as many calls of {name}" if work.calls > 1.05 else name
    if math.isinf(work.calls):
        more = f"{name}, which the others do not run"
    where, text = {
        "more": (f"with more work: {more}", _UNEVEN),
        "larger": (f"with more work: its {noun} have other shapes, and {slower}", _UNEVEN),
        "slower": (f"with slower {noun}: on the same shapes {slower}", _SLOW_HARDWARE),
        "unknown": (
            f"with slower {noun}: {slower}",
            "Either its inputs are larger or its hardware is slower; record shapes to tell "
            f"which. {_SLOW_HARDWARE}",
        ),
    }[work.why]
    source = finding.claim.source
    return f"{where},{in_code(source)}" if source.file else where, Advice(text)


def hang(words: Phrases, finding: Finding[Hang]) -> Told:
    found, hosts, source = finding.claim.evidence, words.trace.hosts, finding.claim.source
    title = (
        f"{listed([hosts[each] for each in found.hosts])} "
        f"{faults.hang_in_words(words.execution.collectives, found, hosts)}."
    )
    if source.file:
        title += f" Meanwhile {hosts[finding.host]} is{in_code(source)}."
    advice = Advice(
        "This is how a job hangs until its timeout. Every rank must make the same collective calls "
        "in the same order: look for a branch, an exception or a shorter dataset on that rank.",
        "TORCH_DISTRIBUTED_DEBUG=DETAIL torchrun …" if words.framework == "torch" else "",
    )
    return Told(title, advice, "")


def transfers(words: Phrases, finding: Finding[Transfers]) -> Told:
    found, host = finding.claim.evidence, finding.host
    what, calls = "Transfers" if found.is_transfer else "Collectives", _calls(words, found)
    calls = f": {calls}" if found.are_all else f", mostly {calls}"
    title = (
        f"{what} run with no compute beside them for {words.of_time(host, finding.share)}{calls}."
    )
    if 2 * finding.share < found.exposed_share:
        title = (
            f"{what} run with no compute beside them for {words.of_time(host, found.exposed_share)}"
            f"{calls}. But only {percent(finding.share)} is on the critical path."
        )
    sentences = []
    if not found.is_transfer:
        sentences.append(
            "Some of this may be waiting for a slower rank: only the same collective on all of its "
            "ranks can tell, so load them together."
        )
    if (collectives.total_bytes(words.execution.collectives, found.rows) < _SMALL_BYTES).all():
        sentences.append(
            "Messages this small cost latency, not bandwidth: send fewer, larger ones."
        )
    sentences.append(
        "Start them earlier and without blocking, so that they run beside compute. Or send less:"
        if found.can_overlap
        else "There is too little compute to hide them: overlap could save "
        f"{percent(found.overlap_share)} of the time at most. Send less:"
    )
    text = " ".join(sentences)
    advice = Advice(f"{text} spread the model over fewer devices, or use 16 bits.")
    if words.execution.may_train:
        advice = words.advice(
            f"{text} accumulate gradients over several batches, or send them in 16 bits.",
            "with model.no_sync(): loss.backward()  # on all but the last of several batches",
            "optimizer = optax.MultiSteps(optimizer, every_k_schedule=4)",
            "keras.optimizers.Adam(gradient_accumulation_steps=4)",
        )
    gain = "if compute overlapped them" if found.can_overlap else "if they took no time"
    return Told(title, advice, gain)


def _calls(words: Phrases, found: Transfers) -> str:
    """As in "12 all_reduce calls of 25 MiB, at a bus bandwidth of 8 GB/s"."""
    matching, rows = words.execution.collectives, found.rows
    kind = Collective(matching.parts["kind"][rows[0]])
    text = counted(len(rows), f"{kind.name} call" if kind else "call")
    sizes, moved = collectives.total_bytes(matching, rows), collectives.bus_bytes(matching, rows)
    if (sizes > 0).all():
        text += f" of {'about ' if np.ptp(sizes) else ''}{size(sizes.mean())}"
    moving_ps = matching.duration_ps[rows] - matching.wait_ps[rows]
    if (sizes < _TINY_BYTES).all():
        text += f", which take {duration(us(moving_ps.mean()))} each"
    elif moving_s := moving_ps[moved > 0].sum() / 1e12:
        rate = bandwidth(moved[moved > 0].sum() / moving_s)
        text += f", at a bus bandwidth of {'' if found.is_transfer else 'at least '}{rate}"
    return text
