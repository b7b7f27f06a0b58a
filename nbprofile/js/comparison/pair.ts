// A step of each side, one above the other, starting together and zooming together.

import type { Context } from "../context";
import { clamp, h } from "../dom";
import { duration } from "../format";
import { distinguish } from "../names";
import type { Mark, RowMark, ShownStep, Side } from "../protocol";
import type { Selection } from "../timeline/scene";
import { Timeline } from "../timeline/timeline";
import { latestOnly, type Transport } from "../transport";

/** Its requests are about this side, unless they name one. */
export function ofSide(transport: Transport, side: number): Transport {
  return {
    hasKernel: true,
    ask: (op, fields) => transport.ask(op, { side, ...fields }),
    waited: () => transport.waited(),
  };
}

export class Pair {
  readonly element: HTMLElement;
  readonly #context: Context;
  readonly #latest = latestOnly();
  readonly #sides: Side[];
  readonly #timelines: Timeline[];
  readonly #titles: HTMLElement[];
  readonly #shades: (() => void)[];
  /** The typical ones, unless what is marked lies in others. */
  #steps: ShownStep[];
  #following = false;

  constructor(context: Context, sides: Side[], wheelScrolls: () => boolean) {
    [this.#context, this.#sides] = [context, sides];
    this.#steps = sides.map(({ step }) => step);
    this.#titles = sides.map(() => h("span"));
    const chosen = sides.map(() => h("span", { class: "chosen" }));
    this.#timelines = sides.map(({ timeline }, side) => {
      const transport = ofSide(context.transport, side);
      const selected = (selection?: Selection) => {
        chosen[side].textContent = described(selection);
      };
      return new Timeline({ ...context, transport }, timeline, {
        wheelScrolls,
        selected,
        moved: () => {},
      });
    });
    const names = distinguish(
      sides.map(({ name }) => name),
      28,
    );
    const halves = sides.map((side, i) =>
      h(
        "section",
        { class: "half", "aria-label": side.label },
        h(
          "p",
          {},
          h("b", { class: `side-${i}` }, side.label),
          h("span", { class: "run", title: side.name }, names[i]),
          this.#titles[i],
          chosen[i],
        ),
        this.#timelines[i].element,
      ),
    );
    this.element = h("div", { class: "pair" }, ...halves);
    this.#shades = this.#timelines.map(({ view, element }, side) => {
      const shades = [h("div", { class: "shade" }), h("div", { class: "shade" })];
      element.querySelector(".stage")?.append(...shades);
      const shade = () => {
        const { start, duration } = this.#steps[side];
        const across = (time: number) => clamp((time - view.from) / view.length, 0, 1) * 100;
        shades[0].style.right = `${100 - across(start)}%`;
        shades[1].style.left = `${across(start + duration)}%`;
      };
      view.onChange(shade);
      view.onChange(() => this.#follow(side));
      return shade;
    });
    this.#show([]);
  }

  #show(steps: (ShownStep | undefined)[]): void {
    this.#steps = this.#sides.map(({ step }, side) => steps[side] ?? step);
    this.#steps.forEach((step, side) => {
      const kind = step.number === this.#sides[side].step.number ? "Typical step" : "Step";
      const name = step.number === null ? "The whole recording" : `${kind} (number ${step.number})`;
      this.#titles[side].textContent = `${name}, ${duration(step.duration)}`;
    });
    this.fit();
    for (const shade of this.#shades) shade();
  }

  /** Shows both steps whole. */
  fit(): void {
    const longest = Math.max(...this.#steps.map(({ duration }) => duration));
    const { start } = this.#steps[0];
    const before = Math.min(longest * 0.02, ...this.#steps.map(({ start }) => start));
    this.#timelines[0].view.show([start - before, start + longest * 1.02]);
    this.#follow(0);
  }

  setMark(mark: Mark | undefined): void {
    for (const timeline of this.#timelines) timeline.setMark(mark);
    if (mark?.by === "row") this.#reveal(mark).catch(this.#context.report);
    else if (this.#steps.some(({ start }, i) => start !== this.#sides[i].step.start))
      this.#show([]);
  }

  /** Takes each side to a step that has the marked events, and to the track of the longest. */
  async #reveal({ table, row }: RowMark): Promise<void> {
    const ask = (_: unknown, side: number) =>
      this.#context.transport.ask("locate", { table, row, side });
    const found = await this.#latest(Promise.all(this.#sides.map(ask)));
    for (const [side, each] of found.entries()) {
      if (each) await this.#timelines[side].place(each.place, "row");
      this.#timelines[side].select(each?.place);
    }
    this.#show(found.map((each) => each?.step));
  }

  deselect(): void {
    for (const timeline of this.#timelines) timeline.select(undefined);
  }

  redraw(): void {
    for (const timeline of this.#timelines) timeline.redraw();
  }

  /** Returns whether the key meant something. */
  key(event: KeyboardEvent): boolean {
    const focused = this.#timelines.find(({ element }) => element.contains(event.target as Node));
    return (focused ?? this.#timelines[0]).key(event);
  }

  #follow(leader: number): void {
    if (this.#following) return;
    this.#following = true;
    const { from, to } = this.#timelines[leader].view;
    const shift = this.#steps[1 - leader].start - this.#steps[leader].start;
    this.#timelines[1 - leader].view.show([from + shift, to + shift]);
    this.#following = false;
  }
}

function described(selection: Selection | undefined): string {
  if (!selection) return "";
  if ("tracks" in selection) return `${duration(selection.span[1] - selection.span[0])} selected`;
  return `${duration(selection.duration)}: ${selection.name}`;
}
