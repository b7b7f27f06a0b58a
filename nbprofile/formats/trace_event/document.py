"""From a JSON document to its header and its records.

The list of events is cut into slices, each decoded in one call, which bounds the memory. What is
left after that, be it the last few events or all that follows a fault, is taken apart with care.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import msgspec

from ...errors import ProfileError
from ...trace.notices import Notices
from ...trace.parallel import reuse_pages
from ..trace_slices import batch, workers
from . import repair
from .records import Columns, Records, decode_each

# Bytes that are not UTF-8 can be read all the same, so a sniff looks only at the shape.
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*([\[{\]"\d]|$))')
_TRACE_KEYS = re.compile(r'"(traceEvents|ph|deviceProperties|distributedInfo)"\s*:')
_FIRST_EVENT = re.compile(rb'(?:\A\s*|"traceEvents"\s*:\s*)\[(?=\s*\{\s*("\w+"))')
# Small enough that a slice's objects stay in the processor's cache.
_SLICE_BYTES = 2**19
_BUFFER_BYTES = 8 * _SLICE_BYTES
# An argument can hold objects that look like events, so a cut may be in the wrong place.
_CUTS_TO_TRY = 16


class Document(msgspec.Struct, rename="camel"):
    trace_events: list[msgspec.Raw] | None = None
    base_time_nanoseconds: Any = None
    distributed_info: Any = None
    device_properties: Any = None
    cuda_driver_version: Any = msgspec.field(default=None, name="cuda_driver_version")
    cuda_runtime_version: Any = msgspec.field(default=None, name="cuda_runtime_version")
    with_stack: Any = msgspec.field(default=None, name="with_stack")
    profile_memory: Any = msgspec.field(default=None, name="profile_memory")
    record_shapes: Any = msgspec.field(default=None, name="record_shapes")
    profiler_errors: Any = msgspec.field(default=None, name="ERROR")
    profiler_warnings: Any = msgspec.field(default=None, name="WARNING")


_DECODER = msgspec.json.Decoder(Document | list[msgspec.Raw])


def _text(data: bytes) -> str:
    return data.decode(json.detect_encoding(data), errors="replace")


def is_json(head: bytes) -> bool:
    return bool(_JSON_START.match(_text(head[:4096])))


def sniff(head: bytes) -> bool:
    """Whether this looks like a trace rather than any other JSON."""
    return is_json(head) and bool(_TRACE_KEYS.search(_text(head)))


def read(chunks: Iterator[bytes], notices: Notices) -> tuple[Document, Records]:
    reuse_pages()
    columns = Columns()
    header, texts = _split(_read_slices(chunks, columns), notices)
    for each in decode_each(texts, notices):
        columns.add(each)
    return header, columns.finish()


def _read_slices(chunks: Iterator[bytes], columns: Columns) -> bytes:
    """Read slices while they decode. Returns the document without the events that were read."""
    data = _first_bytes(chunks)
    opening = _FIRST_EVENT.search(data, 0, _BUFFER_BYTES)
    if opening is None or not _opens_event_list(start := data[: opening.end()]):
        return b"".join([data, *chunks])
    boundary = re.compile(rb"\}(\s*,\s*)\{\s*" + opening[1])
    rest = chain([memoryview(data)[opening.end() :]], map(memoryview, chunks))
    uncut: list[memoryview] = []
    unread: list[bytes] = []

    def slices() -> Iterator[bytes]:
        size = 0
        for chunk in rest:
            while len(unread) < _CUTS_TO_TRY and (
                cut := boundary.search(chunk, max(_SLICE_BYTES - size, 0))
            ):
                text = b"".join([b"[", *uncut, chunk[: cut.start(1)], b"]"])
                uncut[:], size, chunk = [], 0, chunk[cut.end(1) :]
                yield text
            uncut.append(chunk)
            size += len(chunk)

    for text, decoded in workers.decoded(slices()):
        if unread or decoded is None:
            unread.append(text[1:-1])
            is_worth_trying = 1 < len(unread) <= _CUTS_TO_TRY
            decoded = batch.decode(b"[%b]" % b",".join(unread)) if is_worth_trying else None
        if decoded:
            columns.add(decoded)
            unread.clear()
    return b"".join([start, *(text + b"," for text in unread), *uncut])


def _first_bytes(chunks: Iterator[bytes]) -> bytes:
    pieces, size = [], 0
    while size < _BUFFER_BYTES and (chunk := next(chunks, None)) is not None:
        pieces.append(chunk)
        size += len(chunk)
    return b"".join(pieces)


def _opens_event_list(start: bytes) -> bool:
    """Whether the bracket that `start` ends with is that of the document's own events."""
    try:
        _DECODER.decode(start + (b"]" if start.lstrip() == b"[" else b"]}"))
    except (ValueError, msgspec.DecodeError, RecursionError):
        return False
    return True


def _split(data: bytes, notices: Notices) -> tuple[Document, list[Any]]:
    """The header, and each event's JSON as a bytes-like object."""
    if not data.isascii() or b"\0" in data[:4]:
        text = _text(data)
        if "\ufffd" in text:
            notices.add(
                "invalid_text",
                text.count("\ufffd") - data.count("\ufffd".encode()),
                "Bytes that are not valid text were replaced by \ufffd.",
            )
        data = text.encode()
        del text
    try:
        document = _DECODER.decode(data)
    except (msgspec.DecodeError, RecursionError):
        header, events = repair.salvage(data.decode(), notices)
        document = msgspec.convert(header, Document)
        document.trace_events = events  # type: ignore[assignment]
    if isinstance(document, list):
        document = Document(document)
    if document.trace_events is None:
        raise not_a_trace()
    return document, document.trace_events


def not_a_trace() -> ProfileError:
    return ProfileError(
        'it is JSON, but not a trace: it has no "traceEvents" list of events with a "ph" phase. '
        "Look for the file that the profiler exported, such as *.pt.trace.json."
    )
