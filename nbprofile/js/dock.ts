// Below the timeline: the tables that back the verdict, or what is selected.

import { block } from "./blocks/panel";
import type { Context } from "./context";
import { button, type Child, clamp, copyButton, h, replace } from "./dom";
import { duration, moment, number } from "./format";
import { Tabs } from "./tabs";
import type { Selection } from "./timeline/scene";
import type { Timeline } from "./timeline/timeline";
import { latestOnly } from "./transport";
import type { AreaDetails, Details, Link, Span, TableBlock } from "./types";

const SELECTION = "selection";
type Instruction = NonNullable<Details["instruction"]>;

export class Dock {
  readonly element: HTMLElement;
  readonly #context: Context;
  readonly #tabs: Tabs;
  readonly #tables: [string, string][];
  readonly #selection = h("div", { class: "pane details" });
  readonly #actions = h("div", { class: "tools" });
  readonly #latest = latestOnly();
  readonly #view = Math.random().toString(36).slice(2);
  readonly #openGraph: (instruction: Instruction) => void;

  constructor(context: Context, tables: TableBlock[], openGraph: (to: Instruction) => void) {
    this.#context = context;
    this.#openGraph = openGraph;
    this.#tables = tables.map((table) => [table.key, table.title]);
    this.#tabs = new Tabs("Below the timeline", (key) => {
      const table = tables.find((each) => each.key === key);
      return table
        ? h("div", { class: "pane" }, block(context, { ...table, title: "" }))
        : this.#selection;
    });
    const bar = h("div", { class: "bar" }, this.#tabs.list, this.#actions);
    this.element = h("section", { class: "dock" }, this.#grip(), bar, this.#tabs.body);
    this.#fill(undefined);
  }

  /** Selects an event that may be out of view, and brings the timeline to it or to `window`. */
  reveal(event: number, timeline: Timeline, window?: Span): void {
    // Someone going down a table's rows wants to keep the table.
    const stay = this.#tabs.body.matches(":focus-within") && this.#tabs.current !== SELECTION;
    this.#event(event, timeline, window ?? true, stay).catch(this.#context.report);
  }

  show(selection: Selection | undefined, timeline: Timeline): void {
    this.#describe(selection, timeline).catch(this.#context.report);
  }

  async #describe(selection: Selection | undefined, timeline: Timeline): Promise<void> {
    const { transport } = this.#context;
    if (!selection) {
      this.#fill(undefined);
      await this.#latest(transport.ask("select"));
    } else if ("tracks" in selection) {
      const [from, to] = selection.span;
      this.#fill([h("p", { class: "muted" }, `${duration(to - from)} selected…`)]);
      const fields = { tracks: selection.tracks, from, to, view: this.#view };
      const area = await this.#latest(transport.ask<AreaDetails>("select", fields));
      const [table, flame] = area.blocks.map((each) =>
        block(this.#context, { ...each, title: "" } as typeof each),
      );
      const summary = h(
        "p",
        {},
        h("b", {}, `${number(area.count)} events`),
        ` in ${duration(to - from)}`,
      );
      const both = h("div", { class: "beside" }, table, flame);
      this.#fill([summary, area.count > 0 && both], timeline, area.expression);
    } else {
      // What the tile knows shows at once, even while the kernel is busy.
      const known = facts([["Duration", duration(selection.duration)]]);
      this.#fill([h("h3", {}, selection.name), known], timeline);
      if (selection.summary) await this.#latest(transport.ask("select"));
      else await this.#event(selection.event, timeline, false, false);
    }
  }

  async #event(
    event: number,
    timeline: Timeline,
    travel: Span | boolean,
    stay: boolean,
  ): Promise<void> {
    const { transport, go } = this.#context;
    const details = await this.#latest(transport.ask<Details>("select", { event }));
    await timeline.place(details, Boolean(travel));
    if (Array.isArray(travel)) timeline.frame(travel);
    const track = timeline.track(details.track);
    const jump = (to: { event: number; name: string }) =>
      button(to.name, () => go({ event: to.event }), { class: "link" });
    const { instruction, parent } = details;
    const list = facts([
      ["Duration", duration(details.duration)],
      ["Self", duration(details.self)],
      ["Start", moment(details.start, 0.001)],
      ["Track", track && `${track.process} › ${track.name}`],
      ["Category", details.category],
      ["Inside", parent && jump(parent)],
      [
        "HLO",
        instruction &&
          button(instruction.name, () => this.#openGraph(instruction), { class: "link" }),
      ],
      ["Source", instruction?.source],
      ["", instruction?.text && h("code", {}, instruction.text)],
      ["Event id", `${details.event}`],
    ]);
    const both = h(
      "div",
      { class: "beside" },
      list,
      details.args.length > 0 && facts(details.args),
    );
    this.#fill([h("h3", {}, details.name), both], timeline, details.expression, stay);

    const links = await this.#latest(transport.ask<Link[]>("links", { event }));
    timeline.setLinks(links);
    const rows = links.map((link): [string, Child] => [
      `${link.incoming ? "From" : "To"} (${link.kind})`,
      jump(link),
    ]);
    list.append(...facts(rows).children);
  }

  #fill(
    content: Child[] | undefined,
    timeline?: Timeline,
    expression?: string,
    stay = false,
  ): void {
    const hadFocus = this.#selection.matches(":focus-within");
    replace(this.#selection, ...(content ?? []));
    replace(
      this.#actions,
      timeline &&
        button("Focus", () => timeline.focusSelection(), { title: "Zoom to the selection (F)" }),
      expression && copyButton("Copy as pandas", expression),
    );
    this.#tabs.offer(content ? [...this.#tables, [SELECTION, "Selection"]] : this.#tables);
    if (content && !stay) this.#tabs.show(SELECTION);
    if (!content && [SELECTION, ""].includes(this.#tabs.current))
      this.#tabs.show(this.#tables[0]?.[0]);
    if (hadFocus) timeline?.focus();
  }

  #grip(): HTMLElement {
    const resize = (height: number) => {
      const most = (this.element.parentElement?.clientHeight ?? 0) - 100;
      this.element.style.height = `${clamp(height, 32, most)}px`;
    };
    const grip = h("div", {
      class: "grip",
      role: "separator",
      tabindex: 0,
      "aria-label": "Resize the lower pane",
      onpointerdown: (event: PointerEvent) => grip.setPointerCapture(event.pointerId),
      onpointermove: (event: PointerEvent) => {
        if (!grip.hasPointerCapture(event.pointerId)) return;
        resize(this.element.getBoundingClientRect().bottom - event.clientY);
      },
      onkeydown: (event: KeyboardEvent) => {
        const step = { ArrowUp: 30, ArrowDown: -30 }[event.key];
        if (!step) return;
        event.preventDefault();
        resize(this.element.offsetHeight + step);
      },
    });
    return grip;
  }
}

function facts(rows: [string, Child][]): HTMLElement {
  const given = rows.filter(([, value]) => value);
  return h("dl", {}, ...given.flatMap(([key, value]) => [h("dt", {}, key), h("dd", {}, value)]));
}
