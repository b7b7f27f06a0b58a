"""CUPTI's records: API calls, kernels, graphs, copies, fills and synchronisations."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from ...frameworks import pytorch
from ...frameworks.hardware import gpu_runtime
from ...trace.arrays import Array, appended, matches
from ...trace.notices import Notices
from .database import MISSING, Database
from .events import Coded, Events, Lane, low_id, process_of, same

CORRELATION_KEY = pytorch.NAMES.correlation_keys[0]
_TABLE = "CUPTI_ACTIVITY_KIND_"
_ON_GPU = "start end deviceId contextId streamId correlationId globalPid"
# The release of CUDA that brought a call, and its variant for per-thread streams.
_CALL_SUFFIX = re.compile(r"(_pt[sd][sz])?(_v\d{4,5})?$")
_DRIVER_CALL = re.compile(r"cu[A-Z]")

# Older exports have no tables for their enumerations. The last three directions are unified memory.
_UNKNOWN = "Unknown"
_DIRECTIONS = dict(
    enumerate("HtoD DtoH HtoA AtoH AtoA AtoD DtoA DtoD HtoH PtoP HtoD DtoH DtoD".split(), 1)  # noqa: SIM905
)
_MEMORIES = dict(
    enumerate(
        ("Pageable", "Pinned", "Device", "Array", "Managed", "Device Static", "Managed Static")
    )
)
_SYNCS = {1: "Event Sync", 2: "Stream Wait Event", 3: "Stream Sync", 4: "Context Sync"}
_NO_STREAM = 2**32 - 1


def calls(database: Database) -> list[Events]:
    found = []
    for name in ("RUNTIME", "DRIVER"):
        table = database.ints(_TABLE + name, "start end globalTid correlationId nameId returnValue")
        names, code = database.strings(table["nameId"])
        names = [_CALL_SUFFIX.sub("", each) or "CUDA call" for each in names]
        kinds = ["cuda_driver" if _DRIVER_CALL.match(each) else "cuda_runtime" for each in names]
        events = Events.on_threads(table, Coded(names, code), Coded(kinds, code))
        events.args = {
            CORRELATION_KEY: table["correlationId"],
            "error": _unless_zero(table["returnValue"]),
        }
        found.append(events)
    return found


def overhead(database: Database) -> Events:
    table = database.ints("PROFILER_OVERHEAD", "start end globalTid nameId")
    names, code = database.strings(table["nameId"])
    return Events.on_threads(table, Coded(names, code), same("overhead", len(code)))


def work(database: Database, notices: Notices) -> list[Events]:
    kernels = _kernels(database)
    return [kernels, _graphs(database, kernels, notices), _copies(database), _fills(database)]


def _on_streams(table: dict[str, Array], name: Coded, category: str) -> Events:
    device, stream = np.maximum(table["deviceId"], 0), table["streamId"]
    events = Events(
        table["start"],
        table["end"],
        name,
        same(category, len(device)),
        process_of(table["globalPid"]),
        np.full(len(device), Lane.stream),
        device,
        np.maximum(stream, 0),
    )
    events.args = {
        "device": device,
        "context": table["contextId"],
        pytorch.STREAM_KEY: np.where(stream == _NO_STREAM, MISSING, stream),
        CORRELATION_KEY: _unless_zero(table["correlationId"]),
    }
    for key, column in (("graph id", "graphId"), ("graph node id", "graphNodeId")):
        if column in table:
            events.args[key] = _unless_zero(table[column])
    if "bytes" in table:
        events.args["bytes"] = table["bytes"]
    return events


def _unless_zero(values: Array) -> Array:
    return np.where(values == 0, MISSING, values)


def _kernels(database: Database) -> Events:
    table = database.ints(
        _TABLE + "KERNEL",
        f"{_ON_GPU} demangledName shortName registersPerThread gridX gridY gridZ blockX blockY "
        "blockZ staticSharedMemory dynamicSharedMemory graphId graphNodeId",
    )
    name_id = np.where(table["demangledName"] > 0, table["demangledName"], table["shortName"])
    names, code = database.strings(name_id)
    events = _on_streams(table, Coded([each or "kernel" for each in names], code), "kernel")
    grid, block, registers = pytorch.NAMES.launch_shape_keys
    for key in (grid, block):
        sizes = Coded.of_rows(*(table[key + axis] for axis in "XYZ"))
        events.args[key] = Coded([None if MISSING in v else v for v in sizes.values], sizes.code)
    static, dynamic = table["staticSharedMemory"], table["dynamicSharedMemory"]
    events.args[registers] = table["registersPerThread"]
    events.args["shared memory"] = static + np.maximum(dynamic, 0)
    return events


def _graphs(database: Database, kernels: Events, notices: Notices) -> Events:
    """By default a CUDA graph is one record, and its kernels have none."""
    table = database.ints(_TABLE + "GRAPH_TRACE", f"{_ON_GPU} graphId")
    if len(table["start"]):
        launch = [process_of(table["globalPid"]), table["correlationId"]]
        detailed, _ = matches(launch, [kernels.process, np.asarray(kernels.args[CORRELATION_KEY])])
        table = {key: np.delete(values, detailed) for key, values in table.items()}
    notices.add(
        "whole_graphs",
        len(table["start"]),
        "CUDA graphs were recorded whole, so each counts as one kernel, and the copies, "
        "collectives and gaps inside count as compute. Record with --cuda-graph-trace=node to see "
        "their kernels.",
    )
    graph = Coded.of_rows(table["graphId"])
    names = [f"{gpu_runtime.WHOLE_GRAPH} {max(number, 0)}" for (number,) in graph.values]
    return _on_streams(table, Coded(names, graph.code), "kernel")


def _copies(database: Database) -> Events:
    columns = f"{_ON_GPU} bytes copyKind srcKind dstKind graphNodeId"
    table = database.ints(_TABLE + "MEMCPY", columns)
    kinds = Coded.of_rows(table["copyKind"], table["srcKind"], table["dstKind"])
    names = [
        f"Memcpy {_DIRECTIONS.get(direction, _UNKNOWN)} "
        f"({_MEMORIES.get(source, _UNKNOWN)} -> {_MEMORIES.get(target, _UNKNOWN)})"
        for direction, source, target in kinds.values
    ]
    return _on_streams(table, Coded(names, kinds.code), "gpu_memcpy")


def _fills(database: Database) -> Events:
    table = database.ints(_TABLE + "MEMSET", f"{_ON_GPU} bytes memKind graphNodeId")
    kinds = Coded.of_rows(table["memKind"])
    names = [f"Memset ({_MEMORIES.get(kind, _UNKNOWN)})" for (kind,) in kinds.values]
    return _on_streams(table, Coded(names, kinds.code), "gpu_memset")


def syncs(database: Database) -> Events:
    table = database.ints(_TABLE + "SYNCHRONIZATION", f"{_ON_GPU} syncType eventId")
    kinds = Coded.of_rows(table["syncType"])
    names = [_SYNCS.get(kind, "Sync") for (kind,) in kinds.values]
    events = _on_streams(table, Coded(names, kinds.code), pytorch.NAMES.sync_records[0])
    # Their times are the host's, so they would hide the kernels of the stream that they concern.
    events.lane[:], events.number[:] = Lane.waits, 0
    recorded = database.ints(_TABLE + "CUDA_EVENT", "globalPid eventId correlationId streamId")
    record = _latest_records(table, recorded)
    events.args[pytorch.WAITED_STREAM_KEY] = appended(recorded["streamId"], MISSING)[record]
    events.args[pytorch.WAITED_RECORD_KEY] = appended(recorded["correlationId"], MISSING)[record]
    return events


def _latest_records(waits: dict[str, Array], records: dict[str, Array]) -> Array:
    """For each wait, the row in which its CUDA event was last recorded before it, or -1."""
    left, right = (
        pd.DataFrame(
            {
                "pid": low_id(process_of(side["globalPid"])),
                "event": side["eventId"],
                "call": side["correlationId"],
                name: np.arange(len(side["eventId"])),
            }
        ).sort_values("call", kind="stable")
        for name, side in (("wait", waits), ("record", records))
    )
    found = pd.merge_asof(left, right[right["event"] != MISSING], on="call", by=["pid", "event"])
    return found.sort_values("wait")["record"].fillna(-1).to_numpy(np.int64)
