"""The script time of each frame while the timeline is panned and zoomed in Chromium."""

from __future__ import annotations

import os
import shutil
import sys
from importlib import import_module
from pathlib import Path

from playwright.sync_api import sync_playwright

# A frame is charged with its drawing, and with the input and the replies handled since the last.
_STOPWATCH = """() => {
  let spent = 0;
  window.frameTimes = [];
  const timed = (listener, endsFrame) => async function (...args) {
    const began = performance.now();
    listener.apply(this, args);
    // A reply is handled in the promise callbacks that its listener sets off.
    for (let i = 0; i < 12; i++) await null;
    spent += performance.now() - began;
    if (endsFrame) [spent] = [0, frameTimes.push(spent)];
  };
  const [frame, listen] = [requestAnimationFrame, EventTarget.prototype.addEventListener];
  const make = makeModel;
  window.requestAnimationFrame = (draw) => frame(timed(draw, true));
  EventTarget.prototype.addEventListener = function (type, listener, options) {
    listen.call(this, type, typeof listener === "function" ? timed(listener) : listener, options);
  };
  window.makeModel = (name, ...rest) => {
    make(name, ...rest);
    const { on } = models[name];
    models[name].on = (event, listener) => on(event, timed(listener));
  };
}"""


def script_times_s(path: Path) -> list[float]:
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    support = import_module("browser_support")
    program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=support.CHROMIUM_FLAGS)
        page = browser.new_page(viewport={"width": 1200, "height": 800})
        host = support.StandIn(page)
        page.evaluate(_STOPWATCH)
        _, view = host.show(path)
        box = view.settle().canvas.bounding_box()
        x, y = box["x"] + box["width"] / 2, box["y"] + 40
        page.evaluate("frameTimes.length = 0")
        # In from the whole run to single ops and out again, with a pan both ways at each depth.
        for direction in [-1] * 5 + [1] * 5:
            page.mouse.move(x, y)
            page.keyboard.down("Control")
            for _ in range(12):
                page.mouse.wheel(0, direction * 17)
            page.keyboard.up("Control")
            page.mouse.down()
            page.mouse.move(x - 400, y, steps=15)
            page.mouse.move(x, y, steps=15)
            page.mouse.up()
            view.settle()
        return [time_ms / 1000 for time_ms in page.evaluate("frameTimes")]
