// Which of a file's lines show at first. Lines count from 1.

/** A fold takes a row itself, so fewer lines than this are shown in its place. */
const LEAST_FOLDED = 3;
const OPENS_BLOCK =
  /^\s*(async|class|def|elif|else|except|finally|for|if|try|while|with|match|case)\b/;

const indent = (line: string) => line.search(/\S/);

/** The wanted lines, the heads of the blocks that they are in, and the neighbours of some. */
export function unfolded(text: string[], wanted: number[], leading: number[]): Set<number> {
  const shown = new Set<number>();
  for (const number of wanted.filter((each) => each >= 1 && each <= text.length)) {
    shown.add(number);
    for (const near of leading.includes(number) ? [number - 1, number + 1] : []) {
      if (text[near - 1]?.trim()) shown.add(near);
    }
    let depth = indent(text[number - 1]);
    for (let above = number - 1; above > 0 && depth > 0; above--) {
      const line = text[above - 1];
      if (!OPENS_BLOCK.test(line) || indent(line) >= depth) continue;
      shown.add(above);
      depth = indent(line);
    }
  }
  for (const [first, last] of gaps(shown, text.length)) {
    if (last - first + 1 >= LEAST_FOLDED) continue;
    for (let number = first; number <= last; number++) shown.add(number);
  }
  return shown;
}

/** The first and last line of each stretch that does not show. */
export function gaps(shown: Set<number>, count: number): [number, number][] {
  const bounds = [0, ...[...shown].sort((a, b) => a - b), count + 1];
  return bounds
    .slice(1)
    .flatMap((next, i): [number, number][] =>
      next - bounds[i] > 1 ? [[bounds[i] + 1, next - 1]] : [],
    );
}
