// The Graph tab: a choice of module, and for each its graph and its reports.

import { block } from "../blocks/panel";
import type { Context } from "../context";
import { h, replace } from "../dom";
import { duration } from "../format";
import { Tabs } from "../tabs";
import type { Block } from "../types";
import { Explorer } from "./explorer";
import { finder } from "./finder";
import type { Ask, Overview } from "./types";

const VIEWS = {
  graph: "Diagram",
  instructions: "Instructions",
  lines: "Source lines",
  memory: "Static memory",
};

/** Cuts the middle, since the end of a module's name is what tells it from its namesakes. */
const brief = (name: string) =>
  name.length > 44 ? `${name.slice(0, 30)}…${name.slice(-12)}` : name;

class ModuleView {
  readonly tabs: Tabs;
  readonly finder: HTMLElement;
  readonly explorer: Explorer;

  constructor(context: Context, module: string) {
    const ask: Ask = (ask, fields) => context.transport.ask("graph", { ...fields, ask, module });
    this.explorer = new Explorer(context, ask);
    const centre = (id: number) => {
      context.tip(null);
      this.tabs.show("graph");
      this.explorer.centre(id);
      this.explorer.focus();
    };
    const inward: Context = {
      ...context,
      go: (to) => to && "hlo" in to && centre(to.hlo as number),
    };
    const report = (key: string) => {
      const element = h("div", { class: "blocks" }, h("p", { class: "muted" }, "Working…"));
      ask<Block[]>("report", { report: key }).then(
        (blocks) => replace(element, ...blocks.map((each) => block(inward, each))),
        (error) => replace(element, h("p", { class: "failure" }, error.message)),
      );
      return h("div", { class: "panel" }, element);
    };
    this.tabs = new Tabs("Module", (key) =>
      key === "graph" ? this.explorer.element : report(key),
    );
    this.tabs.offer(Object.entries(VIEWS));
    this.finder = finder(ask, centre, context.report);
  }
}

export class GraphPanel {
  readonly element = h("div", { class: "split hlo" }, h("p", { class: "hlo-notes" }, "Working…"));
  readonly #context: Context;
  readonly #views = new Map<string, ModuleView>();
  readonly #choice = h("select", {
    "aria-label": "Module",
    onchange: () => this.#show(this.#choice.value),
  });
  readonly #tools = h("div", { class: "hlo-tools" });
  readonly #body = h("div", { class: "hlo-body" });
  #overview?: Overview;
  /** Where to open, if that was said before the modules were known. */
  #wanted?: [module: string, instruction: string];

  constructor(context: Context) {
    this.#context = context;
    context.transport.ask<Overview>("graph", { ask: "modules" }).then(
      (overview) => this.#build(overview),
      (error) => replace(this.element, h("p", { class: "hlo-notes failure" }, error.message)),
    );
  }

  open(module: string, instruction: string): void {
    this.#wanted = [module, instruction];
    // A module that is not embedded has no view, and the tab already says why.
    if (this.#overview?.modules.some(([name]) => name === module)) this.#show(module, instruction);
  }

  #build(overview: Overview): void {
    const { modules, problems } = overview;
    this.#overview = overview;
    const notes = h("div", { class: "hlo-notes" }, ...problems.map((text) => h("p", {}, text)));
    if (!modules.length) {
      notes.prepend(h("h3", {}, "This profile holds no HLO to draw"));
      replace(this.element, h("div", { class: "panel hlo-absent" }, notes));
      return;
    }
    const options = modules.map(([value, us]) =>
      h("option", { value }, brief(value), us > 0 && ` · ${duration(us)}`),
    );
    replace(this.#choice, ...options);
    replace(this.element, h("div", { class: "bar" }, this.#choice, this.#tools), notes, this.#body);
    if (this.#wanted) this.open(...this.#wanted);
    if (!this.#views.size) this.#show(modules[0][0]);
  }

  #show(module: string, instruction?: string): void {
    const known = this.#views.get(module);
    const view = known ?? new ModuleView(this.#context, module);
    this.#views.set(module, view);
    this.#choice.value = module;
    replace(this.#tools, view.tabs.list, view.finder);
    replace(this.#body, view.tabs.body);
    if (known && instruction === undefined) return;
    view.tabs.show("graph");
    view.explorer.open(instruction);
    if (instruction !== undefined) view.explorer.focus();
  }
}
