import type { Fields, Reply } from "../transport";

type ModuleOp = "drawGraph" | "saveGraph" | "instruction" | "findInstruction" | "report";

/** Asks the kernel about the module on show. */
export type Ask = <O extends ModuleOp>(
  op: O,
  fields: Omit<Fields<O>, "module">,
) => Promise<Reply<O>>;
