"""What the history keeps of a job that is too long to run in a test, on a clock of our own."""

import numpy as np

from nbprofile.frameworks.recorders import CORE_WAIT, GARBAGE_COLLECTION
from nbprofile.recording.watch import history
from nbprofile.recording.watch.history import HistoryLog

MS = 10**6
WORK, STALL = 1, 2


def test_folds_stay_few_and_lose_no_time_and_no_stall():
    log, now_ns, stalls = HistoryLog(0, lambda stack: stack), 0, []
    for step in range(30_000):
        began_ns = now_ns
        log.add_lines([(now_ns, now_ns := now_ns + 4 * MS, WORK)])
        if step % 1000 == 999:
            log.note_pause(GARBAGE_COLLECTION, now_ns, now_ns + 7 * MS)
            log.add_lines([(now_ns, now_ns := now_ns + 50 * MS, STALL)])
            stalls.append((began_ns, now_ns))
        log.add_step(step, began_ns, now_ns)
    folds, rows = log.folds(), log.rows()
    assert len(folds) <= 1000 and len(rows) == 30_000
    assert sum(fold.by_stack_ns[WORK] for fold in folds) == 30_000 * 4 * MS
    assert [(f.start_ns, f.end_ns) for f in folds if f.by_stack_ns[STALL]] == stalls
    assert rows[:, 3].tolist() == [7 * MS * (step % 1000 == 999) for step in range(30_000)]


def test_a_pause_is_shared_among_the_steps_that_it_spans():
    log = HistoryLog(0, lambda stack: stack)
    log.note_pause(CORE_WAIT, 8 * MS, 25 * MS)
    for step, (start_ms, end_ms) in enumerate([(0, 10), (10, 20), (22, 30)]):
        log.add_step(step, start_ms * MS, end_ms * MS)
    assert log.rows()[:, 4].tolist() == [2 * MS, 10 * MS, 3 * MS]


def test_slices_of_time_grow_longer_and_still_cover_it_all():
    log = HistoryLog(0, lambda stack: stack)
    for tick in range(1, 20_001):
        log.note_pause(GARBAGE_COLLECTION, tick * 100 * MS - MS, tick * 100 * MS)
        log.pass_time(tick * 100 * MS, is_last=tick == 20_000)
    number, start_ns, took_ns, gc_ns, *_ = log.rows().T
    assert log.is_by_time and 2000 < len(number) < 4096 and len(log.folds()) <= 1000
    assert (start_ns == np.cumsum(took_ns) - took_ns).all() and took_ns.sum() == 2000_000 * MS
    assert (100 * gc_ns == took_ns).all()


def test_past_its_room_it_thins_the_older_steps_and_counts_them(monkeypatch):
    monkeypatch.setattr(history, "_MOST_STEPS", 100)
    log = HistoryLog(0, lambda stack: stack)
    for step in range(1000):
        log.add_step(step, step * MS, (step + 1) * MS)
    number = log.rows()[:, 0].tolist()
    assert len(number) == 1000 - log.dropped_steps <= 100
    assert number[0] == 0 and number[-50:] == list(range(950, 1000))
