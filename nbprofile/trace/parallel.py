"""Spreading numpy work, which releases the GIL, over a few threads."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

import numpy as np

_In = TypeVar("_In")
_Out = TypeVar("_Out")

# Beyond this the threads mostly wait for the GIL between numpy calls.
_THREADS = min(4, os.cpu_count() or 1)
_WARM_BYTES = 2**24


def reuse_pages() -> None:
    """Call before working in batches, to save most of the page faults that their temporaries cause.

    glibc maps and unmaps every block that is larger than the largest that it has seen freed.
    """
    np.empty(_WARM_BYTES, np.uint8)


def threaded(work: Callable[[_In], _Out], items: Iterable[_In]) -> Iterator[_Out]:
    """Like `map`, but concurrent. Only a few items are in flight, which bounds the memory."""
    items = iter(items)
    firsts = list(islice(items, 2))
    if len(firsts) < 2:
        yield from map(work, firsts)
        return
    reuse_pages()
    with ThreadPoolExecutor(_THREADS, "nbprofile") as pool:
        pending: deque[Future[_Out]] = deque()
        for item in chain(firsts, items):
            pending.append(pool.submit(work, item))
            if len(pending) > _THREADS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
