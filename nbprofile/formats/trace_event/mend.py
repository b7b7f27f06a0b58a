"""Rewriting one faulty JSON object as valid JSON, given that its writer escaped nothing."""

from __future__ import annotations

import json
import re
from itertools import islice

EVENT_KEYS = "ph|cat|name|pid|tid|ts|dur|tts|tdur|args|id|id2|s|bp"

_SPACE = re.compile(r"\s*")
_STRING = re.compile(r'"(?:[^"\\]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"')
_KEY = re.compile(r'("(?:[^"\\\n]|\\.)*")\s*:')
_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?", re.ASCII)
_BARE = re.compile(r'[^,\]}\n"]*')
# What may follow a string, in an object and in an array.
_AFTER_MEMBER = r'\s*(?:,\s*"[^"\n]*"\s*:|,?\s*\}(?=\s*(?:[,\]{}]|\Z)))'
_AFTER_ITEM = r'\s*(?:,\s*["\d\[{-]|,?\s*\](?=\s*[,\]}]))'
_FOLLOWS = {"}": re.compile(_AFTER_MEMBER), "]": re.compile(_AFTER_ITEM)}
_CLOSING_QUOTE = {closer: re.compile(f'"(?={f.pattern})') for closer, f in _FOLLOWS.items()}
_EVENT_KEY = re.compile(rf'\s*,\s*"(?:{EVENT_KEYS})"\s*:')
# JSON has no infinity, but a number too large to hold is valid and reads as one.
_WORDS = {
    **dict.fromkeys(("inf", "+inf", "infinity"), "1e999"),
    **dict.fromkeys(("-inf", "-infinity"), "-1e999"),
    **dict.fromkeys(("nan", "-nan", "-nan(ind)", "none", "null", ""), "null"),
    "true": "true",
    "false": "false",
}
_MAX_DEPTH = 100
_MAX_CLOSING_QUOTES = 200


class _Unreadable(Exception):
    pass


def mend(text: str, at: int, stop: int, bare_backslashes: bool = False) -> tuple[str, int] | None:
    """Valid JSON for the object at `at`, which must end by `stop`, and where it ends."""
    mender = _Mender(text, at, stop, bare_backslashes)
    try:
        return (mender.value("}", 0), mender.at) if text[at : at + 1] == "{" else None
    except _Unreadable:
        return None


def _quoted(value: str) -> str:
    # Half a surrogate pair is no text in any encoding.
    return json.dumps(value.encode(errors="replace").decode())


class _Mender:
    def __init__(self, text: str, at: int, stop: int, bare_backslashes: bool) -> None:
        self.text, self.at, self.stop = text, at, stop
        self.bare_backslashes = bare_backslashes

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str]:
        match = pattern.match(self.text, self.at, self.stop)
        if match is None:
            raise _Unreadable
        self.at = match.end()
        return match

    def _peek(self) -> str:
        self._take(_SPACE)
        if self.at >= self.stop:
            raise _Unreadable
        return self.text[self.at]

    def value(self, closer: str, depth: int) -> str:
        first = self._peek()
        if first in "{[":
            return self._container(first, depth + 1)
        if first == '"':
            return _quoted(self._string(closer))
        word = self._take(_BARE)[0].strip()
        return word if _NUMBER.fullmatch(word) else _WORDS.get(word.lower()) or _quoted(word)

    def _container(self, opener: str, depth: int) -> str:
        if depth > _MAX_DEPTH:
            raise _Unreadable
        closer = "}" if opener == "{" else "]"
        self.at += 1
        items = []
        while (next_ := self._peek()) != closer:
            if next_ == ",":
                self.at += 1
                continue
            if next_ in "]}":
                raise _Unreadable
            key = _quoted(self._unescape(self._take(_KEY)[1])) + ":" if opener == "{" else ""
            items.append(key + self.value(closer, depth))
        self.at += 1
        return opener + ",".join(items) + closer

    def _string(self, closer: str) -> str:
        first = self.at
        clean = _STRING.match(self.text, first, self.stop)
        if clean and _FOLLOWS[closer].match(self.text, clean.end(), self.stop):
            self.at = clean.end()
        else:
            self.at = self._closing_quote(closer)
        return self._unescape(self.text[first : self.at])

    def _closing_quote(self, closer: str) -> int:
        """The first quote that JSON could go on from, passing over those inside brackets."""
        found = _CLOSING_QUOTE[closer].finditer(self.text, self.at + 1, self.stop)
        ends = [quote.end() for quote in islice(found, _MAX_CLOSING_QUOTES)]
        if not ends:
            raise _Unreadable
        for end in ends:
            body = self.text[self.at + 1 : end - 1]
            unclosed = sum(body.count(a) - body.count(b) for a, b in ("{}", "[]", "()"))
            is_whole = unclosed <= 0 and body.count('"') % 2 == 0
            if is_whole or '"' not in body or _EVENT_KEY.match(self.text, end, self.stop):
                return end
        return ends[0]

    def _unescape(self, quoted: str) -> str:
        """One bad escape or bare quote shows that no backslash was meant as an escape."""
        if self.bare_backslashes or not _STRING.fullmatch(quoted):
            return quoted[1:-1]
        value: str = json.loads(quoted, strict=False)
        return value
