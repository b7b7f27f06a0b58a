"""Saving what can be saved from JSON that does not parse. Clean files never come here.

Events are taken one at a time, so a fault costs at most the event that holds it.
"""

from __future__ import annotations

import json
import re
from typing import Any

import msgspec

from ...errors import ProfileError
from ...trace.notices import Notices
from .mend import EVENT_KEYS, mend

_ARRAY = re.compile(r'\A\s*\[|"traceEvents"\s*:\s*\[')
_GAP = re.compile(r"[\s,\0]*")
_NEXT_EVENT = re.compile(rf'\{{(?=\s*"(?:{EVENT_KEYS})"\s*:)')
_WINDOWS_SOURCE = re.compile(r'"name"\s*:\s*"[^"]*\\[^"]*\.py\(\d+\)')
# An argument can hold objects that look like events. Try to mend across this many of them.
_MAX_FALSE_STARTS = 8
_WINDOW = 4096
_LENIENT = json.JSONDecoder(strict=False)


def salvage(text: str, notices: Notices) -> tuple[dict[str, Any], list[bytes] | None]:
    """The header's values and the events, each as valid JSON; None if there is no event list."""
    opening = _ARRAY.search(text)
    if opening is None:
        if not text.rstrip().endswith(("}", "]")):
            raise ProfileError("it is JSON that was cut short before any event. Copy it again.")
        return {}, None
    events: list[bytes] = []
    mended = dropped = 0
    has_bare_backslashes = False
    escaped: list[int] = []
    at = _skip_gap(text, opening.end())
    while at < len(text) and text[at] != "]":
        stop = _valid_until(text, at)
        if stop is not None:
            if text.find("\\", at, stop) >= 0:
                escaped.append(len(events))
            events.append(text[at:stop].encode())
        else:
            event, stop = _mend_event(text, at)
            if event is None:
                dropped += 1
            else:
                has_bare_backslashes |= bool(re.search(r'\\[^"\\/bfnrtu]', text[at:stop]))
                events.append(event.encode())
                mended += 1
        at = _skip_gap(text, stop)
    # A writer that leaves backslashes bare also wrote `lib\token.py`, which only seems to parse.
    for index in escaped if has_bare_backslashes else ():
        source = events[index].decode()
        if _WINDOWS_SOURCE.search(source) and (again := mend(source, 0, len(source), True)):
            events[index] = again[0].encode()
            mended += 1
    notices.add(
        "mended_events",
        mended,
        "Events were not valid JSON (bare backslashes, quotes, control bytes or words such as inf) "
        "and were mended.",
    )
    notices.add("unreadable_events", dropped, "Events could not be read and were left out.")
    is_object = opening[0].lstrip() != "["
    # The format lets a bare array go without its closing bracket.
    if at >= len(text) and (is_object or dropped):
        notices.add(
            "cut_short",
            1,
            "The file ends in the middle of its events, so later ones are missing. Copy it again, "
            "or let the job finish writing it.",
        )
    elif not mended and not dropped and at < len(text):
        notices.add(
            "mended_file", 1, "The file's JSON had a fault outside its events. All were read."
        )
    header = _header(text[: opening.end()] + "]", text[at + 1 :]) if is_object else {}
    return header, events


def _skip_gap(text: str, at: int) -> int:
    gap = _GAP.match(text, at)
    return gap.end() if gap else at


def _valid_until(text: str, at: int) -> int | None:
    """Where the valid JSON value that starts at `at` ends."""
    # A failing decoder counts the lines before the fault, so hand it only a window.
    window = _WINDOW
    while True:
        piece = text[at : at + window]
        try:
            size = _LENIENT.raw_decode(piece)[1]
            msgspec.json.decode(piece[:size], type=msgspec.Raw)
        except json.JSONDecodeError as error:
            ran_out = error.pos > window - 16 or error.msg.startswith("Unterminated")
            if not ran_out or len(piece) < window:
                return None
            window *= 8
        except (ValueError, msgspec.DecodeError, RecursionError):
            return None
        else:
            return at + size if piece[0] == "{" else None


def _mend_event(text: str, at: int) -> tuple[str | None, int]:
    """The event at `at` as valid JSON and its end; or None and where the next event starts."""
    following = _NEXT_EVENT.search(text, at + 1)
    resume = following.start() if following else len(text)
    for _ in range(_MAX_FALSE_STARTS if text[at] == "{" else 0):
        if mended := mend(text, at, following.start() if following else len(text)):
            return mended
        if following is None or not _looks_nested(text, at, following.start()):
            break
        following = _NEXT_EVENT.search(text, following.end())
    if resume == len(text) and (closing := re.compile(r"\}\s*,?\s*\]").search(text, at)):
        resume = closing.end() - 1
    return None, resume


def _looks_nested(text: str, at: int, inner: int) -> bool:
    """Whether the object at `inner` is part of the event at `at`, rather than the next event."""
    whole = text[inner : _valid_until(text, inner) or inner]
    if '"ph"' in whole and '"ts"' in whole:
        return False
    return text.count("{", at, inner) > text.count("}", at, inner) and (
        text.find('"args"', at, inner) >= 0 or text.count('"', at, inner) % 2 == 1
    )


def _header(before: str, after: str) -> dict[str, Any]:
    """The values around the event list, or at least those before it."""
    for candidate in (before + after, before + "}"):
        mended = mend(candidate, candidate.find("{"), len(candidate))
        if mended:
            header: dict[str, Any] = _LENIENT.decode(mended[0])
            return header | {"traceEvents": None}
    return {}
