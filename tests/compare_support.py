"""Small PyTorch-like and XLA-like traces whose every cost is known."""

import json

import numpy as np

import nbprofile

OPS = {"aten::mm": 400, "aten::add": 250, "aten::relu": 200, "aten::sum": 150}
LOADER = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"


def event(name, start, duration, category="cpu_op", pid=1, tid=1, **args):
    fields = {"name": name, "cat": category, "ts": start, "dur": duration, "args": args}
    return {"ph": "X", "pid": pid, "tid": tid, **fields}


def trace(ops=OPS, steps=20, *, scale=1.0, jitter=0.0, seed=0, wait=0, shape=None, make=None):
    """Steps that wait for input and then run `ops`, microseconds by name, one after another.

    `scale` and `wait` are one number, or one for each step. `make` turns an op into its events.
    """
    factors = np.broadcast_to(scale, steps) * np.random.default_rng(seed).normal(1, jitter, steps)
    args = {"Input Dims": [shape]} if shape else {}
    make = make or (lambda name, start, duration: [event(name, start, duration, **args)])
    events, now = [], 1000
    for number, (factor, waited) in enumerate(np.broadcast(factors, wait)):
        began = now
        if waited:
            events.append(event(LOADER, now, int(waited), "user_annotation"))
            now += int(waited)
        for name, cost in ops.items():
            events += make(name, now, round(cost * factor))
            now += round(cost * factor)
        events.append(event(f"ProfilerStep#{number}", began, now - began, "user_annotation"))
    return json.dumps({"traceEvents": events}).encode()


def run(*args, **options):
    return nbprofile.load(trace(*args, **options))
