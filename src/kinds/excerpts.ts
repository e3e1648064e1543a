// Long texts are cut around the place where they differ. If they were cut at their ends, both might read the same.

/** A line of a text that changed. A `gap` stands for unchanged lines that are left out. */
export interface ChangedLine {
  type: 'added' | 'removed' | 'same' | 'gap';
  text: string;
}

const CONTEXT_LINES = 2;
/** Pairing lines takes a table with a cell for each pair. Past this size, all the lines count as changed. */
const MOST_CELLS = 4_000_000;

/** How many items two sequences share at their start, and how many more at their end. */
function sharedEnds(a: ArrayLike<string>, b: ArrayLike<string>): [start: number, end: number] {
  const shorter = Math.min(a.length, b.length);
  let [start, end] = [0, 0];
  while (start < shorter && a[start] === b[start]) start++;
  while (end < shorter - start && a[a.length - 1 - end] === b[b.length - 1 - end]) end++;
  return [start, end];
}

/** At most `length` characters of a text, from `start` on. An ellipsis marks each cut, and no cut splits a character. */
export function excerpt(text: string, length: number, start = 0): string {
  const rest = start > 0 ? `…${text.slice(start).replace(/^[\uDC00-\uDFFF]/, '')}` : text;
  return rest.length <= length ? rest : `${rest.slice(0, length - 1).replace(/[\uD800-\uDBFF]$/, '')}…`;
}

/** Cuts two texts to `length` characters each, so that both show the first place in which they differ. */
export function differingParts(before: string, after: string, length: number): [before: string, after: string] {
  const longer = Math.max(before.length, after.length);
  if (longer <= length) return [before, after];
  const [shared] = sharedEnds(before, after);
  const start = Math.max(0, Math.min(shared - Math.floor(length / 2), longer - length + 1));
  return [excerpt(before, length, start), excerpt(after, length, start)];
}

/** Whether either of two values is a text of several lines, and the other is a text too. */
export function areTextFiles(before: unknown, after: unknown): boolean {
  return typeof before === 'string' && typeof after === 'string' && [before, after].some((text) => /\n./s.test(text));
}

/** The lines in which two texts differ, with a few unchanged lines around them. */
export function changedLines(before: string, after: string): ChangedLine[] {
  const [old, next] = [before.split('\n'), after.split('\n')];
  if (old.at(-1) === '' && next.at(-1) === '') for (const lines of [old, next]) lines.pop();
  const [start, end] = sharedEnds(old, next);
  const all = [
    ...linesOf('same', old.slice(0, start)),
    ...pairLines(old.slice(start, old.length - end), next.slice(start, next.length - end)),
    ...linesOf('same', old.slice(old.length - end)),
  ];
  const isShown = (index: number): boolean =>
    all.slice(Math.max(0, index - CONTEXT_LINES), index + CONTEXT_LINES + 1).some(({ type }) => type !== 'same');
  return all.flatMap((line, index): ChangedLine[] => {
    if (isShown(index)) return [line];
    return index === 0 || isShown(index - 1) ? [{ type: 'gap', text: '…' }] : [];
  });
}

function linesOf(type: ChangedLine['type'], lines: readonly string[]): ChangedLine[] {
  return lines.map((text) => ({ type, text }));
}

/** Keeps the longest run of lines that both texts have in the same order. The other lines were removed or added. */
function pairLines(old: readonly string[], next: readonly string[]): ChangedLine[] {
  const width = next.length + 1;
  if ((old.length + 1) * width > MOST_CELLS) return [...linesOf('removed', old), ...linesOf('added', next)];
  const table = new Uint16Array((old.length + 1) * width);
  const common = (i: number, j: number): number => table[i * width + j]!;
  for (let i = old.length - 1; i >= 0; i--) {
    for (let j = next.length - 1; j >= 0; j--) {
      table[i * width + j] =
        old[i] === next[j] ? common(i + 1, j + 1) + 1 : Math.max(common(i + 1, j), common(i, j + 1));
    }
  }
  const lines: ChangedLine[] = [];
  let [i, j] = [0, 0];
  while (i < old.length && j < next.length) {
    if (old[i] === next[j]) {
      lines.push({ type: 'same', text: old[i++]! });
      j++;
    } else if (common(i + 1, j) >= common(i, j + 1)) lines.push({ type: 'removed', text: old[i++]! });
    else lines.push({ type: 'added', text: next[j++]! });
  }
  return [...lines, ...linesOf('removed', old.slice(i)), ...linesOf('added', next.slice(j))];
}
