"""Listing the files at a path or URL, whatever kind of store holds them."""

from __future__ import annotations

import glob
import os
import posixpath
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import Any
from urllib.parse import unquote, urlsplit

from . import addresses, walks
from .addresses import is_web
from .files import File
from .stores import Store, connect

ABSENT = FileNotFoundError, NotADirectoryError
# A server's index may lead in circles, through links on its own disk.
_MAX_WEB_DEPTH = 11


def _file_system(address: str) -> Any:
    return connect(address)[0]


class Place:
    """What the user pointed at: a store, and `root`, the path within it."""

    def __init__(self, address: str) -> None:
        self.is_url, self._given = "://" in address, address
        self._store = Store(_file_system, address)
        self._fs, root = connect(address)
        self._store.fs = self._fs
        self._query = addresses.split(root)[2] if is_web(root) else ""
        self.root = root.removesuffix(self._query)

    def file(self, path: str) -> File | None:
        """None for a folder. Raises one of `ABSENT` where there is neither."""
        try:
            info = self._fs.info(path + self._query)
        except FileNotFoundError as error:
            # fsspec reports every failure of a web request as a missing file.
            if is_web(path) and error.__cause__ and getattr(error.__cause__, "status", 0) != 404:
                raise error.__cause__ from None
            raise
        # A server redirects a folder's address to one that ends in a slash, unless it is the top.
        is_page = info.get("mimetype") == "text/html"
        is_index = is_page and not posixpath.basename(urlsplit(info["url"]).path)
        is_folder = info["type"] == "directory" or path.endswith("/") or is_index
        return None if is_folder else self._described(path, info)

    def nearest(self) -> tuple[str, File | None]:
        """The root, or else the nearest path above it that exists, with its `file`."""
        path = self.root
        while path and is_web(path) == is_web(self.root):
            try:
                return path, self.file(path)
            except Exception as error:
                # A server may refuse a pattern with any status, but one that is silent stays so.
                may_be_above = ABSENT if is_web(path) else OSError
                if not (isinstance(error, may_be_above) or hasattr(error, "status")):
                    raise
            path = "" if (above := posixpath.dirname(path)) == path else above
        return "", None

    def below(self, folder: str) -> list[File]:
        if is_web(folder):
            urls = walks.on_web(self._fs, folder, self._query, _MAX_WEB_DEPTH)
            return self._looked_up(url for url in urls if not url.endswith("/"))
        if self.is_url:
            return self._listed(self._fs.find(folder, detail=True))
        return self._looked_up(walks.on_disk(folder))

    def matching(self, base: str) -> tuple[list[File], list[str]]:
        """The files and folders that match the root, of which `base` is taken literally."""
        pattern = self.root[len(base) :]
        if is_web(self.root):
            urls = self._matching_web(base, pattern)
            folders = [url for url in urls if url.endswith("/")]
            return self._looked_up(url for url in urls if not url.endswith("/")), folders
        matched = self._fs.glob(glob.escape(base) + pattern, detail=True)
        folders = [
            path
            for path, info in matched.items()
            if info["type"] == "directory" or (info.get("islink") and os.path.isdir(path))
        ]
        return self._listed(matched), folders

    def _matching_web(self, base: str, pattern: str) -> list[str]:
        """fsspec's `glob` would drop the query, and compare names with their escapes."""
        from fsspec.utils import glob_translate

        if not base:
            # Raises why not even the server's top can be read.
            self.file(self.root)
        pattern = unquote(pattern).strip("/")
        depth = _MAX_WEB_DEPTH if "**" in pattern else pattern.count("/") + 1
        return [
            url
            for url in walks.on_web(self._fs, base, self._query, depth)
            if re.match(glob_translate(pattern), unquote(url[len(base) :]).strip("/"))
        ]

    def _listed(self, listing: dict[str, dict[str, Any]]) -> list[File]:
        links = [path for path, info in listing.items() if info.get("islink")]
        return self._looked_up(filter(os.path.isfile, links)) + [
            self._described(path, info)
            for path, info in listing.items()
            if info["type"] == "file" and not info.get("islink")
        ]

    def _looked_up(self, paths: Iterable[str]) -> list[File]:
        files = []
        for path in paths:
            info = {}
            # A dead link fails later, if it is ever read.
            with suppress(OSError):
                info = self._fs.info(path + self._query)
            files.append(self._described(path, info))
        return files

    def _described(self, path: str, info: dict[str, Any]) -> File:
        stated = info.get("mtime") or info.get("LastModified") or info.get("created")
        seconds = stated.timestamp() if isinstance(stated, datetime) else stated
        modified = seconds if isinstance(seconds, int | float) else 0
        size, key = info.get("size") or 0, path + self._query
        return File(self._address(path), size, modified, self._store, key, path)

    def _address(self, path: str) -> str:
        """What `load` would take for a path of this store."""
        if not self.is_url:
            return path
        before, given, after = addresses.split(self._given)
        if is_web(path):
            return before + addresses.split(path)[1] + after
        given, root = given.rstrip("/"), self.root.strip("/")
        if not given.endswith(root):
            return before + path + after
        # What comes before the root, such as a user and a server, is no part of the store's paths.
        return addresses.joined(before + given.removesuffix(root) + after, path.lstrip("/"))
