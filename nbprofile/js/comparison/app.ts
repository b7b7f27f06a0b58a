// A comparison on show: the verdict, the step times, what changed, and a step of each side.

import { button, clipped, h, iconButton, replace } from "../dom";
import type { ComparisonOpening, Mark } from "../protocol";
import type { Shell } from "../shell";
import styles from "../styles/comparison.css";
import { Tabs } from "../tabs";
import { changes } from "./changes";
import { ofSide, Pair } from "./pair";
import { spread } from "./spread";

export class ComparisonApp {
  readonly #life = new AbortController();
  readonly #shell: Shell;
  readonly #pair: Pair;
  readonly #markChip = h("span");

  /** `back` leads to the run from whose view it was opened. */
  constructor(shell: Shell, opening: ComparisonOpening, back?: () => void) {
    this.#shell = shell;
    const { summary, sides, tables, ratio } = opening;
    const context = shell.context(this.#life.signal, sides.map(({ name }) => name).join(" vs "), {
      go: (to, mark, label) => (mark ? this.#mark(mark, label) : to && this.#pair.fit()),
      light: (mark, label) => this.#mark(mark, label),
    });
    context.transport = ofSide(context.transport, 0);
    this.#pair = new Pair(context, sides, () => shell.isFull);
    const tabs = new Tabs("Changes in a step", (key) => changes(context, tables[Number(key)]));
    tabs.offer(tables.map(({ title }, i) => [`${i}`, title]));
    const tools = h(
      "div",
      { class: "tools" },
      this.#markChip,
      iconButton("fit", "Show both steps whole (0)", () => this.#pair.fit()),
      iconButton("full", "Full screen (X)", () => shell.toggleFullScreen()),
    );
    const figure = h("div", { class: "figures" }, h("div", {}, h("b", {}, ratio[0]), ratio[1]));
    figure.title = "New over base step time, and its interval";
    shell.root.classList.add("comparison");
    replace(shell.banner);
    shell.fill(
      h("style", {}, styles),
      h(
        "header",
        {},
        back && button("Back to this run", back, { class: "back" }),
        h("p", { class: `verdict ${opening.tone}`, title: summary }, lead(summary)),
      ),
      ...(ratio[0] ? [h("div", { class: "spread" }, figure, spread(context, sides))] : []),
      h("p", { class: "notes muted" }, opening.notes.join(" ")),
      h("div", { class: "bar" }, tabs.list, tools),
      shell.banner,
      tabs.body,
      this.#pair.element,
    );
    tabs.show(`${tables.findIndex(({ key }) => key === opening.tab)}`);
    shell.onTheme = () => this.#pair.redraw();
    shell.root.addEventListener("keydown", (event) => this.#key(event), { signal: context.signal });
  }

  dispose(): void {
    this.#life.abort();
    this.#shell.root.classList.remove("comparison");
  }

  #mark(mark: Mark | undefined, label = ""): void {
    this.#pair.setMark(mark);
    const attributes = { class: "chip", title: "Clear the highlight (Esc)" };
    const clear = () => this.#mark(undefined);
    replace(this.#markChip, mark && button(clipped(label), clear, attributes));
  }

  #key(event: KeyboardEvent): void {
    const typing = (event.target as Element).matches("input");
    if (event.defaultPrevented || typing || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "0") this.#pair.fit();
    else if (event.key === "x") this.#shell.toggleFullScreen();
    else if (event.key === "Escape") {
      this.#mark(undefined);
      this.#pair.deselect();
      this.#shell.root.focus({ preventScroll: true });
    } else if (!this.#pair.key(event)) return;
    event.preventDefault();
  }
}

/** The verdict in bold, and its reasons after it. */
function lead(summary: string): HTMLElement {
  const end = summary.indexOf(")") + 1;
  return h("span", { class: "lead" }, h("b", {}, summary.slice(0, end)), summary.slice(end));
}
