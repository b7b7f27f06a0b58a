// The whole run in one strip. Dragging moves the window, or draws a new one.

import { h, prepare } from "../dom";
import type { Activity } from "../protocol";
import type { Theme } from "../theme";
import { onDrag } from "./gestures";
import type { View } from "./view";

const HEIGHT = 30;

export class Overview {
  readonly element = h("canvas", {
    class: "overview",
    role: "img",
    "aria-label": "Overview of the run",
  });
  readonly #view: View;
  readonly #data: Activity;

  constructor(view: View, data: Activity) {
    this.#view = view;
    this.#data = data;
    if (data.waiting.length)
      this.element.title = "Activity over the run; orange is waiting for input";
    const time = (x: number) => (x / view.width) * view.whole[1];
    onDrag(this.element, (start) => {
      const [from, length, at] = [view.from, view.length, time(start.x)];
      const slack = time(4);
      const holds = at > from - slack && at < view.to + slack && length < view.whole[1];
      return {
        move: ({ x }) => {
          if (holds) view.fit(from + time(x) - at, length);
          else view.fit(Math.min(at, time(x)), Math.abs(time(x) - at));
        },
        click: () => view.fit(at - length / 2, length),
      };
    });
  }

  paint(theme: Theme): void {
    const { width, from, to, whole } = this.#view;
    const canvas = prepare(this.element, width, HEIGHT);
    const { busy, waiting } = this.#data;
    const step = width / busy.length;
    const outline = (values: Uint8Array, height: number) => {
      canvas.beginPath();
      canvas.moveTo(0, HEIGHT);
      values.forEach((value, i) => {
        canvas.lineTo(i * step, HEIGHT - (value / 255) * height);
        canvas.lineTo((i + 1) * step, HEIGHT - (value / 255) * height);
      });
      canvas.lineTo(width, HEIGHT);
      canvas.fill();
    };
    canvas.globalAlpha = 0.4;
    canvas.fillStyle = theme.muted;
    outline(busy, HEIGHT - 4);
    canvas.globalAlpha = 0.9;
    canvas.fillStyle = theme.warn;
    outline(waiting, 5);
    if (from <= 0 && to >= whole[1]) return;
    const [left, right] = [from, to].map((time) => (time / whole[1]) * width);
    canvas.globalAlpha = 0.6;
    canvas.fillStyle = theme.surface;
    canvas.fillRect(0, 0, left, HEIGHT);
    canvas.fillRect(right, 0, width - right, HEIGHT);
    canvas.globalAlpha = 1;
    canvas.strokeStyle = theme.accent;
    canvas.lineWidth = 1.5;
    canvas.strokeRect(left, 1, Math.max(right - left, 1.5), HEIGHT - 2);
  }
}
