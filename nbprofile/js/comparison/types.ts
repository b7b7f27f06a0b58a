// What the kernel sends for a comparison.

import type { TableBlock, TimelineState } from "../types";

export interface Side {
  label: string;
  name: string;
  /** How many steps and runs, in words. */
  extent: string;
  mean: number;
  /** The step times of each rerun, ascending. */
  runs: Float64Array[];
  /** The typical step. With no number, it is the whole recording. */
  step: { number: number | null; start: number; duration: number };
  timeline: TimelineState;
}

export interface ComparisonOpening {
  view: "comparison";
  snapshot: string;
  summary: string;
  tone: "bad" | "good" | "plain";
  ratio: [value: string, interval: string];
  notes: string[];
  sides: Side[];
  /** Each has a name first and a change last, and the largest change on top. */
  tables: TableBlock[];
  tab: string | null;
}
