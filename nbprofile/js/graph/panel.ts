import type { Context } from "../context";
import { h } from "../dom";

export class GraphPanel {
  readonly element = h("div");
  constructor(_context: Context) {}
  open(_module: string, _instruction: string): void {}
}
