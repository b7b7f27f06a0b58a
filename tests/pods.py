"""Small profiles of hosts whose timings are known, and a web server for them."""

import contextlib
import functools
import http.server
import json
import threading

STEPS = 6
LATE = {"compute_us": 880, "collective_us": 20}


def trace(rank=None, input_us=100, compute_us=600, collective_us=300, start_us=0, peak=4096):
    """PyTorch's JSON for steps that wait for a batch, compute on a GPU, then reduce."""
    events = []

    def add(name, category, at_us, duration_us, **args):
        pid, tid = (0, 7) if category == "kernel" else (100, 100)
        where = {"pid": pid, "tid": tid, "ts": 10**6 + start_us + at_us, "dur": duration_us}
        events.append({"ph": "X", "cat": category, "name": name, "args": args} | where)

    step_us = input_us + compute_us + collective_us
    for step in range(STEPS):
        at_us = step * step_us
        add(f"ProfilerStep#{step}", "user_annotation", at_us, step_us)
        add("enumerate(DataLoader)#_Iter.__next__", "user_annotation", at_us, input_us)
        add("gemm", "kernel", at_us + input_us, compute_us, device=0, stream=7)
        if collective_us:
            at_us += input_us + compute_us
            add("ncclKernel_AllReduce", "kernel", at_us, collective_us, device=0, stream=7)
    reading = {"Device Type": 1, "Device Id": 0, "Total Allocated": peak, "Bytes": peak, "Addr": 8}
    where = {"pid": 100, "tid": 100, "ts": 10**6 + start_us}
    events.append({"ph": "i", "name": "[memory]", "args": reading} | where)
    header = {} if rank is None else {"distributedInfo": {"backend": "nccl", "rank": rank}}
    return json.dumps(header | {"schemaVersion": 1, "traceEvents": events}).encode()


EVENTS = len(json.loads(trace())["traceEvents"])


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def pod(folder, count, unusual=None, **usual):
    """`unusual` gives, by rank, the timings that differ."""
    timings = [usual | (unusual or {}).get(rank, {}) for rank in range(count)]
    return write(folder, {f"w{i}.pt.trace.json": trace(i, **own) for i, own in enumerate(timings)})


@contextlib.contextmanager
def served(folder, on_get=lambda path: None):
    """Python's own server, which has index pages and does not serve ranges."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            on_get(self.path)
            with contextlib.suppress(ConnectionError):
                super().do_GET()

    with serving(Handler, directory=folder) as url:
        yield url


@contextlib.contextmanager
def serving(handler, **options):
    class Quiet(handler):
        def log_message(self, *_):
            pass

    handler = functools.partial(Quiet, **options)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
