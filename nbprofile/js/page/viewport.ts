// Tiles from a saved page's slices, by the kernel's rule: the longest of each bucket, with a count.

import type { Tile } from "../types";
import { lowerBound, type Store } from "./saved";

export interface Wanted {
  from: number;
  to: number;
  pixel: number;
  tracks: number[];
  rows: number[];
}

/** `lit`, if given, says which slices to take. */
export function viewport(store: Store, wanted: Wanted, lit?: Uint8Array): Tile {
  const { saved } = store;
  const bucket = 2 ** Math.round(Math.log2(wanted.pixel));
  const from = Math.floor(wanted.from / bucket) * bucket;
  const buckets = Math.ceil((wanted.to - from) / bucket);
  const to = from + buckets * bucket;
  const [picked, counts, tracks, rows, sizes]: number[][] = [[], [], [], [], []];
  const counters: Tile["counters"] = [];
  wanted.tracks.forEach((track, i) => {
    if (track in saved.counters) {
      counters.push({ track, ...readings(saved.counters[track], from, to, bucket) });
      return;
    }
    const [first, stop] = store.bounds[track].slice(wanted.rows[i]);
    const before = picked.length;
    let current = Number.NaN;
    let slice = Math.max(first, lowerBound(saved.start, from, first, stop) - 1);
    for (; slice < stop && saved.start[slice] < to; slice++) {
      if ((lit && !lit[slice]) || saved.start[slice] + saved.duration[slice] < from) continue;
      const own = Math.floor((saved.start[slice] - from) / bucket);
      const last = picked.length - 1;
      if (own !== current) {
        picked.push(slice);
        counts.push(saved.count[slice]);
      } else {
        if (saved.duration[slice] > saved.duration[picked[last]]) picked[last] = slice;
        counts[last] += saved.count[slice];
      }
      current = own;
    }
    tracks.push(track);
    rows.push(wanted.rows[i]);
    sizes.push(picked.length - before);
  });
  const x = (time: number) => Math.max(-64, Math.min((time - from) / bucket, buckets + 64));
  const labels = [...new Set(picked.map((slice) => saved.label[slice]))].slice(0, 0xffff);
  const places = new Map(labels.map((label, i) => [label, i]));
  return {
    from,
    to,
    bucket,
    tracks: Int32Array.from(tracks),
    rows: Int32Array.from(rows),
    sizes: Int32Array.from(sizes),
    left: Float32Array.from(picked, (slice) => x(saved.start[slice])),
    right: Float32Array.from(picked, (slice) => x(saved.start[slice] + saved.duration[slice])),
    duration: Float32Array.from(picked, (slice) => saved.duration[slice]),
    id: Int32Array.from(picked, (slice) => saved.id[slice]),
    count: Int32Array.from(counts),
    colour: Uint8Array.from(picked, (slice) => saved.colours[saved.label[slice]]),
    name: Uint16Array.from(picked, (slice) => places.get(saved.label[slice]) ?? 0xffff),
    names: labels.map((label) => saved.labels[label]),
    counters,
  };
}

function readings(
  { time, value }: Store["saved"]["counters"][number],
  from: number,
  to: number,
  bucket: number,
) {
  const found: number[] = [];
  for (let i = Math.max(0, lowerBound(time, from) - 1); time[i] < to; i++) {
    const x = Math.max(-1, (time[i] - from) / bucket);
    const last = found.length - 4;
    if (last < 0 || Math.floor(found[last]) !== Math.floor(x))
      found.push(x, value[i], value[i], value[i]);
    else
      found.splice(
        last + 1,
        3,
        Math.min(found[last + 1], value[i]),
        Math.max(found[last + 2], value[i]),
        value[i],
      );
  }
  const range: [number, number] = [Math.min(0, ...value), Math.max(0, ...value)];
  return { range, readings: Float32Array.from(found) };
}
