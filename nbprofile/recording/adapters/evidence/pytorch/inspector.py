"""PyTorch's settings, and the parts that look at its first steps."""

from __future__ import annotations

import sys
from contextlib import ExitStack
from typing import Any, NamedTuple

from .....execution.evidence import Evidence
from .....frameworks import settings as names
from ....boundary import Around
from ..base import Inspector
from . import tensors
from .gradients import Gradients
from .modules import Modules

_LOADERS = "torch.utils.data.dataloader"
_COMPILER, _ENTRY = "torch._dynamo.eval_frame", "_callback_from_stance"
_MOST_LOADERS = 4


class _Call(NamedTuple):
    function: object
    module: object
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def _compiled_call() -> _Call:
    """That which the compiler is about to take over. Only its own frame has the arguments."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__") != _COMPILER:
        frame = frame.f_back
    given = frame.f_locals
    function = given.get("fn")
    owners = (getattr(function, name, None) for name in ("__self__", "__wrapped__"))
    module = next((e for e in owners if isinstance(e, sys.modules["torch"].nn.Module)), None)
    return _Call(function, module, given.get("args", ()), given.get("kwargs", {}))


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
        # The compiler would trace our hooks and guard on them, so they go before it gets to them.
        self._undo, self._until_compiling = undo, undo.enter_context(ExitStack())
        self._is_following = False
        if sys.modules.get(_COMPILER) and not self._follow_compiler():
            return
        for target in ("torch:compile", "torch.nn:Module.compile")[self._is_following :]:
            self.patch(self._until_compiling, target, self._compiling)
        self._modules.hook()
        self._gradients.hook(self._until_compiling)

    def _follow_compiler(self) -> bool:
        """Releases before 2.6 have nothing that tells when a compiled function is called."""
        if not self._is_following and hasattr(sys.modules.get(_COMPILER), _ENTRY):
            self._is_following = True
            self.patch(self._undo, f"{_COMPILER}:{_ENTRY}", self._entering)
        return self._is_following

    def _compiling(self, *_: object, **__: object) -> Around:
        self._modules.unhook()
        yield
        if not self._follow_compiler():
            self._unhook_gradients()

    def _entering(self, compiler: object) -> Around:
        if compiler is None:
            return
        self._modules.unhook()
        call = _compiled_call()
        # A function may hold the backward pass and the update, as a module does not.
        if call.module is None:
            self._unhook_gradients()
        if self.is_early_call(call.function) and tensors.is_running_plainly():
            self._modules.look_from_outside(call.module, call.args, call.kwargs)
        yield

    def _unhook_gradients(self) -> None:
        self._gradients.unhook()
        self._until_compiling.close()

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
