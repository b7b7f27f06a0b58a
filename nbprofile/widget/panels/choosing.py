"""A choice among hosts or allocators within a tab."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from .. import blocks
from ..protocol import invalid

_Item = TypeVar("_Item")


def offer(tab: str, labels: Sequence[str]) -> blocks.Block:
    return blocks.choice([(label, f"{tab}:{i}") for i, label in enumerate(labels)])


def chosen(items: Sequence[_Item], choice: str) -> _Item:
    by_key = {"": items[0]} | {str(i): item for i, item in enumerate(items)}
    if choice not in by_key:
        raise invalid("choice")
    return by_key[choice]
