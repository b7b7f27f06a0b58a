import { h, iconButton } from "./dom";

const KEYS = [
  ["W  S", "Zoom in and out; or Ctrl+wheel, or pinch"],
  ["A  D", "Move left and right; or drag"],
  ["0", "Show the whole run"],
  ["←  →  ↑  ↓", "Select a neighbouring slice"],
  ["F", "Focus on the selection; or double-click"],
  ["M", "Measure the selection; or drag along the ruler"],
  ["V", "Select everything in view; or Shift+drag an area"],
  ["C", "Dim all that is off the critical path, or undo that"],
  ["PgUp  PgDn", "Scroll the tracks; or drag, or wheel over their names"],
  ["/", "Search names, steps as step 7, or arguments as value or key=value"],
  ["Enter", "Next match; with Shift, the one before"],
  ["P  H", "Pin or hide the track whose name has the focus"],
  ["↑  ↓  Enter", "In Source: choose a line; Enter again shows it on the timeline"],
  ["X", "Full screen"],
  ["Esc", "Close a menu; clear the selection, search and highlight"],
  ["?", "This list"],
];

export function keyList(close: () => void): HTMLElement {
  const rows = KEYS.flatMap(([keys, action]) => [
    h("dt", {}, ...keys.split("  ").map((key) => h("kbd", {}, key))),
    h("dd", {}, action),
  ]);
  return h(
    "div",
    { class: "keys popup", role: "dialog", "aria-label": "Keys", tabindex: -1, hidden: true },
    h("h3", {}, "Keys", iconButton("close", "Close", close)),
    h("dl", {}, ...rows),
  );
}
