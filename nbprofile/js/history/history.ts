// The history of a whole job: its chart and, beneath that, the lines of the chosen steps.

import { plot } from "../blocks/plot";
import type { Context } from "../context";
import { button, type Child, h, replace, svg } from "../dom";
import { bytes, duration, number, percent } from "../format";
import type { HistoryBlock, Tally } from "../protocol";
import { codeOf, lineLink, placeOf } from "../source/code";
import { latestOnly } from "../transport";
import { BOTTOM, draw, HEIGHT, LINE_COLOURS, PAUSE_COLOURS, spikes, TOP } from "./chart";

const ROWS = 5;
const LEAST_SHARE = 0.005;

/** Some entries of a tally, from `first` to `last`. */
interface Range {
  tally: Tally;
  first: number;
  last: number;
}

const all = ({ bars }: HistoryBlock): Range => ({
  tally: bars,
  first: 0,
  last: bars.row.length - 1,
});

function sum({ first, last }: Range, values: ArrayLike<number>): number {
  let total = 0;
  for (let i = first; i <= last; i++) total += values[i];
  return total;
}

function name({ isByTime, zero }: HistoryBlock, { tally, first, last }: Range): string {
  if (isByTime)
    return `${duration(tally.from[first] - zero)} to ${duration(tally.to[last] - zero)}`;
  const [from, to] = [tally.firstStep[first], tally.lastStep[last]];
  return from === to ? `Step ${number(from)}` : `Steps ${number(from)} to ${number(to)}`;
}

function pauses(range: Range): string[] {
  const total = sum(range, range.tally.total);
  return range.tally.pauses.flatMap(({ name, values }) => {
    const share = sum(range, values) / total;
    return share >= LEAST_SHARE ? `${name}: ${percent(share)}` : [];
  });
}

export function history(context: Context, whole: HistoryBlock): HTMLElement {
  const element = h("section", { class: "history" });
  const latest = latestOnly();
  const show = (data: HistoryBlock) => {
    const hadFocus = element.matches(":focus-within");
    replace(element, ...view(context, data, whole, zoom));
    if (hadFocus) element.querySelector<HTMLElement>(".plot")?.focus({ preventScroll: true });
  };
  const zoom = (rows?: [number, number]) => {
    const { host } = whole;
    const reply = rows && context.transport.ask("history", { host, first: rows[0], stop: rows[1] });
    latest(reply ?? Promise.resolve(whole)).then(show, context.report);
  };
  show(whole);
  return element;
}

function view(
  context: Context,
  data: HistoryBlock,
  whole: HistoryBlock,
  zoom: (rows?: [number, number]) => void,
): Child[] {
  const { bars, slowest, typical, isByTime } = data;
  const isReduced = bars.count[0] > 1;
  const [shade, below] = [svg("rect", { class: "shade" }), h("div", { class: "chosen" })];
  let x = (_bar: number) => 0;
  let chosen: Range | undefined;

  const placeShade = () => {
    const [left, right] = chosen ? [x(chosen.first) - 1, x(chosen.last + 1) + 1] : [0, 0];
    const box = { x: left, y: TOP, width: right - left, height: BOTTOM - TOP };
    for (const [key, value] of Object.entries(box)) shade.setAttribute(key, `${value}`);
  };
  const choose = (range?: Range) => {
    chosen = range;
    placeShade();
    const { tally, first, last } = range ?? all(data);
    const rows: [number, number] = [tally.row[first], tally.row[last] + tally.count[last]];
    const traced = [...tally.traced.keys()].filter(
      (i) => i >= first && i <= last && tally.traced[i],
    );
    const toTimeline = () =>
      context.go({ window: [tally.from[traced[0]], tally.to[traced[traced.length - 1]]] });
    const canZoom = range && context.transport.hasKernel && rows[1] - rows[0] > 1;
    const actions = [
      range && traced.length > 0 && button("Show on the timeline", toTimeline),
      canZoom && button("Zoom in", () => zoom(rows)),
      data !== whole && button("Zoom out", () => zoom()),
      range && button("Clear", () => choose()),
    ];
    replace(below, ...told(context, data, range ?? all(data), whole, actions));
  };
  const describe = (i: number) => {
    const [bar, step] = [bars, slowest].map((tally) => ({ tally, first: i, last: i }));
    const memory = data.rssBytes[i] ? `Memory: ${bytes(data.rssBytes[i])}` : "";
    if (isByTime) return [name(data, bar), ...pauses(bar), memory];
    return [
      `${name(data, step)}: ${duration(slowest.total[i])}`,
      isReduced
        ? `The slowest of ${number(bars.count[i])}, whose median is ${duration(typical[i])}`
        : "",
      ...pauses(step),
      memory,
      slowest.traced[i] ? "Traced" : "",
    ];
  };
  const title = isByTime ? "The whole job, by line" : "Every step of the job";
  const chart = plot(context, {
    label: title,
    height: HEIGHT,
    draw: (width) => {
      const drawing = draw(data, width);
      x = drawing.x;
      placeShade();
      return { ...drawing, shapes: [...drawing.shapes, shade] };
    },
    describe,
    go: (i) => {
      choose({ tally: isByTime ? bars : slowest, first: i, last: i });
      return null;
    },
    range: (first, last) => choose({ tally: bars, first, last }),
    favoured: spikes(data),
  });
  chart.addEventListener("keydown", (event) => event.key === "Escape" && choose());
  choose();
  const hint = `Click or drag for the lines of ${isByTime ? "some time" : "some steps"}.`;
  const heading = h(
    "div",
    { class: "heading" },
    h("h3", {}, title),
    h("span", { class: "muted" }, hint),
  );
  return [heading, chart, legend(data), below];
}

function legend({ bars, lines, rssBytes, isByTime }: HistoryBlock): HTMLElement {
  const key = (kind: string, text: string) => h("span", {}, h("i", { class: kind }), text);
  const [count] = bars.count;
  const steps =
    count > 1
      ? [key("series-1", `Median of ${number(count)} steps`), key("slowest", "The slowest")]
      : [key("series-1", "Step")];
  const leading = lines.slice(0, LINE_COLOURS.length);
  return h(
    "div",
    { class: "legend" },
    ...(isByTime ? leading.map((line, i) => key(LINE_COLOURS[i], placeOf(line))) : steps),
    isByTime && lines.length > leading.length && key("series-5", "Other lines"),
    ...bars.pauses.map(
      ({ name, values }, i) => values.some(Boolean) && key(PAUSE_COLOURS[i], name),
    ),
    rssBytes.some(Boolean) && key("memory", "Memory"),
    bars.traced.some(Boolean) && key("traced", "Traced"),
  );
}

/** The time of a range and its leading lines, beside the same for the whole job. */
function told(
  context: Context,
  data: HistoryBlock,
  range: Range,
  whole: HistoryBlock,
  actions: Child[],
): Child[] {
  const { tally, first, last } = range;
  const [total, count] = [sum(range, tally.total), sum(range, tally.count)];
  const per = data.isByTime ? 1 : count;
  const isCompared = count < whole.rowCount && !data.isByTime;
  const usual = (place: string) => {
    const at = whole.lines.findIndex((line) => placeOf(line) === place);
    return at < 0 ? "" : duration(sum(all(whole), whole.bars.lines[at]) / whole.rowCount);
  };
  const leading = data.lines
    .map((line, i) => ({ line, callee: data.callees[i], time: sum(range, tally.lines[i]) }))
    .filter(({ time }) => time >= LEAST_SHARE * total)
    .sort((a, b) => b.time - a.time)
    .slice(0, ROWS);
  const rows = leading.map(({ line, callee, time }) => {
    const meter = h("i", { class: "meter" });
    meter.style.setProperty("--share", `${Math.min(time / total, 1) * 100}%`);
    return h(
      "tr",
      {},
      h("td", { class: "text" }, h("span", {}, codeOf(line) ?? line.function)),
      h("td", { class: "text" }, h("span", {}, lineLink(context, line))),
      h("td", { class: "text callee" }, h("span", { class: "muted" }, callee)),
      h("td", { class: "share" }, meter, percent(Math.min(time / total, 1))),
      h("td", {}, duration(time / per)),
      isCompared && h("td", { class: "muted" }, usual(placeOf(line))),
    );
  });
  const headings = [
    h("th", { class: "text" }, "Code"),
    h("th", { class: "text" }, "Line"),
    h("th", { class: "text callee" }, "Calls"),
    h("th", { class: "share" }, "Share"),
    h("th", {}, per > 1 ? "Per step" : "Time"),
    isCompared && h("th", {}, "In the mean step"),
  ];
  const folded = Math.max(...tally.foldRows.slice(first, last + 1));
  const remarks = [
    !data.isByTime && `${duration(total / count)}${count > 1 ? " a step" : ""}`,
    ...pauses(range),
    folded > count && !data.isByTime && `Lines are averaged over ${number(folded)} steps here`,
  ];
  const said = h("span", { class: "muted" }, remarks.filter(Boolean).join(" · "));
  return [
    h(
      "div",
      { class: "caption" },
      h("b", {}, name(data, range)),
      said,
      h("div", { class: "tools" }, ...actions),
    ),
    rows.length > 0 &&
      h("table", {}, h("thead", {}, h("tr", {}, ...headings)), h("tbody", {}, ...rows)),
  ];
}
