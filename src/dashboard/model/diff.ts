import { structuredPatch } from 'diff';
import { areTextFiles, changedFields, withoutBookkeeping } from '../../kinds/index.ts';
import { isFields } from '../../text/index.ts';
import { printYaml } from '../../text/yaml/index.ts';

/** A line of a diff. A `gap` stands for unchanged lines that are left out. */
export interface DiffLine {
  type: 'added' | 'removed' | 'same' | 'gap';
  text: string;
  /** For a line that was edited, where the part that differs starts and ends. */
  edit?: [start: number, end: number];
}

const LINE_TYPES: Record<string, DiffLine['type']> = { '+': 'added', '-': 'removed' };
const DIFF_TIMEOUT_MS = 500;
const WORD_CHARACTER = /[\p{L}\p{N}\uD800-\uDFFF]/u;

/** The value with each text of several lines as a list of its lines. */
function withLinesApart(value: unknown): unknown {
  if (typeof value === 'string') return value.includes('\n') ? value.split('\n') : value;
  if (Array.isArray(value)) return value.map(withLinesApart);
  if (!isFields(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([name, field]) => [name, withLinesApart(field)]));
}

/** The lines that differ between two values' YAML, with a few around them. */
export function diffLines(before: unknown, after: unknown): DiffLine[] {
  // YAML puts some texts on one line, in quotes, such as those with Windows line ends.
  const hasQuotedFile = changedFields(before, after).some(
    (field) =>
      areTextFiles(field.before, field.after) &&
      [field.before, field.after].some((text) => !printYaml(text).startsWith('|')),
  );
  const [old = '', fresh = ''] = [before, after]
    .map(withoutBookkeeping)
    .map((value) => printYaml(hasQuotedFile ? withLinesApart(value) : value));
  const patch = structuredPatch('', '', old, fresh, '', '', { context: 2, timeout: DIFF_TIMEOUT_MS });
  if (!patch) return [...linesOf('removed', old), ...linesOf('added', fresh)];
  return withEdits(
    patch.hunks.flatMap(({ lines }, index) => [
      ...(index > 0 ? linesOf('gap', '⋯') : []),
      ...lines.map((line): DiffLine => ({ type: LINE_TYPES[line.charAt(0)] ?? 'same', text: line.slice(1) })),
    ]),
  );
}

/** A text's lines, all of one type. */
export function linesOf(type: DiffLine['type'], text: string): DiffLine[] {
  return text.split('\n').map((line) => ({ type, text: line }));
}

/** Where some lines were replaced by as many others, this marks the words in which each pair differs. */
export function withEdits(given: readonly DiffLine[]): DiffLine[] {
  const lines = given.map((line) => ({ ...line }));
  const types = lines.map(({ type }) => type.charAt(0)).join('');
  for (const { index, 1: removed = '', 2: added = '' } of types.matchAll(/(r+)(a*)/g)) {
    if (removed.length !== added.length) continue;
    for (let at = index; at < index + removed.length; at++) markEdit(lines[at]!, lines[at + removed.length]!);
  }
  return lines;
}

function markEdit(old: DiffLine, fresh: DiffLine): void {
  const [a, b] = [old.text, fresh.text];
  const shorter = Math.min(a.length, b.length);
  let [start, tail] = [0, 0];
  while (start < shorter && a[start] === b[start]) start++;
  while (tail < shorter - start && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
  while (start > 0 && WORD_CHARACTER.test(a.charAt(start - 1))) start--;
  while (tail > 0 && WORD_CHARACTER.test(a.charAt(a.length - tail))) tail--;
  if (a.slice(0, start).trim() === '' && tail === 0) return;
  old.edit = [start, a.length - tail];
  fresh.edit = [start, b.length - tail];
}
