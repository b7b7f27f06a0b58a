// Drawing the tracks.

import { clamp } from "../dom";
import { quantity } from "../format";
import { FONT, type Theme } from "../theme";
import type { Link, Place, Span } from "../types";
import { ROW } from "./layout";
import { ticks } from "./ruler";
import { PADDING, type Placed, type Scene } from "./scene";
import { firstFrom, type RowRef, type Strip, type Tiles } from "./tiles";

type Canvas = CanvasRenderingContext2D;
type Label = [text: string, x: number, y: number, room: number];

const MIN_LABEL_WIDTH = 22;
const DIMMED = 0.22;

export class Painter {
  readonly #scene: Scene;
  readonly #widths = new Map<string, number>();

  constructor(scene: Scene) {
    this.#scene = scene;
  }

  paint(canvas: Canvas, theme: Theme): void {
    const scene = this.#scene;
    canvas.font = `11px ${FONT}`;
    canvas.textBaseline = "middle";
    this.#lines(canvas, theme, scene.scrolling(), scene.pinnedHeight, scene.height);
    if (scene.pinnedHeight) {
      this.#lines(canvas, theme, scene.pinned(), 0, scene.pinnedHeight);
      canvas.fillStyle = theme.muted;
      canvas.fillRect(0, scene.pinnedHeight - 1, scene.view.width, 1);
    }
    const { selection, links, measure } = scene;
    if (selection && "event" in selection) {
      for (const link of links) this.#arrow(canvas, theme, selection, link);
    }
    if (measure) this.#shade(canvas, theme.warn, measure, 0, scene.height);
  }

  #lines(canvas: Canvas, theme: Theme, placed: Placed[], top: number, bottom: number): void {
    const scene = this.#scene;
    const { view, marks, selection, hovered } = scene;
    canvas.save();
    canvas.beginPath();
    canvas.rect(0, top, view.width, bottom - top);
    canvas.clip();
    canvas.fillStyle = theme.band;
    for (const time of ticks(view).times) canvas.fillRect(Math.round(view.x(time)), top, 1, bottom);
    for (const [line, y] of placed) {
      canvas.fillStyle = theme.band;
      if (line.track === undefined) canvas.fillRect(0, y, view.width, line.height);
      canvas.fillStyle = theme.line;
      canvas.fillRect(0, y + line.height - 1, view.width, 1);
    }
    const rows = scene.rows(placed);
    canvas.globalAlpha = marks ? DIMMED : 1;
    this.#slices(canvas, theme, scene.tiles, rows, marks ? 0.45 : 1);
    canvas.globalAlpha = 1;
    if (marks) this.#slices(canvas, theme, marks, rows, 1);
    for (const [line, y] of placed) {
      if (line.track === undefined) continue;
      if (scene.layout.tracks[line.track].kind === "counter") {
        this.#counter(canvas, theme, line.track, y + PADDING, line.height - PADDING - 1);
      }
      if (selection && "tracks" in selection && selection.tracks.includes(line.track)) {
        this.#shade(canvas, theme.accent, selection.span, y, line.height);
      }
      if (hovered?.track === line.track) this.#outline(canvas, hovered, theme.muted, 1);
      if (selection && "event" in selection && selection.track === line.track) {
        this.#outline(canvas, selection, theme.text, 2);
      }
    }
    canvas.restore();
  }

  #slices(
    canvas: Canvas,
    theme: Theme,
    tiles: Tiles,
    rows: [RowRef, number][],
    textAlpha: number,
  ): void {
    // Changing the fill is what costs, so gather each colour's boxes first.
    const boxes: number[][] = theme.slices.map(() => []);
    const labels: Label[] = [];
    for (const [ref, y] of rows) {
      for (const [strip, span] of tiles.cover(ref)) this.#gather(strip, span, y, boxes, labels);
    }
    const isMarks = tiles === this.#scene.marks;
    boxes.forEach((own, colour) => {
      canvas.fillStyle = theme.slices[colour];
      for (let i = 0; i < own.length; i += 3)
        canvas.fillRect(own[i], own[i + 1], own[i + 2], ROW - 1);
      canvas.fillStyle = theme.accent;
      for (let i = 0; isMarks && i < own.length; i += 3) {
        canvas.fillRect(own[i], own[i + 1] + ROW - 3, own[i + 2], 2);
      }
    });
    canvas.globalAlpha = textAlpha;
    canvas.fillStyle = theme.text;
    for (const [text, x, y, room] of labels)
      canvas.fillText(this.#fitted(canvas, text, room), x, y);
  }

  #gather(strip: Strip, [from, to]: Span, y: number, boxes: number[][], labels: Label[]): void {
    const { view } = this.#scene;
    const { tile } = strip;
    const [origin, scale] = [view.x(tile.from), tile.bucket / view.pixel];
    const [leftmost, rightmost] = [view.x(from), view.x(to)];
    const ratio = devicePixelRatio || 1;
    let reached = Number.NEGATIVE_INFINITY;
    for (let i = firstFrom(strip, from); i < strip.stop; i++) {
      // A slice that stands for several fills its bucket.
      const several = tile.count[i] > 1 && scale > 1;
      const begins = origin + (several ? Math.floor(tile.left[i]) : tile.left[i]) * scale;
      if (begins > rightmost) break;
      const ends = Math.max(origin + tile.right[i] * scale, begins + (several ? scale : 1));
      if (ends < leftmost || ends < reached + 0.5) continue;
      const left = Math.round(Math.max(begins, leftmost) * ratio) / ratio;
      const right = Math.round(Math.min(ends, rightmost) * ratio) / ratio;
      const gap = right - left > 3 && ends <= rightmost ? 1 : 0;
      const own = boxes[tile.colour[i]];
      const last = own.length - 3;
      if (last >= 0 && own[last + 1] === y && own[last] + own[last + 2] >= left) {
        own[last + 2] = right - gap - own[last];
      } else own.push(left, y, right - gap - left);
      reached = ends;
      const name = tile.names[tile.name[i]];
      if (
        name &&
        right - left > MIN_LABEL_WIDTH &&
        (!several || tile.right[i] - tile.left[i] > 1)
      ) {
        labels.push([name, left + 4, y + ROW / 2, right - left - 7]);
      }
    }
  }

  #fitted(canvas: Canvas, text: string, room: number): string {
    let used = 0;
    let cut = 0;
    for (let i = 0; i < text.length; i++) {
      let width = this.#widths.get(text[i]);
      if (width === undefined) {
        width = canvas.measureText(text[i]).width;
        this.#widths.set(text[i], width);
      }
      used += width;
      if (used <= room - 8) cut = i + 1;
      if (used > room) return cut > 2 ? `${text.slice(0, cut)}…` : "";
    }
    return text;
  }

  #counter(canvas: Canvas, theme: Theme, track: number, top: number, height: number): void {
    const { view, tiles, layout } = this.#scene;
    let highest: number | undefined;
    canvas.fillStyle = theme.accent;
    canvas.globalAlpha = 0.4;
    for (const [{ tile, counter }, [from, to]] of tiles.cover([track, 0])) {
      if (!counter) continue;
      const { readings, range } = counter;
      highest = range[1];
      const y = (value: number) => top + (height * (range[1] - value)) / (range[1] - range[0] || 1);
      const x = (bucket: number) => view.x(clamp(tile.from + bucket * tile.bucket, from, to));
      canvas.beginPath();
      canvas.moveTo(x(readings[0]), y(0));
      for (let i = 0; i < readings.length; i += 4) {
        const next = readings[i + 4] ?? Number.POSITIVE_INFINITY;
        const settled = x(Math.min(readings[i] + 1, next));
        canvas.lineTo(x(readings[i]), y(readings[i + 2]));
        canvas.lineTo(settled, y(readings[i + 2]));
        canvas.lineTo(settled, y(readings[i + 3]));
        canvas.lineTo(x(next), y(readings[i + 3]));
      }
      canvas.lineTo(view.x(to), y(0));
      canvas.fill();
    }
    canvas.globalAlpha = 1;
    canvas.fillStyle = theme.muted;
    const unit = layout.tracks[track].unit ?? "number";
    if (highest !== undefined) canvas.fillText(quantity(highest, unit), 4, top + 7);
  }

  #outline(canvas: Canvas, slice: Place, colour: string, thickness: number): void {
    const { view } = this.#scene;
    const y = this.#scene.y(slice.track, slice.row);
    if (y === undefined) return;
    const left = clamp(view.x(slice.start), -9, view.width + 9);
    const right = clamp(view.x(slice.start + slice.duration), -9, view.width + 9);
    canvas.strokeStyle = colour;
    canvas.lineWidth = thickness;
    canvas.strokeRect(left, y, Math.max(right - left - 1, 2), ROW - 1);
  }

  #shade(canvas: Canvas, colour: string, span: Span, y: number, height: number): void {
    const { view } = this.#scene;
    const [left, right] = span.map((time) => clamp(view.x(time), -2, view.width + 2));
    canvas.fillStyle = colour;
    canvas.fillRect(left, y, 1, height);
    canvas.fillRect(right, y, 1, height);
    canvas.globalAlpha = 0.14;
    canvas.fillRect(left, y, right - left, height);
    canvas.globalAlpha = 1;
  }

  #arrow(canvas: Canvas, theme: Theme, selected: Place, link: Link): void {
    const scene = this.#scene;
    const { view } = scene;
    const [source, target] = link.incoming ? [link, selected] : [selected, link];
    const [y0, y1] = [source, target].map((end) => scene.y(end.track, end.row));
    if (y0 === undefined || y1 === undefined) return;
    // From the source's end to the first moment of the target that could have seen it.
    const leaves = Math.min(source.start + source.duration, target.start + target.duration);
    const launched = source.start <= target.start ? Math.min(leaves, target.start) : leaves;
    const times = [Math.max(launched, source.start), Math.max(launched, target.start)];
    const [x0, x1] = times.map((time) => clamp(view.x(time), -1e4, 1e4));
    const [top, bottom, bend] = [y0 + ROW / 2, y1 + ROW / 2, clamp((x1 - x0) / 2, 24, 120)];
    canvas.strokeStyle = canvas.fillStyle = theme.text;
    canvas.lineWidth = 1.25;
    canvas.beginPath();
    canvas.moveTo(x0, top);
    canvas.bezierCurveTo(x0 + bend, top, x1 - bend, bottom, x1 - 5, bottom);
    canvas.stroke();
    canvas.fill(new Path2D(`M${x1} ${bottom}l-7 -3.5v7zM${x0 - 2} ${top - 2}h4v4h-4z`));
    this.#outline(canvas, link, theme.accent, 1.5);
  }
}
