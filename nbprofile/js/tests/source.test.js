import assert from "node:assert/strict";
import { test } from "node:test";
import { gaps, unfolded } from "../source/folds";
import { tokens } from "../source/syntax";

const marked = (line) => line.map(([text, kind]) => (kind ? `${kind}(${text})` : text)).join("");

test("strings hide what is in them, also across lines, and no text is lost", () => {
  const lines = [
    "@jit",
    "def f(x1=1e-3):  # it's",
    "    return a @ b.in_ or rb'#\\'' + \"\"\"if",
    'else""" + "open',
    "pass",
  ];
  assert.deepEqual(tokens(lines).map(marked), [
    "defined(@jit)",
    "keyword(def) defined(f)(x1=constant(1e-3)):  comment(# it's)",
    "    keyword(return) a @ b.in_ keyword(or) string(rb'#\\'') + string(\"\"\"if)",
    'string(else""") + string("open)',
    "keyword(pass)",
  ]);
});

test("a line shows with the blocks that it is in, and a short gap is not folded", () => {
  const quiet = (count, indent) => Array(count).fill(`${" ".repeat(indent)}x = 1`);
  const text = [...quiet(4, 0), "class A:", ...quiet(2, 2), "  def f():", ...quiet(12, 4)];
  assert.deepEqual(gaps(unfolded(text, [15], [15]), text.length), [
    [1, 4],
    [9, 13],
    [17, 20],
  ]);
});
