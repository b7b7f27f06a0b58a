// Below the timeline and the source: the tables that back the verdict, or what is selected.

import { block } from "./blocks/panel";
import type { Context } from "./context";
import { areaDetails, eventDetails, facts, lineDetails } from "./details";
import { button, type Child, clamp, copyButton, h, replace } from "./dom";
import { duration } from "./format";
import type { CodeLine, GetExpression, Go, Span, TableBlock } from "./protocol";
import { Tabs } from "./tabs";
import type { Selection } from "./timeline/scene";
import type { Timeline, Travel } from "./timeline/timeline";
import { latestOnly } from "./transport";
import { working } from "./waiting";
import { type Selected, WhatIf } from "./what_if";

const SELECTION = "selection";

interface Arrival {
  travel?: Travel;
  /** Is framed in place of the event. */
  window?: Span;
  /** Whether the table on show stays there. */
  stay?: boolean;
  outline?: boolean;
  why?: string;
}

export class Dock {
  readonly element: HTMLElement;
  readonly whatIf: WhatIf;
  readonly #context: Context;
  readonly #tabs: Tabs;
  readonly #tables: [string, string][];
  readonly #selection = h("div", { class: "pane details" });
  readonly #actions = h("div", { class: "tools" });
  readonly #latest = latestOnly();
  readonly #view = Math.random().toString(36).slice(2);

  constructor(context: Context, tables: TableBlock[]) {
    this.#context = context;
    this.whatIf = new WhatIf(context);
    this.#tables = tables.map((table) => [table.key, table.title]);
    this.#tabs = new Tabs("Below the timeline", (key) => {
      const table = tables.find((each) => each.key === key);
      return table
        ? h("div", { class: "pane" }, block(context, { ...table, title: "" }))
        : this.#selection;
    });
    const tools = h("div", { class: "tools" }, this.whatIf.toggle, this.#actions);
    const bar = h("div", { class: "bar" }, this.#tabs.list, tools);
    this.element = h(
      "section",
      { class: "dock" },
      this.#grip(),
      bar,
      this.whatIf.element,
      this.#tabs.body,
    );
    this.#fill(undefined);
  }

  /** Selects an event that may be out of view, and brings the timeline to it or to `window`. */
  reveal(event: number, timeline: Timeline, { window, why }: Go): void {
    // Someone going down a table's rows wants to keep the table.
    const stay = this.holdsFocus && this.#tabs.current !== SELECTION;
    this.#event(event, timeline, { travel: "event", window, stay, why }).catch(
      this.#context.report,
    );
  }

  /** Selects an event again, and leaves the time on show as it is. */
  restore(event: number, timeline: Timeline): void {
    this.#event(event, timeline, { travel: "row" }).catch(this.#context.report);
  }

  show(selection: Selection | undefined, timeline: Timeline): void {
    this.#describe(selection, timeline).catch(this.#context.report);
  }

  /** `toTimeline` shows the line's events, if it has any. */
  showLine(line: CodeLine, row: number | undefined, toTimeline?: () => void): void {
    const { transport, report } = this.#context;
    const subject: Selected | undefined =
      row === undefined || !toTimeline ? undefined : { op: "selectLine", host: line.host, row };
    // Someone going down a table's rows wants to keep the table.
    const stay = this.holdsFocus && this.#tabs.current !== SELECTION;
    this.#fill([lineDetails(this.#context, line, row)], undefined, undefined, stay);
    this.whatIf.setSelected(subject);
    const title = "Show this line's events (double-click, or Enter again)";
    replace(
      this.#actions,
      toTimeline && button("Show on the timeline", toTimeline, { title, class: "to-timeline" }),
    );
    this.#latest(transport.ask("deselect", {})).catch(report);
  }

  get holdsFocus(): boolean {
    return this.#tabs.body.matches(":focus-within");
  }

  async #describe(selection: Selection | undefined, timeline: Timeline): Promise<void> {
    const { transport } = this.#context;
    if (!selection) {
      this.#fill(undefined);
      await this.#latest(transport.ask("deselect", {}));
    } else if ("tracks" in selection) {
      const [from, to] = selection.span;
      this.#fill([working(`${duration(to - from)} selected…`)]);
      const fields = { tracks: selection.tracks, from, to, view: this.#view };
      const area = await this.#latest(transport.ask("selectArea", fields));
      const content = areaDetails(this.#context, area, selection.span);
      this.#fill(content, timeline, { op: "selectArea", ...fields });
    } else {
      // What the tile knows shows at once, even while the kernel is busy.
      const known = facts([["Duration", duration(selection.duration)]]);
      this.#fill([h("h3", {}, selection.name), known], timeline);
      const { track, event: slice, summary } = selection;
      let event = summary ? -1 : slice;
      if (timeline.track(track)?.isPath) {
        event = await this.#latest(transport.ask("pathEvent", { track, slice }));
      }
      if (event < 0) await this.#latest(transport.ask("deselect", {}));
      else await this.#event(event, timeline, { outline: !summary });
    }
  }

  async #event(
    event: number,
    timeline: Timeline,
    { travel = "none", window, stay = false, outline = true, why }: Arrival,
  ): Promise<void> {
    const { transport } = this.#context;
    const details = await this.#latest(transport.ask("selectEvent", { event }));
    if (outline) await timeline.place(details.place, travel);
    if (window) timeline.frame(window);
    const track = timeline.track(details.place.track);
    const { content, addLinks, addWorkFacts } = eventDetails(this.#context, details, track, why);
    this.#fill(content, timeline, { op: "selectEvent", event }, stay);
    const links = await this.#latest(transport.ask("links", { event }));
    if (outline) timeline.setLinks(links);
    const tracks = links.map(({ place }) => timeline.trackOnceKnown(place.track));
    addLinks(links, await this.#latest(Promise.all(tracks)));
    if (transport.hasKernel && track?.kind !== "thread")
      addWorkFacts(await this.#latest(transport.ask("workFacts", { event })));
  }

  #fill(
    content: Child[] | undefined,
    timeline?: Timeline,
    selection?: GetExpression["selection"],
    stay = false,
  ): void {
    const { transport, report } = this.#context;
    const hadFocus = this.#selection.matches(":focus-within");
    replace(this.#selection, ...(content ?? []));
    this.#selection.scrollTop = 0;
    this.whatIf.setSelected(selection);
    replace(
      this.#actions,
      timeline &&
        button("Focus", () => timeline.focusSelection(), { title: "Zoom to the selection (F)" }),
      // Asked for at the click, since the run's variable may have been rebound in the meantime.
      selection &&
        transport.hasKernel &&
        copyButton("Copy as pandas", () => transport.ask("expression", { selection }), report),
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
