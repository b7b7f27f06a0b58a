// What stands in for a reply that has not come.

import { h } from "./dom";

export const PATIENCE_MS = 8000;
/** The page cannot tell a busy kernel from one that has died, or that it cannot hear. */
export const NO_ANSWER =
  "The kernel has not answered. If it is busy, wait for it; if not, run this cell again.";

export function working(text = "Working…"): HTMLElement {
  const element = h("p", { class: "muted" }, text);
  setTimeout(() => element.replaceChildren(NO_ANSWER), PATIENCE_MS);
  return element;
}
