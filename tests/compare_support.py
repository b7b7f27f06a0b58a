"""Small PyTorch-like and XLA-like traces whose every cost is known."""

import gzip
import json

import numpy as np
from jobs import recorded
from xspace_support import XSpace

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


def scaled(factor):
    return {name: cost * factor for name, cost in OPS.items()}


def shaped(factor):
    return run(scaled(factor), shape=[64, 64])


def as_hlo(name, start, duration):
    """`name` is an instruction's and, after a space, the framework op that made it."""
    name, _, origin = name.partition(" ")
    args = {"tf_op": origin} if origin else {}
    return [event(name, start, duration, "", tid=2, hlo_op=name, hlo_module="jit_f", **args)]


def layers(costs):
    ops = {f"gemm_{name[-2:]}x jit(f)/{name}/dot": cost for name, cost in costs.items()}
    return run(ops, make=as_hlo)


def plain(parse_us):
    """A trace of no model, and so without steps."""
    events = [event("fetch", 0, 100, "net"), event("parse", 100, parse_us, "js")]
    return json.dumps(events).encode()


def allocating(size):
    def make(name, start, duration):
        args = {"Device Type": 0, "Device Id": -1, "Total Allocated": size, "Bytes": size}
        return [event(name, start, duration), event("[memory]", start, 0, **args) | {"ph": "i"}]

    return run(make=make)


def without_and_with_hlo():
    path = recorded.PLANTED / "loops/jax_healthy.xplane.pb.gz"
    planes = XSpace.FromString(gzip.decompress(path.read_bytes())).planes
    bare = XSpace(planes=[plane for plane in planes if plane.name != "/host:metadata"])
    return nbprofile.load(bare.SerializeToString()), recorded.load(path)
