import { button, type Child, h } from "../dom";
import type { Facts } from "../protocol";

/** Lets a path wrap after a slash rather than in the middle of a word. */
function breakable(text: string): Child[] {
  return text.split(/(?<=\/)/).flatMap((piece) => [piece, h("wbr")]);
}

/** What is known of an instruction. `follow` goes to one of its neighbours. */
export function details(facts: Facts, actions: Child[], follow: (id: number) => void): Child[] {
  const row = (key: string, ...value: Child[]) => [h("dt", {}, key), h("dd", {}, ...value)];
  const links = facts.links.flatMap(([label, first, total]) =>
    row(
      label,
      ...first.map(({ id, name }) => button(name, () => follow(id), { class: "link" })),
      total > first.length && `and ${total - first.length} more`,
    ),
  );
  const place = (where: string, text?: string) =>
    h("div", { class: "hlo-source" }, ...breakable(where), text && h("code", {}, text));
  const folded = (label: string, ...content: Child[]) =>
    h("details", {}, h("summary", {}, label), ...content);
  return [
    h("div", {}, h("h3", {}, facts.name), h("p", { class: "muted" }, facts.heading)),
    facts.source && place(facts.source, facts.text),
    h("div", { class: "hlo-actions" }, ...actions),
    h("dl", {}, ...facts.facts.flatMap(([key, value]) => row(key, ...breakable(value))), ...links),
    facts.stack.length > 1 && folded("Call stack", ...facts.stack.map((each) => place(...each))),
    facts.config && folded("Backend config", h("code", {}, facts.config)),
  ];
}
