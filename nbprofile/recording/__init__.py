"""Capturing a profile, and marking spans in it."""

from .recorder import record
from .spans import span

__all__ = ["record", "span"]
