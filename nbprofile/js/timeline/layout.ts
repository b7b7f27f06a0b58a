// Which hosts, processes and tracks show, and at what height.

import type { Track } from "../types";

export const ROW = 17;
const GROUP = 21;
const COUNTER = 36;
const GAP = 5;
/** A deep track opens with this many rows. The kernel knows the same number. */
const ROWS_AT_FIRST = 10;

export interface Line {
  key: string;
  label: string;
  indent: number;
  top: number;
  height: number;
  open: boolean;
  /** Undefined for the heading of a host or a process. */
  track?: number;
  rows: number;
}

export class Layout {
  readonly tracks: Track[];
  readonly pinned = new Set<number>();
  readonly hidden = new Set<number>();
  filter = "";
  /** The pinned tracks, which stay at the top, and the lines that scroll beneath them. */
  fixed: Line[] = [];
  lines: Line[] = [];
  readonly #open = new Map<string, boolean>();
  readonly #depths = new Map<number, number>();

  constructor(tracks: Track[]) {
    this.tracks = tracks;
    this.update();
  }

  static height(lines: Line[]): number {
    const last = lines.at(-1);
    return last ? last.top + last.height : 0;
  }

  toggle(line: Line): void {
    this.#open.set(line.key, !line.open);
    if (line.track !== undefined) this.#depths.delete(line.track);
  }

  showRows(track: number, count: number): void {
    this.#open.set(`${track}`, true);
    this.#depths.set(track, Math.max(count, this.#depths.get(track) ?? ROWS_AT_FIRST));
  }

  /** Undoes whatever keeps a row out of sight. */
  expose(index: number, row: number): void {
    const track = this.tracks[index];
    this.hidden.delete(index);
    if (!this.#matches(track)) this.filter = "";
    for (const key of groupKeys(track)) this.#open.set(key, true);
    if (row > 0) this.showRows(index, row + 2);
  }

  update(): void {
    const manyHosts = this.tracks.some((track) => track.host !== this.tracks[0].host);
    const busy = new Set(this.tracks.flatMap((track) => (track.idle ? [] : groupKeys(track))));
    [this.fixed, this.lines] = [[], []];
    for (const index of this.pinned) this.#addTrack(this.fixed, index, 0);
    const headed = new Map<string, boolean>();
    this.tracks.forEach((track, index) => {
      if (this.pinned.has(index) || this.hidden.has(index) || !this.#matches(track)) return;
      const labels = [track.host, track.process];
      let indent = 0;
      for (const [level, key] of groupKeys(track).entries()) {
        if (level === 0 && !manyHosts) continue;
        if (!headed.has(key)) {
          const open = this.#open.get(key) ?? (busy.has(key) || this.filter !== "");
          const top = Layout.height(this.lines);
          this.lines.push({ key, label: labels[level], indent, top, height: GROUP, open, rows: 0 });
          headed.set(key, open);
        }
        if (!headed.get(key)) return;
        indent++;
      }
      this.#addTrack(this.lines, index, indent);
    });
  }

  #addTrack(lines: Line[], index: number, indent: number): void {
    const track = this.tracks[index];
    const key = `${index}`;
    const open = this.#open.get(key) ?? !track.idle;
    const most = this.#depths.get(index) ?? ROWS_AT_FIRST;
    const rows = open ? Math.min(track.rows, most) : 1;
    const height = track.kind === "counter" && open ? COUNTER : rows * ROW + GAP;
    const top = Layout.height(lines);
    lines.push({ key, label: track.name, indent, top, height, open, track: index, rows });
  }

  #matches({ host, process, name }: Track): boolean {
    return (
      !this.filter ||
      `${host}\n${process}\n${name}`.toLowerCase().includes(this.filter.toLowerCase())
    );
  }
}

function groupKeys({ host, process }: Track): string[] {
  return [`host\n${host}`, `process\n${host}\n${process}`];
}

/** The lines that reach into a range of heights. */
export function within(lines: Line[], top: number, bottom: number): Line[] {
  let [low, high] = [0, lines.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (lines[middle].top + lines[middle].height <= top) low = middle + 1;
    else high = middle;
  }
  while (high < lines.length && lines[high].top < bottom) high++;
  return lines.slice(low, high);
}
