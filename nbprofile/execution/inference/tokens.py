"""The passes of a loop that marks none, told by the ops with which it chooses each token."""

from __future__ import annotations

import math
import re
from functools import cached_property

import numpy as np

from ...frameworks import NAMES
from ...frameworks.inference import decoding
from ...frameworks.inference.serving import Phase
from ...trace.arrays import Array, appended, codes, first_rows, ints
from ..threads import Threads
from ..work import Work
from .passes import Passes


class TokenFinder:
    def __init__(self, work: Work, threads: Threads) -> None:
        self._work, self._trace, self._threads = work, work.trace, threads

    @cached_property
    def _choices(self) -> Array:
        """Most profiles have none, and need no closer look."""
        return self._trace.named(decoding.CHOICE)

    def find(self, host: int) -> Passes | None:
        trace = self._trace
        if not len(trace.on_host(self._choices, host)):
            return None
        calls, text = self._spelt(host)
        ends = list(decoding.GENERATE_TOKEN.finditer(text))
        engine = decoding.ENGINE if ends else ""
        ends = ends or list(decoding.OWN_LOOPS_TOKEN.finditer(text))
        if not ends:
            return None
        # With speculative decoding, only the passes that check a draft's tokens are the model's.
        checks = [
            each
            for before, each in zip([0, *(each.end() for each in ends)], ends, strict=False)
            if text.find(decoding.CHECKS_DRAFT, before, each.end()) >= 0
        ]
        ends = checks or ends
        stop = ints([each.end() for each in ends])
        first = appended(0, stop[:-1])
        embedding = ints(
            [text.find(decoding.EMBEDDING, *bounds) for bounds in zip(first, stop, strict=True)]
        )
        tokens, length = self._sizes(np.where(embedding >= 0, calls[embedding], -1))
        if not engine and not ((embedding >= 0).all() and _feeds_itself(ends, length)):
            return None

        is_new, opening = _new_calls(text, first, stop)
        if not engine:
            is_new[0] = True
            # A loop with no cache may keep to the longest context that its model can take.
            is_longer = ~_continues(length) & (length != appended(0, length[:-1]))
            is_new = is_longer if (length > 0).all() else is_new
        end_ps = trace.end_ps(calls[stop - 1])
        is_new, asked_ps = self._by_stacks(host, is_new, trace.start_ps[calls[opening]], end_ps)
        window = trace.window_at(host, end_ps - 1)
        opens = appended(True, window[1:] != window[:-1])
        return Passes(
            engine,
            calls[ints([each.start(each.lastindex or 0) for each in ends])],
            np.where(opens, asked_ps, np.roll(end_ps, 1)),
            end_ps,
            # How many tokens such a pass yields is not recorded, so it tells no latency.
            np.where(is_new, Phase.prefill, Phase.decode) * (not checks),
            np.full(len(ends), -1) if checks else tokens,
            asked_ps,
        )

    def _spelt(self, host: int) -> tuple[Array, bytes]:
        """The calls of the thread that chooses most tokens, and a letter for each."""
        trace, work = self._trace, self._work
        choices = trace.on_host(self._choices, host)
        if len(on_threads := trace.on_threads(choices)):
            ids = trace.on_host(work.on_cpu, host)
            ids = ids[trace.track[ids] == np.bincount(trace.track[on_threads]).argmax()]
            calls = ids = trace.outermost(ids)
        else:
            ids = trace.on_host(work.on_devices, host)
            ids = ids[(trace.track[ids] == trace.track[choices[0]]) & (work.launch[ids] >= 0)]
            ids = ids[np.argsort(trace.start_ps[work.launch[ids]], kind="stable")]
            calls = work.launch[ids].astype(np.int64)
        name = codes(trace.name[ids])
        letters = [decoding.letter(trace.names[each]) for each in trace.name[ids[first_rows(name)]]]
        return calls, np.array(letters, np.uint8)[name].tobytes()

    def _sizes(self, embeddings: Array) -> tuple[Array, Array]:
        """How many tokens each pass looks up, in all and for one sequence, or -1."""
        found = np.full((len(embeddings), 2), -1)
        rows = np.flatnonzero(embeddings >= 0)
        recorded = self._trace.arg(embeddings[rows], NAMES.input_shape_keys[0]).objects()
        for row, shapes in zip(rows.tolist(), recorded, strict=True):
            match shapes:
                case [_, [*_, length] as sizes, *_] if all(type(each) is int for each in sizes):
                    if 0 < math.prod(sizes) < 2**62 and min(sizes) > 0:
                        found[row] = math.prod(sizes), length
        return found[:, 0], found[:, 1]

    def _by_stacks(
        self, host: int, is_new: Array, asked_ps: Array, end_ps: Array
    ) -> tuple[Array, Array]:
        """Python stacks say exactly where each call of generate() begins."""
        trace = self._trace
        calls = trace.outermost(self._threads.named(decoding.GENERATE, host))
        step = np.searchsorted(end_ps, trace.start_ps[calls], "right")
        calls, step = calls[step < len(end_ps)], step[step < len(end_ps)]
        if not len(calls):
            return is_new, asked_ps
        # A call that was running when the recording began seems to begin then.
        is_new = np.isin(np.arange(len(end_ps)), step[(step > 0) | is_new[0]])
        asked_ps[step] = trace.start_ps[calls]
        return is_new, asked_ps


def _feeds_itself(ends: list[re.Match[bytes]], length: Array) -> bool:
    """Whether each choice is the next pass's input. A classifier also picks its likeliest class."""
    if len(ends) < 3:
        return False
    is_sampled = all(each[1] == decoding.SAMPLE for each in ends)
    if (length > 0).all() and not is_sampled:
        return bool(_continues(length).mean() >= 0.5)
    return is_sampled or all(each[0].endswith(decoding.APPEND) for each in ends)


def _continues(length: Array) -> Array:
    """A pass takes only the last token or, with no cache, all tokens so far."""
    return (length == 1) | (length == appended(-9, length[:-1]) + 1)


def _new_calls(text: bytes, first: Array, stop: Array) -> tuple[Array, Array]:
    """Which passes begin a call, and the position at which each one's own ops begin."""
    model, opening = stop.copy(), np.full(len(first), -1)
    for row, (begin, end) in enumerate(zip(first.tolist(), stop.tolist(), strict=True)):
        if found := decoding.MODEL_START.search(text, begin, end):
            model[row] = found.start()
        if found := decoding.CALL_START.search(text, begin, model[row]):
            opening[row] = found.start()
    is_longer = model - first >= (model - first)[len(first) > 1 :].min() + decoding.PREPARING_OPS
    is_opened = opening >= 0
    is_new = is_longer if is_opened.all() and is_longer.any() else is_opened | is_longer
    return is_new, np.where(is_opened, opening, first)
