"""Small Trace Event documents."""

import json

from hypothesis import strategies as st

import nbprofile


def x(name, ts, dur, cat="cpu_op", pid=1, tid=1, **args):
    return {"ph": "X", "cat": cat, "name": name, "pid": pid, "tid": tid, "ts": ts, "dur": dur} | (
        {"args": args} if args else {}
    )


def point(ph, name, ts, pid=1, tid=1, **fields):
    return {"ph": ph, "name": name, "ts": ts, "pid": pid, "tid": tid, **fields}


def dumped(events, **header):
    return json.dumps({**header, "traceEvents": events}).encode()


def loaded(events, **header):
    return nbprofile.load(dumped(events, **header))


def spans(run):
    """(name, start, duration) in time order."""
    events = run.events.sort_values("start_us", kind="stable")
    return list(events[["name", "start_us", "duration_us"]].itertuples(index=False, name=None))


def notices(run):
    return dict(zip(run.notices["kind"], run.notices["count"], strict=True))


def links(run):
    names = run.events["name"]
    return sorted((names[a], names[b], kind) for a, b, kind in run.flows.itertuples(index=False))


SPANS = st.lists(
    st.tuples(st.integers(0, 40), st.integers(0, 25), st.integers(0, 1), st.booleans()),
    min_size=1,
    max_size=40,
)


def run_of(spans):
    """Each event is named by its place in the file. The flag makes it a kernel."""
    return loaded(
        [
            x(str(i), ts, dur, "kernel" if leaf else "op", tid=tid)
            for i, (ts, dur, tid, leaf) in enumerate(spans)
        ]
    )
