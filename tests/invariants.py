"""What must hold of any run, whatever made it."""

import numpy as np
import pytest

from nbprofile.report.tables.dock import dock_tables
from nbprofile.run import profile_of
from nbprofile.units import times
from nbprofile.widget.protocol.requests import GetForecast
from nbprofile.widget.session import Session

PARTS = ["input_us", "compute_us", "collective_us", "copy_us", "host_us", "idle_us"]
ENDS_THE_JOB = ["out_of_memory", "fragmentation", "leak"]


def check(run):
    steps, found = run.steps, run.findings
    assert "rule_failed" not in set(run.notices.kind), run.notices.message.tolist()
    assert (steps[PARTS] >= 0).all(axis=None)
    assert steps[PARTS].sum(axis=1).tolist() == pytest.approx(steps.duration_us.tolist())
    assert found.saving_share.between(0, 1).all()
    assert (found.speedup >= 1).all()
    assert found.speedup[~found.kind.isin(ENDS_THE_JOB)].is_monotonic_decreasing
    assert found.event.between(-1, len(run.events) - 1).all()
    assert run.summary
    check_ledger(run)
    check_gains(run)
    by_allocator, blocks = ["host", "allocator"], run.allocations
    peaks = run.memory.groupby(by_allocator, observed=True).bytes_in_use.max()
    at_peak = blocks[blocks.at_peak].groupby(by_allocator, observed=True).bytes.sum()
    assert at_peak.to_dict() == peaks[peaks > 0].to_dict()
    assert (blocks.start_us <= blocks.end_us).all()

    if len(run.events):
        assert run.what_if(np.arange(len(run.events)), 1).speedup == pytest.approx(1)


def check_ledger(run):
    """Its rows fill the steps, and an idle device has a finding."""
    path, steps = run.critical_path, run.steps.set_index(["host", "step"])
    assert (path.duration_us > 0).all()
    on_path = path.groupby(["host", "step"]).duration_us.sum().reindex(steps.index, fill_value=0)
    assert on_path.tolist() == pytest.approx(steps.duration_us.tolist())
    for _, own in path.groupby("host"):
        assert (own.start_us.diff() >= own.duration_us.shift() - 1e-3)[1:].all()
        if len(run.findings) == 0 and counted(run, own).duration_us.sum():
            assert share(run, own, own.device_idle) < 1 / 3 + 0.01


def counted(run, rows):
    """Those that a share is of."""
    warm = run.steps[~run.steps.counted & (run.steps.host == rows.host.iloc[0])].step
    return rows[~rows.step.isin(warm) & ~rows.activity.isin(["profiler", "first_use"])]


def share(run, rows, chosen):
    rows = counted(run, rows.assign(chosen=chosen))
    return rows.duration_us[rows.chosen].sum() / rows.duration_us.sum()


def check_gains(run):
    """One gain for one cure wherever it is shown, and no more than its share allows."""
    found, profile = run.findings, profile_of(run)
    assert (1 - 1 / found.speedup <= found.saving_share + 1e-9).all()
    table = dock_tables(profile).get("findings")
    for row in found.itertuples():
        assert run.what_if(finding=row.Index).speedup == row.speedup
        if row.speedup >= 1.05:
            ((_, said),) = Session(profile).answer(GetForecast(finding=row.Index)).outcomes
            assert said.startswith(times(row.speedup))
        if table and row.speedup >= 1.005:
            assert table.frame.speedup[row.Index] == row.speedup
            assert table.frame.saving_share[row.Index] == row.saving_share
        # A pause within the wait for a batch is the pause's finding's to gain.
        is_paused = found.kind.isin(["contention", "garbage_collection"]).any()
        if row.kind == "input" and len(profile.trace.hosts) == 1 and not is_paused:
            assert run.input.speedup == pytest.approx(row.speedup, rel=0.01)
    if len(found) and found.speedup[0] >= 1.05:
        assert times(found.speedup[0]) in run.summary
