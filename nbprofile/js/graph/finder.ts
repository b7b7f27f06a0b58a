import { button, debounced, h, replace } from "../dom";
import { number } from "../format";
import type { Matches } from "../protocol";
import { latestOnly } from "../transport";
import type { Ask } from "./ask";

/** A search box over a module's instructions, with its matches in a list below. */
export function finder(ask: Ask, choose: (id: number) => void, report: (error: unknown) => void) {
  const latest = latestOnly();
  const list = h("div", { class: "popup", hidden: true });
  const take = (id: number) => {
    list.hidden = true;
    choose(id);
  };
  const search = async (takeFirst = false) => {
    const text = input.value.trim();
    const none = Promise.resolve({ matches: [], total: 0 });
    const { matches, total } = await latest<Matches>(
      text ? ask("findInstruction", { text }) : none,
    );
    if (takeFirst && total) return take(matches[0].id);
    const rows = matches.map(({ id, name, hint }) => {
      const row = button(h("span", {}, name), () => take(id));
      row.append(h("span", { class: "muted" }, hint));
      return row;
    });
    const more = total > rows.length && `and ${number(total - rows.length)} more`;
    replace(list, ...rows, h("p", { class: "muted" }, total ? more : "No instruction matches."));
    list.hidden = !text || !element.matches(":focus-within");
  };
  const look = debounced(() => search().catch(report), 150);
  const input = h("input", {
    placeholder: "Find an instruction…",
    "aria-label": "Find an instruction",
    title: "By name, opcode, op name, source line or computation",
    oninput: look,
    onclick: look,
  });
  const onkeydown = (event: KeyboardEvent) => {
    const stops = [input, ...list.querySelectorAll("button")];
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) stops[stops.indexOf(event.target as HTMLInputElement) + step]?.focus();
    else if (event.key === "Enter" && event.target === input) search(true).catch(report);
    else if (event.key === "Escape") {
      input.focus();
      list.hidden = true;
    } else return;
    event.preventDefault();
  };
  const onfocusout = (event: FocusEvent) => {
    if (!element.contains(event.relatedTarget as Node)) list.hidden = true;
  };
  // Safari does not focus a clicked button, so the list would close before the click.
  list.onmousedown = (event) => event.preventDefault();
  const element: HTMLElement = h(
    "div",
    { class: "hlo-finder", onkeydown, onfocusout },
    input,
    list,
  );
  return element;
}
