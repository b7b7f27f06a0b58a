import type { Go, Mark } from "./protocol";
import type { Theme } from "./theme";
import type { Transport } from "./transport";

/** What every part of the widget is given. */
export interface Context {
  transport: Transport;
  /** Aborted when the view goes away. */
  signal: AbortSignal;
  theme(): Theme;
  /** Whether there is a Source tab for a line to be shown in. */
  hasSource?: boolean;
  /** Shows a place on the timeline, with some events lit up, or a line in its file. */
  go(to: Go | null, mark?: Mark, markLabel?: string): void;
  /** Lights up some events, and shows the row of one. The time on show and the selection stay. */
  light(mark: Mark | undefined, label?: string, event?: number): void;
  /** Downloads a file, under a name that begins with the run's. */
  save(name: string, type: string, content: string): void;
  /** Shows an error as a sentence. */
  report(error: unknown): void;
  /** Shows lines of text by the pointer, or hides them. */
  tip(at: { clientX: number; clientY: number } | null, ...lines: string[]): void;
}
