import { button, h, replace } from "./dom";

/** A row of tabs and their bodies. Each body is built when first shown, and kept. */
export class Tabs {
  readonly list: HTMLElement;
  readonly body = h("div", { class: "bodies" });
  readonly #build: (key: string) => HTMLElement;
  readonly #bodies = new Map<string, HTMLElement>();
  #buttons = new Map<string, HTMLButtonElement>();
  current = "";
  onShow = (_key: string) => {};

  constructor(label: string, build: (key: string) => HTMLElement) {
    this.#build = build;
    const onkeydown = (event: KeyboardEvent) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!step) return;
      event.preventDefault();
      const keys = [...this.#buttons.keys()];
      this.show(keys[(keys.indexOf(this.current) + step + keys.length) % keys.length]);
      this.#buttons.get(this.current)?.focus();
    };
    this.list = h("div", { class: "tabs", role: "tablist", "aria-label": label, onkeydown });
  }

  offer(tabs: [key: string, label: string][]): void {
    const make = (key: string, label: string) =>
      button(label, () => this.show(key), { role: "tab" });
    this.#buttons = new Map(tabs.map(([key, label]) => [key, make(key, label)]));
    replace(this.list, ...this.#buttons.values());
    this.show(this.current);
  }

  show(key: string): void {
    if (!this.#buttons.has(key)) return;
    this.current = key;
    if (!this.#bodies.has(key)) {
      const body = this.#build(key);
      body.setAttribute("role", "tabpanel");
      this.#bodies.set(key, body);
      this.body.append(body);
    }
    for (const [each, body] of this.#bodies) body.hidden = each !== key;
    for (const [each, tab] of this.#buttons) tab.setAttribute("aria-selected", `${each === key}`);
    this.onShow(key);
  }
}
