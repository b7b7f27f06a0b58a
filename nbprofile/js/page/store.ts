// Where each event is in a saved page's data.

import type { Place, Saved } from "../protocol";

export const PS_PER_US = 1e6;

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

/** An entry is a position in `saved.events`, and a slice is one in `saved.slices`. */
export class Store {
  readonly saved: Saved;
  /** For each track, where each of its rows begins, and where the last one ends. */
  readonly bounds: number[][] = [];
  /** For each entry: its slice, track and row. */
  readonly slice: Int32Array;
  readonly track: Int32Array;
  readonly #row: Int32Array;

  constructor(saved: Saved) {
    this.saved = saved;
    const column = () => new Int32Array(saved.events.id.length);
    [this.slice, this.track, this.#row] = [column(), column(), column()];
    let [line, at] = [0, 0];
    saved.tracks.forEach(({ kind, rowCount }, track) => {
      const bounds = [at];
      for (let row = 0; row < rowCount && kind !== "counter"; row++) {
        const stop = at + saved.slices.sizes[line++];
        for (; at < stop && kind !== "summary"; at++) {
          const entry = this.entry(saved.slices.id[at]);
          [this.slice[entry], this.track[entry], this.#row[entry]] = [at, track, row];
        }
        at = stop;
        bounds.push(at);
      }
      this.bounds.push(bounds);
    });
  }

  /** An event's entry, or -1 if the page had no room for it. */
  entry(event: number): number {
    const at = lowerBound(this.saved.events.id, event);
    return this.saved.events.id[at] === event ? at : -1;
  }

  startPs(entry: number): number {
    return this.saved.slices.startPs[this.slice[entry]];
  }

  place(entry: number): Place {
    const { slices, events } = this.saved;
    const slice = this.slice[entry];
    return {
      event: events.id[entry],
      name: slices.labels[slices.label[slice]],
      track: this.track[entry],
      row: this.#row[entry],
      start: slices.startPs[slice] / PS_PER_US,
      duration: slices.durationPs[slice] / PS_PER_US,
    };
  }
}
