// The choosers for run and hosts, and the answer.

import type { Context } from "./context";
import { button, h } from "./dom";
import type { Opening } from "./types";

export function header(context: Context, opening: Opening): HTMLElement {
  const { headline } = opening;
  const answer = [h("b", {}, headline?.text), headline?.more && h("span", {}, ` ${headline.more}`)];
  return h(
    "header",
    {},
    runChooser(context, opening),
    opening.hosts.length > 1 && hostChooser(context, opening),
    headline &&
      h(
        "p",
        { class: `verdict ${headline.tone}`, title: `${headline.text} ${headline.more}` },
        ...answer,
      ),
  );
}

function runChooser(context: Context, { runs, run }: Opening): HTMLElement {
  if (runs.length < 2) return h("span", { class: "run", title: runs[0] }, runs[0]);
  const onchange = () =>
    context.transport.ask("open", { run: chooser.selectedIndex }).catch((error) => {
      chooser.selectedIndex = run;
      context.report(error);
    });
  const options = runs.map((name, i) => h("option", { selected: i === run }, name));
  const chooser: HTMLSelectElement = h("select", { "aria-label": "Run", onchange }, ...options);
  return chooser;
}

function hostChooser(context: Context, { hosts }: Opening): HTMLElement {
  const boxes = hosts.map(([, loaded]) => h("input", { type: "checkbox", checked: loaded }));
  const loaded = hosts.filter(([, isLoaded]) => isLoaded).length;
  const load = () => context.go({ hosts: boxes.flatMap((box, i) => (box.checked ? [i] : [])) });
  const toggleAll = () => {
    const checked = !boxes.every((box) => box.checked);
    for (const box of boxes) box.checked = checked;
  };
  const count = loaded === hosts.length ? loaded : `${loaded} of ${hosts.length}`;
  return h(
    "details",
    { class: "hosts" },
    h("summary", {}, `${count} hosts`),
    h(
      "div",
      { class: "popup" },
      h("div", {}, ...hosts.map(([name], i) => h("label", {}, boxes[i], name))),
      h("p", {}, button("All or none", toggleAll), button("Show these", load)),
    ),
  );
}
