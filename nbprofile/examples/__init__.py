"""Small real profiles that ship with the package."""

from __future__ import annotations

from pathlib import Path

from ..errors import ProfileError
from ..run import Run, load

# The default comes first.
_FILES = {
    "tf_data": "tf_data.xplane.pb.gz",
    "keras": "keras.xplane.pb.gz",
    "jax": "jax.xplane.pb.gz",
    "torch": "torch.pt.trace.json.gz",
}


def example(name: str | None = None) -> Run:
    """A small real profile, recorded on a CPU. It needs no framework and no network.

    - "tf_data", the default: a loop that waits for a slow `from_generator`
    - "keras": `fit` of a small convolutional network, with no step markers
    - "jax": a transformer's training step, with its HLO
    - "torch": a transformer layer behind a slow DataLoader, with Python's calls
    """
    name = next(iter(_FILES)) if name is None else name
    if not isinstance(name, str) or name not in _FILES:
        raise ProfileError(
            f"There is no example {name!r}. Choose from {', '.join(map(repr, _FILES))}."
        )
    return load(Path(__file__).with_name(_FILES[name]))
