// The step times of both sides on one axis: a dot for each step, and a line at each mean.

import { type Drawing, label, plot } from "../blocks/plot";
import type { Context } from "../context";
import { svg } from "../dom";
import { duration, moment, roundStep } from "../format";
import type { Side } from "../protocol";

const ROW = 30;
const LEFT = 40;
const GOLDEN = 0.618;

export function spread(context: Context, sides: Side[]): HTMLElement {
  const height = ROW * sides.length + 18;
  const all = sides.flatMap((side) => side.runs.flatMap((run) => [...run]));
  const [low, high] = [Math.min(...all), Math.max(...all)];
  // Never so close up that a difference of nothing fills the width.
  const room = Math.max((high - low) * 0.08, high * 0.1 - (high - low) / 2);
  const [from, to] = [Math.max(0, low - room), high + room];

  const draw = (width: number): Drawing => {
    const x = (time: number) => LEFT + ((time - from) / (to - from)) * (width - LEFT - 8);
    const step = roundStep((to - from) / (width / 90));
    const times = Array.from({ length: 30 }, (_, i) => (Math.ceil(from / step) + i) * step);
    const axis = times
      .filter((time) => x(time) < width - 24)
      .flatMap((time) => [
        svg("path", { class: "grid", d: `M${x(time)} 0V${height - 16}` }),
        label(x(time), height - 3, moment(time, step)),
      ]);
    const rows = sides.flatMap(({ runs, mean, label: name }, side) => {
      const band = (ROW - 10) / runs.length;
      const dots = runs.flatMap((run, rerun) =>
        [...run].map((time, i) => {
          const cy = side * ROW + 5 + band * (rerun + ((0.5 + i * GOLDEN) % 1));
          return svg("circle", { class: `dot side-${side}`, cx: x(time), cy, r: 3 });
        }),
      );
      const line = svg("path", { class: "mean", d: `M${x(mean)} ${side * ROW + 2}v${ROW - 4}` });
      return [label(0, side * ROW + ROW / 2 + 4, name, "start"), ...dots, line];
    });
    return { shapes: [...axis, ...rows], boxes: sides.map((_, i) => [0, i * ROW, width, ROW]) };
  };
  const describe = (i: number) => {
    const { label: name, extent, mean, runs } = sides[i];
    const times = runs.flatMap((run) => [...run]);
    const range = `${duration(Math.min(...times))} to ${duration(Math.max(...times))}`;
    return [`${name}: ${duration(mean)} on average`, `${extent}, ${range}`];
  };
  const go = () => ({ window: [0, 0] as [number, number] });
  return plot(context, { label: "Step times", height, draw, describe, go });
}
