// A table whose rows stay in the kernel, which sorts, filters and pages them.

import type { Context } from "../context";
import { button, type Child, clipped, debounced, h, icon, iconButton, replace } from "../dom";
import { number } from "../format";
import { isPath, sharedLength } from "../names";
import type { Cell, CodeLine, Page, Row, TableBlock, Unit } from "../protocol";
import { codeOf, coloured, lineLink } from "../source/code";
import { tokens } from "../source/syntax";
import { latestOnly, Superseded } from "../transport";
import { advice } from "./advice";
import { csv } from "./csv";

const MIN_SHARED_LENGTH = 12;
const FEW_ROWS = 5;
const INTERRUPTED = "The CSV was not saved, because another run or host was chosen meanwhile.";

const isText = (unit: Unit) => unit === "text" || unit === "advice";

export class Table {
  readonly element: HTMLElement;
  readonly #context: Context;
  readonly #data: TableBlock;
  readonly #body = h("tbody");
  readonly #range = h("span", { class: "count" });
  readonly #headings: HTMLElement[];
  readonly #back = iconButton("back", "Previous page", () => this.#turn(-1));
  readonly #forward = iconButton("fold", "Next page", () => this.#turn(1));
  readonly #latest = latestOnly();
  readonly #query = { offset: 0, sort: "", descending: false, filter: "" };
  #page: Page;

  constructor(context: Context, data: TableBlock) {
    [this.#context, this.#data, this.#page] = [context, data, data.page];
    this.#headings = data.columns.map(({ key, label, unit }) => {
      const sort = button(label, () => this.#sortBy(key, !isText(unit)), { title: "Sort" });
      sort.append(icon("down"));
      return h("th", { class: unit, scope: "col" }, sort);
    });
    const oninput = debounced(() => this.#fetch({ filter: filter.value.trim(), offset: 0 }), 200);
    const filter = h("input", { placeholder: "Filter…", "aria-label": "Filter rows", oninput });
    const failed = (error: unknown) =>
      context.report(error instanceof Superseded ? INTERRUPTED : error);
    const download = button("CSV", () => this.#save().catch(failed), { title: "Save as CSV" });
    const tools = h(
      "div",
      { class: "tools" },
      filter,
      this.#range,
      this.#back,
      this.#forward,
      download,
    );
    // A few findings are read at a glance, and need no filter or pages.
    if (data.columns[0].key === "cause" && data.page.total <= FEW_ROWS) replace(tools, download);
    const table = h("table", {}, h("thead", {}, h("tr", {}, ...this.#headings)), this.#body);
    this.element = data.title
      ? h(
          "section",
          { class: "table" },
          h("div", { class: "caption" }, h("h3", {}, data.title), tools),
          table,
        )
      : h("section", { class: "table" }, table, h("div", { class: "caption" }, tools));
    this.#show(data.page);
  }

  #sortBy(sort: string, largestFirst: boolean): void {
    const descending = this.#query.sort === sort ? !this.#query.descending : largestFirst;
    this.#data.columns.forEach(({ key }, i) => {
      const order = key !== sort ? "none" : descending ? "descending" : "ascending";
      this.#headings[i].setAttribute("aria-sort", order);
    });
    this.#fetch({ sort, descending, offset: 0 });
  }

  #turn(direction: number): void {
    const { offset } = this.#query;
    const next =
      direction > 0 ? offset + this.#page.rows.length : Math.max(0, offset - this.#data.pageRows);
    if (next !== offset && next < this.#page.total) this.#fetch({ offset: next });
  }

  #fetch(change: object): void {
    const { key: table, pageRows: limit } = this.#data;
    const fields = { ...Object.assign(this.#query, change), table, limit };
    const reply = this.#latest(this.#context.transport.ask("table", fields));
    reply.then((page) => this.#show(page), this.#context.report);
  }

  async #save(): Promise<void> {
    const { key, title, columns } = this.#data;
    // A copy, since the table may be sorted or filtered again before the last piece has come.
    const query = { ...this.#query, table: key, limit: 5000, whole: true };
    const rows: Cell[][] = [];
    for (let total = 1; rows.length < total; ) {
      const page = await this.#context.transport.ask("table", { ...query, offset: rows.length });
      rows.push(...page.rows.map((row) => row.cells));
      total = page.rows.length && page.total;
    }
    const name = (title || key.replace(/[^a-z]+$/i, "")) + (this.#page.isPartial ? " partial" : "");
    this.#context.save(`${name.toLowerCase()}.csv`, "text/csv", csv(columns, rows));
  }

  #show(page: Page): void {
    this.#page = page;
    const { offset } = this.#query;
    const last = offset + page.rows.length;
    const range = page.total ? `${offset + 1}–${last} of ${number(page.total)}` : "No rows";
    this.#range.textContent = page.isPartial ? `${range} saved (partial)` : range;
    // Not `disabled`: that would drop the focus, and keys would go to the notebook.
    this.#back.setAttribute("aria-disabled", `${offset === 0}`);
    this.#forward.setAttribute("aria-disabled", `${last >= page.total}`);
    const shared = sharedLength(page.rows.map(({ cells }) => `${cells[0]}`));
    replace(this.#body, ...page.rows.map((row, i) => this.#row(row, i === 0, shared)));
  }

  #row(
    { row, cells, numbers, go, hasNoEvents }: Row,
    isFirst: boolean,
    shared: number,
  ): HTMLElement {
    const { columns, key, marks } = this.#data;
    const isLink = go || (marks && !hasNoEvents);
    const follow = () => {
      for (const each of this.#body.children) each.classList.toggle("current", each === element);
      const label = cells.find((each) => typeof each === "string") as string | undefined;
      const mark = marks ? ({ by: "row", table: key, row } as const) : undefined;
      this.#context.go(go ?? null, mark, label?.split("\n")[0]);
    };
    const onclick = (event: MouseEvent) => {
      // Links and code in a row are there to be followed and copied.
      if (!(event.target as Element).closest("a, code:not(.python), button")) follow();
    };
    const onkeydown = (event: KeyboardEvent) => {
      const next = { ArrowDown: element.nextSibling, ArrowUp: element.previousSibling }[event.key];
      if (next) (next as HTMLElement).focus();
      else if (event.key === "Enter" && event.target === element && isLink) follow();
      else return;
      event.preventDefault();
    };
    const { instruction } = go ?? {};
    const toGraph = () => this.#context.go({ instruction });
    const graphLink = instruction && button("graph", toGraph, { class: "link aside" });
    const leads = { class: "leads", onclick, title: go?.why };
    const element: HTMLElement = h(
      "tr",
      { ...(isLink ? leads : {}), tabindex: isFirst ? 0 : -1, onkeydown },
      ...cells.map((value, i) => {
        const title = typeof value === "string" && value.length > 20 ? value : undefined;
        return h(
          "td",
          { class: columns[i].unit, title },
          i === 0 && graphLink,
          ...(i === 0 && typeof value === "string"
            ? this.#name(value, shared, go?.line)
            : content(value, numbers[i], columns[i].unit)),
        );
      }),
    );
    return element;
  }

  #name(name: string, shared: number, line?: CodeLine): Child[] {
    if (line?.text && this.#data.columns[0].key === "code") return [h("span", {}, codeOf(line))];
    if (this.#data.columns[0].key !== "cause") {
      return [shared > MIN_SHARED_LENGTH && !isPath(name) ? parted(name, shared) : clipped(name)];
    }
    const [cause, place, code] = name.split("\n");
    return [
      h("span", {}, h("b", {}, cause)),
      place && h("span", { class: "muted" }, line ? lineLink(this.#context, line) : place),
      code && h("span", { title: code }, coloured(tokens([code])[0])),
    ];
  }
}

/** Where room is short, the beginning that every row has gives way first. */
function parted(name: string, shared: number): HTMLElement {
  const parts = [name.slice(0, shared), name.slice(shared)];
  return h("span", { class: "parted" }, ...parts.map((part) => h("bdi", {}, part)));
}

function content(value: Cell, text: string, unit: Unit): Child[] {
  if (value === null) return [];
  if (typeof value === "object") return [advice(value)];
  if (typeof value === "boolean") return [value && "yes"];
  if (typeof value === "string") return [unit === "advice" ? value : clipped(value)];
  if (unit === "delta") return [h("span", { class: value > 0 ? "worse" : "better" }, text)];
  if (unit !== "share") return [text];
  const meter = h("i", { class: "meter" });
  meter.style.setProperty("--share", `${Math.min(value, 1) * 100}%`);
  return [meter, h("span", {}, text)];
}
