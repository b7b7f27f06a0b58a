"""Runs the rules, gives each row of the ledger to one claim, and replays each cure."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from operator import or_

from ..analysis.analyses import Analyses
from ..attribution.ledger import Forecast, Stake
from ..execution.graph import changes
from ..execution.graph.replay import Change, speedup
from ..execution.steps.bounds import HostSteps
from ..frameworks.recorders import ONLY_HISTORY_NOTICE
from ..trace.arrays import ints
from ..trace.intervals import Intervals
from ..trace.notices import Notices
from .claim import Claim, Finding
from .kinds import GROUPS, LEFT_OVER, Rule
from .rules.over_time import stall
from .thresholds import COLD_SHARES, CURABLE_SHARE, IDLE_SHARE, WORTH_REWRITING


@dataclass(eq=False)
class _Candidate:
    """One rule's claims of one key, by host. One change to the code cures them all."""

    rule: Rule
    claims: dict[int, Claim[object]]

    @property
    def cure(self) -> Change:
        return reduce(or_, (each.cure for each in self.claims.values()))

    @property
    def rows(self) -> Change:
        return reduce(or_, (e.cure if e.rows is None else e.rows for e in self.claims.values()))


class _Engine:
    def __init__(self, analyses: Analyses) -> None:
        self._analyses, self._graph = analyses, analyses.execution.graph
        self._ledgers = analyses.attribution.ledgers
        self._taken = Change()
        self._before: dict[_Candidate, Change] = {}
        self._passed_over: list[_Candidate] = []
        self.found: dict[_Candidate, Finding[object]] = {}
        self.notices = Notices()

    def _candidates(self, rule: Rule, hosts: range) -> list[_Candidate]:
        alike: dict[str, dict[int, Claim[object]]] = {}
        try:
            for host in hosts:
                for claim in rule.find(self._analyses, host, self._taken):
                    activities = self._analyses.attribution.activities[host]
                    if counted := stall.recounted(activities, claim):
                        alike.setdefault(claim.key, {})[host] = counted
        except Exception as error:
            self.notices.add(
                "rule_failed",
                1,
                f"The check for {rule.kind} failed ({type(error).__name__}: {error}), so a finding "
                "may be missing. That is a fault in nbprofile.",
            )
            return []
        return [_Candidate(rule, claims) for claims in alike.values()]

    def _weighed(self, candidate: _Candidate, replays: bool = False) -> Finding[object]:
        """By the rows that are still free. Too few of them make a replay needless."""
        rows = changes.less(self._graph, candidate.rows, self._taken)
        stakes = {
            host: Stake(claim.outside.share, 1)
            if claim.outside
            else self._ledgers[host].stake(rows)
            for host, claim in candidate.claims.items()
        }
        hosts = tuple(sorted(stakes, key=lambda e: (candidate.claims[e].is_wait, -stakes[e].share)))
        claim, stake = candidate.claims[hosts[0]], stakes[hosts[0]]
        forecast = Forecast(stake.share, claim.outside.speedup if claim.outside else 1.0)
        if not claim.outside and (replays or claim.least_speedup * (1 - stake.most_share) <= 1):
            forecast = self._ledgers[hosts[0]].forecast(self._free_cure(candidate), stake, hosts)
            forecast = stall.diluted(self._analyses.attribution.activities[hosts[0]], forecast)
        return Finding(candidate.rule.kind, claim, hosts, *forecast)

    def _free_cure(self, candidate: _Candidate) -> Change:
        """Less what the findings before it cure."""
        return changes.less(self._graph, candidate.cure, self._before.get(candidate, self._taken))

    def _accept(self, candidate: _Candidate, finding: Finding[object]) -> None:
        self.found[candidate], self._before[candidate] = finding, self._taken
        self._taken |= candidate.rows | candidate.cure

    @property
    def _is_first_idealised(self) -> bool:
        first = max(self.found, key=lambda each: self.found[each].speedup, default=None)
        return first is not None and first.rule.is_idealised

    def run(self, group: tuple[Rule, ...]) -> None:
        hosts = range(len(self._ledgers))
        # Classing the kernels takes long, and is of no use where they hold nothing up.
        running_shares = (each.share(each.is_running) for each in self._ledgers)
        if self._is_first_idealised and max(running_shares) < CURABLE_SHARE:
            group = tuple(rule for rule in group if rule.side != "kernels")
        left = [each for rule in group for each in self._candidates(rule, hosts)]
        while left:
            weighed = {each: self._weighed(each) for each in left}
            self._passed_over += [each for each in left if not _stands(weighed[each])]
            left = sorted(
                (e for e in left if _stands(weighed[e])), key=lambda e: -weighed[e].speedup
            )
            # Late ranks gain only together, so each of their causes has the same cure.
            together = [each for each in left if each.cure is left[0].cure and each.cure]
            for each in together or left[:1]:
                self._accept(each, weighed[each])
                left.remove(each)

    def explain_idle(self, host: int) -> None:
        """A device that is idle for much of the steps has a finding, however little would gain."""
        ledger = self._ledgers[host]
        idle_share = ledger.share(ledger.device_idle)
        causes = (
            f for c, f in self.found.items() if c.rule.side == "host" or f.kind == "straggler"
        )
        if idle_share <= IDLE_SHARE or any(
            (f.claim.cure or not f.is_one_off) and (host in f.hosts or f.kind == "straggler")
            for f in causes
        ):
            return
        weak = [c for c in self._passed_over if c.rule.side == "host" and host in c.claims]
        weighed = {each: self._weighed(each, replays=True) for each in weak}
        if all(2 * each.share < idle_share for each in weighed.values()):
            others = (
                c for rule in LEFT_OVER for c in self._candidates(rule, range(host, host + 1))
            )
            weighed |= {each: self._weighed(each, replays=True) for each in others}
        if weighed:
            best = max(weighed, key=lambda each: weighed[each].share)
            self._accept(best, weighed[best])

    def look_behind(self) -> None:
        """Faster kernels gain little while the host sets the pace, but they are next in line.

        Not so behind launching or waiting, whose cures change the kernels too.
        """
        if self._is_first_idealised:
            return
        trace, replay = self._graph.trace, self._analyses.attribution.replay
        gain = max((each.speedup for each in self.found.values()), default=1.0)
        behind = [each for each, finding in self.found.items() if finding.speedup < gain]
        hidden = [each for each in behind + self._passed_over if each.rule.side == "kernels"]
        hidden = [each for each in hidden if self._would_be_busy(each, gain)]
        always = Intervals(ints([0]), ints([trace.span_ps]))
        no_host = Change(dict.fromkeys(range(len(trace.hosts)), always))
        later = {}
        for each in hidden:
            cure = no_host | self._free_cure(each)
            times_ps = (replay.steady_ps(e)[list(each.claims)].max() for e in (no_host, cure))
            later[each] = float(speedup(*times_ps))
        if later:
            best = max(later, key=later.__getitem__)
            finding = self.found.get(best) or self._weighed(best, replays=True)
            # With the host out of the way any gain looks its best, so it has to be a large one.
            if later[best] >= WORTH_REWRITING * finding.speedup:
                self.found[best] = replace(finding, later_speedup=later[best])

    def _would_be_busy(self, candidate: _Candidate, gain: float) -> bool:
        """Whether its device would have work most of the time, after the first finding's `gain`."""
        ledger = self._ledgers[next(iter(candidate.claims))]
        busy_share = (1 - ledger.share(ledger.device_idle)) * gain
        return self._graph.work.has_device(ledger.host) and busy_share > 1 - IDLE_SHARE


def _stands(finding: Finding[object]) -> bool:
    claim = finding.claim
    is_enough = finding.speedup >= claim.least_speedup and finding.share >= claim.least_share
    return is_enough or claim.outside is not None


def is_cold_start(found: list[Finding[object]], steps: list[HostSteps]) -> bool:
    """Whether what happens once takes so much of the recording that the rest tells too little."""
    share = sum(each.share for each in found if each.is_one_off)
    count = max((len(each.steady) for each in steps), default=0)
    return count < len(COLD_SHARES) and share > COLD_SHARES[count]


def _lacks_the_models_ops(analyses: Analyses) -> bool:
    """The lines that run the model would then pass for work that it could do without."""
    is_alone = any(each.kind == ONLY_HISTORY_NOTICE for each in analyses.trace.notices)
    return is_alone and any(each.has_framework for each in analyses.execution.histories.values())


def find(analyses: Analyses) -> tuple[list[Finding[object]], Notices]:
    """What ends the job, then the largest gains; and a notice of any rule that failed."""
    engine = _Engine(analyses)
    for group in GROUPS:
        engine.run(group)
    for host in range(len(analyses.trace.hosts)):
        engine.explain_idle(host)
    engine.look_behind()
    found = list(engine.found.values())
    if is_cold_start(found, analyses.execution.steps):
        found = [each for each in found if each.claim.outside]
    if _lacks_the_models_ops(analyses):
        found = [each for each in found if each.kind != "host" or each.claim.outside]
    found.sort(key=lambda each: (-each.claim.urgency, -each.speedup, each.is_one_off, -each.share))
    return found, engine.notices
