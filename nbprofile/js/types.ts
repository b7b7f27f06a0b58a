// What the kernel sends. Times are microseconds from the run's first event.

export type Unit = "text" | "advice" | "number" | "us" | "delta" | "share" | "bytes" | "ratio";
export type Span = [from: number, to: number];

/** Where a row, a bar or a node leads. */
export interface Go {
  event?: number;
  window?: Span;
  hosts?: number[];
  instruction?: { module: string; name: string };
}

/** Which events to light up. */
export type Mark = { search: string } | { table: string; row: number } | { python: number };

export interface Track {
  host: string;
  process: string;
  name: string;
  kind: "thread" | "stream" | "device" | "async" | "summary" | "counter";
  size: number;
  rows: number;
  idle: boolean;
  unit?: Unit;
}

/** Some rows' slices, at most one for each bucket. `left` and `right` count buckets from `from`. */
export interface Tile {
  from: number;
  to: number;
  bucket: number;
  tracks: Int32Array;
  rows: Int32Array;
  sizes: Int32Array;
  left: Float32Array;
  right: Float32Array;
  duration: Float32Array;
  id: Int32Array;
  count: Int32Array;
  colour: Uint8Array;
  name: Uint16Array;
  names: string[];
  /** Each reading is four numbers: position, lowest, highest and last. */
  counters: { track: number; range: Span; readings: Float32Array }[];
}

export interface Place {
  event: number;
  track: number;
  row: number;
  start: number;
  duration: number;
}

export interface Details extends Place {
  name: string;
  category: string;
  self: number;
  parent: { event: number; name: string } | null;
  args: [string, string][];
  expression: string;
  instruction?: { module: string; name: string; source?: string; text?: string } | null;
}

export interface Link extends Place {
  name: string;
  kind: string;
  incoming: boolean;
}

export interface AreaDetails {
  count: number;
  blocks: Block[];
  expression: string;
}

export interface Advice {
  text: string;
  code: string;
  link: string;
}

export type Cell = string | number | boolean | Advice | null;

export interface Page {
  rows: { row: number; cells: Cell[]; go: Go | null }[];
  total: number;
  /** How many rows a saved page had to leave out. */
  omitted?: number;
}

export interface TableBlock extends Page {
  type: "table";
  key: string;
  title: string;
  columns: { key: string; label: string; unit: Unit }[];
  marks: boolean;
  pageRows: number;
}

export interface BarsBlock {
  type: "bars";
  title: string;
  unit: Unit;
  labels: string[];
  series: { name: string; values: Float32Array }[];
  go: (Go | null)[];
  muted: Uint8Array | null;
}

export interface AreaBlock {
  type: "area";
  title: string;
  unit: Unit;
  x: Float64Array;
  y: Float64Array;
  event: Int32Array;
  marks: [string, number][];
}

export interface ScatterBlock {
  type: "scatter";
  title: string;
  axes: [string, string];
  points: { x: number; y: number; size: number; label: string; go: Go | null }[];
  line: [number, number][];
}

export interface FlameBlock {
  type: "flame";
  title: string;
  names: string[];
  colour: Uint8Array;
  parent: Int32Array;
  total: Float64Array;
  event: Int32Array;
}

export interface TreeBlock {
  type: "tree";
  title: string;
  nodes: {
    label: string;
    detail: string;
    parent: number;
    share: number;
    guilty: boolean;
    go: Go;
  }[];
}

export type Block =
  | TableBlock
  | BarsBlock
  | AreaBlock
  | ScatterBlock
  | FlameBlock
  | TreeBlock
  | { type: "note"; text: string; advice: Advice | null }
  | { type: "figures"; values: [string, string][] }
  | { type: "choice"; options: [label: string, key: string][] };

export interface TimelineState {
  span: number;
  /** What to show at first, if not the whole run. */
  window?: Span;
  trackCount: number;
  tracks: Track[];
  tile: Tile;
  overview: { activity: Uint8Array; waiting: Uint8Array };
}

/** The first screen. A part that failed in the kernel is absent, and explained in `errors`. */
export interface Opening extends Partial<TimelineState> {
  errors: string[];
  caveat?: string;
  height?: number;
  snapshot?: string;
  runs: string[];
  run: number;
  hosts: [name: string, loaded: boolean][];
  headline?: { text: string; more: string; tone: "bad" | "good" | "plain" };
  tabs?: [key: string, label: string][];
  tab?: string;
  dock?: TableBlock[];
}
