// The line under the headline of a cell that was run again.

import { button, h } from "../dom";
import type { SinceLast } from "../protocol";

export function sinceLast({ text, tone }: SinceLast, compare: () => void): HTMLElement {
  const attributes = { class: "link", title: "Compare with the last run" };
  return h("p", { class: `since-last ${tone}` }, button(text, compare, attributes));
}
