import { clamp } from "../dom";
import { duration, moment, roundStep } from "../format";
import type { Span } from "../protocol";
import { FONT, type Theme } from "../theme";
import type { View } from "./view";

export const RULER = 24;

export function ticks(view: View): { times: number[]; step: number } {
  // Deep in a long run, labels have many digits and need more room.
  const room = 70 + 6 * Math.max(0, Math.log10(Math.abs(view.to) / view.length));
  const step = roundStep(view.pixel * room);
  const first = Math.ceil(view.from / step);
  const count = clamp(Math.floor(view.to / step) - first + 1, 0, 200);
  return { times: Array.from({ length: count }, (_, i) => (first + i) * step), step };
}

export function paintRuler(
  canvas: CanvasRenderingContext2D,
  theme: Theme,
  view: View,
  measure?: Span,
) {
  const { times, step } = ticks(view);
  canvas.font = `11px ${FONT}`;
  canvas.textBaseline = "middle";
  for (const time of times) {
    const x = Math.round(view.x(time));
    const text = moment(time, step);
    canvas.fillStyle = theme.line;
    canvas.fillRect(x, 6, 1, RULER);
    canvas.fillStyle = theme.muted;
    if (x + 4 + canvas.measureText(text).width < view.width)
      canvas.fillText(text, x + 4, RULER / 2 + 1);
  }
  if (!measure) return;
  const [left, right] = measure.map((time) => clamp(view.x(time), 0, view.width));
  const text = duration(measure[1] - measure[0]);
  const width = canvas.measureText(text).width + 12;
  const x = clamp((left + right - width) / 2, 0, view.width - width);
  canvas.fillStyle = theme.surface;
  canvas.fillRect(Math.min(left, x), 0, Math.max(right, x + width) - Math.min(left, x), RULER);
  canvas.fillStyle = theme.warn;
  canvas.fillRect(left, RULER / 2, right - left, 1);
  for (const edge of [left, right]) canvas.fillRect(edge, 5, 1, RULER);
  canvas.fillRect(x, 4, width, RULER - 8);
  canvas.fillStyle = theme.surface;
  canvas.fillText(text, x + 6, RULER / 2 + 0.5);
}
