import type { Go, Mark } from "./protocol";
import type { Theme } from "./theme";
import type { Transport } from "./transport";

/** What every part of the widget is given. */
export interface Context {
  transport: Transport;
  /** Aborted when the view goes away. */
  signal: AbortSignal;
  theme(): Theme;
  /** Shows a place on the timeline, with some events lit up. */
  go(to: Go | null, mark?: Mark, markLabel?: string): void;
  /** Shows an error as a sentence. */
  report(error: unknown): void;
  /** Shows lines of text by the pointer, or hides them. */
  tip(at: { clientX: number; clientY: number } | null, ...lines: string[]): void;
}
