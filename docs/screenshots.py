"""Take the manual's pictures: `python docs/screenshots.py [NAME...]`.

Needs the test extra and Chromium.
"""

from __future__ import annotations

import os
import runpy
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from playwright.sync_api import sync_playwright

import nbprofile

HERE = Path(__file__).parent
LEAK = HERE.parent / "tests/data/planted/gpu_memory/memory_leak.pickle.gz"
STALL = HERE.parent / "tests/data/planted/loops/torch_validation.json.gz"
ATTENTION = HERE.parent / "tests/data/planted/gpu/gpt_attention_by_hand.json.xz"
GENERATE = HERE.parent / "tests/data/generate/marked_calls.json.gz"
RANKS = HERE.parent / "tests/data/planted/ranks_skewed_clocks"


def with_spans() -> Any:
    with nbprofile.record(framework="none") as recording:
        for shard in range(12):
            with nbprofile.span("load batch", shard=shard) as loading:
                for step, seconds in (("read", 0.003), ("decode", 0.006), ("augment", 0.002)):
                    loading.step(step)
                    time.sleep(seconds)
    return recording.run


class Download:
    def __call__(self, image: Any) -> Any:
        time.sleep(0.02)
        return image


class Images:
    transform = Download()

    def __len__(self) -> int:
        return 160

    def __getitem__(self, index: int) -> Any:
        return self.transform(import_module("torch").ones(3, 40, 40))


def with_workers() -> Any:
    torch = import_module("torch")
    torch.set_num_threads(1)
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 48, 3), torch.nn.Conv2d(48, 48, 3))
    optimizer = torch.optim.SGD(model.parameters(), 1e-4)
    with nbprofile.record(framework="torch", skip=5, steps=8, stacks=True) as recording:
        for images in torch.utils.data.DataLoader(Images(), 8, num_workers=2):
            model(images).mean().backward()
            optimizer.step()
    return recording.run


# Recorded from a file of its own, so that the pictures show nothing else.
SCRIPT = """\
import numpy as np
import pandas as pd
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

import nbprofile

torch.set_num_threads(1)
FEATURES = [f"f{i}" for i in range(40)]
table = pd.DataFrame(np.random.randn(40_000, 40), columns=FEATURES).assign(label=0)


class Customers(Dataset):
    def __len__(self):
        return len(table)

    def __getitem__(self, i):
        row = table.iloc[i]
        return row[FEATURES].to_numpy("float32"), int(row["label"])


def train(model, loader, optimizer, steps):
    for step, (x, y) in zip(range(steps), loader):
        loss = nn.functional.cross_entropy(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 300 == 299:
            torch.save([torch.randn(2000, 2000) for _ in range(4)], "checkpoint.pt")


model = nn.Sequential(nn.Linear(40, 512), nn.ReLU(), nn.Linear(512, 512), nn.Linear(512, 2))
optimizer = torch.optim.Adam(model.parameters())
with nbprofile.record("logs", steps=30):
    train(model, DataLoader(Customers(), BATCH), optimizer, STEPS)
"""


def scripted(steps: int, batch: int) -> Any:
    folder, before = Path(tempfile.mkdtemp()), Path.cwd()
    (folder / "train.py").write_text(SCRIPT)
    os.chdir(folder)
    runpy.run_path(str(folder / "train.py"), {"STEPS": steps, "BATCH": batch})
    os.chdir(before)
    run = nbprofile.load(next(folder.glob("logs/plugins/profile/*")).rename(folder / "churn"))
    shutil.rmtree(folder)
    return run


# For each picture: the run, the tabs to click and the height.
PICTURES: dict[str, tuple[Callable[[], Any], list[str], int]] = {
    "source": (lambda: scripted(30, 128), ["Source"], 560),
    "history": (lambda: scripted(1000, 32), ["Steps"], 450),
    "timeline": (nbprofile.example, [], 640),
    "input": (nbprofile.example, ["Input"], 590),
    "efficiency": (lambda: nbprofile.load(ATTENTION), ["Ops", "Efficiency"], 520),
    "inference": (lambda: nbprofile.load(GENERATE), ["Steps"], 470),
    "memory": (lambda: nbprofile.load(LEAK), ["Memory"], 860),
    "graph": (lambda: nbprofile.example("jax"), ["Graph"], 600),
    "spans": (with_spans, ["Spans"], 320),
    "workers": (with_workers, ["Timeline"], 640),
    "hosts": (lambda: nbprofile.load(RANKS), ["Hosts"], 820),
}


def main() -> None:
    sys.path.append(str(HERE.parent / "tests"))
    support = import_module("browser_support")
    program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=support.CHROMIUM_FLAGS)

        def new_host() -> Any:
            size: Any = {"width": 1060, "height": 1100}
            return support.StandIn(browser.new_page(viewport=size, device_scale_factor=1.5))

        def save(view: Any, name: str) -> None:
            view.page.mouse.move(0, 0)
            view.page.wait_for_timeout(1000)
            view.root.screenshot(path=HERE / "images" / f"{name}.png")

        wanted = sys.argv[1:] or [*PICTURES, "stall", "compare"]
        for name in filter(PICTURES.__contains__, wanted):
            run, tabs, height = PICTURES[name]
            host = new_host()
            widget, view = host.show(run(), height=height)
            if not tabs:
                steps = widget.run.steps.start_us
                widget.zoom_to(steps[20] - 3000, steps[22] + 3000)
                host.sync()
            if view.canvas.is_visible():
                view.settle()
            for tab in tabs:
                view.tab(tab)
            if name == "history":
                spike = view(".history .over").first.bounding_box()
                view.page.mouse.click(spike["x"] + spike["width"] / 2, spike["y"] + 40)
            save(view, name)
        if "stall" in wanted:
            _, view = new_host().show(nbprofile.load(STALL), height=640)
            view.page.mouse.click(*view.settle().point("Critical path", 0.5, row=1))
            view.root.get_by_role("button", name="What if…").click()
            view(".what-if select").select_option(label="all of this name")
            view.tab("Findings")
            save(view, "stall")
        if "compare" in wanted:
            comparison = nbprofile.compare(STALL.with_name("torch_healthy.json.gz"), STALL)
            view = new_host().mount(comparison._display_()).settle()
            view("tbody tr").first.click()
            save(view, "compare")


if __name__ == "__main__":
    main()
