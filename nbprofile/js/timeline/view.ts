import { clamp } from "../dom";
import type { Span } from "../protocol";

/** The visible stretch of time, and the width it is drawn in. */
export class View {
  from = 0;
  to: number;
  width = 0;
  readonly #span: number;
  readonly #listeners: (() => void)[] = [];

  constructor(span: number) {
    // A run of one instant still needs an axis.
    this.#span = span || 1;
    this.to = this.#span;
  }

  get whole(): Span {
    return [0, this.#span];
  }

  get length(): number {
    return this.to - this.from;
  }

  /** Microseconds for each pixel. */
  get pixel(): number {
    return this.length / (this.width || 1);
  }

  x(time: number): number {
    return (time - this.from) / this.pixel;
  }

  time(x: number): number {
    return this.from + x * this.pixel;
  }

  onChange(listener: () => void): void {
    this.#listeners.push(listener);
  }

  show([from, to]: Span): void {
    if (from === this.from && to === this.to) return;
    [this.from, this.to] = [from, to];
    for (const listener of this.#listeners) listener();
  }

  /** As `show`, but kept within the run and within what a float can tell apart. */
  fit(from: number, wanted: number): void {
    const length = this.#allowed(wanted);
    const start = clamp(from, 0, this.#span - length);
    this.show([start, start + length]);
  }

  pan(pixels: number): void {
    this.fit(this.from + pixels * this.pixel, this.length);
  }

  zoom(factor: number, x = this.width / 2): void {
    const length = this.#allowed(this.length * factor);
    this.fit(this.time(x) - (x / (this.width || 1)) * length, length);
  }

  #allowed(length: number): number {
    return Math.min(Math.max(length, 0.01, this.#span * 1e-12), this.#span);
  }
}
