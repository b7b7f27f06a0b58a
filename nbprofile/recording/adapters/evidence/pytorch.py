"""PyTorch's settings."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

from ....frameworks import settings as names
from ...boundary import Around
from .base import Inspector

_LOADERS = "torch.utils.data.dataloader"
_MOST_LOADERS = 4


class PyTorch(Inspector):
    def hook(self, undo: ExitStack) -> None:
        import torch

        self.follow(
            undo,
            {names.ANOMALY: torch.is_anomaly_enabled},
            *(f"torch.autograd:set_detect_anomaly.{each}" for each in ("__init__", "__exit__")),
            *(f"torch.autograd:detect_anomaly.{each}" for each in ("__enter__", "__exit__")),
        )
        self.follow(undo, {names.TORCH_THREADS: torch.get_num_threads}, "torch:set_num_threads")
        others = {
            "torch.num_interop_threads": torch.get_num_interop_threads,
            "torch.default_dtype": lambda: str(torch.get_default_dtype()).removeprefix("torch."),
            "torch.float32_matmul_precision": torch.get_float32_matmul_precision,
            "torch.deterministic_algorithms": torch.are_deterministic_algorithms_enabled,
            "torch.cudnn.benchmark": lambda: torch.backends.cudnn.benchmark,
            "torch.cudnn.deterministic": lambda: torch.backends.cudnn.deterministic,
        }
        self.follow(undo, others)
        self._loaders: list[dict[str, object]] = []
        self.patch(undo, f"{_LOADERS}:DataLoader.__iter__", self._iterating)

    def _iterating(self, loader: Any) -> Around:
        said = {
            "batch_size": getattr(loader.batch_sampler, "batch_size", None),
            **{
                each: getattr(loader, each)
                for each in ("num_workers", "prefetch_factor", "persistent_workers", "pin_memory")
            },
        }
        if said not in self._loaders and len(self._loaders) < _MOST_LOADERS:
            self._loaders.append(said)
            number = f" {len(self._loaders)}" if len(self._loaders) > 1 else ""
            for name, value in said.items():
                self.settings.note(f"DataLoader{number}.{name}", value)
        yield
