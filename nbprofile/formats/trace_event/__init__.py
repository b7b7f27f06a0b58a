"""Trace Event JSON: the profiler output of PyTorch, JAX, ONNX Runtime and Chromium."""

from .document import is_json, sniff
from .reader import read, read_chunks

__all__ = ["is_json", "read", "read_chunks", "sniff"]
