"""The trace of a `torch.profiler.profile` object, without importing PyTorch."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from ..errors import ProfileError, opening

_NAME = "the PyTorch profile"
# PyTorch exports each trace only once, so keep it for as long as the profile lives. With it goes
# the result that it came from, which the next cycle of a schedule may replace.
_exported: WeakKeyDictionary[Any, tuple[object, bytes]] = WeakKeyDictionary()


def export(profile: Any) -> bytes:
    recording = getattr(profile, "profiler", profile)
    result = getattr(recording, "kineto_results", True)
    if recording is None or result is None:
        raise ProfileError(
            "it has not finished recording. Load it after its `with` block, and run enough steps "
            "to reach its schedule's active phase.",
            path=_NAME,
        )
    if recording not in _exported or _exported[recording][0] is not result:
        with opening(_NAME, OSError), tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "torch.json"
            try:
                profile.export_chrome_trace(str(path))
            except (RuntimeError, AssertionError) as error:
                raise ProfileError(
                    f"{error}. PyTorch exports a trace only once; if it was saved, by "
                    "on_trace_ready for example, load that file."
                ) from error
            _exported[recording] = result, path.read_bytes()
    return _exported[recording][1]
