// The Graph tab: a choice of module, and for each its graph and its reports.

import { awaitedBlocks } from "../blocks/panel";
import type { Context } from "../context";
import { h, replace } from "../dom";
import { duration } from "../format";
import type { Modules, ReportKind } from "../protocol";
import { Tabs } from "../tabs";
import type { Fields } from "../transport";
import { working } from "../waiting";
import type { Ask } from "./ask";
import { Explorer } from "./explorer";
import { finder } from "./finder";

const VIEWS = {
  graph: "Diagram",
  instructions: "Instructions",
  lines: "Source lines",
  memory: "Static memory",
};

/** Cuts the middle, since the end of a module's name is what tells it from its namesakes. */
const brief = (name: string) =>
  name.length > 44 ? `${name.slice(0, 30)}…${name.slice(-12)}` : name;

class ModulePane {
  readonly tabs: Tabs;
  readonly finder: HTMLElement;
  readonly explorer: Explorer;

  constructor(context: Context, module: string) {
    const ask: Ask = (op, fields) =>
      context.transport.ask(op, { ...fields, module } as Fields<typeof op>);
    this.explorer = new Explorer(context, ask);
    const centre = (id: number) => {
      context.tip(null);
      this.tabs.show("graph");
      this.explorer.centre(id);
      this.explorer.focus();
    };
    const inward: Context = {
      ...context,
      go: (to) => to?.hlo !== undefined && centre(to.hlo),
    };
    const report = (key: string) =>
      h(
        "div",
        { class: "panel" },
        awaitedBlocks(inward, ask("report", { report: key as ReportKind })),
      );
    this.tabs = new Tabs("Module", (key) =>
      key === "graph" ? this.explorer.element : report(key),
    );
    this.tabs.offer(Object.entries(VIEWS));
    this.finder = finder(ask, centre, context.report);
  }
}

export class GraphPanel {
  readonly element = h("div", { class: "split hlo" }, h("div", { class: "hlo-notes" }, working()));
  readonly #context: Context;
  readonly #panes = new Map<string, ModulePane>();
  readonly #choice = h("select", {
    "aria-label": "Module",
    onchange: () => this.#show(this.#choice.value),
  });
  readonly #tools = h("div", { class: "hlo-tools" });
  readonly #body = h("div", { class: "hlo-body" });
  #modules?: Modules["modules"];
  /** Where to open, if that was said before the modules were known. */
  #wanted?: [module: string, instruction: string];

  constructor(context: Context) {
    this.#context = context;
    context.transport.ask("modules", {}).then(
      (reply) => this.#build(reply),
      (error) => replace(this.element, h("p", { class: "hlo-notes failure" }, error.message)),
    );
  }

  open(module: string, instruction: string): void {
    this.#wanted = [module, instruction];
    // A module that is not embedded has no view, and the tab already says why.
    if (this.#modules?.some(([name]) => name === module)) this.#show(module, instruction);
  }

  #build({ modules, problems }: Modules): void {
    this.#modules = modules;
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
    if (!this.#panes.size) this.#show(modules[0][0]);
  }

  #show(module: string, instruction?: string): void {
    const known = this.#panes.get(module);
    const view = known ?? new ModulePane(this.#context, module);
    this.#panes.set(module, view);
    this.#choice.value = module;
    replace(this.#tools, view.tabs.list, view.finder);
    replace(this.#body, view.tabs.body);
    if (known && instruction === undefined) return;
    view.tabs.show("graph");
    view.explorer.open(instruction);
    if (instruction !== undefined) view.explorer.focus();
  }
}
