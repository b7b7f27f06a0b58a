"""Listing the files at a path or URL, whatever kind of file system holds them."""

from __future__ import annotations

import glob
import os
import posixpath
import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any
from urllib.parse import urlsplit

from ..errors import ProfileError
from .files import File, is_web

# A server's index may lead in circles, through links on its own disk.
_MAX_WEB_DEPTH = 10
# Index pages also link to their parent, and to themselves in another order.
_WEB_CHILD = re.compile(r"[^./?#][^/?#]*/?")


class Place:
    """What the user pointed at: a file system, and `root`, the path within it."""

    def __init__(self, path: str) -> None:
        # Imported here because it adds a tenth to the time that importing nbprofile takes.
        from fsspec.core import url_to_fs

        self.is_url = "://" in path
        try:
            self._fs, self.root = url_to_fs(path if self.is_url else "file://")
        except (ImportError, ValueError) as error:
            raise ProfileError(f"{error}. Install what that kind of URL needs.") from None
        if not self.is_url:
            self.root = os.path.abspath(os.path.expanduser(path)).replace(os.sep, "/")
        self._links = path.split("::")

    def address(self, path: str) -> str:
        """What `load` would take for a path of this file system."""
        if not self.is_url:
            return path
        links = list(self._links)
        # In a chain such as simplecache::zip://logs::gs://a.zip, the first URL holds the path.
        at = next(i for i, link in enumerate(links) if "://" in link)
        given, root = links[at].rstrip("/"), self.root.strip("/")
        if root and given.endswith(root):
            links[at] = given.removesuffix(root) + path.lstrip("/")
        else:
            links[at] = f"{links[at].partition('://')[0]}://{path}"
        return "::".join(links)

    def existing(self) -> str:
        """The root, or else the nearest path above it that exists."""
        path = self.root
        while not self._fs.exists(path):
            parent = posixpath.dirname(path)
            if parent == path or parent.endswith(":"):
                return ""
            path = parent
        return path

    def file(self, path: str) -> File | None:
        """None for a folder."""
        info = self._fs.info(path)
        # A server redirects a folder's address to one that ends in a slash, unless it is the top.
        is_page = info.get("mimetype") == "text/html"
        is_index = is_page and not posixpath.basename(urlsplit(info["url"]).path)
        is_folder = info["type"] == "directory" or path.endswith("/") or is_index
        return None if is_folder else self._described(path, info)

    def below(self, folder: str) -> list[File]:
        if not self.is_url:
            paths = _walk_disk(folder)
        elif is_web(folder):
            paths = self._walk_web(folder.rstrip("/") + "/", _MAX_WEB_DEPTH)
        else:
            return self._listed(self._fs.find(folder, detail=True))
        return [self._linked(path) for path in paths]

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
            self._linked(path)
            if info.get("islink") or is_web(path)
            else self._described(path, info)
            for path, info in listing.items()
            if (os.path.isfile(path) if info.get("islink") else info["type"] == "file")
        ]

    def _linked(self, path: str) -> File:
        """A link's entry lacks its target's size. A dead one fails later, if it is ever read."""
        try:
            return self._described(path, self._fs.info(path))
        except OSError:
            return self._described(path, {})

    def _described(self, path: str, info: dict[str, Any]) -> File:
        modified = info.get("mtime") or info.get("LastModified") or info.get("created") or 0
        if isinstance(modified, datetime):
            modified = modified.timestamp()
        modified = modified if isinstance(modified, int | float) else 0
        return File(self.address(path), info.get("size") or 0, modified, self._fs, path)

    def _walk_web(self, folder: str, depth: int) -> Iterator[str]:
        for url in self._fs.ls(folder, detail=False):
            if not (url.startswith(folder) and _WEB_CHILD.fullmatch(url, len(folder))):
                continue
            if not url.endswith("/"):
                yield url
            elif depth:
                yield from self._walk_web(url, depth - 1)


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
