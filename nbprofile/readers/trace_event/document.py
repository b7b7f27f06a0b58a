"""Splitting a JSON document into its header and its events, which stay undecoded."""

from __future__ import annotations

import json
import re
from typing import Any

import msgspec

from ...errors import ProfileError
from ...trace.notices import Notices
from . import repair

# Bytes that are not UTF-8 can be read all the same, so a sniff looks only at the shape.
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*([\[{\]"\d]|$))')
_TRACE_KEYS = re.compile(r'"(traceEvents|ph|deviceProperties|distributedInfo)"\s*:')


class Document(msgspec.Struct, rename="camel"):
    trace_events: list[msgspec.Raw] | None = None
    base_time_nanoseconds: Any = None
    distributed_info: Any = None
    device_properties: Any = None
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


def split(data: bytes, notices: Notices) -> tuple[Document, list[Any]]:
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
