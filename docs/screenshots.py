"""Take the manual's pictures: `python docs/screenshots.py`. Needs the test extra and Chromium."""

from __future__ import annotations

import os
import shutil
import sys
from importlib import import_module
from pathlib import Path

from playwright.sync_api import sync_playwright

import nbprofile

HERE = Path(__file__).parent
# For each picture: the example, the tabs to click and the height.
PICTURES = {
    "timeline": ("tf_data", [], 640),
    "input": ("tf_data", ["Input"], 560),
    "steps": ("keras", ["Steps"], 500),
    "scopes": ("torch", ["Ops", "Scopes"], 460),
    "memory": ("torch", ["Memory"], 500),
    "graph": ("jax", ["Graph"], 600),
}


def main() -> None:
    sys.path.append(str(HERE.parent / "tests"))
    support = import_module("browser_support")
    program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=support.CHROMIUM_FLAGS)
        for name, (example, tabs, height) in PICTURES.items():
            page = browser.new_page(
                viewport={"width": 1060, "height": 700}, device_scale_factor=1.5
            )
            host = support.StandIn(page)
            widget, view = host.show(nbprofile.example(example), height=height)
            if not tabs:
                steps = widget.run.steps.start_us
                widget.zoom_to(steps[20] - 3000, steps[22] + 3000)
                host.sync()
            view.settle()
            for tab in tabs:
                view.tab(tab)
            page.mouse.move(0, 0)
            page.wait_for_timeout(2000)
            view.root.screenshot(path=HERE / "images" / f"{name}.png")


if __name__ == "__main__":
    main()
