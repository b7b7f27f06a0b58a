// Pages of a saved table, from the ranks and texts that the kernel worked out.

import type { GetPage, Page, SavedTable } from "../protocol";

export function page(table: SavedTable, request: Omit<GetPage, "op" | "table">): Page {
  const { limit, offset = 0, sort = "", filter = "" } = request;
  const text = filter.toLowerCase();
  const rows = table.rows.filter(({ row }) => table.filterTexts[row].includes(text));
  const ranks = table.ranks[table.columns.indexOf(sort)];
  const sign = request.descending ? -1 : 1;
  if (ranks) {
    rows.sort(
      ({ row: a }, { row: b }) => +(ranks[a] < 0) - +(ranks[b] < 0) || sign * (ranks[a] - ranks[b]),
    );
  }
  const uncut = new Map(request.whole ? table.uncut.map((each) => [each.row, each]) : []);
  return {
    rows: rows.slice(offset, offset + limit).map((each) => uncut.get(each.row) ?? each),
    total: rows.length,
    ...(table.isPartial && { isPartial: true }),
  };
}

/** The ids of a row's events. */
export function rowEvents(table: SavedTable, row: number): Int32Array {
  let id = 0;
  return (table.eventGaps[row] ?? new Int32Array()).map((gap) => {
    id += gap;
    return id;
  });
}
