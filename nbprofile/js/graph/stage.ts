// The picture: built from the kernel's shapes, moved about, and pointed at.

import { clamp, h, replace, svg, whenSized } from "../dom";
import type { Picture, Shape } from "../protocol";
import { onDrag, pointIn, wheelPixels } from "../timeline/gestures";
import { Camera, middle } from "./camera";

interface Actions {
  select(id: number): void;
  centre(id: number): void;
  toggle(id: number): void;
}

const DIRECTIONS: Record<string, [number, number]> = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};
const HELP =
  "Arrows choose an instruction, Enter centres on it, Space expands or collapses it, " +
  "plus and minus zoom, 0 fits, Shift and arrows pan.";

/** Colours go through the style sheet, so that they follow the theme. */
function shape({ tag, attributes: { fill, ...attributes }, text }: Shape): SVGElement {
  const element = svg(tag as "path", attributes, text);
  if (fill !== "none") element.classList.add("solid");
  element.style.setProperty("--fill", fill);
  return element;
}

export class Stage {
  readonly #content = svg("g");
  readonly element = h(
    "div",
    { class: "hlo-stage", tabindex: 0, role: "application", "aria-label": `Graph. ${HELP}` },
    svg("svg", {}, this.#content),
  );
  readonly camera = new Camera(this.element, this.#content);
  readonly #actions: Actions;
  /** By instruction: its node, or the cluster that stands for it. */
  #drawn = new Map<number, SVGGElement>();
  #edges: { element: SVGGElement; from: number[]; to: number[] }[] = [];
  #selected?: number;
  /** What needs the picture's sizes, which a hidden tab does not have. */
  #whenVisible?: () => void;

  constructor(signal: AbortSignal, actions: Actions) {
    this.#actions = actions;
    whenSized(this.element, signal, () => this.#settle());
    this.#listen();
  }

  /** `still` is an instruction that keeps its place on the screen. */
  show(picture: Picture, focus: number | undefined, still?: number): void {
    const before = this.#box(still);
    const at = before && this.camera.place(before);
    const ids = (parts: number[]) => parts.map((part) => picture.parts[part].id);
    [this.#drawn, this.#edges] = [new Map(), []];
    const layers: Record<string, SVGGElement> = { c: svg("g"), e: svg("g"), n: svg("g") };
    for (const { id, shapes } of picture.groups) {
      const [sort, position] = [id[0], Number.parseInt(id.slice(1), 10)];
      const element = svg("g", { class: `hlo-${sort}` }, ...shapes.map(shape));
      layers[sort].append(element);
      if (sort === "e") {
        const [from, to] = picture.edges[position].map(ids);
        this.#edges.push({ element, from, to });
        continue;
      }
      const part = picture.parts[position];
      Object.assign(element.dataset, { id: part.id, name: part.name });
      if (sort === "n" || !this.#drawn.has(part.id)) this.#drawn.set(part.id, element);
    }
    for (const id of picture.marked) this.#drawn.get(id)?.classList.add("marked");
    const badges = svg("g");
    // Graphviz routes edges through a cluster's caption, so that goes on top.
    const captions = svg("g", { class: "hlo-captions" }, ...layers.c.querySelectorAll("text"));
    replace(this.#content, layers.c, layers.e, captions, layers.n, badges);
    this.#whenVisible = () => {
      centreLabels([...layers.n.children]);
      for (const { id, open } of picture.parts) {
        const box = this.#box(id);
        if (box && open !== null) badges.append(badge(id, open, box));
      }
      const after = this.#box(still);
      if (at && after) {
        this.camera.put(after, at);
        this.camera.reveal(after);
      } else this.camera.open(this.#box(focus));
    };
    this.#settle();
  }

  has(id: number | undefined): id is number {
    return id !== undefined && this.#drawn.has(id);
  }

  select(id: number | undefined, reveal = false): void {
    this.#selected = id;
    for (const [each, element] of this.#drawn) element.classList.toggle("selected", each === id);
    const box = reveal && this.#box(id);
    if (box) this.camera.reveal(box);
    this.#light(id);
  }

  #settle(): void {
    if (!this.element.clientWidth) return;
    this.#whenVisible?.();
    this.#whenVisible = undefined;
  }

  #box(id: number | undefined): DOMRect | undefined {
    return this.has(id) && this.element.clientWidth ? this.#drawn.get(id)?.getBBox() : undefined;
  }

  #light(id = -1): void {
    for (const { element, from, to } of this.#edges) {
      element.classList.toggle("in", to.includes(id));
      element.classList.toggle("out", from.includes(id));
    }
  }

  #listen(): void {
    const { element, camera } = this;
    const under = (event: Event) => {
      const found = (event.target as Element).closest<SVGElement>("[data-id]");
      const isBadge = found?.matches(".hlo-badge");
      return found ? { id: Number(found.dataset.id), isBadge } : undefined;
    };
    // The pointer is captured, so a click's own target is always the stage.
    let pressed: ReturnType<typeof under>;
    onDrag(
      element,
      (start, event) => {
        pressed = under(event);
        let last = start;
        return {
          move: (to) => {
            camera.pan(to.x - last.x, to.y - last.y);
            last = to;
          },
          click: () => pressed && this.#actions[pressed.isBadge ? "toggle" : "select"](pressed.id),
        };
      },
      (factor) => camera.zoom(1 / factor),
    );
    element.ondblclick = () => pressed && !pressed.isBadge && this.#actions.centre(pressed.id);
    element.onpointerover = (event) =>
      event.buttons || this.#light(under(event)?.id ?? this.#selected);
    element.onpointerleave = () => this.#light(this.#selected);
    element.onkeydown = (event) => {
      if (!(event.ctrlKey || event.metaKey || event.altKey) && this.#key(event))
        event.preventDefault();
    };
    const wheel = (event: WheelEvent) => {
      const { x, y } = wheelPixels(event);
      if (event.ctrlKey || event.metaKey) {
        camera.zoom(Math.exp(clamp(-y, -30, 30) * 0.01), pointIn(element, event));
      } else if (element.matches(":focus")) camera.pan(-x, -y);
      // Until the picture is clicked, the wheel belongs to the notebook.
      else return;
      event.preventDefault();
    };
    element.addEventListener("wheel", wheel, { passive: false });
  }

  #key({ key, shiftKey }: KeyboardEvent): boolean {
    const [direction, selected] = [DIRECTIONS[key], this.#selected];
    if (direction && shiftKey) this.camera.pan(direction[0] * -80, direction[1] * -80);
    else if (direction) this.#step(...direction);
    else if (["+", "=", "w"].includes(key)) this.camera.zoom(1.3);
    else if (["-", "s"].includes(key)) this.camera.zoom(1 / 1.3);
    else if (key === "a" || key === "d") this.camera.pan(key === "a" ? 80 : -80, 0);
    else if (key === "0") this.camera.fit();
    else if (key === "Enter" && this.has(selected)) this.#actions.centre(selected);
    else if (key === " " && this.has(selected)) this.#actions.toggle(selected);
    else return false;
    return true;
  }

  /** Selects the nearest instruction in a direction, favouring those straight ahead. */
  #step(across: number, down: number): void {
    const start = this.#box(this.#selected);
    let best: { id: number; cost: number } | undefined;
    for (const [id, element] of this.#drawn) {
      const [to, from] = [middle(element.getBBox()), start && middle(start)];
      const [x, y] = from ? [to.x - from.x, to.y - from.y] : [across, down];
      const ahead = x * across + y * down;
      const cost = ahead + 2 * Math.abs(x * down + y * across);
      if (ahead >= 1 && (!best || cost < best.cost)) best = { id, cost };
    }
    if (best) this.#actions.select(best.id);
    if (best) this.select(best.id, true);
  }
}

function badge(id: number, open: boolean, box: DOMRect): SVGElement {
  const transform = `translate(${box.x + box.width - 3} ${box.y + 3})`;
  return svg(
    "g",
    { class: "hlo-badge", "data-id": id, transform },
    svg("title", {}, open ? "Collapse" : "Expand"),
    svg("circle", { r: 8 }),
    svg("path", { d: open ? "M-4 0h8" : "M-4 0h8M0-4v8" }),
  );
}

/** Graphviz places each line by its left end, measured in the kernel's font and not the page's. */
function centreLabels(nodes: Element[]): void {
  const middles = nodes.map((node) => middle((node.firstChild as SVGPathElement).getBBox()).x);
  nodes.forEach((node, i) => {
    for (const line of node.querySelectorAll("text")) {
      line.setAttribute("x", `${middles[i]}`);
      line.setAttribute("text-anchor", "middle");
    }
  });
}
