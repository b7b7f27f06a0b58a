"""A comparison as its displays take it: the outcome, beside each side's findings."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from ...analysis.compare import sample
from ...analysis.compare.outcome import Outcome
from ...analysis.memory import snapshots_alone
from ...attribution.ledger import Ledger
from ...errors import ProfileError
from ...findings.claim import Finding
from ...profile import Profile
from ...trace.arrays import Array
from ...trace.intervals import Intervals

THRESHOLD = 0.05
# A finding, a line or an op is named if it accounts for this share of a change.
TELLING_SHARE = 0.3


class Moved(NamedTuple):
    """A finding of one side, whose time accounts for much of the change."""

    side: int
    finding: Finding[object]
    is_shared: bool
    """Whether the other side has it too."""


class Compared(NamedTuple):
    outcome: Outcome
    profiles: tuple[Profile, Profile]
    """Of each side, the rerun of median speed, whose names and events are shown."""

    @classmethod
    def of(cls, base: list[Profile], new: list[Profile], threshold: float) -> Compared:
        runs = base + new
        stepless = [run for run in runs if not run.execution.steps]
        has_times = not any(snapshots_alone(run.trace) for run in runs)
        for run in runs if has_times else ():
            if not any(
                each.duration_ps[each.is_counted].any() for each in run.execution.host_steps
            ):
                raise ProfileError(
                    f"{run.name} has no duration to compare. Record some work that takes time."
                )
        # A recorded block has a known beginning and end, which other profiles may not.
        are_blocks = all(sample.watched(run.analyses, 0) for run in runs)
        if has_times and not are_blocks and 0 < len(stepless) < len(runs):
            stepped = next(run for run in runs if run.execution.steps)
            raise ProfileError(
                f"{stepped.name} has steps and {stepless[0].name} has none, so they do not "
                "compare. Record at least two steps in each, or mark the steps."
            )
        if stepless:
            samples = [sample.whole(run.analyses) for run in runs]
        else:
            samples = sample.by_steps([(run.analyses, partial(_blamed, run)) for run in runs])
        pairs = list(zip(runs, samples, strict=True))
        sides = []
        for side in pairs[: len(base)], pairs[len(base) :]:
            side.sort(key=lambda pair: pair[1].timing.step_us)
            sides.append([side.pop((len(side) - 1) // 2), *side])
        before, after = ([each for _, each in side] for side in sides)
        return cls(Outcome(before, after, threshold), (sides[0][0][0], sides[1][0][0]))

    def twins(self, side: int, finding: Finding[object]) -> list[Finding[object]]:
        """The other side's findings of the same thing, which an edit may have moved."""

        def what(each: Finding[object]) -> tuple[object, ...]:
            source = each.claim.source
            # A kind that covers any code is told apart by that code.
            where = (source.function, source.text) if each.kind == "host" else ()
            return each.kind, each.is_one_off, *where

        return [each for each in self.profiles[1 - side].findings if what(each) == what(finding)]

    @property
    def moved(self) -> Moved | None:
        speeds = self.outcome.speeds
        side, times_us = int(speeds.ratio > 1), (speeds.base_us, speeds.new_us)
        best, most_us = None, TELLING_SHARE * abs(speeds.delta_us)
        for finding in self.profiles[side].findings:
            twins = self.twins(side, finding)
            share = max((each.share for each in twins), default=0)
            grown_us = finding.share * times_us[side] - share * times_us[1 - side]
            is_of_steps = not (
                finding.claim.urgency or (finding.is_one_off and self.outcome.has_steps)
            )
            # One that only kept its share grew with everything else.
            if is_of_steps and grown_us > most_us and finding.share > 1.1 * share:
                best, most_us = Moved(side, finding, bool(twins)), grown_us
        return best


def _blamed(profile: Profile, ledger: Ledger) -> list[Array]:
    steps, found = ledger.steps, []
    for finding in profile.findings:
        claim = finding.claim
        # Which recording meets a process's rare full collection is chance.
        if claim.urgency or (finding.is_one_off and finding.kind == "garbage_collection"):
            continue
        if claim.outside:
            seen = Intervals.of(profile.trace, claim.sight.events)
            found.append(seen.within(steps.start_ps, steps.end_ps))
        else:
            rows_ps = ledger.touched_ps(claim.cure if claim.rows is None else claim.rows)
            found.append(np.bincount(steps.step_at(ledger.start_ps), rows_ps, len(steps.start_ps)))
    return found
