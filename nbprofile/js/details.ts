// What the dock says of a selected event or area.

import { awaitedBlocks, block } from "./blocks/panel";
import type { Context } from "./context";
import { button, type Child, h } from "./dom";
import { counted, duration, moment } from "./format";
import type { AreaDetails, CodeLine, Details, Link, Place, Span, Track } from "./protocol";
import { quotedLine } from "./source/code";
import { MEETS } from "./timeline/meeting";

/** So many links come first, where a short dock shows them without scrolling. */
const LEADING_LINKS = 2;

export function facts(rows: [string, Child][]): HTMLElement {
  const given = rows.filter(([, value]) => value);
  return h("dl", {}, ...given.flatMap(([key, value]) => [h("dt", {}, key), h("dd", {}, value)]));
}

export function eventDetails(context: Context, details: Details, track?: Track, why?: string) {
  const { instruction, parent, place, line, written } = details;
  const source = written ? undefined : instruction;
  const jump = ({ event, name }: Place) =>
    button(name, () => context.go({ event }), { class: "link", title: name });
  const list = facts([
    ["Line", line && quotedLine(context, line)],
    [instruction ? "Traced on" : "Forward on", written && quotedLine(context, written)],
    ["Duration", duration(place.duration)],
    ["Self", duration(details.self)],
    ["Start", moment(place.start, 0.001)],
    ["Track", track && `${track.process} › ${track.name}`],
    ["Category", details.category],
    ["Inside", parent && jump(parent)],
    [
      "HLO",
      instruction && button(instruction.name, () => context.go({ instruction }), { class: "link" }),
    ],
    ["Source", source?.source],
    ["", source?.text && h("code", {}, source.text)],
    ["Event id", `${place.event}`],
  ]);
  const both = h("div", { class: "beside" }, list, details.args.length > 0 && facts(details.args));
  /** With the track at the other end of each. */
  const addLinks = (links: Link[], tracks: (Track | undefined)[]) => {
    const rows = links
      .map((link, i) => ({
        ...link,
        where: track && tracks[i] && elsewhere(track, tracks[i], link),
      }))
      .sort((a, b) => +b.incoming - +a.incoming)
      .map(({ incoming, kind, place, where }): [string, Child] => [
        `${incoming ? "From" : "To"} (${kind})`,
        jump({ ...place, name: where ? `${where} › ${place.name}` : place.name }),
      ]);
    list.prepend(...facts(rows.slice(0, LEADING_LINKS)).children);
    list.append(...facts(rows.slice(LEADING_LINKS)).children);
  };
  const addWorkFacts = (rows: [string, string][]) => {
    if (rows.length) both.prepend(facts(rows));
  };
  const content = [h("h3", {}, details.name), why && h("p", { class: "muted" }, why), both];
  return { content, addLinks, addWorkFacts };
}

/** The rank at a link's other end, if that is another: its host, or on one host its device. */
function elsewhere(here: Track, there: Track, { kind }: Link): string | false {
  return there.host === here.host ? kind === MEETS && there.process : there.host;
}

export function areaDetails(context: Context, area: AreaDetails, [from, to]: Span): Child[] {
  const { isPartial } = area.table.page;
  const count = `${isPartial ? "At least " : ""}${counted(area.count, "event")}`;
  const scope = area.isOnPath ? " of the critical path" : "";
  // Going to one of a row's events would end the area, and its table with it.
  const lighting: Context = {
    ...context,
    go: (to, mark, label) => context.light(mark, label, to?.event),
  };
  const note = isPartial
    ? ". This page holds only the longest, so counts and totals are too low."
    : ", counting only their time inside it";
  const lines = facts(
    area.lines.map(([line, time]) => [duration(time), quotedLine(context, line)]),
  );
  lines.className = "area-lines";
  return [
    h(
      "p",
      {},
      h("b", {}, count),
      ` in ${duration(to - from)}${scope}`,
      h("span", { class: "muted" }, note),
    ),
    area.lines.length > 0 && lines,
    area.count > 0 &&
      h("div", { class: "beside" }, block(lighting, area.table), block(context, area.flame)),
  ];
}

/** Without a `row` in its listing, the line took no time. */
export function lineDetails(context: Context, line: CodeLine, row?: number): HTMLElement {
  return h(
    "div",
    { class: "line-details" },
    quotedLine(context, line),
    row === undefined
      ? h("p", { class: "muted" }, "No time was recorded on this line itself.")
      : awaitedBlocks(context, context.transport.ask("lineDetails", { host: line.host, row })),
  );
}
