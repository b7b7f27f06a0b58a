"""Spreading numpy work, which releases the GIL, over a few threads."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

_In = TypeVar("_In")
_Out = TypeVar("_Out")

# Beyond this the threads mostly wait for the GIL between numpy calls.
_THREADS = min(4, os.cpu_count() or 1)


def threaded(work: Callable[[_In], _Out], items: Iterable[_In]) -> Iterator[_Out]:
    """Like `map`, but concurrent. Only a few items are in flight, which bounds the memory."""
    with ThreadPoolExecutor(_THREADS, "nbprofile") as pool:
        pending: deque[Future[_Out]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > _THREADS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
