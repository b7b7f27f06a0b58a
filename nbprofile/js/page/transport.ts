// Answers the front end's requests from a saved page's data.

import type { AreaDetails, Details, Link, Mark, Saved } from "../protocol";
import type { Fields, Op, Reply, Transport } from "../transport";
import { areaFlame, areaLines, areaTable, members, pathHosts } from "./area";
import { find, type Matches, next } from "./search";
import { lowerBound, Store } from "./store";
import { page, rowEvents } from "./table";
import { viewport } from "./viewport";

const MAX_LINKS = 100;
const NEEDS_KERNEL =
  "This saved page does not hold that. Open the profile in a notebook to see it.";

type Handlers = { [O in Op]?: (fields: Fields<O>) => Reply<O> | undefined };

export class SavedTransport implements Transport {
  readonly hasKernel = false;
  readonly #saved: Saved;
  readonly #store: Store;
  #last?: { text: string; matches: Matches };
  #areas = 0;
  readonly #handlers: Handlers = {
    tracks: ({ offset }) => this.#saved.tracks.slice(offset, offset + 5000),
    viewport: (wanted) => viewport(this.#store, wanted, wanted.mark && this.#lit(wanted.mark)),
    window: () => null,
    selectEvent: ({ event }) => this.#details(event),
    place: ({ event }) => this.#details(event)?.place,
    selectArea: ({ tracks, from, to }) => this.#area(tracks, from, to),
    pathEvent: ({ track, slice }) => this.#pathEvent(track, slice),
    deselect: () => null,
    links: ({ event }) => this.#links(event),
    search: (request) => next(this.#store, this.#find(request.text), request),
    panel: ({ key }) => this.#saved.panels[key],
    table: (request) => page(this.#saved.tables[request.table], request),
  };

  constructor(saved: Saved) {
    this.#saved = saved;
    this.#store = new Store(saved);
  }

  waited(): number {
    return 0;
  }

  async ask<O extends Op>(op: O, fields: Fields<O>): Promise<Reply<O>> {
    const handler: Handlers[O] = this.#handlers[op];
    const reply = handler ? handler(fields) : this.#answeredBefore({ ...fields, op });
    if (reply === undefined) throw new Error(NEEDS_KERNEL);
    return reply as Reply<O>;
  }

  #answeredBefore(request: object): unknown {
    const canonical = (value: unknown) =>
      JSON.stringify(value, (_, each) =>
        each?.constructor === Object ? Object.fromEntries(Object.entries(each).sort()) : each,
      );
    const asked = canonical(request);
    return this.#saved.replies.find(([each]) => canonical(each) === asked)?.[1];
  }

  #details(event: number): Details | undefined {
    const store = this.#store;
    const { events } = this.#saved;
    const entry = store.entry(event);
    if (entry < 0) return undefined;
    const parent = store.entry(events.parent[entry]);
    return {
      place: store.place(entry),
      name: events.names[events.name[entry]],
      category: events.categories[events.category[entry]],
      self: events.selfPs[entry] / 1e6,
      args: events.args.flatMap(({ key, entries, code, texts }): [string, string][] => {
        const at = lowerBound(entries, entry);
        return entries[at] === entry ? [[key, texts[code[at]]]] : [];
      }),
      parent: parent < 0 ? undefined : store.place(parent),
      instruction: events.instructions[events.instruction[entry]],
      line: events.lines[events.line[entry]],
      written: events.lines[events.written[entry]],
    };
  }

  #pathEvent(track: number, slice: number): number {
    const { id, pathEvent } = this.#saved.slices;
    return pathEvent[id.indexOf(slice, this.#store.bounds[track][0])];
  }

  #area(tracks: number[], from: number, to: number): AreaDetails {
    const { tables, areaTable: empty } = this.#saved;
    const found = members(this.#store, tracks, from, to);
    delete tables[`area ${this.#areas - 1}`];
    const key = `area ${this.#areas++}`;
    tables[key] = areaTable(this.#store, found);
    return {
      count: found.size,
      table: { ...empty, key, page: page(tables[key], { limit: empty.pageRows }) },
      flame: areaFlame(this.#store, found),
      lines: areaLines(this.#store, found, tracks, from, to),
      isOnPath: pathHosts(this.#store, tracks).length > 0,
    };
  }

  #links(event: number): Link[] {
    const store = this.#store;
    const found = this.#saved.links.flatMap(({ kind, source, target }) =>
      [true, false].flatMap((incoming) => {
        const [here, there] = incoming ? [target, source] : [source, target];
        const others = [...there.filter((_, i) => here[i] === event).slice(0, MAX_LINKS)];
        return others.map((other) => ({ place: store.place(store.entry(other)), kind, incoming }));
      }),
    );
    return found.slice(0, MAX_LINKS);
  }

  #find(text: string): Matches {
    if (this.#last?.text !== text) this.#last = { text, matches: find(this.#store, text) };
    return this.#last.matches;
  }

  /** Which slices a mark lights up. */
  #lit(mark: Mark): Uint8Array {
    const store = this.#store;
    const lit = new Uint8Array(this.#saved.slices.id.length);
    let entries: Iterable<number> = mark.by === "search" ? this.#find(mark.text).entries : [];
    if (mark.by === "row") {
      entries = rowEvents(this.#saved.tables[mark.table], mark.row).map((id) => store.entry(id));
    }
    if (mark.by === "path") {
      const { onPath, tracks } = this.#saved;
      entries = [...onPath.keys()].filter((entry) => onPath[entry]);
      store.bounds.forEach((rows, i) => {
        if (tracks[i].isPath) lit.fill(1, rows[0], rows.at(-1));
      });
    }
    for (const entry of entries) lit[store.slice[entry]] = 1;
    this.#saved.slices.pathEvent.forEach((event, slice) => {
      if (event >= 0) lit[slice] ||= lit[store.slice[store.entry(event)]];
    });
    return lit;
  }
}
