"""PyTorch's settings, and the parts that look at its first steps."""

from __future__ import annotations

import sys
from contextlib import ExitStack
from typing import Any

from .....analysis.evidence import Evidence
from .....frameworks import settings as names
from ....boundary import Around
from ..base import Inspector
from .gradients import Gradients
from .modules import Modules

_LOADERS = "torch.utils.data.dataloader"
_COMPILER = "torch._dynamo.eval_frame"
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
        self._modules, self._gradients = Modules(self), Gradients(self)
        self._until_compiling = undo.enter_context(ExitStack())
        # Releases before 2.6 have nothing that tells when a compiled function is called.
        if compiler := sys.modules.get(_COMPILER):
            if not hasattr(compiler, "_callback_from_stance"):
                return
            self.patch(self._until_compiling, f"{_COMPILER}:_callback_from_stance", self._entering)
        else:
            self.patch(self._until_compiling, "torch:compile", self._compiling)
        self.patch(self._until_compiling, "torch.nn:Module.compile", self._compiling)
        self._modules.hook()
        self._gradients.hook(self._until_compiling)

    def _entering(self, compiler: object) -> Around:
        if compiler is not None:
            yield from self._compiling()

    def _compiling(self, *_: object, **__: object) -> Around:
        """The compiler would trace our hooks and guard on them, so they go before it starts."""
        self._gradients.knows_optimizers = False
        self.early.close()
        self._until_compiling.close()
        yield

    def report(self, evidence: Evidence) -> None:
        self._gradients.report(evidence)
        self._modules.report(evidence)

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
