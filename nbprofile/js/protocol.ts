// Generated from widget/protocol by "npm run protocol". Do not edit.

export type Span = [number, number];
export type Unit = "text" | "advice" | "number" | "us" | "delta" | "share" | "bytes" | "ratio";
export type Cell = string | number | boolean | Advice | null;
export type Block = TableBlock | NoteBlock | FiguresBlock | ChoiceBlock | BarsBlock | SharesBlock | AreaBlock | LayersBlock | ScatterBlock | FlameBlock | TreeBlock | HeatMapBlock | HistoryBlock;
export type Mark = SearchMark | RowMark | PythonMark | PathMark;
export type ReportKind = "instructions" | "lines" | "memory";

/** An HLO instruction, with its line of Python where that is known. */
export interface Instruction {
  module: string;
  name: string;
  source?: string;
  text?: string;
}

/** A line of the user's code. Its text is blanked, and empty where it is not known. */
export interface CodeLine {
  host: number;
  file: string;
  number: number;
  function: string;
  text: string;
}

/** Where a row, a bar or a node leads. With both, `event` is selected and `window` framed. */
export interface Go {
  event?: number;
  window?: Span;
  /** Which of several events `event` is, where it is not simply the longest. */
  why?: string;
  /** The position in `run.findings` of the finding that leads here. */
  finding?: number;
  hosts?: number[];
  /** With one of `hosts`: the position among its steps of the one to open on. */
  step?: number;
  instruction?: Instruction;
  /** An instruction of the module on show, by number. */
  hlo?: number;
  line?: CodeLine;
}

export interface Advice {
  text: string;
  code: string;
  link: string;
}

export interface Row {
  /** Its position in the table before sorting and filtering. */
  row: number;
  cells: Cell[];
  /** How each cell that holds a number reads, and "" for the others. */
  numbers: string[];
  go?: Go;
  /** It leads nowhere and lights nothing, though other rows of its table do. */
  hasNoEvents?: boolean;
}

export interface Page {
  rows: Row[];
  total: number;
  /** A saved page had no room for some of the rows, or of the events that they add up. */
  isPartial?: boolean;
}

export interface Column {
  key: string;
  label: string;
  unit: Unit;
}

export interface TableBlock {
  type: "table";
  key: string;
  title: string;
  columns: Column[];
  /** Whether a row has events to light up. */
  marks: boolean;
  pageRows: number;
  page: Page;
}

export interface NoteBlock {
  type: "note";
  text: string;
  advice?: Advice;
}

export interface FiguresBlock {
  type: "figures";
  /** A label and a value for each. */
  values: [string, string][];
}

export interface ChoiceBlock {
  type: "choice";
  /** A label and a panel's key for each. */
  options: [string, string][];
}

export interface Series {
  name: string;
  values: Float32Array;
}

export interface BarsBlock {
  type: "bars";
  title: string;
  unit: Unit;
  labels: string[];
  series: Series[];
  go: (Go | null)[];
  muted?: Uint8Array;
}

export interface Share {
  label: string;
  share: number;
  /** Picks its colour. */
  series: number;
}

export interface SharesBlock {
  type: "shares";
  title: string;
  parts: Share[];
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

export interface Split {
  name: string;
  /** From the bottom up. The first is what is left over. */
  series: Series[];
}

/** Bytes over time, stacked in one of several ways. A moment is a position in `time_us`. */
export interface LayersBlock {
  type: "layers";
  title: string;
  time: Float64Array;
  /** How many readings come before each moment. */
  reading: Int32Array;
  /** Whether to open with the readings evenly spaced, and not by time. */
  isEven: boolean;
  splits: Split[];
  /** The one to open on. */
  split: number;
  /** Labelled moments. It opens on the last. */
  marks: [string, number][];
  /** With a moment appended, the key of the panel that tells of it. */
  panel: string;
  /** The moments whose panels a saved page holds. */
  saved: Int32Array;
  reserved?: Float32Array;
  capacity?: number;
}

export interface ScatterPoint {
  x: number;
  y: number;
  size: number;
  label: string;
  go?: Go;
}

export interface ScatterBlock {
  type: "scatter";
  title: string;
  axes: [string, string];
  points: ScatterPoint[];
  line: number[][];
}

export interface FlameBlock {
  type: "flame";
  title: string;
  names: string[];
  colour: Uint8Array;
  parent: Int32Array;
  total: Float64Array;
  event: Int32Array;
  unit?: Unit;
  /** The time of the outermost nodes that were too small to send. */
  leftOut?: number;
}

/** The arrays have an entry for each cell, row by row. Those of a place are -1 without one. */
export interface HeatMapBlock {
  type: "heat";
  title: string;
  rows: string[];
  columns: string[];
  value: Float32Array;
  /** The value of the darkest shade. */
  most: number;
  step: Float64Array;
  /** Among the steps of the cell's own host, which may number them in another way. */
  position: Int32Array;
  from: Float64Array;
  to: Float64Array;
  event: Int32Array;
  /** By row: the host to load for a cell without a place. */
  go: (Go | null)[];
}

/** Sums over stretches of a history's rows. The arrays have an entry for each stretch. */
export interface Tally {
  row: Int32Array;
  count: Int32Array;
  firstStep: Float64Array;
  lastStep: Float64Array;
  from: Float64Array;
  to: Float64Array;
  total: Float64Array;
  /** How many of its rows are. */
  traced: Int32Array;
  /** Over how many rows its lines are known only together. */
  foldRows: Int32Array;
  pauses: Series[];
  /** The microseconds of each of the block's lines. */
  lines: Float32Array[];
}

/** Some rows of a whole job's history, as bars. A row is a step, or else a slice of time. */
export interface HistoryBlock {
  type: "history";
  host: number;
  isByTime: boolean;
  /** Of the whole history. */
  rowCount: number;
  /** When the job began, on the trace's clock. */
  zero: number;
  bars: Tally;
  /** The slowest row of each bar. */
  slowest: Tally;
  typical: Float32Array;
  /** The highest of each bar, or 0. */
  rssBytes: Float32Array;
  lines: CodeLine[];
  callees: string[];
}

export interface TreeNode {
  label: string;
  detail: string;
  parent: number;
  share: number;
  guilty: boolean;
  go?: Go;
}

export interface TreeBlock {
  type: "tree";
  title: string;
  nodes: TreeNode[];
}

export interface Track {
  /** Unlike its position, this is the same in a run's preview and in what follows it. */
  id: number;
  host: string;
  process: string;
  name: string;
  /** One of the model's kinds of track, or "summary" or "counter". */
  kind: string;
  /** How many slices or samples it has, or 0 if that is not known yet. */
  size: number;
  rowCount: number;
  /** The rows that it opens on, ascending. */
  firstRows: number[];
  idle: boolean;
  unit?: Unit;
  /** It is a host's critical path, which belongs to no process. */
  isPath?: boolean;
  /** Other hosts were picked, so its own opens folded. */
  isAside?: boolean;
}

export interface CounterReadings {
  track: number;
  range: Span;
  /** Four numbers for each bucket: its position, and its lowest, highest and last value. */
  readings: Float32Array;
}

/** Some rows' slices, at most one for each bucket. `left` and `right` count buckets. */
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
  counters: CounterReadings[];
}

/** The overview strip, as heights from 0 to 255. */
export interface Activity {
  busy: Uint8Array;
  waiting: Uint8Array;
}

export interface TimelineState {
  span: number;
  window: Span;
  trackCount: number;
  tracks: Track[];
  tiles: Tile[];
  activity: Activity;
}

/** Where an event is drawn, and its label. */
export interface Place {
  event: number;
  name: string;
  track: number;
  row: number;
  start: number;
  duration: number;
}

export interface Details {
  place: Place;
  name: string;
  category: string;
  self: number;
  args: [string, string][];
  parent?: Place;
  instruction?: Instruction;
  line?: CodeLine;
  /** Where that is another: the line of a backward op's forward op, or of a compiled op. */
  written?: CodeLine;
}

export interface Link {
  place: Place;
  kind: string;
  incoming: boolean;
}

export interface AreaDetails {
  count: number;
  table: TableBlock;
  flame: FlameBlock;
  /** The leading ones, each with its microseconds in the area. */
  lines: [CodeLine, number][];
  /** It lies over critical paths alone, and holds the events that are on them. */
  isOnPath?: boolean;
}

export interface SelectedArea {
  tracks: number[];
  span: Span;
}

/** What `window` and `selection` give in Python, for a new view to take up. */
export interface Explored {
  window: Span;
  event?: number;
  area?: SelectedArea;
}

export interface Forecast {
  count: number;
  /** How long the events would take, and what that would gain. */
  outcomes: [string, string][];
  note: string;
}

/** A step, as a search finds it: by its number, through the event that marks it. */
export interface Step {
  number: number;
  event: number;
  window: Span;
}

export interface Found {
  count: number;
  position?: number;
  event?: number;
  /** The bounds of the step, when the match is one. */
  window?: Span;
  /** A saved page had no room for some events, which may match too. */
  isPartial?: boolean;
}

export interface TimedLine {
  line: CodeLine;
  where: "loop" | "elsewhere" | "compiled" | "outside";
  /** Its share of the step or, off the critical path, its time. */
  figure: string;
  /** How much of its meter is full. */
  share: number;
  /** Its longest, or -1 if it ran only outside the trace. */
  event: number;
  /** With the lines that it calls. */
  totalShare?: number;
  /** Of the whole block, where that is far more than of the traced steps. */
  jobShare?: number;
  callee?: string;
  work?: string;
}

/** A host's lines that took time, in the order of the rows of `table`. */
export interface Listing {
  host: number;
  /** All on show that have lines. */
  hosts: [number, string][];
  table: string;
  lines: TimedLine[];
  /** Each with what was found there. */
  findings: [CodeLine, string][];
  /** What the shares are of. */
  whole: string;
  remark: string;
}

export interface Headline {
  text: string;
  more: string;
  tone: "bad" | "good" | "plain";
  /** To the finding that it states. */
  go?: Go;
}

/** How a cell's run compares with the one that it made before. */
export interface SinceLast {
  text: string;
  tone: "bad" | "good" | "plain";
}

/** A part that failed in the kernel is absent, and explained in `errors`. */
export interface RunOpening {
  view: "run";
  errors: string[];
  runs: string[];
  run: number;
  /** Each one's name, and whether it is on show. */
  hosts: [string, boolean][];
  /** Each one's key and label. */
  tabs: [string, string][];
  dock: TableBlock[];
  headline?: Headline;
  timeline?: TimelineState;
  /** Absent also where it takes long, and has to be asked for. */
  source?: Listing;
  sourceHost?: number;
  tab?: string;
  height?: number;
  /** Only the timeline is there yet. Another opening will follow with the findings. */
  isPreview?: boolean;
  /** Counts the runs and hosts that the widget has shown before. */
  turn?: number;
  sinceLast?: SinceLast;
}

export interface ShownStep {
  start: number;
  duration: number;
  /** Without one, the step is the whole recording. */
  number: number | null;
}

export interface Located {
  place: Place;
  step: ShownStep;
}

export interface Side {
  label: string;
  name: string;
  /** How many steps and runs, in words. */
  extent: string;
  mean: number;
  /** The step times of each rerun, ascending. */
  runs: Float64Array[];
  /** The typical one. */
  step: ShownStep;
  timeline: TimelineState;
}

export interface ComparisonOpening {
  view: "comparison";
  summary: string;
  tone: "bad" | "good" | "plain";
  /** The value and its interval. */
  ratio: [string, string];
  notes: string[];
  sides: Side[];
  /** Each has a name first and, but for the settings, a change last, with the largest on top. */
  tables: TableBlock[];
  tab: string | null;
}

export interface Zoom {
  /** Counts the calls, so that the state changes even when the window is the same. */
  turn: number;
  window: Span;
}

export interface Highlight {
  turn: number;
  /** None clears the highlight. */
  count: number | null;
}

/** What to draw. With none of the first four, the kernel chooses. */
export interface GraphView {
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

export interface Modules {
  /** Each one's name and time. */
  modules: [string, number][];
  problems: string[];
}

export interface Named {
  id: number;
  name: string;
}

export interface Shape {
  tag: string;
  attributes: Record<string, string>;
  text: string;
}

export interface ShapeGroup {
  /** n, c or e, for a node, cluster or edge, then a position in `parts` or `edges`. */
  id: string;
  shapes: Shape[];
}

export interface Part {
  id: number;
  name: string;
  /** None for an instruction with nothing inside. */
  open: boolean | null;
}

export interface Picture {
  title: string;
  notes: string[];
  /** What each fill means, and the fill. */
  legend: [string, string][];
  groups: ShapeGroup[];
  parts: Part[];
  edges: [number[], number[]][];
  marked: number[];
  focus: number | null;
  radius: number;
  root: number;
}

export interface FilePiece {
  text: string;
  next: number | null;
}

export interface InstructionEvents {
  count: number;
  longest: number;
  table: string;
}

export interface Facts {
  id: number;
  name: string;
  heading: string;
  facts: [string, string][];
  /** For each kind of neighbour: its label, the first few, and how many there are. */
  links: [string, Named[], number][];
  /** Each frame's place and line of code. */
  stack: [string, string][];
  config: string;
  source?: string;
  text?: string;
  slices?: InstructionEvents;
}

export interface Match {
  id: number;
  name: string;
  hint: string;
}

export interface Matches {
  matches: Match[];
  total: number;
}

export interface SearchMark {
  by: "search";
  text: string;
}

export interface RowMark {
  by: "row";
  table: string;
  row: number;
}

export interface PythonMark {
  by: "python";
  turn: number;
}

export interface PathMark {
  by: "path";
}

/** Show another of the runs or hosts on offer. They go by position, never by path. */
export interface Open {
  op: "open";
  run: number;
  hosts?: number[];
  /** The position, among the first host's steps, of one to open on. */
  step?: number;
  side?: number;
  turn?: number;
}

export interface GetTracks {
  op: "tracks";
  offset: number;
  side?: number;
  turn?: number;
}

export interface GetViewport {
  op: "viewport";
  from: number;
  to: number;
  pixel: number;
  tracks: number[];
  rows: number[];
  /** Asks for the marked events alone. */
  mark?: SearchMark | RowMark | PythonMark | PathMark;
  side?: number;
  turn?: number;
}

export interface SetWindow {
  op: "window";
  from: number;
  to: number;
  side?: number;
  turn?: number;
}

export interface SelectEvent {
  op: "selectEvent";
  event: number;
  side?: number;
  turn?: number;
}

export interface SelectArea {
  op: "selectArea";
  tracks: number[];
  from: number;
  to: number;
  /** Each view of a widget keeps the table of its own last area. */
  view?: string;
  side?: number;
  turn?: number;
}

export interface Deselect {
  op: "deselect";
  side?: number;
  turn?: number;
}

export interface GetExplored {
  op: "explored";
  side?: number;
  turn?: number;
}

/** Python that gives the rows of a selection. */
export interface GetExpression {
  op: "expression";
  selection: SelectEvent | SelectArea;
  side?: number;
  turn?: number;
}

/** The event that a slice of a critical path stands for, or -1. */
export interface GetPathEvent {
  op: "pathEvent";
  track: number;
  slice: number;
  side?: number;
  turn?: number;
}

export interface SelectRow {
  op: "selectRow";
  table: string;
  row: number;
}

export interface SelectLine {
  op: "selectLine";
  host: number;
  row: number;
}

export interface GetForecast {
  op: "whatIf";
  subject?: SelectEvent | SelectArea | SelectRow | SelectLine;
  /** Takes in every event that shares a name with the subject. */
  byName?: boolean;
  /** A position in `run.findings`. Its cure is replayed, in place of any subject. */
  finding?: number;
  side?: number;
  turn?: number;
}

/** A kernel's op, inputs and module, which take longer than its own details. */
export interface GetWorkFacts {
  op: "workFacts";
  event: number;
  side?: number;
  turn?: number;
}

/** Where an event is drawn, without selecting it. */
export interface GetPlace {
  op: "place";
  event: number;
  side?: number;
  turn?: number;
}

export interface GetLinks {
  op: "links";
  event: number;
  side?: number;
  turn?: number;
}

/** The match after `event` or, without one, after `time_us`. */
export interface Search {
  op: "search";
  text: string;
  time?: number;
  event?: number;
  backward?: boolean;
  side?: number;
  turn?: number;
}

export interface GetListing {
  op: "listing";
  host: number;
  side?: number;
  turn?: number;
}

/** No lines, unless the file is at hand and agrees with what was recorded. */
export interface GetSourceText {
  op: "sourceText";
  host: number;
  file: string;
  side?: number;
  turn?: number;
}

export interface GetLineDetails {
  op: "lineDetails";
  host: number;
  row: number;
  side?: number;
  turn?: number;
}

/** A closer view, of some of its rows. */
export interface GetHistory {
  op: "history";
  host: number;
  first: number;
  stop: number;
  side?: number;
  turn?: number;
}

export interface GetPanel {
  op: "panel";
  key: string;
  side?: number;
  turn?: number;
}

export interface GetPage {
  op: "table";
  table: string;
  limit: number;
  offset?: number;
  sort?: string;
  descending?: boolean;
  filter?: string;
  /** Leaves long texts uncut, for saving. A page may then hold fewer rows. */
  whole?: boolean;
  side?: number;
  turn?: number;
}

/** In a comparison: the longest of a row's events in a step that has them. */
export interface Locate {
  op: "locate";
  table: string;
  row: number;
  side?: number;
  turn?: number;
}

/** With the run that the cell made before. Requests that have a `side` are then about that. */
export interface CompareWithLast {
  op: "compareWithLast";
  side?: number;
  turn?: number;
}

export interface GetModules {
  op: "modules";
  side?: number;
  turn?: number;
}

export interface DrawGraph {
  op: "drawGraph";
  module: string;
  view: GraphView;
  side?: number;
  turn?: number;
}

export interface SaveGraph {
  op: "saveGraph";
  module: string;
  view: GraphView;
  dot: boolean;
  offset: number;
  side?: number;
  turn?: number;
}

export interface GetInstruction {
  op: "instruction";
  module: string;
  instruction: number;
  side?: number;
  turn?: number;
}

export interface FindInstruction {
  op: "findInstruction";
  module: string;
  text: string;
  side?: number;
  turn?: number;
}

export interface GetReport {
  op: "report";
  module: string;
  report: ReportKind;
  side?: number;
  turn?: number;
}

/** Every row's slices, row after row, in time order. */
export interface SavedSlices {
  /** How many each row has. */
  sizes: Int32Array;
  id: Int32Array;
  /** The event that a slice of a critical path stands for, if the page holds it; otherwise -1. */
  pathEvent: Int32Array;
  count: Int32Array;
  startPs: Float64Array;
  durationPs: Float64Array;
  label: Int32Array;
  labels: string[];
  colours: Uint8Array;
}

export interface SavedCounter {
  track: number;
  range: Span;
  timePs: Float64Array;
  value: Float64Array;
}

export interface SavedArgument {
  key: string;
  /** Ascending positions in the saved events. */
  entries: Int32Array;
  /** For each entry, a position in the three lists below. */
  code: Int32Array;
  texts: string[];
  /** What a search looks in, where that is more than the text; otherwise "". */
  uncut: string[];
  isNumber: Uint8Array;
}

/** By ascending id. */
export interface SavedEvents {
  id: Int32Array;
  name: Int32Array;
  names: string[];
  /** For each name, what a table shows, where that is less than the name; otherwise "". */
  nameCells: string[];
  nameRanks: Int32Array;
  /** For each name, what a search looks in. */
  searchTexts: string[];
  category: Int32Array;
  categories: string[];
  selfPs: Float64Array;
  parent: Int32Array;
  /** A position in `instructions`, or -1. */
  instruction: Int32Array;
  instructions: Instruction[];
  line: Int32Array;
  /** This and `line` are positions in `lines`, or -1. */
  written: Int32Array;
  lines: CodeLine[];
  args: SavedArgument[];
}

export interface SavedLinks {
  kind: string;
  source: Int32Array;
  target: Int32Array;
}

export interface SavedTable {
  columns: string[];
  rows: Row[];
  /** Those of the rows that differ when long texts are left whole. */
  uncut: Row[];
  filterTexts: string[];
  /** For each column, what its rows sort by. A negative rank sorts last, in both directions. */
  ranks: Float64Array[];
  /** For each row, the differences between its events' ascending ids, which compress well. */
  eventGaps: Int32Array[];
  isPartial: boolean;
}

export interface Saved {
  opening: RunOpening;
  /** Only the longest event of each stretch of time is held. */
  isPartial: boolean;
  tracks: Track[];
  slices: SavedSlices;
  counters: SavedCounter[];
  events: SavedEvents;
  links: SavedLinks[];
  steps: Step[];
  /** For each track, that of the lines that its thread ran, or -1. */
  linesTrack: Int32Array;
  /** For each of the events, whether it stays lit when all else is dimmed for the path. */
  onPath: Uint8Array;
  panels: Record<string, Block[]>;
  tables: Record<string, SavedTable>;
  /** The table of an area that holds nothing. */
  areaTable: TableBlock;
  /** Requests that were answered beforehand, each with its reply. */
  replies: [unknown, unknown][];
}

export interface Operations {
  open: { request: Open; reply: null };
  tracks: { request: GetTracks; reply: Track[] };
  viewport: { request: GetViewport; reply: Tile };
  window: { request: SetWindow; reply: null };
  selectEvent: { request: SelectEvent; reply: Details };
  selectArea: { request: SelectArea; reply: AreaDetails };
  deselect: { request: Deselect; reply: null };
  explored: { request: GetExplored; reply: Explored };
  expression: { request: GetExpression; reply: string };
  pathEvent: { request: GetPathEvent; reply: number };
  whatIf: { request: GetForecast; reply: Forecast };
  workFacts: { request: GetWorkFacts; reply: [string, string][] };
  place: { request: GetPlace; reply: Place };
  links: { request: GetLinks; reply: Link[] };
  search: { request: Search; reply: Found };
  listing: { request: GetListing; reply: Listing };
  sourceText: { request: GetSourceText; reply: string[] };
  lineDetails: { request: GetLineDetails; reply: Block[] };
  history: { request: GetHistory; reply: HistoryBlock };
  panel: { request: GetPanel; reply: Block[] };
  table: { request: GetPage; reply: Page };
  locate: { request: Locate; reply: Located | null };
  compareWithLast: { request: CompareWithLast; reply: ComparisonOpening };
  modules: { request: GetModules; reply: Modules };
  drawGraph: { request: DrawGraph; reply: Picture };
  saveGraph: { request: SaveGraph; reply: FilePiece };
  instruction: { request: GetInstruction; reply: Facts };
  findInstruction: { request: FindInstruction; reply: Matches };
  report: { request: GetReport; reply: Block[] };
}
