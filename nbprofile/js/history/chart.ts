// A whole job's steps as bars, with its pauses, its memory and the stretches that were traced.

import { scale, timeLabels } from "../blocks/charts";
import { type Drawing, gridLine, LEFT, label } from "../blocks/plot";
import { type Child, svg } from "../dom";
import { bytes, duration, number, roundStep } from "../format";
import type { HistoryBlock } from "../protocol";

export const HEIGHT = 190;
export const TOP = 20;
export const BOTTOM = HEIGHT - 28;
export const PAUSE_COLOURS = ["series-6", "series-4", "series-2"];
/** For the leading lines of a job without steps. */
export const LINE_COLOURS = ["series-1", "series-0", "series-3", "series-7", "series-8"];

const MEMORY_AXIS = 62;
/** The scale ends at this many times the usual step, so that one spike cannot flatten the rest. */
const HEADROOM = 3;
const MOST_CUT_OFF = 12;
const LABEL_WIDTH = 52;

/** Linear where a few spikes can be cut off, and otherwise in powers of ten. */
function timeScale({ typical, slowest }: HistoryBlock): ReturnType<typeof scale> {
  const usual = [...typical].sort((a, b) => a - b)[Math.floor((typical.length - 1) * 0.95)];
  const most = Math.max(...slowest.total);
  if (most <= 2 * HEADROOM * usual) return scale(0, most, "us", BOTTOM, TOP);
  const within = slowest.total.filter((each) => each <= HEADROOM * usual);
  if (typical.length - within.length <= MOST_CUT_OFF) {
    return scale(0, Math.max(usual * 1.5, ...within), "us", BOTTOM, TOP);
  }
  const least = Math.max(Math.min(...typical), 0.1);
  const [low, high] = [Math.floor(Math.log10(least / 2)), Math.log10(most)];
  const y = (time: number) =>
    BOTTOM - (Math.max(Math.log10(time) - low, 0) / (high - low)) * (BOTTOM - TOP);
  const levels = Array.from({ length: Math.floor(high) - low + 1 }, (_, i) => 10 ** (low + i));
  return { y, grid: (width) => levels.flatMap((each) => gridLine(y(each), width, duration(each))) };
}

/** Bars with a step far slower than those around it, the slowest last. */
export function spikes({ typical, slowest, isByTime }: HistoryBlock): number[] {
  const around = (i: number) => Math.min(typical[i], typical[i - 1] ?? typical[i + 1] ?? Infinity);
  return [...typical.keys()]
    .filter((i) => !isByTime && slowest.total[i] > HEADROOM * around(i))
    .sort((a, b) => slowest.total[a] - slowest.total[b]);
}

/** `x` gives the left edge of a bar. */
export function draw(data: HistoryBlock, width: number): Drawing & { x(bar: number): number } {
  const { bars, slowest, typical, rssBytes, isByTime } = data;
  const indices = [...typical.keys()];
  const mostBytes = Math.max(...rssBytes);
  const right = width - (mostBytes ? MEMORY_AXIS : 2);
  const pitch = (right - LEFT) / indices.length;
  const x = (bar: number) => LEFT + bar * pitch;
  const { y, grid } = isByTime ? scale(0, 1, "share", BOTTOM, TOP) : timeScale(data);
  const gap = pitch > 6 && !isByTime ? pitch * 0.1 : 0;
  const edge = (at: number) => Math.round(at * devicePixelRatio) / devicePixelRatio;
  /** One path for all bars, between two heights of each. */
  const layer = (kind: string, low: (i: number) => number, high: (i: number) => number) => {
    const boxes = indices.map((i) => {
      const [top, bottom] = [Math.max(y(high(i)), TOP), Math.max(y(low(i)), TOP)];
      return top < bottom
        ? `M${edge(x(i) + gap)} ${top}H${edge(x(i + 1) - gap)}V${bottom}H${edge(x(i) + gap)}z`
        : "";
    });
    return svg("path", { class: kind, d: boxes.join("") });
  };
  const stacked = (colours: string[], values: Float32Array[], size: (i: number) => number) => {
    const upTo = (count: number) => (i: number) =>
      values.slice(0, count).reduce((sum, each) => sum + each[i] / size(i), 0);
    return values.slice(0, colours.length).map((_, n) => layer(colours[n], upTo(n), upTo(n + 1)));
  };
  const pauses = (isByTime ? bars : slowest).pauses.map(({ values }) => values);
  const none = () => 0;
  const length = (i: number) => bars.total[i] || 1;
  const body = isByTime
    ? [layer("series-5", none, () => 1), ...stacked(LINE_COLOURS, bars.lines, length)]
    : [layer("slowest", none, (i) => slowest.total[i]), layer("series-1", none, (i) => typical[i])];
  const traced = indices.map((i) =>
    bars.traced[i] ? `M${x(i)} ${BOTTOM + 3}h${pitch + 0.5}v4h${-pitch - 0.5}z` : "",
  );
  const tall = spikes(data);
  return {
    x,
    shapes: [
      ...grid(right),
      ...body,
      // At the foot of a bar they stay in sight, even if its top is cut off.
      ...stacked(PAUSE_COLOURS, pauses, isByTime ? length : () => 1),
      svg("path", { class: "traced", d: traced.join("") }),
      ...cutOff(data, x, y),
      ...(mostBytes ? memory(rssBytes, x, right) : []),
      ...axis(data, x, right),
    ],
    boxes: indices.map((i) => {
      // A spike is wide enough to hit, however narrow its bar.
      const margin = pitch < 6 && tall.includes(i) ? 2 : 0;
      return [x(i) - margin, TOP, pitch + 2 * margin, BOTTOM - TOP];
    }),
  };
}

/** An arrow on each bar that the scale is too short for, and its time where there is room. */
function cutOff(data: HistoryBlock, x: (bar: number) => number, y: (time: number) => number) {
  const { total } = data.slowest;
  const over = [...total.keys()].filter((i) => !data.isByTime && y(total[i]) < TOP - 0.5);
  const taken: number[] = [];
  return over
    .sort((a, b) => total[b] - total[a])
    .flatMap((i): Child[] => {
      const at = x(i + 0.5);
      const hasRoom = taken.every((each) => Math.abs(each - at) > LABEL_WIDTH);
      if (hasRoom) taken.push(at);
      return [
        svg("path", { class: "over", d: `M${at - 3.5} ${TOP}h7l-3.5 -6z` }),
        hasRoom && label(at, TOP - 9, duration(total[i])),
      ];
    });
}

function memory(readings: Float32Array, x: (bar: number) => number, right: number): Child[] {
  const known = [...readings.keys()].filter((i) => readings[i]);
  const top = Math.max(...readings);
  const y = (value: number) => BOTTOM - (value / top) * (BOTTOM - TOP) * 0.92;
  const points = known.map((i) => `${x(i)},${y(readings[i])} ${x(i + 1)},${y(readings[i])}`);
  const least = Math.min(...known.map((i) => readings[i]));
  const marked = y(least) - y(top) > 14 ? [top, least] : [top];
  return [
    svg("polyline", { class: "memory halo", points: points.join(" ") }),
    svg("polyline", { class: "memory", points: points.join(" ") }),
    ...marked.map((value) => label(right + 6, y(value) + 4, bytes(value), "start")),
  ];
}

function axis({ bars, isByTime, zero }: HistoryBlock, x: (bar: number) => number, right: number) {
  const count = bars.row.length;
  const [starts, ends] = isByTime
    ? [bars.from, bars.to].map((times) => times.map((time) => time - zero))
    : [bars.firstStep, bars.lastStep.map((step) => step + 1)];
  const [start, end] = [starts[0], ends[count - 1]];
  const place = (value: number) => {
    const i = Math.max(starts.filter((each) => each <= value).length - 1, 0);
    return x(i + Math.min((value - starts[i]) / (ends[i] - starts[i] || 1), 1));
  };
  if (isByTime) return timeLabels(start, end, right, place, HEIGHT - 6);
  const every = Math.max(roundStep((end - start || 1) / (right / 90)), 1);
  const steps = Array.from({ length: 40 }, (_, i) => (Math.ceil(start / every) + i) * every);
  return steps.map((step) => step < end && label(place(step + 0.5), HEIGHT - 6, number(step)));
}
