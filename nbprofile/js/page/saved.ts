// What a saved page holds in place of a kernel, and where each event is in it.

import type { Block, Opening, Page, Place, Track } from "../types";

export interface Saved {
  opening: Opening;
  tracks: Track[];
  /** How many slices each row has. The columns below hold them, row after row, in time order. */
  sizes: Int32Array;
  id: Int32Array;
  count: Int32Array;
  start: Float64Array;
  duration: Float64Array;
  label: Int32Array;
  labels: string[];
  colours: Uint8Array;
  counters: Record<number, { time: Float64Array; value: Float64Array }>;
  /** By ascending id. */
  events: {
    id: Int32Array;
    name: Int32Array;
    names: string[];
    category: Int32Array;
    categories: string[];
    self: Float64Array;
    parent: Int32Array;
    args: { key: string; rows: Int32Array; code: Int32Array; texts: string[] }[];
  };
  links: { kind: string; source: Int32Array; target: Int32Array }[];
  panels: Record<string, Block[]>;
  tables: Record<string, Page>;
  columns: Record<string, string[]>;
  replies: [request: object, result: unknown][];
}

/** The first position from `low` whose value is at least `value`. */
export function lowerBound(
  values: ArrayLike<number>,
  value: number,
  low = 0,
  high = values.length,
) {
  let [first, stop] = [low, high];
  while (first < stop) {
    const middle = (first + stop) >> 1;
    if (values[middle] < value) first = middle + 1;
    else stop = middle;
  }
  return first;
}

export class Store {
  readonly saved: Saved;
  /** For each track, where each of its rows begins, and where the last one ends. */
  readonly bounds: number[][] = [];
  /** For each entry of `saved.events`: its slice, track and row. */
  readonly slice: Int32Array;
  readonly track: Int32Array;
  readonly #row: Int32Array;

  constructor(saved: Saved) {
    this.saved = saved;
    const column = () => new Int32Array(saved.events.id.length);
    [this.slice, this.track, this.#row] = [column(), column(), column()];
    let [line, at] = [0, 0];
    saved.tracks.forEach(({ kind, rows }, track) => {
      const bounds = [at];
      for (let row = 0; row < rows && kind !== "counter"; row++) {
        const stop = at + saved.sizes[line++];
        for (; at < stop && kind !== "summary"; at++) {
          const entry = this.entry(saved.id[at]);
          [this.slice[entry], this.track[entry], this.#row[entry]] = [at, track, row];
        }
        at = stop;
        bounds.push(at);
      }
      this.bounds.push(bounds);
    });
  }

  /** Where an event stands in `saved.events`, or -1 if the page had no room for it. */
  entry(event: number): number {
    const at = lowerBound(this.saved.events.id, event);
    return this.saved.events.id[at] === event ? at : -1;
  }

  place(entry: number): Place & { name: string } {
    const { saved } = this;
    const slice = this.slice[entry];
    return {
      event: saved.events.id[entry],
      track: this.track[entry],
      row: this.#row[entry],
      start: saved.start[slice],
      duration: saved.duration[slice],
      name: saved.labels[saved.label[slice]],
    };
  }
}
