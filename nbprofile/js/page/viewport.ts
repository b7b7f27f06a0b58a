// Tiles from a saved page's slices, by the kernel's rule: the longest of each bucket, with a count.

import type { CounterReadings, SavedCounter, SavedSlices, Tile } from "../protocol";
import type { Fields } from "../transport";
import { lowerBound, PS_PER_US, type Store } from "./store";

/** Whole buckets, in picoseconds. */
interface Grid {
  from: number;
  to: number;
  bucket: number;
}

/** `lit`, if given, says which slices to take. */
export function viewport(store: Store, wanted: Fields<"viewport">, lit?: Uint8Array): Tile {
  const { slices } = store.saved;
  const bucket = 2 ** Math.max(0, Math.round(Math.log2(wanted.pixel * PS_PER_US)));
  const [from, last] = [wanted.from, wanted.to].map(
    (time) => Math.floor(Math.round(time * PS_PER_US) / bucket) * bucket,
  );
  const grid = { from, to: last + bucket, bucket };
  const [picked, counts, tracks, rows, sizes]: number[][] = [[], [], [], [], []];
  const counters: CounterReadings[] = [];
  wanted.tracks.forEach((track, i) => {
    const counter = store.saved.counters.find((each) => each.track === track);
    if (counter) {
      counters.push({ track, range: counter.range, readings: readings(counter, grid) });
      return;
    }
    const [first, stop] = store.bounds[track].slice(wanted.rows[i]);
    const found = longest(slices, first, stop, grid, lit);
    picked.push(...found.picked);
    counts.push(...found.counts);
    tracks.push(track);
    rows.push(wanted.rows[i]);
    sizes.push(found.picked.length);
  });
  const buckets = (grid.to - from) / bucket;
  const x = (time: number) => Math.max(-64, Math.min((time - from) / bucket, buckets + 64));
  const labels = [...new Set(picked.map((slice) => slices.label[slice]))].slice(0, 0xffff);
  const places = new Map(labels.map((label, i) => [label, i]));
  const { startPs, durationPs } = slices;
  return {
    from: from / PS_PER_US,
    to: grid.to / PS_PER_US,
    bucket: bucket / PS_PER_US,
    tracks: Int32Array.from(tracks),
    rows: Int32Array.from(rows),
    sizes: Int32Array.from(sizes),
    left: Float32Array.from(picked, (slice) => x(startPs[slice])),
    right: Float32Array.from(picked, (slice) => x(startPs[slice] + durationPs[slice])),
    duration: Float32Array.from(picked, (slice) => durationPs[slice] / PS_PER_US),
    id: Int32Array.from(picked, (slice) => slices.id[slice]),
    count: Int32Array.from(counts),
    colour: Uint8Array.from(picked, (slice) => slices.colours[slices.label[slice]]),
    name: Uint16Array.from(picked, (slice) => places.get(slices.label[slice]) ?? 0xffff),
    names: labels.map((label) => slices.labels[label]),
    counters,
  };
}

/** For each bucket of one row, the longest slice and how many it stands for. */
function longest(slices: SavedSlices, first: number, stop: number, grid: Grid, lit?: Uint8Array) {
  const { startPs, durationPs } = slices;
  const [picked, counts]: number[][] = [[], []];
  let current = Number.NaN;
  let slice = lowerBound(startPs, grid.from, first, stop);
  // The slice that reaches in from the left can be followed by instants at its own start.
  if (slice > first) slice = lowerBound(startPs, startPs[slice - 1], first, stop);
  for (; slice < stop && startPs[slice] < grid.to; slice++) {
    const isOver = startPs[slice] < grid.from && startPs[slice] + durationPs[slice] <= grid.from;
    if (isOver || (lit && !lit[slice])) continue;
    const own = Math.floor((startPs[slice] - grid.from) / grid.bucket);
    // What a kept slice stands for need not be marked as it is.
    const count = lit ? 1 : slices.count[slice];
    const last = picked.length - 1;
    if (own !== current) {
      picked.push(slice);
      counts.push(count);
    } else {
      if (durationPs[slice] > durationPs[picked[last]]) picked[last] = slice;
      counts[last] += count;
    }
    current = own;
  }
  return { picked, counts };
}

function readings({ timePs, value }: SavedCounter, { from, to, bucket }: Grid): Float32Array {
  const found: number[] = [];
  for (let i = Math.max(0, lowerBound(timePs, from) - 1); timePs[i] < to; i++) {
    const x = Math.max(-1, (timePs[i] - from) / bucket);
    const last = found.length - 4;
    if (last < 0 || Math.floor(found[last]) !== Math.floor(x)) {
      found.push(x, value[i], value[i], value[i]);
    } else {
      found[last + 1] = Math.min(found[last + 1], value[i]);
      found[last + 2] = Math.max(found[last + 2], value[i]);
      found[last + 3] = value[i];
    }
  }
  return Float32Array.from(found);
}
