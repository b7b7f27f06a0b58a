"""From decoded records to events: complete ones, instants, and pairs of a begin and an end."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from ...frameworks import GPU_WORK, settings
from ...frameworks.hardware import collectives
from ...frameworks.recorders import RECORDING
from ...trace.arrays import Array, appended, blocks, codes
from ...trace.build import Recorded, build
from ...trace.model import MAX_TIME_PS, PS_PER_US, Trace
from ...trace.notices import Notices
from .. import overlaps
from ..pairing import NO_NAME, async_roots, pair
from ..trace_slices.timestamps import NO_TIME
from . import counters, document, flows, properties, times, tracks, xla
from .args import PairedArgs
from .hosts import Hosts, separate
from .metadata import Metadata
from .records import Records

_INSTANT, _BEGIN, _END = frozenset("iIRnTp"), frozenset("BbS"), frozenset("EeF")
_ASYNC, _LEGACY_ASYNC, _FLOW = frozenset("bneSTpF"), frozenset("STpF"), frozenset("stf")
_STARTS = _INSTANT | _BEGIN | {"X"}
_TIMED = _STARTS | _END | _FLOW | {"C"}
# Centuries: a 64-bit count of nanoseconds that wrapped round, or that stands for "unknown".
_WRAPPED_US = 2**62 / 1000


def read(data: bytes, host: str) -> Trace:
    return read_chunks(iter([data]), host)


def read_chunks(chunks: Iterator[bytes], host: str) -> Trace:
    notices = Notices()
    header, records = document.read(chunks, notices)
    if len(records.args) and not set(records.phase.texts) & (_TIMED | {"M"}):
        raise document.not_a_trace()
    _note_leftovers(records, header, notices)
    info = header.distributed_info
    rank = info.get("rank") if isinstance(info, dict) else None

    phase = records.phase
    origin_ps, time_ps, usable = times.settle(
        records.whole_us, records.fraction_ps, phase.among(_TIMED), notices
    )
    metadata = Metadata(records)
    hosts = separate(records, usable, time_ps, metadata, host)
    if len(hosts.names) == 1 and isinstance(rank, int) and rank >= 0:
        hosts.names[0] = f"rank {rank}"
    is_async = phase.among(_ASYNC)
    family = _families(records, hosts, is_async)
    rows = np.flatnonzero(usable & phase.among(_STARTS))
    end_row = _ends(records, usable, time_ps, family, notices)[rows]
    start_ps = time_ps[rows]
    duration_ps = _durations(records, rows, notices)
    last_ps = max(
        time_ps[usable].max(initial=-MAX_TIME_PS),
        (start_ps + duration_ps).max(initial=-MAX_TIME_PS),
    )
    begun = np.flatnonzero(phase.among(_BEGIN)[rows])
    ended_ps = np.where(end_row[begun] >= 0, time_ps[end_row[begun]], last_ps)
    duration_ps[begun] = ended_ps - start_ps[begun]

    owner, spans = rows.copy(), np.flatnonzero(is_async[rows])
    owner[spans] = rows[spans][
        async_roots(family[rows[spans]], start_ps[spans], duration_ps[spans])
    ]
    samples = np.flatnonzero(usable & phase.among(["C"]))
    processes = tracks.processes(records, np.concatenate([owner, samples]), hosts, metadata)
    is_gpu_work = records.category.among(GPU_WORK)[rows]
    found, track = tracks.assign(
        records, owner, is_async[rows], is_gpu_work, hosts, metadata, processes
    )
    base_ns = header.base_time_nanoseconds
    base_ps = int(base_ns) * 1000 if re.fullmatch(r"\d{1,20}", str(base_ns), re.ASCII) else 0
    recorded = Recorded(
        tracks=found,
        names=records.name.texts,
        categories=records.category.texts,
        track=track,
        name=records.name.code[rows],
        category=records.category.code[rows],
        start_ps=start_ps,
        duration_ps=duration_ps,
        origin_ps=base_ps + origin_ps,
        args=PairedArgs(records.args, rows.astype(np.int32), end_row.astype(np.int32)),
        notices=notices,
        family=family[rows] if len(spans) else None,
    )
    xla.restore(recorded, records, rows)
    is_leaf = np.array([each in GPU_WORK for each in recorded.categories], bool)[recorded.category]
    recorded.is_leaf = is_leaf if is_leaf.any() else None
    trace = build(recorded, overlaps.are_expected)
    if not len(trace) and len(samples):
        trace.origin_ps += int(time_ps[samples].min())
    time_ps -= trace.origin_ps - base_ps - origin_ps
    trace.counters = counters.series(records, samples, time_ps[samples], processes, notices)
    points = np.flatnonzero(usable & phase.among(_FLOW))
    trace.links = flows.link(
        trace, records, hosts, points, time_ps[points], rows[trace.args.files[0][1]]
    )
    trace.properties = properties.devices(header.device_properties, trace, records, processes)
    if isinstance(info, dict) and len(trace.hosts) == 1:
        trace.properties[trace.hosts[0], collectives.JOB] = info
    for code, (own, _) in processes.items():
        if (said := metadata.recordings.get(records.pid.texts[code])) is not None:
            trace.properties[own, RECORDING] = said
    stated = {key: value for key in settings.STATED if (value := getattr(header, key, None))}
    if stated and len(trace.hosts) == 1:
        trace.properties[trace.hosts[0], settings.HEADER] = stated
    trace.windows = properties.windows(
        trace, records, metadata, processes, trace.origin_ps - base_ps
    )
    return trace


def _families(records: Records, hosts: Hosts, is_async: Array) -> Array:
    """Async records that share a host, a category and an id are one family; others are family 0."""
    rows = np.flatnonzero(is_async)
    # The older S and F phases do not nest, and their name is part of their identity.
    name = np.where(records.phase.among(_LEGACY_ASYNC)[rows], records.name.code[rows], -1)
    family = np.zeros(len(is_async), np.int32)
    host = hosts.of_records(records, rows)
    family[rows] = 1 + codes(host, records.category.code[rows], records.key.code[rows], name)
    return family


def _ends(
    records: Records, usable: Array, time_ps: Array, family: Array, notices: Notices
) -> Array:
    """For each record that begins an event, the record that ends it; otherwise -1."""
    rows = np.flatnonzero(usable & records.phase.among(_BEGIN | _END))
    thread = codes(records.pid.code[rows], records.tid.code[rows])
    scope = np.where(family[rows] > 0, -family[rows], thread)
    name = np.where(records.name.among([""])[rows], NO_NAME, records.name.code[rows])
    closer = pair(scope, time_ps[rows], records.phase.among(_BEGIN)[rows], name, notices)
    end_row = np.full(len(family), -1)
    end_row[rows] = appended(rows, -1)[closer]
    return end_row


def _durations(records: Records, rows: Array, notices: Notices) -> Array:
    duration_us = np.where(records.phase.among(["X"])[rows], records.duration_us[rows], 0)
    unknown = ~(np.abs(duration_us) < _WRAPPED_US)
    notices.add(
        "missing_duration",
        int(unknown.sum()),
        "Complete events have no duration, or an impossible one. They are kept, with one of 0.",
    )
    duration_us[unknown] = 0
    # Clamping leaves a duration that is over the limit for `build` to refuse.
    np.clip(duration_us, -1, MAX_TIME_PS // PS_PER_US + 1, out=duration_us)
    duration_ps = np.empty(len(rows), np.int64)
    for block in blocks(len(rows)):
        whole_us = np.floor(duration_us[block])
        fraction_ps = np.rint((duration_us[block] - whole_us) * PS_PER_US)
        duration_ps[block] = whole_us.astype(np.int64) * PS_PER_US + fraction_ps.astype(np.int64)
    return duration_ps


def _note_leftovers(records: Records, header: document.Document, notices: Notices) -> None:
    counts = np.bincount(records.phase.code, minlength=len(records.phase.texts))
    unread = {p: n for p, n in zip(records.phase.texts, counts, strict=True) if p not in _TIMED}
    unread.pop("M", None)
    # JAX ends its list with an empty object, which is no loss.
    unread.pop("", None)
    notices.add(
        "unread_phases",
        sum(unread.values()),
        f"Records of phase {', '.join(sorted(unread)[:10])[:60]} (such as samples, object "
        "snapshots and memory dumps) are not events, and were left out.",
    )
    notices.add(
        "missing_phase",
        int((records.phase.among([""]) & (records.whole_us != NO_TIME)).sum()),
        'Events have no phase ("ph") and were left out.',
    )
    notices.add(
        "event_cap",
        int((records.phase.among(["M"]) & records.name.among(["trace_buffer_overflowed"])).sum()),
        "Chromium's trace buffer filled, so later events are missing. Record fewer categories.",
    )
    for kind, said in (("error", header.profiler_errors), ("warning", header.profiler_warnings)):
        for message in said if isinstance(said, list) else [said] if said else []:
            notices.from_profiler(kind, str(message))
