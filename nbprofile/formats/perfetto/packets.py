"""Recognising a trace, and splitting it into packets."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterator
from itertools import islice

import numpy as np
from google.protobuf.message import DecodeError

from ...trace import limits
from ...trace.notices import Notices
from ..wire import LENGTH, VARINT, Messages, WireError, field_at, tag
from . import schema
from .schema import PacketField
from .table import Table

_PACKET = _FTRACE = tag(1, LENGTH)
# A bundle of ftrace events is empty, or starts with its CPU or an event.
_FTRACE_STARTS = {b"", bytes([tag(1, VARINT)]), bytes([tag(2, LENGTH)])}
# Tags that are common in a packet, and that an XSpace's plane, which is also field 1, never has.
_TELLTALES = {tag(number, VARINT) for number in (3, 8, 10, 13)}
_TELLTALES |= {tag(number, LENGTH) for number in (1, 11, 12, 33, 36, 37, 50, 59, 60, 133)}
_NOT_TEXT = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_SNIFFED = 64


def _walk(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Each field's tag and extent, one at a time. The last may reach past the data's end."""
    at = 0
    while at < len(data):
        found, first, at = field_at(data, at)
        yield found, first, at


def sniff(head: bytes) -> bool:
    if head[:1] != bytes([_PACKET]) or not _NOT_TEXT.search(head):
        return False
    try:
        for found, first, stop in islice(_walk(head), _SNIFFED):
            fields = list(islice(_walk(head[first:stop]), _SNIFFED)) if found == _PACKET else []
            if any(end > stop - first for _, _, end in fields):
                return False
            # An HLO dump has a name where a packet has its ftrace events.
            starts = (head[first + at : first + end][:1] for f, at, end in fields if f == _FTRACE)
            if not _FTRACE_STARTS.issuperset(starts):
                return False
            if any(inner in _TELLTALES for inner, _, _ in fields):
                return True
    except WireError:
        pass
    return False


def _split(data: bytes, notices: Notices, is_whole: bool = True) -> list[bytes]:
    try:
        packets = list(schema.Trace.FromString(data).packets)
    except DecodeError:
        packets, is_whole = [], False
        try:
            for found, first, stop in _walk(data):
                if found == _PACKET and stop <= len(data):
                    packets.append(data[first:stop])
        except WireError:
            pass
    notices.add(
        "cut_short",
        not is_whole,
        "The packets break off in the middle of one; those before it were read. Copy the file "
        "again, or let the tracing session finish writing it.",
    )
    return packets


def unpack(data: bytes, notices: Notices) -> tuple[Messages, Table]:
    """Every packet in order, with compressed ones replaced by those they hold."""
    packets = _split(data, notices)
    messages = Messages(packets)
    table = Table.of(messages)
    rows, payloads = table.payloads(PacketField.COMPRESSED)
    if not len(rows):
        return messages, table
    size, limit = len(data), limits.max_bytes()
    expanded: list[bytes] = []
    done = 0
    for row, payload in zip(rows.tolist(), payloads, strict=True):
        # The window size that accepts both zlib's header and gzip's.
        inflater = zlib.decompressobj(32 + zlib.MAX_WBITS)
        try:
            content = inflater.decompress(payload, min(max(limit - size, 0) + 1, 2**62))
        except zlib.error:
            raise WireError("a compressed packet is corrupt") from None
        size += len(content)
        limits.check_size(size, limit)
        expanded += packets[done:row] + _split(content, notices, inflater.eof)
        done = row + 1
    messages = Messages(expanded + packets[done:])
    return messages, Table.of(messages)


def note_others(table: Table, notices: Notices) -> None:
    """Count the packets that hold something other than track events."""
    read = schema.numbers(PacketField) - {PacketField.COMPRESSED}
    others = table.others(read | schema.BOOKKEEPING)
    # Field 2 of Chrome's bundle is its metadata, which every trace of Chromium's has.
    legacy = table.child(PacketField.CHROME_EVENTS).others({2})
    if legacy:
        others[PacketField.CHROME_EVENTS] = np.unique(np.concatenate(list(legacy.values())))
    if others:
        kinds = [
            f"{len(rows):,} {schema.PACKET_KINDS.get(number, f'of field {number}')}"
            for number, rows in sorted(others.items(), key=lambda item: -len(item[1]))[:8]
        ]
        notices.add(
            "unread_packets",
            len(np.unique(np.concatenate(list(others.values())))),
            f"Packets that are not track events ({'; '.join(kinds)}) were left out. Perfetto's "
            "own UI shows them.",
        )
