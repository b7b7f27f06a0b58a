// What has been fetched for each row. The page draws from this while it waits for better.

import type { Context } from "../context";
import type { Mark, Span, Tile } from "../protocol";
import type { View } from "./view";

const KEPT_PER_ROW = 5;
const MAX_ROWS = 1500;
/** How far beyond the view to fetch, in view widths, so that small moves need no request. */
const MARGIN = 0.3;

/** One row's part of a tile. */
export interface Strip {
  tile: Tile;
  first: number;
  stop: number;
  /** The pixel size that was asked for, which the kernel may have had to exceed. */
  pixel: number;
  counter?: Tile["counters"][number];
}

export type RowRef = [track: number, row: number];

export class Tiles {
  /** Its mark has been cleared, so the kernel may no longer know the mark's table. */
  isDropped = false;
  readonly #strips = new Map<string, Strip[]>();
  readonly #context: Context;
  readonly #view: View;
  readonly #arrived: () => void;
  readonly #mark?: Mark;
  #busy = false;
  #tried = "";

  constructor(context: Context, view: View, arrived: () => void, mark?: Mark) {
    [this.#context, this.#view, this.#arrived, this.#mark] = [context, view, arrived, mark];
  }

  get busy(): boolean {
    return this.#busy;
  }

  add(tile: Tile, pixel: number): void {
    let first = 0;
    tile.sizes.forEach((size, i) => {
      this.#keep(`${tile.tracks[i]}:${tile.rows[i]}`, { tile, first, stop: first + size, pixel });
      first += size;
    });
    for (const counter of tile.counters) {
      this.#keep(`${counter.track}:0`, { tile, first: 0, stop: 0, pixel, counter });
    }
    for (const key of [...this.#strips.keys()].slice(0, -MAX_ROWS)) this.#strips.delete(key);
  }

  #keep(key: string, strip: Strip): void {
    const strips = [strip, ...(this.#strips.get(key) ?? [])];
    // The widest one stays, so that zooming out always has something to show.
    const reach = ({ tile }: Strip) =>
      Math.min(tile.to, this.#view.whole[1]) - Math.max(tile.from, 0);
    const widest = strips.reduce((a, b) => (reach(b) > reach(a) ? b : a));
    this.#strips.delete(key);
    this.#strips.set(
      key,
      strips.filter((each, i) => i < KEPT_PER_ROW || each === widest),
    );
  }

  /** The best strip for each part of the view. */
  cover([track, row]: RowRef): [Strip, Span][] {
    const { from, to, pixel } = this.#view;
    const unfitness = ({ tile }: Strip) => {
      const octaves = Math.log2(tile.bucket / pixel);
      return octaves > 0.5 ? octaves : Math.abs(octaves) / 100;
    };
    const strips = [...(this.#strips.get(`${track}:${row}`) ?? [])];
    const parts: [Strip, Span][] = [];
    let gaps: Span[] = [[from, to]];
    for (const strip of strips.sort((a, b) => unfitness(a) - unfitness(b))) {
      gaps = gaps.flatMap(([start, end]): Span[] => {
        const [left, right] = [Math.max(start, strip.tile.from), Math.min(end, strip.tile.to)];
        if (left >= right) return [[start, end]];
        parts.push([strip, [left, right]]);
        return [
          [start, left],
          [right, end],
        ];
      });
    }
    return parts;
  }

  /** Fetches `nearby` if any of `visible` lacks detail. One request is out at a time. */
  ensure(visible: RowRef[], nearby: RowRef[]): void {
    const { from, to, pixel, length } = this.#view;
    const suffices = (strip: Strip) =>
      strip.tile.from <= from && strip.tile.to >= to && strip.pixel < pixel * 1.42;
    const has = ([track, row]: RowRef) => this.#strips.get(`${track}:${row}`)?.some(suffices);
    if (this.#busy || visible.every(has)) return;
    const attempt = `${from} ${to} ${pixel} ${visible.join(" ")}`;
    if (attempt === this.#tried) return;
    this.#busy = true;
    const wanted = nearby.filter((row) => !has(row)).slice(0, 600);
    const fields = {
      from: from - length * MARGIN,
      to: to + length * MARGIN,
      pixel,
      tracks: wanted.map(([track]) => track),
      rows: wanted.map(([, row]) => row),
      mark: this.#mark,
    };
    this.#context.transport
      .ask("viewport", fields)
      .then(
        (tile) => this.add(tile, pixel),
        (error) => this.isDropped || this.#context.report(error),
      )
      .finally(() => {
        // Whatever came of it, asking the same again would give the same.
        this.#tried = attempt;
        this.#busy = false;
        this.#arrived();
      });
  }
}

/** A slice's time. One that reaches out of its tile is cut there. */
export function extent({ tile }: Strip, i: number): Span {
  return [tile.from + tile.left[i] * tile.bucket, tile.from + tile.right[i] * tile.bucket];
}

/** The first slice of a strip that may reach `time` or lie after it. */
export function firstFrom({ tile, first, stop }: Strip, time: number): number {
  const bucket = (time - tile.from) / tile.bucket;
  let [low, high] = [first, stop];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (tile.left[middle] < bucket) low = middle + 1;
    else high = middle;
  }
  return Math.max(first, low - 1);
}
