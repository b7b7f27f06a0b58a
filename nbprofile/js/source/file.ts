// One file or cell of the Source tab: the lines that took time, in their place in its text.

import { button, type Child, h, icon, replace } from "../dom";
import { counted, percent } from "../format";
import type { CodeLine, Listing, TimedLine } from "../protocol";
import { coloured } from "./code";
import { gaps, unfolded } from "./folds";
import { type Token, tokens } from "./syntax";

export interface Entry {
  line: CodeLine;
  timed?: TimedLine;
  /** Its position in the listing. */
  row?: number;
  /** What was found on it. */
  finding?: string;
}

/** Lines that take less than this share open folded, unless their file has no others. */
const QUIET = 0.002;
/** Lines that take this share open with their neighbours, and in bold. */
const LEADING = 0.1;
const WHERE = {
  loop: "",
  compiled: "",
  elsewhere: "beside the loop",
  outside: "outside the traced steps",
};
const NOT_AT_HAND = "Only the lines that took time, without comments or strings";

const weight = ({ timed, finding }: Entry) =>
  finding ? 1 : Math.max(timed?.share ?? 0, timed?.totalShare ?? 0, timed?.jobShare ?? 0);

export class SourceFile {
  readonly element: HTMLElement;
  readonly entries = new Map<number, Entry>();
  readonly #name: string;
  readonly #listing: Listing;
  readonly #heading = h("div", { class: "file-name" });
  readonly #body = h("div");
  readonly #choose: (entry: Entry, isRepeat: boolean) => void;
  readonly #rows = new Map<number, HTMLElement>();
  /** Its real text. It is empty if that is not to be had, and undefined until that is known. */
  #text?: string[];
  #tokens: Token[][] = [];
  #shown = new Set<number>();
  #current?: number;

  constructor(name: string, listing: Listing, choose: (entry: Entry, isRepeat: boolean) => void) {
    [this.#name, this.#listing, this.#choose] = [name, listing, choose];
    this.element = h("section", { "aria-label": name }, this.#heading, this.#body);
  }

  /** Of the critical path. A compiled line's is also that of the line that runs its program. */
  get share(): number {
    const sum = (where: string) =>
      [...this.entries.values()].reduce(
        (all, { timed }) => all + (timed?.where === where ? timed.share : 0),
        0,
      );
    return Math.max(sum("loop"), sum("compiled"));
  }

  setText(text: string[]): void {
    this.#text = text.at(-1) === "" ? text.slice(0, -1) : text;
    this.#tokens = tokens(this.#text);
    this.#fold();
  }

  /** The row of one of its `entries`, which is unfolded if need be. */
  row(number: number): HTMLElement | undefined {
    if (!this.#rows.has(number)) this.#unfold(unfolded(this.#text ?? [], [number], [number]));
    return this.#rows.get(number);
  }

  setCurrent(number: number | undefined): void {
    this.#current = number;
    for (const [each, row] of this.#rows) row.setAttribute("aria-pressed", `${each === number}`);
  }

  draw(): void {
    const focused = [...this.#rows].find(([, row]) => row.matches(":focus"))?.[0];
    const count = this.#text?.length ?? 0;
    const isWhole = this.#shown.size >= count;
    const all = Array.from({ length: count }, (_, i) => i + 1);
    const toggle = () => {
      isWhole ? this.#fold() : this.#unfold(all);
      this.#heading.querySelector("button")?.focus();
    };
    const { whole, remark } = this.#listing;
    const share = this.share >= 0.001 && `${percent(this.share)} of ${whole}`;
    replace(
      this.#heading,
      h("b", { title: this.#name }, this.#name),
      h("span", { class: "muted" }, [share, remark].filter(Boolean).join(", ")),
      this.#text?.length === 0 && h("span", { class: "muted remark" }, NOT_AT_HAND),
      count > this.#atFirst().size &&
        button(isWhole ? "Fold" : "Unfold all", toggle, { class: "link remark" }),
    );
    this.#rows.clear();
    replace(this.#body, ...(count ? this.#inText(count) : this.#alone()));
    this.setCurrent(this.#current);
    if (focused !== undefined) this.#rows.get(focused)?.focus({ preventScroll: true });
  }

  #atFirst(): Set<number> {
    const entries = [...this.entries.values()];
    const loud = entries.filter(
      (each) => weight(each) >= QUIET || each.line.number === this.#current,
    );
    const numbers = (loud.length ? loud : entries).map(({ line }) => line.number);
    const leading = entries.filter(
      ({ timed, finding }) => finding || (timed?.share ?? 0) >= LEADING,
    );
    return unfolded(
      this.#text ?? [],
      numbers,
      leading.map(({ line }) => line.number),
    );
  }

  #fold(): void {
    this.#shown = this.#atFirst();
    this.draw();
  }

  #unfold(numbers: Iterable<number>): void {
    for (const number of numbers) this.#shown.add(number);
    this.draw();
  }

  #inText(count: number): Child[] {
    const folds = new Map(gaps(this.#shown, count));
    const numbers = [...this.#shown, ...folds.keys()].sort((a, b) => a - b);
    return numbers.map((number) => {
      const last = folds.get(number);
      if (last === undefined) return this.#row(number, this.#tokens[number - 1]);
      const hidden = Array.from({ length: last - number + 1 }, (_, i) => number + i);
      const open = () => {
        const before = [...this.#rows.keys()].filter((each) => each < number).pop();
        this.#unfold(hidden);
        const next = this.#rows.get(before ?? -1) ?? [...this.#rows.values()][0];
        next?.focus({ preventScroll: true });
      };
      const label = h("span", {}, icon("down"), counted(hidden.length, "line"));
      return button(label, open, { class: "fold", tabindex: -1, title: "Unfold" });
    });
  }

  /** Without the rest of the text, each function's lines come under its name. */
  #alone(): Child[] {
    const lines = [...this.entries.values()].map(({ line }) => line);
    lines.sort((a, b) => a.number - b.number);
    return lines.flatMap((line, i) => {
      const before: CodeLine | undefined = lines[i - 1];
      const isNew = line.text && line.function !== before?.function;
      const skips = before && line.text && line.number > before.number + 1;
      const name: Token[] = [[line.function, "defined"]];
      return [
        isNew
          ? h("div", { class: "scope" }, "in ", coloured(name))
          : skips && h("div", { class: "skip" }),
        this.#row(line.number, line.text ? tokens([line.text])[0] : name),
      ];
    });
  }

  #row(number: number, text: Token[]): HTMLElement {
    const entry = this.entries.get(number);
    const cells = [h("span", { class: "number" }, `${number}`), h("span", { class: "gauge" })];
    const code = coloured(text);
    // It may be cut short.
    if ((code.textContent?.length ?? 0) > 60) code.title = code.textContent?.trim() ?? "";
    if (!entry) return h("div", { class: "code-row" }, ...cells, code);
    const { timed, finding } = entry;
    const choose = (isRepeat: boolean) => this.#choose(entry, isRepeat);
    const onkeydown = (event: KeyboardEvent) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      choose(event.key === "Enter" && number === this.#current);
    };
    const ofJob = timed?.jobShare && `${percent(timed.jobShare)} of the whole job`;
    const notes = [timed?.callee, timed?.work, ofJob || (timed && WHERE[timed.where])].flatMap(
      (note) => note || [],
    );
    const row = h(
      "div",
      {
        class: `code-row timed ${timed?.where ?? ""} ${finding ? "found" : ""}`,
        role: "button",
        tabindex: -1,
        onclick: (event: MouseEvent) => choose(event.detail > 1),
        onkeydown,
      },
      ...cells,
      code,
      h(
        "span",
        { class: "line-notes", title: notes.join(" · ") },
        ...notes.map(noted),
        finding && h("b", {}, finding),
      ),
    );
    if (timed) cells[1].append(...gauge(timed));
    this.#rows.set(number, row);
    return row;
  }
}

/** Where room is short, a callee does without its package. */
function noted(note: string): HTMLElement {
  const [, from, name] = /^(\w+: )?(.*)$/s.exec(note) ?? [];
  return h("span", {}, from && h("small", {}, from), name);
}

/** The line's own share is solid, and that of the lines that it calls is pale. */
function gauge({ share, totalShare = 0, figure }: TimedLine): HTMLElement[] {
  const callsOthers = totalShare > share + 0.005;
  const title = callsOthers ? `${percent(totalShare)} with the lines that it calls` : undefined;
  const meter = h("i", { title });
  meter.style.setProperty("--own", share ? `max(${share * 100}%, 1px)` : "0%");
  meter.style.setProperty("--all", `${totalShare * 100}%`);
  const text = callsOthers && share < 0.001 ? `(${percent(totalShare)})` : figure;
  return [meter, h(share >= LEADING ? "b" : "span", { title }, text)];
}
