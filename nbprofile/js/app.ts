// One run on show: the header, the tabs, and the dock beneath the source and the timeline.

import { panel } from "./blocks/panel";
import { sinceLast } from "./comparison/since_last";
import type { Context } from "./context";
import { Dock } from "./dock";
import { button, clipped, h, iconButton, replace } from "./dom";
import { number } from "./format";
import { GraphPanel } from "./graph/panel";
import { header } from "./header";
import { keyList } from "./keys";
import type { CodeLine, Go, Instruction, Listing, Mark, Place, RunOpening, Span } from "./protocol";
import { SearchBox } from "./search";
import type { Shell } from "./shell";
import { placeOf } from "./source/code";
import type { Entry } from "./source/file";
import { SourcePanel } from "./source/panel";
import { Tabs } from "./tabs";
import { Timeline } from "./timeline/timeline";

/** The run, and the host if only one of several is on show. */
function subjectOf({ runs, run, hosts }: RunOpening): string {
  const shown = hosts.flatMap(([name, isShown]) => (isShown ? name : []));
  return [runs[run], ...(shown.length === 1 ? shown : [])].join(" ");
}

export class App {
  readonly #life = new AbortController();
  readonly #shell: Shell;
  readonly #context: Context;
  readonly #opening: RunOpening;
  readonly #tabs: Tabs;
  readonly #markChip = h("span");
  readonly #keys = keyList(() => this.#toggleKeys());
  #timeline?: Timeline;
  #dock?: Dock;
  #search?: SearchBox;
  #graph?: GraphPanel;
  #source?: SourcePanel;
  #marked?: Mark;

  constructor(shell: Shell, opening: RunOpening) {
    this.#shell = shell;
    this.#opening = opening;
    const context = shell.context(this.#life.signal, subjectOf(opening), {
      go: (...where) => this.#go(...where),
      light: (...what) => this.#light(...what),
      hasSource: opening.tabs.some(([key]) => key === "source"),
    });
    this.#context = context;
    const { tabs } = opening;
    const hasTimeline = opening.timeline || tabs.length === 0;
    const first = hasTimeline ? this.#timelineTab() : undefined;
    this.#tabs = new Tabs("Views", (key) => (key === "timeline" && first) || this.#panel(key));
    const source = tabs.filter(([key]) => key === "source");
    const others = tabs.filter(([key]) => key !== "source");
    this.#tabs.offer(first ? [...source, ["timeline", "Timeline"], ...others] : tabs);
    const dock = this.#dock?.element;
    const hasDock = Boolean(opening.timeline) || opening.dock.length > 0;
    this.#tabs.onShow = (key) => {
      dock?.classList.toggle("of-source", key === "source");
      if (dock) dock.hidden = !hasDock || (key !== "timeline" && key !== "source");
    };

    const tools = h(
      "div",
      { class: "tools" },
      this.#markChip,
      this.#search?.element,
      iconButton("help", "Keys (?)", () => this.#toggleKeys()),
      iconButton("full", "Full screen (X)", () => shell.toggleFullScreen()),
    );
    replace(shell.banner);
    if (opening.height) shell.root.style.setProperty("--height", `${opening.height}px`);
    shell.fill(
      header(context, opening),
      ...(opening.sinceLast ? [sinceLast(opening.sinceLast, () => shell.onCompare())] : []),
      h("div", { class: "bar" }, this.#tabs.list, tools),
      shell.banner,
      h("div", { class: "split" }, this.#tabs.body, dock),
      this.#keys,
    );
    for (const error of opening.errors) shell.report(error);
    shell.onTheme = () => this.#timeline?.redraw();
    shell.root.addEventListener("keydown", (event) => this.#key(event), { signal: context.signal });
    // What was typed into a preview goes on in the timeline's fields, so they have to be there.
    if (opening.tab === "source") this.#tabs.show("timeline");
    this.#tabs.show(opening.tab ?? (first ? "timeline" : tabs[0][0]));
  }

  dispose(): void {
    this.#life.abort();
  }

  /** Whether this is the preview that `opening` completes. */
  previews({ run, hosts }: RunOpening): boolean {
    const own = this.#opening;
    return Boolean(own.isPreview) && own.run === run && `${own.hosts}` === `${hosts}`;
  }

  /**
   * Goes on from where this run's preview was left or, without one, from what the kernel holds to
   * be on show. That outlives a view, which a reload or a move of the cell makes anew.
   */
  async resume(preview?: App): Promise<void> {
    const timeline = this.#timeline;
    if (!timeline) return;
    const { view } = timeline;
    const [from, to] = [view.from, view.to];
    const earlier = preview ? preview.#timeline : undefined;
    const isExplored =
      earlier && (earlier.selection || earlier.view.length < earlier.view.whole[1]);
    const fields = [...this.#shell.root.querySelectorAll<HTMLInputElement>("input[name]")];
    if (isExplored || fields.some(({ value }) => value)) this.#leaveSource();
    const { window, event, area } = await (earlier
      ? timeline.adopt(earlier)
      : this.#context.transport.ask("explored", {}));
    if (this.#context.signal.aborted) return;
    // What the user has done while the kernel was busy is newer, and the kernel will hear of it.
    if (view.from === from && view.to === to) view.show(window);
    if (timeline.selection) return;
    if (event !== undefined) this.#dock?.restore(event, timeline);
    else if (area) timeline.select(area);
  }

  zoomTo(window: Span): void {
    this.#tabs.show("timeline");
    this.#timeline?.view.show(window);
  }

  highlight(turn: number, count: number | null): void {
    const mark: Mark | undefined = count === null ? undefined : { by: "python", turn };
    if (mark) this.#leaveSource();
    this.#mark(mark, `${number(count ?? 0)} highlighted`);
  }

  #leaveSource(): void {
    if (this.#tabs.current === "source") this.#tabs.show("timeline");
  }

  #timelineTab(): HTMLElement {
    const context = this.#context;
    const { timeline: state, dock: tables } = this.#opening;
    const dock = new Dock(context, tables);
    this.#dock = dock;
    if (!state) return h("div");
    const timeline = new Timeline(context, state, {
      wheelScrolls: () => this.#shell.isFull,
      selected: (selection) => {
        const isMarked = selection && "event" in selection && selection.isMarked;
        if (this.#marked?.by === "row" && !isMarked) this.#mark(undefined);
        dock.whatIf.setFinding(undefined);
        dock.show(selection, timeline);
      },
      moved: ([from, to]) => context.transport.ask("window", { from, to }).catch(context.report),
      togglePath: () => this.#togglePath(),
    });
    this.#timeline = timeline;
    this.#search = new SearchBox(context, timeline, (mark) => this.#mark(mark));
    return timeline.element;
  }

  #panel(key: string): HTMLElement {
    if (key === "source") {
      this.#source = new SourcePanel(this.#context, this.#opening, (...what) =>
        this.#line(...what),
      );
      return this.#source.element;
    }
    if (key !== "graph") return h("div", { class: "panel" }, panel(this.#context, key));
    this.#graph = new GraphPanel(this.#context);
    return this.#graph.element;
  }

  #openGraph(instruction: Instruction): void {
    this.#tabs.show("graph");
    this.#shell.root.focus({ preventScroll: true });
    this.#graph?.open(instruction.module, instruction.name);
  }

  #openLine(line: CodeLine): void {
    const staysInTable = this.#tabs.current === "source" && Boolean(this.#dock?.holdsFocus);
    this.#context.tip(null);
    this.#tabs.show("source");
    this.#source?.reveal(line, !staysInTable).catch(this.#context.report);
  }

  /** A chosen line's events are lit, and wait on the timeline for the user to come and look. */
  #line({ line, timed, row }: Entry, { table }: Listing, isRepeat: boolean): void {
    const { transport, report } = this.#context;
    const toTimeline = () => {
      if (!timed || timed.event < 0) return;
      this.#tabs.show("timeline");
      this.#timeline?.focus();
      const show = (place: Place) => {
        this.#timeline?.showRow(place);
        this.#timeline?.bringIntoView(place);
      };
      // A large saved page may not hold that event, and still has others to light.
      transport
        .ask("place", { event: timed.event })
        .then(show, (error) => transport.hasKernel && report(error));
    };
    this.#mark(row === undefined ? undefined : { by: "row", table, row }, placeOf(line));
    this.#timeline?.preview(undefined);
    this.#dock?.whatIf.setFinding(undefined);
    this.#dock?.showLine(line, row, timed && timed.event >= 0 ? toTimeline : undefined);
    if (isRepeat) toTimeline();
  }

  #go(to: Go | null, mark?: Mark, markLabel?: string): void {
    const { transport, report } = this.#context;
    if (to?.hosts) {
      const { hosts, step } = to;
      transport.ask("open", { run: this.#opening.run, hosts, step }).catch(report);
      return;
    }
    if (to?.instruction && to.event === undefined) {
      this.#openGraph(to.instruction);
      return;
    }
    if (to?.line && to.finding === undefined) {
      this.#openLine(to.line);
      return;
    }
    if (!this.#timeline || !(to || mark)) return;
    this.#context.tip(null);
    const arriving = this.#tabs.current !== "timeline";
    this.#tabs.show("timeline");
    if (arriving && mark?.by !== "search") this.#timeline.focus();
    // An old highlight would dim the very thing that was asked for. Following a link on the
    // timeline keeps only one that the user typed.
    if (mark || arriving || this.#marked?.by === "row") this.#mark(mark, markLabel);
    this.#dock?.whatIf.setFinding(to?.finding);
    if (to?.event !== undefined) {
      this.#dock?.reveal(to.event, this.#timeline, to);
      return;
    }
    // An older selection would pass for the answer to this click.
    this.#timeline.preview(undefined);
    this.#dock?.show(undefined, this.#timeline);
    if (to?.window) this.#timeline.frame(to.window);
  }

  #light(mark: Mark | undefined, label?: string, event?: number): void {
    const { transport, report } = this.#context;
    this.#mark(mark, label);
    if (event === undefined) return;
    transport
      .ask("place", { event })
      .then((place) => this.#marked === mark && this.#timeline?.showRow(place))
      .catch(report);
  }

  #mark(mark: Mark | undefined, label?: string): void {
    if (this.#marked?.by === "search" && mark?.by !== "search") this.#search?.reset();
    this.#marked = mark;
    this.#timeline?.setMark(mark);
    this.#source?.setMark(mark);
    this.#dock?.whatIf.setRow(mark?.by === "row" ? mark : undefined);
    const clear = () => {
      this.#mark(undefined);
      this.#timeline?.focus();
    };
    const attributes = { class: "chip", title: "Clear the highlight (Esc)" };
    replace(this.#markChip, mark && label && button(clipped(label), clear, attributes));
  }

  #togglePath(): void {
    this.#mark(this.#marked?.by === "path" ? undefined : { by: "path" }, "Critical path");
  }

  #toggleKeys(): void {
    this.#keys.hidden = !this.#keys.hidden;
    (this.#keys.hidden ? this.#shell.root : this.#keys).focus({ preventScroll: true });
  }

  #key(event: KeyboardEvent): void {
    if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
    const typing = (event.target as Element).matches("input:not([type=checkbox]), select");
    if (event.key === "Escape" && !this.#keys.hidden) this.#toggleKeys();
    else if (event.key === "Escape" && typing) this.#shell.root.focus({ preventScroll: true });
    else if (typing) return;
    else if (event.key === "?") this.#toggleKeys();
    else if (event.key === "/") this.#search?.focus();
    else if (event.key === "x") this.#shell.toggleFullScreen();
    else if (event.key === "c" && this.#timeline?.hasPath) this.#togglePath();
    else if (event.key === "Escape") {
      this.#search?.reset();
      this.#mark(undefined);
      this.#timeline?.select(undefined);
      this.#shell.root.focus({ preventScroll: true });
    } else if (this.#tabs.current !== "timeline" || !this.#timeline?.key(event)) return;
    event.preventDefault();
  }
}
