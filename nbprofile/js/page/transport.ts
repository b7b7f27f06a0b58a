// Answers the front end's requests from a saved page's data.

import type { Transport } from "../transport";
import type { AreaDetails, Cell, Details, Link, Mark, Page, TableBlock } from "../types";
import { AREA_COLUMNS, area } from "./area";
import { lowerBound, type Saved, Store } from "./saved";
import { viewport, type Wanted } from "./viewport";

const PAGE_ROWS = 50;
const NEEDS_KERNEL =
  "This saved page does not hold that. Open the profile in a notebook to see it.";

interface TableQuery {
  table: string;
  offset: number;
  limit: number;
  sort: string;
  descending: boolean;
  filter: string;
}

export class SavedTransport implements Transport {
  readonly #saved: Saved;
  readonly #store: Store;
  #found?: { text: string; entries: number[] };

  constructor(saved: Saved) {
    this.#saved = saved;
    this.#store = new Store(saved);
  }

  waited(): number {
    return 0;
  }

  async ask<Result>(op: string, fields: object = {}): Promise<Result> {
    const saved = this.#saved;
    const handlers: Record<string, (fields: never) => unknown> = {
      tracks: ({ offset }: { offset: number }) => saved.tracks.slice(offset, offset + 5000),
      viewport: (wanted: Wanted & { mark?: Mark }) =>
        viewport(this.#store, wanted, wanted.mark && this.#lit(wanted.mark)),
      window: () => null,
      select: (what: { event?: number; tracks?: number[]; from: number; to: number }) => {
        if (what.event !== undefined) return this.#details(what.event);
        return what.tracks && this.#area(what.tracks, what.from, what.to);
      },
      links: ({ event }: { event: number }) => this.#links(event),
      search: (query: { text: string; event?: number; time: number; backward: boolean }) =>
        this.#step(this.#find(query.text), query.event, query.time, query.backward),
      panel: ({ key }: { key: string }) => saved.panels[key],
      table: (query: TableQuery) => this.#table(query),
    };
    if (op in handlers) return handlers[op](fields as never) as Result;
    const canonical = (request: object) =>
      JSON.stringify(
        Object.entries(request)
          .filter(([, value]) => value != null)
          .sort(),
      );
    const asked = canonical({ ...fields, op });
    const reply = saved.replies.find(([request]) => canonical(request) === asked);
    if (!reply) throw new Error(NEEDS_KERNEL);
    return reply[1] as Result;
  }

  #details(event: number): Details {
    const store = this.#store;
    const { events } = this.#saved;
    const entry = store.entry(event);
    if (entry < 0) throw new Error(NEEDS_KERNEL);
    const parent = store.entry(events.parent[entry]);
    return {
      ...store.place(entry),
      name: events.names[events.name[entry]],
      category: events.categories[events.category[entry]],
      self: events.self[entry],
      parent: parent < 0 ? null : store.place(parent),
      args: events.args.flatMap(({ key, rows, code, texts }): [string, string][] => {
        const at = lowerBound(rows, entry);
        return rows[at] === entry ? [[key, texts[code[at]]]] : [];
      }),
      expression: `run.events.loc[[${event}]]`,
    };
  }

  #area(tracks: number[], from: number, to: number): AreaDetails {
    const { count, table, flame } = area(this.#store, tracks, from, to);
    this.#saved.tables.area = table;
    this.#saved.columns.area = AREA_COLUMNS.map(({ key }) => key);
    const head = {
      key: "area",
      title: "",
      columns: AREA_COLUMNS,
      marks: true,
      pageRows: PAGE_ROWS,
    };
    const block: TableBlock = {
      type: "table",
      ...head,
      ...table,
      rows: table.rows.slice(0, PAGE_ROWS),
    };
    return { count, blocks: [block, flame], expression: "" };
  }

  #links(event: number): Link[] {
    const found: Link[] = [];
    for (const { kind, source, target } of this.#saved.links) {
      for (let i = 0; i < source.length && found.length < 100; i++) {
        const incoming = target[i] === event;
        if (!incoming && source[i] !== event) continue;
        found.push({
          ...this.#store.place(this.#store.entry(incoming ? source[i] : target[i])),
          kind,
          incoming,
        });
      }
    }
    return found;
  }

  /** Entries that match, in time order: by name or, if none does, by argument. */
  #find(query: string): number[] {
    if (this.#found?.text === query) return this.#found.entries;
    const { events, labels, label, start } = this.#saved;
    const { slice } = this.#store;
    const having = (texts: string[], part: string) =>
      texts.map((each) => each.toLowerCase().includes(part.toLowerCase()));
    const [inName, inLabel] = [having(events.names, query), having(labels, query)];
    let entries = [...events.id.keys()].filter(
      (i) => inName[events.name[i]] || inLabel[label[slice[i]]],
    );
    if (!entries.length) {
      const [, key, value] = /^([^=]+?)\s*=\s*(.*)$/s.exec(query) ?? [];
      const keyed = events.args.filter((each) => each.key === key);
      const text = keyed.length ? value : query;
      const found = (keyed.length ? keyed : events.args).flatMap(({ rows, code, texts }) => {
        const matches = having(texts, text).map(
          (has, i) => has && (!text || texts[i] === text || Number.isNaN(+texts[i])),
        );
        return [...rows.filter((_, i) => matches[code[i]])];
      });
      entries = [...new Set(found)];
    }
    entries.sort((a, b) => start[slice[a]] - start[slice[b]] || a - b);
    this.#found = { text: query, entries };
    return entries;
  }

  #step(entries: number[], event: number | undefined, time: number, backward: boolean) {
    const count = entries.length;
    const starts = entries.map((entry) => this.#saved.start[this.#store.slice[entry]]);
    const at =
      event === undefined ? lowerBound(starts, time) : entries.indexOf(this.#store.entry(event));
    const next = (at + (backward ? -1 : event === undefined ? 0 : 1) + count) % count;
    return { count, position: next + 1, event: this.#saved.events.id[entries[next]] };
  }

  /** A table's row stands for the events that share a name with the one it leads to. */
  #lit(mark: Mark): Uint8Array {
    const { events, tables, id } = this.#saved;
    const lit = new Uint8Array(id.length);
    let entries = "search" in mark ? this.#find(mark.search) : [];
    if ("table" in mark) {
      const event = tables[mark.table]?.rows[mark.row]?.go?.event ?? -1;
      const name = events.name[this.#store.entry(event)];
      entries = [...events.id.keys()].filter((entry) => events.name[entry] === name);
    }
    for (const entry of entries) lit[this.#store.slice[entry]] = 1;
    return lit;
  }

  #table({ table, offset, limit, sort, descending, filter }: TableQuery): Page {
    const whole = this.#saved.tables[table];
    const plain = (cell: Cell) => (typeof cell === "object" ? (cell?.text ?? -Infinity) : cell);
    const matches = (cell: Cell) =>
      typeof plain(cell) === "string" &&
      `${plain(cell)}`.toLowerCase().includes(filter.toLowerCase());
    const rows = whole.rows.filter(({ cells }) => !filter || cells.some(matches));
    const column = this.#saved.columns[table].indexOf(sort);
    if (column >= 0) {
      rows.sort((a, b) => {
        const [x, y] = [plain(a.cells[column]), plain(b.cells[column])];
        return (x < y ? -1 : x > y ? 1 : 0) * (descending ? -1 : 1);
      });
    }
    return {
      rows: rows.slice(offset, offset + limit),
      total: rows.length,
      omitted: whole.total - whole.rows.length,
    };
  }
}
