export interface Named {
  id: number;
  name: string;
}

export interface Overview {
  modules: [name: string, us: number][];
  problems: string[];
}

/** What to draw. With none of the first four, the kernel chooses. Absent means the default. */
export interface View {
  between?: [number, number];
  around?: number;
  /** The whole computation that holds this instruction. */
  beside?: number;
  name?: string;
  radius?: number;
  limit?: number;
  boundary?: number[];
  expanded?: number[];
  collapsed?: number[];
  all?: boolean;
  color?: string;
  config?: boolean;
}

export type Shape = [tag: string, attributes: Record<string, string>, text: string];

export interface Picture {
  title: string;
  notes: string[];
  legend: [meaning: string, fill: string][];
  /** An id is n, c or e, for a node, cluster or edge, then a position in `parts` or `edges`. */
  groups: { id: string; shapes: Shape[] }[];
  /** `open` is null for an instruction with nothing inside. */
  parts: (Named & { open: boolean | null })[];
  edges: [from: number[], to: number[]][];
  marked: number[];
  focus: number | null;
  radius: number;
  root: number;
}

export interface Facts extends Named {
  heading: string;
  source?: string;
  text?: string;
  facts: [string, string][];
  links: [label: string, first: Named[], total: number][];
  stack: [place: string, text: string][];
  config: string;
  slices: { count: number; longest: number; table: string } | null;
}

export interface Matches {
  matches: (Named & { hint: string })[];
  total: number;
}

/** Asks the kernel about the module on show. */
export type Ask = <Result>(ask: string, fields?: object) => Promise<Result>;
