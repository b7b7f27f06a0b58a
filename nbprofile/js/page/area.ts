// A selected area's table and flame graph, counted as in widget/timeline/area.py.

import { quantity } from "../format";
import type { CodeLine, FlameBlock, SavedTable } from "../protocol";
import { isRecorded } from "../timeline/layout";
import { PS_PER_US, type Store } from "./store";

const AREA_LINES = 4;

/** An event that touches the area, and its time inside it. */
interface Member {
  entry: number;
  totalPs: number;
  selfPs: number;
  isCut: boolean;
}

/** The hosts whose critical paths an area lies over, unless it lies over recorded events too. */
export function pathHosts({ saved }: Store, tracks: number[]): string[] {
  const chosen = tracks.map((index) => saved.tracks[index]);
  return chosen.some(isRecorded) ? [] : chosen.flatMap(({ isPath, host }) => (isPath ? host : []));
}

/** By event id, ascending, so that a parent comes before its children. */
export function members(store: Store, tracks: number[], from: number, to: number) {
  const hosts = pathHosts(store, tracks);
  if (!hosts.length) {
    const kinds = store.saved.tracks;
    const traced = tracks.filter((i) => isRecorded(kinds[i]) && kinds[i].kind !== "watch");
    return touching(store, traced.length ? traced : tracks, from, to);
  }
  const ofHosts = store.saved.tracks.flatMap(({ host }, i) => (hosts.includes(host) ? i : []));
  const found = [...touching(store, ofHosts, from, to)];
  return new Map(found.filter(([, { entry }]) => store.saved.onPath[entry]));
}

function touching(store: Store, tracks: number[], from: number, to: number) {
  const { events, slices } = store.saved;
  const [fromPs, toPs] = [from, to].map((time) => Math.round(time * PS_PER_US));
  const chosen = new Set(tracks);
  const found = new Map<number, Member>();
  events.id.forEach((event, entry) => {
    const [startPs, durationPs] = [store.startPs(entry), slices.durationPs[store.slice[entry]]];
    const totalPs = Math.min(startPs + durationPs, toPs) - Math.max(startPs, fromPs);
    if (totalPs < 0 || !chosen.has(store.track[entry])) return;
    const isCut = totalPs < durationPs;
    found.set(event, { entry, totalPs, isCut, selfPs: isCut ? totalPs : events.selfPs[entry] });
    const parent = found.get(events.parent[entry]);
    if (parent?.isCut) parent.selfPs = Math.max(parent.selfPs - totalPs, 0);
  });
  return found;
}

/** As widget/source/of_events.py has them. */
export function areaLines(
  store: Store,
  found: Map<number, Member>,
  tracks: number[],
  from: number,
  to: number,
): [CodeLine, number][] {
  const { events, linesTrack } = store.saved;
  const watched = touching(
    store,
    tracks.map((i) => linesTrack[i]),
    from,
    to,
  );
  const byTrack = new Map<string, number>();
  const most = events.lines.map((line): [CodeLine, number] => [line, 0]);
  for (const { entry, selfPs } of new Map([...found, ...watched]).values()) {
    const line = events.line[entry];
    if (line < 0) continue;
    const key = `${line} ${store.track[entry]}`;
    const sumPs = (byTrack.get(key) ?? 0) + selfPs;
    byTrack.set(key, sumPs);
    most[line][1] = Math.max(most[line][1], sumPs / PS_PER_US);
  }
  return most
    .filter(([, time]) => time > 0)
    .sort((a, b) => b[1] - a[1])
    .slice(0, AREA_LINES);
}

export function areaTable({ saved }: Store, found: Map<number, Member>): SavedTable {
  const { events, areaTable, isPartial } = saved;
  const byName = new Map<number, { ids: number[]; selfPs: number; totalPs: number }>();
  for (const [event, { entry, selfPs, totalPs }] of found) {
    const sums = byName.get(events.name[entry]) ?? { ids: [], selfPs: 0, totalPs: 0 };
    sums.ids.push(event);
    sums.selfPs += selfPs;
    sums.totalPs += totalPs;
    byName.set(events.name[entry], sums);
  }
  const sorted = [...byName].sort(([m, a], [n, b]) => b.selfPs - a.selfPs || m - n);
  const allPs = sorted.reduce((sum, [, { selfPs }]) => sum + selfPs, 0) || 1;
  const rows = sorted.map(([name, { ids, selfPs, totalPs }], row) => {
    const values: Record<string, string | number> = {
      name: events.nameCells[name] || events.names[name],
      share: selfPs / allPs,
      self_us: selfPs / PS_PER_US,
      total_us: totalPs / PS_PER_US,
      count: ids.length,
      mean_us: totalPs / PS_PER_US / ids.length,
    };
    const cells = areaTable.columns.map(({ key }) => values[key]);
    const numbers = cells.map((cell, i) =>
      typeof cell === "number" ? quantity(cell, areaTable.columns[i].unit) : "",
    );
    return { row, cells, numbers, go: { event: ids[0] } };
  });
  const asTyped = (text: string) => text.replaceAll(",", "").replace("µ", "u");
  return {
    columns: areaTable.columns.map(({ key }) => key),
    rows,
    uncut: rows.flatMap((each, row) => {
      const [name] = sorted[row];
      const cells = each.cells.map((cell) =>
        typeof cell === "string" ? events.names[name] : cell,
      );
      return events.nameCells[name] ? { ...each, cells } : [];
    }),
    filterTexts: rows.map(({ cells, numbers }) =>
      cells
        .flatMap((cell, i) => (numbers[i] ? [numbers[i], asTyped(numbers[i])] : cell))
        .join("\n")
        .toLowerCase(),
    ),
    ranks: areaTable.columns.map((_, i) =>
      Float64Array.from(rows, ({ cells: { [i]: cell }, row }) =>
        typeof cell === "number" ? cell : events.nameRanks[sorted[row][0]],
      ),
    ),
    eventGaps: sorted.map(([, { ids }]) => Int32Array.from(ids, (id, i) => id - (ids[i - 1] ?? 0))),
    isPartial,
  };
}

export function areaFlame(store: Store, found: Map<number, Member>): FlameBlock {
  const { events, slices } = store.saved;
  const [nodeOfPath, nodeOfEvent] = [new Map<string, number>(), new Map<number, number>()];
  const nodes: { label: number; parent: number; totalPs: number; event: number }[] = [];
  for (const [event, { entry, totalPs }] of found) {
    const parent = nodeOfEvent.get(events.parent[entry]) ?? -1;
    const label = slices.label[store.slice[entry]];
    const path = `${parent} ${label}`;
    const node = nodeOfPath.get(path) ?? nodes.push({ label, parent, totalPs: 0, event }) - 1;
    nodeOfPath.set(path, node);
    nodeOfEvent.set(event, node);
    nodes[node].totalPs += totalPs;
  }
  return {
    type: "flame",
    title: "",
    names: nodes.map(({ label }) => slices.labels[label]),
    colour: Uint8Array.from(nodes, ({ label }) => slices.colours[label]),
    parent: Int32Array.from(nodes, ({ parent }) => parent),
    total: Float64Array.from(nodes, ({ totalPs }) => totalPs / PS_PER_US),
    event: Int32Array.from(nodes, ({ event }) => event),
  };
}
