// Pointers and wheels, as drags, clicks and pinches.

export interface Point {
  x: number;
  y: number;
}

interface Drag {
  move(to: Point): void;
  end?(): void;
  click?(): void;
}

/** How far a pointer may stray and still be clicking. */
const SLOP = 4;

export function pointIn(element: Element, event: MouseEvent): Point {
  const box = element.getBoundingClientRect();
  return { x: event.clientX - box.left, y: event.clientY - box.top };
}

export function onDrag(
  element: HTMLElement,
  begin: (at: Point, event: PointerEvent) => Drag,
  pinch?: (factor: number, x: number) => void,
): void {
  const pointers = new Map<number, Point>();
  let drag: { handler: Drag; start: Point; moved: boolean } | undefined;
  const spread = () => {
    const [a, b] = pointers.values();
    return { distance: Math.hypot(a.x - b.x, a.y - b.y) || 1, middle: (a.x + b.x) / 2 };
  };
  element.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    const start = pointIn(element, event);
    pointers.set(event.pointerId, start);
    element.setPointerCapture(event.pointerId);
    drag = pointers.size === 1 ? { handler: begin(start, event), start, moved: false } : undefined;
  });
  element.addEventListener("pointermove", (event) => {
    if (!pointers.has(event.pointerId)) return;
    const before = pointers.size === 2 && spread();
    const at = pointIn(element, event);
    pointers.set(event.pointerId, at);
    if (before) pinch?.(before.distance / spread().distance, before.middle);
    if (!drag) return;
    drag.moved ||= Math.hypot(at.x - drag.start.x, at.y - drag.start.y) > SLOP;
    if (drag.moved) drag.handler.move(at);
  });
  for (const type of ["pointerup", "pointercancel"] as const) {
    element.addEventListener(type, (event) => {
      pointers.delete(event.pointerId);
      if (drag?.moved) drag.handler.end?.();
      else if (type === "pointerup") drag?.handler.click?.();
      drag = undefined;
    });
  }
}

/** A wheel's movement in pixels, whichever unit the browser counts in. */
export function wheelPixels(event: WheelEvent): Point {
  const unit = [1, 16, 400][event.deltaMode];
  return { x: event.deltaX * unit, y: event.deltaY * unit };
}
