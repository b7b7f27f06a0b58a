"""Perfetto protobuf (`.pftrace`): the track events of Chromium and of Perfetto's SDK."""

from .packets import sniff
from .reader import read

__all__ = ["read", "sniff"]
