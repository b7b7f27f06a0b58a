"""One measurement in a fresh process: `python jobs.py JOB PATH` prints its figures as JSON.

Peers run this in their own environments, so each job imports what it needs itself.
"""

from __future__ import annotations

import json
import random
import re
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

figures: dict[str, float] = {}
_REQUESTS = 60


def _bytes(field: str, process: int | str = "self") -> int:
    """From /proc, because the peak that `getrusage` gives includes the parent's."""
    status = Path(f"/proc/{process}/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024


@contextmanager
def _timed(key: str) -> Iterator[None]:
    began = time.perf_counter()
    yield
    figures[key] = time.perf_counter() - began


def _imported(*names: str) -> list[Any]:
    with _timed("import_s"):
        modules = [import_module(name) for name in names]
    figures["import_bytes"] = _bytes("VmRSS")
    return modules


@contextmanager
def _work(process: int | str = "self") -> Iterator[None]:
    with _timed("work_s"):
        yield
    figures["peak_bytes"] = _bytes("VmHWM", process)
    figures["work_bytes"] = figures["peak_bytes"] - figures["import_bytes"]


def import_nbprofile(_path: Path) -> None:
    _imported("nbprofile")


def import_libraries(_path: Path) -> None:
    _imported("pandas", "anywidget")


def load(path: Path) -> None:
    nbprofile, _ = _imported("nbprofile", "fsspec")
    with _work():
        figures["events"] = len(nbprofile.load(path).events)


def analyses(path: Path) -> None:
    nbprofile, _ = _imported("nbprofile", "fsspec")
    with _work():
        run = nbprofile.load(path)
        figures["events"] = len(run.events)
    with _timed("analyses_s"):
        _ = run.steps, run.ops, run.input
        for frame in ("pipelines", "iterators", "calls", "slowest_calls", "bottlenecks"):
            getattr(run.tf_data, frame)


def findings(path: Path) -> None:
    nbprofile, _ = _imported("nbprofile", "fsspec")
    with _work():
        run = nbprofile.load(path)
        figures["events"] = len(run.events)
    with _timed("findings_s"):
        figures["findings"] = len(run.findings)
    if "rule_failed" in set(run.notices["kind"]):
        raise SystemExit("A rule failed, so not all were timed.")


def _opened(path: Path) -> tuple[Any, Callable[..., Any], list[tuple[int, int]]]:
    """A session after its first viewport, a way to ask it, and a screenful of rows."""
    parts = ("session", "protocol.requests", "protocol.encoding")
    nbprofile, _, sessions, asked, encoding = _imported(
        "nbprofile", "fsspec", *(f"nbprofile.widget.{part}" for part in parts)
    )

    def ask(op: str, **fields: Any) -> Any:
        return encoding.with_buffers(session.answer(asked.parse({"op": op, **fields})))

    with _work():
        session = sessions.Session(nbprofile.run.profile_of(nbprofile.load(path)))
        opening = session.opening()
        json.dumps(encoding.as_text(opening))
        if opening.errors:
            raise SystemExit(opening.errors[0])
        tile = opening.timeline.tiles[0]
        rows = [(int(t), int(r)) for t, r in zip(tile.tracks, tile.rows, strict=True)]
        ask("viewport", **_window(rows, 0, opening.timeline.span_us))
    figures["events"] = len(session.trace)
    return session, ask, rows


def _window(rows: list[tuple[int, int]], start_us: float, width_us: float) -> dict[str, Any]:
    return {
        "tracks": [track for track, _ in rows],
        "rows": [row for _, row in rows],
        "from": start_us - width_us * 0.3,
        "to": start_us + width_us * 1.3,
        "pixel": width_us / 1000,
    }


def first_view(path: Path) -> None:
    _opened(path)


def requests(path: Path) -> None:
    session, ask, rows = _opened(path)
    span_us, chance = session.trace.span_ps / 1e6, random.Random(0)

    def measure(op: str, asked: list[dict[str, Any]]) -> None:
        times = []
        for fields in asked:
            began = time.perf_counter()
            ask(op, **fields)
            times.append(time.perf_counter() - began)
        figures[f"{op}_s"], figures[f"slowest_{op}_s"] = statistics.median(times), max(times)

    widths_us = [span_us / 10 ** chance.uniform(0, 5) for _ in range(_REQUESTS)]
    measure("viewport", [_window(rows, chance.uniform(0, span_us - w), w) for w in widths_us])
    # Whole names and their first letters, each asked once so that no answer is remembered.
    texts = sorted({name[:size] for name in session.trace.names for size in (3, 8, 200)})
    chosen = chance.sample(texts, min(_REQUESTS, len(texts)))
    measure("search", [{"text": text, "time": chance.uniform(0, span_us)} for text in chosen])


def frames(path: Path) -> None:
    from panning import script_times_s

    figures["frame_s"] = statistics.quantiles(script_times_s(path), n=20)[-1]


def summarize(path: Path) -> None:
    nbprofile, distributed, *_ = _imported(
        "nbprofile", "distributed", "nbprofile.summary", "fsspec"
    )
    options: dict[str, Any] = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "threads_per_worker": 1,
    }
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(2, **options) as cluster, cluster.get_client() as client:
        figures["import_bytes"] = _bytes("VmRSS")
        with _work():
            rows = nbprofile.summarize(path, executor=client.get_executor())
    figures["events"] = int(rows["events"].sum())


def json_pandas(path: Path) -> None:
    (pandas,) = _imported("pandas")
    with _work(), path.open("rb") as file:
        frame = pandas.DataFrame(json.load(file)["traceEvents"])
    figures["events"] = int(frame["ph"].isin(["X", "i"]).sum())


def hta(path: Path) -> None:
    (module,) = _imported("hta.trace_analysis")
    with _work():
        module.TraceAnalysis(trace_files={0: path.name}, trace_dir=str(path.parent))


@contextmanager
def _fresh_logdir(path: Path) -> Iterator[tuple[str, Path]]:
    """A log directory and the copy in it. XProf keeps what it has converted beside the file."""
    with tempfile.TemporaryDirectory() as logdir:
        folder = Path(logdir, "plugins", "profile", "run")
        folder.mkdir(parents=True)
        yield logdir, Path(shutil.copy(path, folder / "host.xplane.pb"))


def _check_timeline(reply: bytes | str | None) -> None:
    if not reply or not json.loads(reply)["traceEvents"]:
        raise SystemExit("The peer's timeline is empty.")


def xprof(path: Path) -> None:
    (convert,) = _imported("xprof.convert.raw_to_tool_data")
    options = {"hosts": ["host"], "trace_viewer_options": {"resolution": "8000"}}
    with _fresh_logdir(path) as (_, copy), _work():
        reply, _ = convert.xspace_to_tool_data([str(copy)], "trace_viewer@", options)
    _check_timeline(reply)


def xprof_rs(path: Path) -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    get = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    program = Path(sys.executable).with_name("xprof-rs")
    with _fresh_logdir(path) as (logdir, _):
        arguments = ["--logdir", logdir, "--host", "127.0.0.1", "--port", str(port)]
        server = subprocess.Popen([program, *arguments])
        try:
            with _timed("import_s"):
                while not _listens(port):
                    if server.poll() is not None:
                        raise SystemExit("xprof-rs did not start.")
                    time.sleep(0.002)
            figures["import_bytes"] = _bytes("VmRSS", server.pid)
            query = "run=run&tag=trace_viewer@&host=host&resolution=8000"
            with _work(server.pid):
                reply = get(f"http://127.0.0.1:{port}/data/plugin/profile/data?{query}").read()
        finally:
            server.kill()
            server.wait()
    _check_timeline(reply)


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
    print("\n" + json.dumps(figures))
