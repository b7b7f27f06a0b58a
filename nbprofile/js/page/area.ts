// An area selection's table and flame graph, worked out in the page.

import type { FlameBlock, Page, TableBlock } from "../types";
import type { Store } from "./saved";

export const AREA_COLUMNS: TableBlock["columns"] = [
  { key: "name", label: "Name", unit: "text" },
  { key: "share", label: "Share", unit: "share" },
  { key: "self_us", label: "Self", unit: "us" },
  { key: "total_us", label: "Total", unit: "us" },
  { key: "count", label: "Count", unit: "number" },
];

export function area(store: Store, tracks: number[], from: number, to: number) {
  const { saved } = store;
  const { events } = saved;
  const chosen = new Set(tracks);
  const byName = new Map<number, { event: number; self: number; total: number; count: number }>();
  const [nodeOfPath, nodeOfEvent] = [new Map<string, number>(), new Map<number, number>()];
  const nodes: { label: number; parent: number; total: number; event: number }[] = [];
  // By ascending id, so a parent is met before its children.
  events.id.forEach((event, entry) => {
    const slice = store.slice[entry];
    const [start, duration] = [saved.start[slice], saved.duration[slice]];
    if (!chosen.has(store.track[entry]) || start > to || start + duration < from) return;
    const sums = byName.get(events.name[entry]) ?? { event, self: 0, total: 0, count: 0 };
    sums.self += events.self[entry];
    sums.total += duration;
    sums.count += 1;
    byName.set(events.name[entry], sums);
    const [parent, label] = [nodeOfEvent.get(events.parent[entry]) ?? -1, saved.label[slice]];
    const node =
      nodeOfPath.get(`${parent} ${label}`) ?? nodes.push({ label, parent, total: 0, event }) - 1;
    nodeOfPath.set(`${parent} ${label}`, node);
    nodeOfEvent.set(event, node);
    nodes[node].total += Math.min(start + duration, to) - Math.max(start, from);
  });
  const sorted = [...byName].sort(([, a], [, b]) => b.self - a.self);
  const all = sorted.reduce((sum, [, { self }]) => sum + self, 0) || 1;
  const rows: Page["rows"] = sorted.map(([name, { event, self, total, count }], row) => ({
    row,
    cells: [events.names[name], self / all, self, total, count],
    go: { event },
  }));
  const flame: FlameBlock = {
    type: "flame",
    title: "",
    names: nodes.map(({ label }) => saved.labels[label]),
    colour: Uint8Array.from(nodes, ({ label }) => saved.colours[label]),
    parent: Int32Array.from(nodes, ({ parent }) => parent),
    total: Float64Array.from(nodes, ({ total }) => total),
    event: Int32Array.from(nodes, ({ event }) => event),
  };
  return { count: nodeOfEvent.size, table: { rows, total: rows.length }, flame };
}
