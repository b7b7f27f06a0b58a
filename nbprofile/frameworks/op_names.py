"""The `name:type` form in which TensorFlow and JAX record a framework op."""

from __future__ import annotations

import re

_TF_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_./>-]*")
_TF_TYPE = re.compile(r"[A-Z_][A-Za-z0-9_]*")
_JAX_TYPE = re.compile(r"([a-z_][a-z0-9_]*)(\[.*\])?")
_COPY = re.compile(r"Memcpy(HToD|DToH|DToD|HToH)", re.IGNORECASE)
DATASET = "Dataset"


def parse_op(full_name: str) -> tuple[str, str] | None:
    """The op's name and type, or None if this does not name a framework op."""
    name, colon, type_ = full_name.partition(":")
    if not colon:
        copy = _COPY.match(full_name)
        return (full_name, copy[0]) if copy else None
    if name == "Iterator":
        return full_name, DATASET
    if _TF_NAME.fullmatch(name) and _TF_TYPE.fullmatch(type_):
        return name, type_
    derived = type_ or re.sub(r"_\d+$", "", name.rpartition("/")[2])
    if jax := _JAX_TYPE.fullmatch(derived):
        return name, jax[1]
    return None if type_ else (name, derived)
