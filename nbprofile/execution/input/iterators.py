"""The iterator events of a trace, grouped into iterators and pipelines."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...frameworks.loaders import tf_data as names
from ...trace.arrays import (
    Array,
    appended,
    codes,
    first_rows,
    ints,
    matches,
    nearest_marked,
    position,
)
from ...trace.model import Links, Trace


@dataclass(frozen=True)
class Pipeline:
    host: int
    name: str
    kind: str
    calls: Array
    """Its root calls, in time order, as positions in `Iterators.event`."""


class Iterators:
    """Each call of an iterator, and the iterators that they belong to.

    An id is a hash of an address, which TensorFlow uses again for later iterators, so an iterator
    is told by its id together with its parent's id, its long name and its dataset.
    """

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        event = trace.named(names.is_iterator)
        args = trace.args.get(event, ["id", "parent_id", "name"])
        id_, has_id = args["id"].ints()
        parent_id, has_parent = (column[has_id] for column in args["parent_id"].ints())
        dataset = args["name"].texts()[has_id]

        self.event: Array = event[has_id]
        self.event_id: Array = id_[has_id]
        self.start_ps: Array = trace.start_ps[self.event]
        self.end_ps: Array = trace.end_ps(self.event)
        host = trace.host_of(self.event)
        self.iterator = codes(host, self.event_id, parent_id, trace.name[self.event], dataset)
        """For each call, its position in the columns below."""

        first = first_rows(self.iterator)
        self.host: Array = host[first]
        self.id: Array = self.event_id[first]
        self.parent_id: Array = parent_id[first]
        self.has_parent: Array = has_parent[first]
        self.dataset: Array = dataset[first]
        self.long_name: list[str] = [trace.names[n] for n in trace.name[self.event[first]].tolist()]
        self.is_root = np.array([names.is_root(name) for name in self.long_name], bool)
        by_time = np.argsort(self.start_ps, kind="stable")
        self.last_call = np.zeros(len(first), np.int64)
        self.last_call[self.iterator[by_time]] = by_time
        self.first_call = np.zeros(len(first), np.int64)
        self.first_call[self.iterator[by_time[::-1]]] = by_time[::-1]

        self.parent = self._parents()
        self.root = nearest_marked(self.parent, self.is_root)
        self.pipelines, self.pipeline = self._pipelines(by_time)

    def __len__(self) -> int:
        return len(self.id)

    def _parents(self) -> Array:
        child = np.flatnonzero(self.has_parent & ~self.is_root)
        parent, at = matches([self.host, self.id], [self.host[child], self.parent_id[child]], 4096)
        child = child[at]
        began_ps = self.start_ps[self.first_call]
        # The iterator that was busy nearest in time, where an id served several.
        gap_ps = np.maximum(
            began_ps[parent] - began_ps[child],
            began_ps[child] - self.end_ps[self.last_call][parent],
        )
        order = np.argsort(-gap_ps, kind="stable")
        found = np.full(len(self), -1)
        found[child[order]] = parent[order]
        return _without_cycles(found)

    def _pipelines(self, by_time: Array) -> tuple[list[Pipeline], Array]:
        """One for each root id, and each iterator's pipeline, or -1."""
        calls = by_time[self.is_root[self.iterator[by_time]]]
        calls = calls[np.argsort(self.host[self.iterator[calls]], kind="stable")]
        number = codes(self.host[self.iterator[calls]], self.event_id[calls])
        of_root = np.full(len(self) + 1, -1)
        of_root[self.iterator[calls]] = number
        pipeline = of_root[self.root]
        on_device = {
            int(pipeline[i])
            for i, name in enumerate(self.long_name)
            if names.is_device_source(name)
        }
        found: list[Pipeline] = []
        seen: dict[tuple[int, str], int] = {}
        by_number = calls[np.argsort(number, kind="stable")]
        for i, own in enumerate(np.split(by_number, np.cumsum(np.bincount(number)))[:-1]):
            host = int(self.host[self.iterator[own[0]]])
            kind = "device" if i in on_device else "host"
            seen[host, kind] = seen.get((host, kind), -1) + 1
            found.append(Pipeline(host, f"{kind.title()}:{seen[host, kind]}", kind, own))
        return found, pipeline


def _without_cycles(parent: Array) -> Array:
    """Cut loose the iterators whose chain of parents never ends."""
    top = appended(parent, -1)
    for _ in range(len(parent).bit_length()):
        top = top[top]
    return np.where(top[:-1] >= 0, -1, parent)


def element_links(trace: Trace) -> Links:
    """From the iterator call that produced an element to the call that took it from a buffer."""
    calls = trace.named(lambda name: name == "Iterator" or names.is_iterator(name))
    if not len(calls):
        return Links("element", ints(), ints())

    def with_elements(suffix: str) -> tuple[Array, Array]:
        ids = trace.named({stage + suffix for stage in names.BUFFERED}.__contains__)
        element, has = trace.args.get(ids, ["element_id"])["element_id"].ints()
        return ids[has], element[has]

    produces, made = with_elements("Produce")
    # Only the first iterator call directly inside a produce event counts.
    inside = position(produces, trace.parent[calls])
    first = np.flatnonzero(inside >= 0)
    first = first[first_rows(codes(inside[first]))]
    producer, made = calls[first], made[inside[first]]
    buffer, has_buffer = trace.args.get(producer, ["parent_id"])["parent_id"].ints()

    consumes, taken = with_elements("Consume")
    in_call = position(calls, trace.parent[consumes]) >= 0
    consumer, taken = trace.parent[consumes[in_call]].astype(np.int64), taken[in_call]
    taker, has_taker = trace.args.get(consumer, ["id"])["id"].ints()

    producer, consumer = producer[has_buffer], consumer[has_taker]
    source, target = matches(
        [trace.host_of(producer), buffer[has_buffer], made[has_buffer]],
        [trace.host_of(consumer), taker[has_taker], taken[has_taker]],
        crowd=64,
    )
    return Links("element", producer[source], consumer[target])
