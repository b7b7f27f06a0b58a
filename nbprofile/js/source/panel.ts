// The Source tab: a host's files, one beneath the other.

import type { Context } from "../context";
import { h, replace, whenSized } from "../dom";
import { distinguish } from "../names";
import type { CodeLine, Listing, Mark, RunOpening } from "../protocol";
import { latestOnly } from "../transport";
import { working } from "../waiting";
import { type Entry, SourceFile } from "./file";

const STOPS = ".timed, .fold";

/** `isRepeat` is for a double-click, or for Enter on the line that is already chosen. */
type Chosen = (entry: Entry, listing: Listing, isRepeat: boolean) => void;

export class SourcePanel {
  readonly element: HTMLElement;
  readonly #context: Context;
  readonly #chosen: Chosen;
  readonly #hosts = h("label", { class: "muted", hidden: true });
  readonly #scroller = h("div", { class: "listing", tabindex: 0, "aria-label": "Your code" });
  readonly #latest = latestOnly();
  #listing?: Listing;
  #loading: Promise<void>;
  #files = new Map<string, SourceFile>();
  /** Is kept in the middle while text comes in, until the user scrolls or clicks. */
  #anchor?: CodeLine;

  constructor(context: Context, { source, sourceHost }: RunOpening, chosen: Chosen) {
    [this.#context, this.#chosen] = [context, chosen];
    this.element = h("div", { class: "source" }, this.#hosts, this.#scroller);
    this.#scroller.addEventListener("keydown", (event) => this.#key(event));
    for (const type of ["wheel", "pointerdown", "keydown"]) {
      const letGo = () => {
        this.#anchor = undefined;
      };
      this.#scroller.addEventListener(type, letGo, { passive: true });
    }
    whenSized(this.#scroller, context.signal, () => this.#centre());
    if (source) this.#show(source);
    this.#loading = source ? Promise.resolve() : this.#load(sourceHost ?? 0);
  }

  /** Scrolls to a line and chooses it. It need not be one of those that the trace timed. */
  async reveal(line: CodeLine, takesFocus: boolean): Promise<void> {
    await this.#loading;
    if (line.host !== this.#listing?.host) await this.#load(line.host);
    if (line.host !== this.#listing?.host) return;
    const isNew = !this.#files.has(line.file);
    const entry = this.#add(line);
    const file = this.#files.get(line.file) as SourceFile;
    if (isNew) this.#addFile(line.file, file, line.host);
    this.#choose(entry, false);
    this.#anchor = line;
    this.#centre();
    if (takesFocus) file.row(line.number)?.focus({ preventScroll: true });
  }

  /** A line stays chosen for as long as its events are lit. */
  setMark(mark: Mark | undefined): void {
    const listing = this.#listing;
    const isOwn = mark?.by === "row" && mark.table === listing?.table;
    this.#setCurrent(isOwn ? listing.lines[mark.row].line : undefined);
  }

  #setCurrent(line: CodeLine | undefined): void {
    for (const [name, file] of this.#files) {
      file.setCurrent(name === line?.file ? line.number : undefined);
    }
  }

  #choose(entry: Entry, isRepeat: boolean): void {
    this.#chosen(entry, this.#listing as Listing, isRepeat);
    this.#setCurrent(entry.line);
  }

  #load(host: number): Promise<void> {
    replace(this.#scroller, working());
    return this.#latest(this.#context.transport.ask("listing", { host })).then(
      (listing) => this.#show(listing),
      (error) => replace(this.#scroller, h("p", { class: "failure" }, error.message)),
    );
  }

  #add(line: CodeLine, more: Partial<Entry> = {}): Entry {
    const file =
      this.#files.get(line.file) ??
      new SourceFile(line.file, this.#listing as Listing, (...what) => this.#choose(...what));
    const entry = { line, ...more, ...file.entries.get(line.number) };
    this.#files.set(line.file, file);
    file.entries.set(line.number, entry);
    return entry;
  }

  #show(listing: Listing): void {
    const { host, lines, findings } = listing;
    [this.#listing, this.#files] = [listing, new Map()];
    for (const [row, timed] of lines.entries()) this.#add(timed.line, { timed, row });
    for (const [line, finding] of findings) this.#add(line, { finding });
    this.#anchor = findings[0]?.[0] ?? lines[0]?.line;
    const rank = ([name, file]: [string, SourceFile]) =>
      name === this.#anchor?.file ? 2 : file.share;
    replace(this.#scroller, !this.#anchor && h("p", {}, "No line of your code took any time."));
    for (const [name, file] of [...this.#files].sort((a, b) => rank(b) - rank(a))) {
      this.#addFile(name, file, host);
    }
    this.#offerHosts(listing);
    this.#centre();
  }

  #addFile(name: string, file: SourceFile, host: number): void {
    const { transport, report } = this.#context;
    this.#scroller.append(file.element);
    if (!transport.hasKernel) {
      file.setText([]);
      return;
    }
    // The stored lines show at once, even while the kernel is busy.
    file.draw();
    transport.ask("sourceText", { host, file: name }).then((text) => {
      file.setText(text);
      this.#centre();
    }, report);
  }

  #offerHosts({ host, hosts }: Listing): void {
    const labels = distinguish(
      hosts.map(([, name]) => name),
      28,
    );
    const onchange = () => {
      this.#loading = this.#load(hosts[chooser.selectedIndex][0]);
    };
    const options = hosts.map(([each], i) => h("option", { selected: each === host }, labels[i]));
    const chooser = h("select", { onchange }, ...options);
    replace(this.#hosts, "Lines of ", chooser);
    this.#hosts.hidden = hosts.length < 2;
  }

  #centre(): void {
    const [line, scroller] = [this.#anchor, this.#scroller];
    const row = line && this.#files.get(line.file)?.row(line.number);
    if (!row) return;
    // Not `scrollIntoView`, which would move the notebook too.
    const above = row.getBoundingClientRect().top - scroller.getBoundingClientRect().top;
    const top = scroller.scrollTop + above;
    const fits = top < scroller.clientHeight * 0.6;
    scroller.scrollTop = fits ? 0 : top - scroller.clientHeight * 0.35;
  }

  #key(event: KeyboardEvent): void {
    const stops = [...this.#scroller.querySelectorAll<HTMLElement>(STOPS)];
    const at = stops.indexOf(event.target as HTMLElement);
    const first = this.#scroller.querySelector("[aria-pressed=true], .found") ?? stops[0];
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!step) return;
    event.preventDefault();
    ((at < 0 ? first : stops[at + step]) as HTMLElement | undefined)?.focus();
  }
}
