"""The waiting on each host, gathered by stage."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...execution.iterators import Iterators
from ...execution.stages import Stages
from ...findings import tf_data_advice as advice
from ...frameworks import tf_data as names
from ...trace.arrays import Array, groups
from . import verdict
from .forecast import Forecast
from .verdict import Cause, HostInput
from .waits import Waits


@dataclass(frozen=True, eq=False)
class HostPipelines:
    input: HostInput
    stages: Stages
    cause_of: dict[int, Cause]
    """By stage number. A stage that never made the loop wait has none."""


def analyse(iterators: Iterators, device_work: Array) -> list[HostPipelines]:
    hosts = np.unique(iterators.host[iterators.is_root]).tolist()
    everywhere = (Stages(iterators, host) for host in hosts)
    return [_on_host(stages, device_work) for stages in everywhere if stages.consumers]


def _on_host(stages: Stages, device_work: Array) -> HostPipelines:
    iterators, waits = stages.iterators, Waits(stages, device_work)
    rhythm, forecast = waits.rhythm, Forecast(waits)
    steps = len(rhythm.wait_ps)
    event = iterators.event[stages.calls]
    pipeline = iterators.pipeline[iterators.iterator[stages.calls]]
    cause_of = {}
    for number, pieces in groups(waits.piece_stage):
        caused_ps = waits.caused_ps[pieces]
        if caused_ps.sum() < 1:
            continue
        by_step_ps = np.bincount(waits.piece_step[pieces], caused_ps, steps)
        pattern = rhythm.pattern(by_step_ps)
        # Lead to a call that shows the lasting cost, rather than to the slow first one.
        shows = rhythm.is_startup[waits.piece_step[pieces]] == (pattern == "start-up")
        is_own = stages.stage[waits.piece_call[pieces]] == number
        call = waits.piece_call[pieces[np.lexsort((caused_ps, shows, is_own))[-1]]]
        stage = stages.all[number]
        owners = (pipeline[c] for c in [call, *(each.calls[0] for each in stage.ancestors())])
        owner = next((each for each in owners if each >= 0), 0)
        speedup = forecast.speedup(number, by_step_ps, np.ones(steps, bool))
        is_split = rhythm.is_startup.any()
        cause_of[number] = Cause(
            pipeline=iterators.pipelines[owner].name,
            stage=stage.long_name,
            label=names.label(stage.long_name),
            by_step_ps=by_step_ps,
            speedup=speedup,
            steady_speedup=forecast.speedup(number, by_step_ps, ~rhythm.is_startup)
            if is_split
            else speedup,
            pattern=pattern,
            advice=advice.for_stage(stage.long_name, iterators.trace.args.of(event[call]), pattern),
            event=int(event[call]),
            events=event[stage.calls],
        )
    asks = event[waits.asks]
    host = iterators.trace.hosts[int(iterators.trace.host_of(asks[:1])[0])]
    causes = verdict.rank(list(cause_of.values()), rhythm)
    longest = rhythm.longest_calls(iterators.trace.duration_ps[asks])
    return HostPipelines(HostInput(host, rhythm, causes, asks[longest], asks), stages, cause_of)
