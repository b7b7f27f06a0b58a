// Python's syntax colours. Tokens are only ever parts of the text that was given.

export type Token = [text: string, kind?: string];

const KEYWORDS =
  "and as assert async await break class continue def del elif else except finally for from " +
  "global if import in is lambda nonlocal not or pass raise return try while with yield";

const quoted = (mark: string) =>
  String.raw`${mark}{3}(?:\\[^]|[^\\])*?(?:${mark}{3}|$)|${mark}(?:\\[^]|[^\\\n${mark}])*${mark}?`;

/** In the order in which they are tried. The last takes any other name whole. */
const KINDS: [kind: string | undefined, pattern: string][] = [
  ["comment", "#.*"],
  ["string", `[bBfFrRtTuU]{0,2}(?:${quoted('"')}|${quoted("'")})`],
  ["keyword", String.raw`(?<!\.)(?:${KEYWORDS.replaceAll(" ", "|")})\b`],
  ["constant", String.raw`(?:True|False|None)\b|\d[\w.]*(?:(?<=e)[-+]\d+)?`],
  ["defined", String.raw`(?<=\b(?:def|class) )\w+|@(?<=(?:^|\n) *@)[\w.]+`],
  [undefined, String.raw`[\w\u0080-\uffff]+`],
];
const TOKEN = new RegExp(KINDS.map(([, pattern]) => `(${pattern})`).join("|"), "g");

/** The tokens of each line. Lines are read together, since a string may span several. */
export function tokens(lines: string[]): Token[][] {
  const text = lines.join("\n");
  const found: Token[][] = [[]];
  const add = (part: string, kind?: string) => {
    for (const [i, piece] of part.split("\n").entries()) {
      if (i > 0) found.push([]);
      if (piece) found[found.length - 1].push([piece, kind]);
    }
  };
  let done = 0;
  for (const match of text.matchAll(TOKEN)) {
    const [kind] = KINDS[match.slice(1).findIndex((group) => group !== undefined)];
    if (!kind) continue;
    add(text.slice(done, match.index));
    add(match[0], kind);
    done = match.index + match[0].length;
  }
  add(text.slice(done));
  return found;
}
