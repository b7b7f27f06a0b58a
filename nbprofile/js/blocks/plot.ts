// What the charts share: an SVG that follows its width, and a cursor for mouse and keyboard.

import type { Context } from "../context";
import { type Child, clamp, h, replace, svg, whenSized } from "../dom";
import type { Go } from "../protocol";
import { type Point, pointIn } from "../timeline/gestures";

export const LEFT = 62;
export const TOP = 8;
const DRAG_PX = 4;

export interface Drawing {
  shapes: Child[];
  /** Where each item is. */
  boxes: [x: number, y: number, width: number, height: number][];
}

interface Plot {
  label: string;
  height: number;
  draw(width: number): Drawing;
  describe(item: number): string[];
  go(item: number): Go | null;
  /** Items that win where several are under the pointer. */
  favoured?: number[];
  /** Is told of the items that a drag, or Shift with the arrows, spans. */
  range?(first: number, last: number): void;
}

export function plot(context: Context, chart: Plot): HTMLElement {
  const { label, height, draw, describe, go, favoured = [], range } = chart;
  const picture = svg("svg", { height, width: "100%" });
  const cursor = svg("rect", { class: "cursor" });
  let boxes: Drawing["boxes"] = [];
  let current = -1;
  /** Where a range began, and whether the pointer has left that place. */
  let anchor = -1;
  let pressedAt = 0;
  let hasDragged = false;

  const point = (item: number) => {
    current = item;
    const [x, y, width, tall] = boxes[item] ?? [0, 0, 0, 0];
    for (const [name, value] of Object.entries({ x, y, width, height: tall })) {
      cursor.setAttribute(name, `${value}`);
    }
    const { left, top } = element.getBoundingClientRect();
    const at = { clientX: left + x + width / 2, clientY: top + y + tall / 2 };
    context.tip(item < 0 ? null : at, ...(item < 0 ? [] : describe(item)));
  };
  const nearest = (at: Point) => {
    const distances = boxes.map(([x, y, width, tall]) =>
      Math.hypot(at.x - clamp(at.x, x, x + width), at.y - clamp(at.y, y, y + tall)),
    );
    const least = Math.min(...distances);
    if (!(least < 24)) return -1;
    return favoured.filter((item) => distances[item] === least).pop() ?? distances.indexOf(least);
  };
  const follow = (item: number) => item >= 0 && context.go(go(item));
  const extend = () => range?.(Math.min(anchor, current), Math.max(anchor, current));
  /** A drag may go on beyond the first and the last item. */
  const across = (event: PointerEvent) => {
    const [[left, y], [right]] = [boxes[0], boxes[boxes.length - 1]];
    return nearest({ x: clamp(pointIn(element, event).x, left, right + 1), y });
  };
  const onpointerdown = (event: PointerEvent) => {
    if (!range || event.button) return;
    element.setPointerCapture(event.pointerId);
    [anchor, pressedAt, hasDragged] = [across(event), event.clientX, false];
  };
  const onpointermove = (event: PointerEvent) => {
    const isHeld = element.hasPointerCapture(event.pointerId);
    point(isHeld ? across(event) : nearest(pointIn(element, event)));
    hasDragged ||= isHeld && Math.abs(event.clientX - pressedAt) > DRAG_PX;
    if (isHeld && hasDragged) extend();
  };
  const onkeydown = (event: KeyboardEvent) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (step) {
      if (!event.shiftKey || anchor < 0) anchor = event.shiftKey ? Math.max(current, 0) : -1;
      point(clamp(current + step, 0, boxes.length - 1));
      if (event.shiftKey) extend();
    } else if (event.key === "Enter") follow(current);
    else return;
    event.preventDefault();
  };
  const element: HTMLElement = h(
    "div",
    {
      class: "plot",
      tabindex: 0,
      role: "application",
      "aria-label": `${label}. Arrows choose, Enter goes there.${range ? " Shift extends." : ""}`,
      onpointerdown,
      onpointermove,
      onpointerleave: () => point(-1),
      onblur: () => point(-1),
      onclick: (event: MouseEvent) => hasDragged || follow(nearest(pointIn(element, event))),
      onkeydown,
    },
    picture,
  );
  whenSized(element, context.signal, () => {
    const drawing = draw(element.clientWidth);
    boxes = drawing.boxes;
    replace(picture, ...drawing.shapes, cursor);
  });
  return element;
}

export function label(x: number, y: number, text: string, anchor = "middle"): SVGElement {
  return svg("text", { x, y, "text-anchor": anchor }, text);
}

export function gridLine(y: number, width: number, text: string): SVGElement[] {
  return [
    svg("path", { class: "grid", d: `M${LEFT} ${y}H${width}` }),
    label(LEFT - 6, y + 4, text, "end"),
  ];
}
