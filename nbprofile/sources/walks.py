"""Walking the two kinds of folder that fsspec's `find` cannot: with links, and on the web."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import Any

from .addresses import escaped

# Index pages also link to their parent, and to themselves in another order.
_WEB_CHILD = re.compile(r"[^./?#][^/?#]*/?")


def on_disk(root: str) -> Iterator[str]:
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


def on_web(fs: Any, folder: str, query: str, depth: int) -> Iterator[str]:
    """What the index pages link to, to `depth` levels. Folders end in a slash."""
    folder = folder.rstrip("/") + "/"
    # fsspec puts each link after the page's whole address, query and all.
    page = (folder + query).rstrip("/") + "/"
    for url in fs.ls(folder + query, detail=False):
        if url.startswith(page) and _WEB_CHILD.fullmatch(url, len(page)):
            yield (child := escaped(folder + url.removeprefix(page)))
            if child.endswith("/") and depth > 1:
                yield from on_web(fs, child, query, depth - 1)
