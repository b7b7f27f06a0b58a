import { clamp } from "../dom";
import type { Point } from "../timeline/gestures";

const MARGIN = 14;
/** Below this the labels cannot be read. */
const LEGIBLE = 0.8;

export function middle(box: DOMRect): Point {
  return { x: box.x + box.width / 2, y: box.y + box.height / 2 };
}

/** Which part of a picture is in view. Boxes are in the picture's units, points in pixels. */
export class Camera {
  readonly #frame: HTMLElement;
  readonly #content: SVGGElement;
  #x = 0;
  #y = 0;
  #scale = 1;

  constructor(frame: HTMLElement, content: SVGGElement) {
    [this.#frame, this.#content] = [frame, content];
  }

  get #centre(): Point {
    return { x: this.#frame.clientWidth / 2, y: this.#frame.clientHeight / 2 };
  }

  pan(x: number, y: number): void {
    this.#x += x;
    this.#y += y;
    const transform = `translate(${this.#x} ${this.#y}) scale(${this.#scale})`;
    this.#content.setAttribute("transform", transform);
  }

  zoom(factor: number, at = this.#centre): void {
    const change = clamp(this.#scale * factor, 0.02, 4) / this.#scale;
    this.#scale *= change;
    this.pan((at.x - this.#x) * (1 - change), (at.y - this.#y) * (1 - change));
  }

  place(box: DOMRect): Point {
    const { x, y } = middle(box);
    return { x: this.#x + x * this.#scale, y: this.#y + y * this.#scale };
  }

  /** Moves the middle of a box to a point. */
  put(box: DOMRect, at = this.#centre): void {
    const now = this.place(box);
    this.pan(at.x - now.x, at.y - now.y);
  }

  #fitting(box: DOMRect): number {
    const { x, y } = this.#centre;
    return Math.min((2 * (x - MARGIN)) / box.width, (2 * (y - MARGIN)) / box.height, 1.2);
  }

  fit(): void {
    const whole = this.#content.getBBox();
    this.#scale = Math.max(this.#fitting(whole), 0.02);
    this.put(whole);
  }

  /** Shows everything if it can be read at that size, and otherwise one box and what is near. */
  open(box?: DOMRect): void {
    this.fit();
    if (!box || this.#scale >= 0.85 * LEGIBLE) return;
    this.#scale = Math.max(this.#scale, clamp(this.#fitting(box), LEGIBLE, 0.9));
    this.put(box);
    this.#cover(this.#content.getBBox());
    this.reveal(box);
  }

  /** Pans as little as it takes to bring a box into view; of a tall one, the top, with its name. */
  reveal({ x, y, width, height }: DOMRect): void {
    const most = (this.#frame.clientHeight - 2 * MARGIN) / this.#scale;
    this.#nudge(new DOMRect(x, y, width, Math.min(height, most)), (room) => Math.max(room, 0));
  }

  /** Pans so that no room is wasted beyond the picture's edges. */
  #cover(whole: DOMRect): void {
    this.#nudge(whole, (room) => Math.max(-room, 0));
  }

  /** `slack` gives how far a box's middle may be from the centre, from the room around it. */
  #nudge(box: DOMRect, slack: (room: number) => number): void {
    const [at, centre] = [this.place(box), this.#centre];
    const shift = (now: number, half: number, size: number) => {
      const most = slack(half - MARGIN - (size * this.#scale) / 2);
      return clamp(now, half - most, half + most) - now;
    };
    this.pan(shift(at.x, centre.x, box.width), shift(at.y, centre.y, box.height));
  }
}
