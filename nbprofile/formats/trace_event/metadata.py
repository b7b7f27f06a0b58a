"""What the metadata records say of each process and thread."""

from __future__ import annotations

from typing import Any, get_args

import numpy as np

from ...trace.build import tell_apart
from ...trace.model import TrackKind
from .records import Records


class Metadata:
    """Pids and tids are given as text. `to_trace_json` adds kinds, hosts and what was recorded."""

    def __init__(self, records: Records) -> None:
        self.process_names: dict[str, str] = {}
        self.process_labels: dict[str, str] = {}
        self.track_kinds: dict[tuple[str, str], TrackKind] = {}
        self.hosts: dict[str, str] = {}
        self.windows_us: dict[str, Any] = {}
        self.recordings: dict[str, dict[str, Any]] = {}
        self._thread_names: dict[tuple[str, str], str] = {}
        known = records.name.among(["process_name", "process_labels", "thread_name"])
        rows = np.flatnonzero(records.phase.among(["M"]) & known)
        for row, args in zip(rows.tolist(), records.args.dicts(rows), strict=True):
            self._add(records.name.at(row), records.pid.at(row), records.tid.at(row), args)
        if self.track_kinds and not self.hosts:
            self.hosts = _host_prefixes(self.process_names)
        for pid, host in self.hosts.items():
            self.process_names[pid] = self.process_names.get(pid, "").removeprefix(f"{host}: ")

    def _add(self, kind: str, pid: str, tid: str, args: dict[str, Any]) -> None:
        text = str(args.get("labels" if kind == "process_labels" else "name") or "").strip()
        if kind == "thread_name":
            if text:
                self._thread_names[pid, tid] = text
            if args.get("kind") in get_args(TrackKind):
                self.track_kinds[pid, tid] = args["kind"]
        elif kind == "process_labels":
            if text:
                self.process_labels[pid] = text
        elif text:
            self.process_names[pid] = text
            if isinstance(host := args.get("host"), str) and text.startswith(f"{host}: "):
                self.hosts[pid] = host
            if isinstance(args.get("recording"), dict):
                self.recordings[pid] = args["recording"]
            if "windows" in args:
                self.windows_us[pid] = args["windows"]

    def processes(self, pids: list[str], hosts: list[int]) -> list[str]:
        """Names that are distinct on each host: PyTorch calls the CPU and every GPU "python"."""
        names = [self.process_names.get(pid) or _unnamed("process", pid) for pid in pids]
        labels = [self.process_labels.get(pid, pid) for pid in pids]
        return tell_apart(tell_apart(names, hosts, labels), hosts, pids)

    def thread(self, pid: str, tid: str) -> str:
        return self._thread_names.get((pid, tid)) or _unnamed("thread", tid)


def _unnamed(noun: str, id_: str) -> str:
    return f"{noun} {id_}".strip() if not id_ or id_.lstrip("-").isdigit() else id_


def _host_prefixes(process_names: dict[str, str]) -> dict[str, str]:
    """The first format of `to_trace_json` gave hosts only in its names, as "host: process"."""
    parts = {pid: name.partition(": ") for pid, name in process_names.items()}
    hosts = {pid: host for pid, (host, _, process) in parts.items() if host and process}
    return hosts if len(hosts) == len(parts) and len(set(hosts.values())) > 1 else {}
