// Searching a saved page, in the order of widget/timeline/search.py: names, steps, arguments.

import type { Found, SavedArgument, Search, Span } from "../protocol";
import { PS_PER_US, type Store } from "./store";

export interface Matches {
  /** In time order. */
  entries: number[];
  /** Where the matches are steps: the bounds of each, by the event that marks it. */
  windows: Map<number, Span>;
}

export function find(store: Store, query: string): Matches {
  const { events, steps } = store.saved;
  const text = query.toLowerCase();
  const inName = events.searchTexts.map((each) => each.includes(text));
  let entries = [...events.id.keys()].filter((entry) => inName[events.name[entry]]);
  const step = entries.length ? null : /^steps?\s*#?(\d{0,20})$/.exec(text);
  const numbered = step ? steps.filter(({ number }) => !step[1] || number === +step[1]) : [];
  if (numbered.length) entries = numbered.map(({ event }) => store.entry(event));
  if (!entries.length) {
    const [, key, value] = /^([^=]+?)\s*=\s*(.*)$/s.exec(text) ?? [];
    const keyed = events.args.filter((each) => each.key.toLowerCase() === key);
    entries = (keyed.length ? keyed : events.args).flatMap((each) =>
      having(each, keyed.length ? value : text),
    );
  }
  return {
    entries: [...new Set(entries)].sort((a, b) => store.startPs(a) - store.startPs(b) || a - b),
    windows: new Map(numbered.map(({ event, window }) => [event, window])),
  };
}

/** Text matches a part of a string, and a number only the whole number. */
function having({ entries, code, texts, uncut, isNumber }: SavedArgument, text: string): number[] {
  const matches = texts.map((each, i) =>
    text && isNumber[i] ? sameNumber(each, text) : (uncut[i] || each).toLowerCase().includes(text),
  );
  return [...entries.filter((_, i) => matches[code[i]])];
}

function sameNumber(value: string, text: string): boolean {
  const isInteger = (each: string) => /^-?\d{1,20}$/.test(each);
  // Ids are 64 bits wide, and some files write them signed and others not.
  if (isInteger(value) && isInteger(text)) return !BigInt.asUintN(64, BigInt(value) - BigInt(text));
  return /^-?\d+\.?\d*$/.test(text) && +value === +text;
}

/** The match after, or before, where the request says, wrapping round. */
export function next(store: Store, matches: Matches, request: Omit<Search, "op">): Found {
  const { entries, windows } = matches;
  const count = entries.length;
  const partial = store.saved.isPartial && { isPartial: true };
  if (!count) return { count, ...partial };
  const from = request.event === undefined ? -1 : store.entry(request.event);
  const timePs = from < 0 ? Math.round((request.time ?? 0) * PS_PER_US) : store.startPs(from);
  const passed = entries.filter((entry) => {
    const order = store.startPs(entry) - timePs || entry - from;
    return request.backward ? order < 0 : order <= 0;
  }).length;
  const at = (passed - (request.backward ? 1 : 0) + count) % count;
  const event = store.saved.events.id[entries[at]];
  const window = windows.get(event);
  return { count, position: at + 1, event, ...(window && { window }), ...partial };
}
