"""The fsspec file systems that hold files: a disk, a bucket, a web server or an archive."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cached_property
from typing import Any

from ..errors import ProfileError
from .addresses import escaped, is_web


def connect(address: str) -> tuple[Any, str]:
    """The file system of a path or URL, with no listing left from earlier, and the path in it."""
    # Imported here because it adds a tenth to the time that importing nbprofile takes.
    import fsspec

    if "://" not in address:
        path = os.path.abspath(os.path.expanduser(address))
        return fsspec.filesystem("file"), path.replace(os.sep, "/")
    # Otherwise aiohttp rewrites escapes, which breaks a signed URL.
    exact = {"encoded": True}
    try:
        # A web address is no chain, even with :: in its query or its IPv6 host.
        if is_web(address):
            return fsspec.filesystem(address.partition(":")[0], **exact), escaped(address)
        *outer, last = address.split("::")
        options = {last.partition(":")[0]: exact} if is_web(last) else {}
        fsspec.url_to_fs(last, **options)[0].invalidate_cache()
        return fsspec.url_to_fs("::".join([*outer, escaped(last)]), **options)
    except (ImportError, ValueError) as error:
        raise ProfileError(f"{error}. Install what that kind of URL needs.") from None


class Store:
    """A file system that pickles as the way to connect, and connects on first use."""

    def __init__(self, connect: Callable[..., Any], *arguments: Any) -> None:
        self._connect, self._arguments = connect, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self._connect, *self._arguments)

    @cached_property
    def fs(self) -> Any:
        return self._connect(*self._arguments)

    def has(self, *protocols: str) -> bool:
        own = self.fs.protocol
        return not set(protocols).isdisjoint([own] if isinstance(own, str) else own)
