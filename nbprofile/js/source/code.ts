// A line of code, and a link to it, wherever they show.

import type { Context } from "../context";
import { button, h } from "../dom";
import type { CodeLine } from "../protocol";
import { type Token, tokens } from "./syntax";

export const placeOf = ({ file, number }: CodeLine) => `${file}:${number}`;

export function coloured(line: Token[]): HTMLElement {
  const parts = line.map(([text, kind]) => (kind ? h("i", { class: kind }, text) : text));
  return h("code", { class: "python" }, ...parts);
}

export function codeOf({ text }: CodeLine): HTMLElement | undefined {
  return text ? coloured(tokens([text.trim()])[0]) : undefined;
}

export function lineLink(context: Context, line: CodeLine): HTMLElement {
  if (!context.hasSource) return h("span", {}, placeOf(line));
  const title = `Show ${placeOf(line)} in ${line.function}`;
  return button(placeOf(line), () => context.go({ line }), { class: "link", title });
}

/** The link, and then the code or, without that, the function. */
export function quotedLine(context: Context, line: CodeLine): HTMLElement {
  const said = codeOf(line) ?? h("span", { class: "muted" }, `in ${line.function}`);
  return h("span", { class: "quoted" }, lineLink(context, line), said);
}
