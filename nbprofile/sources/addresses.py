"""Paths and URLs as text. In a chained URL, or one with a query, the path is not at the end."""

from __future__ import annotations

import re
from urllib.parse import quote, unquote

# In a chain such as simplecache::zip://logs::gs://a.zip, the first URL holds the path.
_URL = re.compile(r"((?:\w+::)*https?://)([^?#]*)(.*)|(.*?://)(.*?)(::.*|)", re.DOTALL)
_UNESCAPED = re.compile(r"[^!-~]|%(?![0-9A-Fa-f]{2})")


def is_web(address: str) -> bool:
    return address.startswith(("http://", "https://"))


def split(address: str) -> tuple[str, str, str]:
    """What comes before the path, the path, and what comes after it."""
    if not (found := _URL.fullmatch(address)):
        return "", address, ""
    before, path, after = (part for part in found.groups() if part is not None)
    return before, path, after


def escaped(url: str) -> str:
    """A web address as a browser would send it, with the escapes that it has left as they are."""
    if not is_web(url):
        return url
    server, slash, rest = url[8:].partition("/")
    return url[:8] + server + slash + _UNESCAPED.sub(lambda found: quote(found[0]), rest)


def unescaped(text: str, address: str) -> str:
    """A part of `address` as it is named on its server."""
    return unquote(text) if _has_escapes(address) else text


def joined(address: str, inner: str) -> str:
    """The address of `inner` within a folder or an archive."""
    before, path, after = split(address)
    slash = "/" if path and not path.endswith("/") else ""
    return before + path + slash + (quote(inner) if _has_escapes(address) else inner) + after


def parent(address: str, levels: int = 1) -> str:
    before, path, after = split(address)
    return before + "/".join(path.rstrip("/").split("/")[:-levels]) + after


def _has_escapes(address: str) -> bool:
    return is_web(split(address)[0].rpartition("::")[2])
