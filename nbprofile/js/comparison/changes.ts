// One kind of change: the largest as bars on each side of zero, beside the table of all.

import { block } from "../blocks/panel";
import { type Drawing, label, plot } from "../blocks/plot";
import type { Context } from "../context";
import { h, svg } from "../dom";
import { quantity } from "../format";
import { isPath } from "../names";
import type { TableBlock } from "../protocol";

const BARS = 7;
const ROW = 24;
const LETTER = 6.5;
const VALUE_ROOM = 62;

export function changes(context: Context, table: TableBlock): HTMLElement {
  const pane = h("div", { class: "pane" }, block(context, { ...table, title: "" }));
  const hasAmounts = table.columns[table.columns.length - 1].unit !== "text";
  return h("div", { class: "changes" }, hasAmounts && chart(context, table), pane);
}

/** A path says most at its end, and any other name at its start. */
function fitted(name: string, letters: number): string {
  if (name.length <= letters) return name;
  return isPath(name) ? `…${name.slice(1 - letters)}` : `${name.slice(0, letters - 1)}…`;
}

function chart(context: Context, table: TableBlock): HTMLElement {
  const { unit } = table.columns[table.columns.length - 1];
  const rows = table.page.rows.slice(0, BARS);
  const names = rows.map(({ cells }) => `${cells[0]}`);
  const values = rows.map(({ cells }) => cells[cells.length - 1] as number);
  const [low, high] = [Math.min(0, ...values), Math.max(0, ...values)];
  const height = values.length * ROW;
  const draw = (width: number): Drawing => {
    const left = Math.min(
      Math.max(...names.map((name) => name.length)) * LETTER + 12,
      width * 0.45,
    );
    const x = (value: number) =>
      left + ((value - low) / (high - low || 1)) * (width - left - VALUE_ROOM);
    const bars = values.flatMap((value, i) => {
      const [from, to] = [x(Math.min(value, 0)), x(Math.max(value, 0))];
      const box = { x: from, y: i * ROW + 5, width: to - from, height: ROW - 10, rx: 2 };
      return [
        label(0, i * ROW + 16, fitted(names[i], Math.floor((left - 6) / LETTER)), "start"),
        svg("rect", { ...box, class: value > 0 ? "worse" : "better" }),
        label(to + 5, i * ROW + 16, quantity(value, unit), "start"),
      ];
    });
    return {
      shapes: [svg("path", { class: "grid", d: `M${x(0)} 0V${height}` }), ...bars],
      boxes: values.map((_, i) => [0, i * ROW, width, ROW]),
    };
  };
  const describe = (i: number) => [names[i], quantity(values[i], unit)];
  // A bar lights up what its row does. `plot` has only a place to pass, so the row goes as that.
  const go: Context["go"] = (to) =>
    table.marks &&
    context.go(null, { by: "row", table: table.key, row: to?.event ?? 0 }, names[to?.event ?? 0]);
  return plot(
    { ...context, go },
    { label: `Changes in ${table.title}`, height, draw, describe, go: (event) => ({ event }) },
  );
}
