// Drawing slices. Each row is written as one line of pixels and then stretched to its height,
// which takes a few calls to the canvas where a rectangle each would take tens of thousands.

import { h } from "../dom";
import type { Span } from "../protocol";
import type { Theme } from "../theme";
import { ROW } from "./layout";
import { firstFrom, type RowRef, type Strip, type Tiles } from "./tiles";
import type { View } from "./view";

type Canvas = CanvasRenderingContext2D;
type Label = [text: string, x: number, room: number];

const MIN_LABEL_WIDTH = 26;
const ELLIPSIS_WIDTH = 8;

export class SlicePainter {
  readonly #view: View;
  readonly #sheet = h("canvas").getContext("2d") as Canvas;
  readonly #widths = new Map<string, number>();
  #image?: ImageData;
  #palette?: { theme: Theme; pixels: Uint32Array };

  constructor(view: View) {
    this.#view = view;
  }

  paint(
    canvas: Canvas,
    theme: Theme,
    tiles: Tiles,
    rows: [RowRef, number][],
    look: "plain" | "dimmed" | "marked",
  ): void {
    const sheet = this.#sheet;
    const ratio = devicePixelRatio || 1;
    const width = Math.round(this.#view.width * ratio);
    const colours = this.#colours(theme);
    if (this.#image?.width !== width || this.#image.height < rows.length) {
      this.#image = new ImageData(width, rows.length + 16);
      [sheet.canvas.width, sheet.canvas.height] = [width, this.#image.height];
    }
    const pixels = new Uint32Array(this.#image.data.buffer).fill(0);
    const labels = rows.map(([ref], i) => {
      const line = pixels.subarray(i * width, (i + 1) * width);
      return tiles.cover(ref).flatMap(([strip, span]) => this.#write(line, colours, strip, span));
    });
    sheet.putImageData(this.#image, 0, 0);
    const stretch = (top: number, height: number) => {
      rows.forEach(([, y], i) => {
        canvas.drawImage(sheet.canvas, 0, i, width, 1, 0, y + top, width / ratio, height);
      });
    };
    canvas.imageSmoothingEnabled = false;
    canvas.globalAlpha = look === "dimmed" ? 0.22 : 1;
    stretch(0, ROW - 1);
    if (look === "marked") {
      // The same shapes again in one colour, as an underline.
      sheet.globalCompositeOperation = "source-in";
      sheet.fillStyle = theme.accent;
      sheet.fillRect(0, 0, width, rows.length);
      stretch(ROW - 3, 2);
    }
    canvas.globalAlpha = look === "dimmed" ? 0.45 : 1;
    canvas.fillStyle = theme.text;
    rows.forEach(([, y], i) => {
      for (const [text, x, room] of labels[i]) {
        const fitted = this.#fitted(canvas, text, room);
        if (fitted) canvas.fillText(fitted, x, y + ROW / 2);
      }
    });
    canvas.globalAlpha = 1;
  }

  #colours(theme: Theme): Uint32Array {
    if (this.#palette?.theme !== theme) {
      // A canvas gives any colour back as #rrggbb.
      const bytes = theme.slices.flatMap((colour) => {
        this.#sheet.fillStyle = colour;
        const value = Number.parseInt(`${this.#sheet.fillStyle}`.slice(1), 16);
        return [value >> 16, (value >> 8) & 255, value & 255, 255];
      });
      this.#palette = { theme, pixels: new Uint32Array(Uint8Array.from(bytes).buffer) };
    }
    return this.#palette.pixels;
  }

  /** Writes the part of a strip that lies in a span. Returns the labels that have room. */
  #write(line: Uint32Array, colours: Uint32Array, strip: Strip, [from, to]: Span): Label[] {
    const view = this.#view;
    const { left: lefts, right: rights, count, colour, name, names } = strip.tile;
    const ratio = line.length / view.width;
    const origin = view.x(strip.tile.from) * ratio;
    const scale = (strip.tile.bucket / view.pixel) * ratio;
    const [leftmost, rightmost] = [from, to].map((time) => Math.round(view.x(time) * ratio));
    const thinnest = Math.max(1, Math.round(ratio));
    const labels: Label[] = [];
    for (let i = firstFrom(strip, from); i < strip.stop; i++) {
      // A slice that stands for several fills its bucket. The last of them may reach into the
      // next bucket, so it also joins a slice that starts there.
      const several = count[i] > 1;
      const first = several ? Math.floor(lefts[i]) : lefts[i];
      const begins = Math.round(origin + first * scale);
      if (begins > rightmost) break;
      const reach = i + 1 < strip.stop && lefts[i + 1] < first + 2 ? lefts[i + 1] : first + 1;
      const last = several ? Math.max(rights[i], reach) : rights[i];
      const ends = Math.max(Math.round(origin + last * scale), begins + thinnest);
      // An instant at the very end of the run still gets its pixel.
      const left = Math.max(Math.min(begins, line.length - thinnest), leftmost);
      const isOwnWidth = last === rights[i];
      const gap = isOwnWidth && ends - begins > 3 * ratio && ends <= rightmost ? thinnest : 0;
      const right = Math.min(ends - gap, rightmost);
      for (let x = left; x < right; x++) line[x] = colours[colour[i]];
      if (isOwnWidth && right - left > MIN_LABEL_WIDTH * ratio && names[name[i]]) {
        labels.push([names[name[i]], left / ratio + 4, (right - left) / ratio - 6]);
      }
    }
    return labels;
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
      if (used <= room - ELLIPSIS_WIDTH) cut = i + 1;
      if (used > room) return cut > 2 ? `${text.slice(0, cut)}…` : "";
    }
    return text;
  }
}
