"""Listing the files at a path or URL, whatever kind of store holds them."""

from __future__ import annotations

import glob
import os
import posixpath
import re
import time
from collections.abc import Iterator
from datetime import datetime
from typing import Any
from urllib.parse import quote, urlsplit

from ..errors import ProfileError
from .files import File, Store, is_web

# A server's index may lead in circles, through links on its own disk.
_MAX_WEB_DEPTH = 10
# Index pages also link to their parent, and to themselves in another order.
_WEB_CHILD = re.compile(r"[^./?#][^/?#]*/?")
_UNESCAPED = re.compile(r"[^!-~]|%(?![0-9A-Fa-f]{2})")


def connect(url: str) -> tuple[Any, str]:
    """The file system of a path or URL, with no listing left from earlier, and the path in it."""
    # Imported here because it adds a tenth to the time that importing nbprofile takes.
    from fsspec.core import url_to_fs

    if "://" not in url:
        return url_to_fs("file://")[0], os.path.abspath(os.path.expanduser(url)).replace(
            os.sep, "/"
        )
    *outer, last = url.split("::")
    # Otherwise aiohttp rewrites escapes, which breaks a signed URL.
    options = {last.partition(":")[0]: {"encoded": True}} if is_web(last) else {}
    try:
        url_to_fs(last, **options)[0].invalidate_cache()
        return url_to_fs("::".join([*outer, _escaped(last)]), **options)
    except (ImportError, ValueError) as error:
        raise ProfileError(f"{error}. Install what that kind of URL needs.") from None


def _file_system(url: str) -> Any:
    return connect(url)[0]


def _escaped(url: str) -> str:
    if not is_web(url):
        return url
    server, slash, rest = url[8:].partition("/")
    return url[:8] + server + slash + _UNESCAPED.sub(lambda found: quote(found[0]), rest)


def _split_query(url: str) -> tuple[str, str]:
    path, mark, query = url.partition("?") if is_web(url) else (url, "", "")
    return path, mark + query


def joined(address: str, inner: str) -> str:
    """The address of `inner` within a folder or an archive."""
    first, link, rest = address.partition("::") if "://" in address else (address, "", "")
    if link and "://" not in first:
        return first + link + joined(rest, inner)
    path, query = _split_query(first)
    return f"{path}{'/' * (not path.endswith('/'))}{inner}{query}{link}{rest}"


def modified(info: dict[str, Any]) -> float:
    stated = info.get("mtime") or info.get("LastModified") or info.get("created") or 0
    if "date_time" in info:
        return time.mktime(info["date_time"] + (0, 0, -1))
    if isinstance(stated, datetime):
        return stated.timestamp()
    return stated if isinstance(stated, int | float) else 0


class Place:
    """What the user pointed at: a store, and `root`, the path within it."""

    def __init__(self, path: str) -> None:
        self.is_url, self._links = "://" in path, path.split("::")
        self._store = Store(_file_system, path)
        self._fs, root = connect(path)
        self._store.fs = self._fs
        self.root, self._query = _split_query(root)

    def _address(self, path: str) -> str:
        """What `load` would take for a path of this store."""
        if not self.is_url:
            return path
        links = list(self._links)
        # In a chain such as simplecache::zip://logs::gs://a.zip, the first URL holds the path.
        at = next(i for i, link in enumerate(links) if "://" in link)
        given, root = links[at].rstrip("/"), self.root.strip("/")
        if is_web(path):
            links[at] = path + self._query
        elif root and given.endswith(root):
            links[at] = given.removesuffix(root) + path.lstrip("/")
        else:
            links[at] = f"{links[at].partition('://')[0]}://{path}"
        return "::".join(links)

    def existing(self) -> str:
        """The root, or else the nearest path above it that exists."""
        path = self.root
        while not self._fs.exists(path + self._query):
            parent = posixpath.dirname(path)
            if parent == path or parent.endswith(":"):
                return ""
            path = parent
        return path

    def file(self, path: str) -> File | None:
        """None for a folder."""
        info = self._fs.info(path + self._query)
        # A server redirects a folder's address to one that ends in a slash, unless it is the top.
        is_page = info.get("mimetype") == "text/html"
        is_index = is_page and not posixpath.basename(urlsplit(info["url"]).path)
        is_folder = info["type"] == "directory" or path.endswith("/") or is_index
        return None if is_folder else self._described(path, info)

    def below(self, folder: str) -> list[File]:
        if is_web(folder):
            return list(self._walk_web(folder.rstrip("/") + "/", _MAX_WEB_DEPTH))
        if self.is_url:
            return self._listed(self._fs.find(folder, detail=True))
        return list(map(self._linked, _walk_disk(folder)))

    def matching(self, base: str) -> tuple[list[File], list[str]]:
        """The files and folders that match the root, of which `base` is taken literally."""
        matched = self._fs.glob(glob.escape(base) + self.root[len(base) :], detail=True)
        folders = [
            path
            for path, info in matched.items()
            if info["type"] == "directory" or (info.get("islink") and os.path.isdir(path))
        ]
        return self._listed(matched), folders

    def _listed(self, listing: dict[str, dict[str, Any]]) -> list[File]:
        return [
            self._linked(_escaped(path))
            if info.get("islink") or is_web(path)
            else self._described(path, info)
            for path, info in listing.items()
            if (os.path.isfile(path) if info.get("islink") else info["type"] == "file")
        ]

    def _linked(self, path: str) -> File:
        """A link's entry lacks its target's size. A dead one fails later, if it is ever read."""
        try:
            return self._described(path, self._fs.info(path + self._query))
        except OSError:
            return self._described(path, {})

    def _described(self, path: str, info: dict[str, Any]) -> File:
        size, key = info.get("size") or 0, path + self._query
        return File(self._address(path), size, modified(info), self._store, key, path)

    def _walk_web(self, folder: str, depth: int) -> Iterator[File]:
        # fsspec puts each link after the page's whole address, query and all.
        page = (folder + self._query).rstrip("/") + "/"
        for url in self._fs.ls(folder + self._query, detail=False):
            if not (url.startswith(page) and _WEB_CHILD.fullmatch(url, len(page))):
                continue
            child = _escaped(folder + url.removeprefix(page))
            if not child.endswith("/"):
                yield self._linked(child)
            elif depth:
                yield from self._walk_web(child, depth - 1)


def _walk_disk(root: str) -> Iterator[str]:
    """Links to folders are followed last, so that `latest` does not repeat or rename a run."""
    # `os.walk` would pass over a root that may not be read, as if it were empty.
    os.scandir(root).close()
    tops, seen = [root], set()
    for top in tops:
        for folder, folders, names in os.walk(top):
            if (real := os.path.realpath(folder)) in seen:
                folders.clear()
                continue
            seen.add(real)
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            for link in filter(os.path.islink, (os.path.join(folder, name) for name in folders)):
                if not os.path.realpath(root).startswith(os.path.join(os.path.realpath(link), "")):
                    tops.append(link)
            for path in (os.path.join(folder, name) for name in names):
                # Opening a pipe would wait for ever.
                if os.path.isfile(path) or not os.path.exists(path):
                    yield path.replace(os.sep, "/")
