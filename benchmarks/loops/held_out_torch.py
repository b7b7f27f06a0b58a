# mypy: allow-subclassing-any, allow-untyped-decorators
"""Plain PyTorch jobs, held out."""

from __future__ import annotations

import io
import json
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import torch
from PIL import Image
from planted import STEPS, Cause, Job, Loop
from with_torch import BATCH, CLASSES, SIDE, batches, classifier, optimizer_of, train_step


def open_photo(packed: bytes) -> Any:
    photo = Image.open(io.BytesIO(packed)).resize((SIDE, SIDE), Image.Resampling.LANCZOS)
    return torch.from_numpy(np.array(photo)).permute(2, 0, 1).contiguous() / 255


class Photos(torch.utils.data.Dataset):
    def __init__(self, is_decoded: bool) -> None:
        file = io.BytesIO()
        pixels = np.random.default_rng(0).integers(256, size=(224, 224, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(file, "JPEG")
        self.packed = file.getvalue()
        self.decoded = open_photo(self.packed) if is_decoded else None

    def __len__(self) -> int:
        return STEPS * BATCH

    def __getitem__(self, index: int) -> tuple[Any, int]:
        return open_photo(self.packed) if self.decoded is None else self.decoded, index % CLASSES


def decodes_photos(cured: bool) -> Loop:
    model, loader = classifier(), torch.utils.data.DataLoader(Photos(cured), BATCH)
    optimizer = optimizer_of(model)

    def train() -> float:
        began = perf_counter()
        for images, labels in loader:
            train_step(model, optimizer, images, labels)
        return perf_counter() - began

    return train


def dump_history(history: list[dict[str, float]]) -> None:
    Path("history.json").write_text(json.dumps(history))


def rewrites_its_log(cured: bool) -> Loop:
    model, data = classifier(), batches()
    optimizer = optimizer_of(model)
    history = [{"step": step, "loss": 1 / (step + 3)} for step in range(12_000)]

    def train() -> float:
        began = perf_counter()
        for step, (images, labels) in enumerate(data):
            loss = train_step(model, optimizer, images, labels)
            history.append({"step": step, "loss": loss.item()})
            if not cured:
                dump_history(history)
        return perf_counter() - began

    return train


JOBS = {
    "torch_a": Job(decodes_photos, Cause("input", "open_photo")),
    "torch_b": Job(rewrites_its_log, Cause("host", "dump_history")),
}
