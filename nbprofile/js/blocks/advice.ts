import { h } from "../dom";
import type { Advice } from "../protocol";

export function advice({ text, code, link }: Advice): HTMLElement {
  const guide = { href: link, target: "_blank", rel: "noopener noreferrer" };
  return h(
    "div",
    { class: "advice" },
    h("span", {}, text, " ", link.startsWith("https://") && h("a", guide, "Guide")),
    code && h("code", {}, code),
  );
}
