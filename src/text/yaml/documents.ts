import { loadAll, type LoadOptions, YAMLException } from 'js-yaml';
import { type FieldPath, formatPath } from '../field-path.ts';
import { countLines, InputError, type InputProblem } from '../input-error.ts';
import { MAX_COLLECTIONS, type ReadLimits, tooManyCollections } from '../read-json.ts';
import { budgetFor, expand, MAX_DEPTH, type Refuse } from './expand.ts';
import { lineFinder } from './lines.ts';
import { AS_MANIFEST, type Meaning } from './meanings.ts';
import { SCHEMAS } from './scalars.ts';

/** One YAML or JSON document. */
export interface Document {
  /** The document as plain JSON. */
  value: unknown;
  /** The line on which the content begins, from 1. */
  line: number;
  /** The line of a field, or of its nearest parent that exists. This is slow, so use it only for errors. */
  lineOf: (path: FieldPath) => number;
  /** With `toleratesRepeats`, the first key that is repeated. */
  repeat?: InputProblem;
}

/** Options of {@link parseDocuments}. */
export interface YamlOptions extends ReadLimits {
  /** Default: scalars mean what they mean to kubectl. */
  meaning?: Meaning;
  /** Let the last of several equal keys win, and tell of it. What looks like a forgotten `---` is still refused. */
  toleratesRepeats?: boolean;
}

/** A document takes as much memory as this many empty mappings. */
const DOCUMENT_COST = 16;

/** A line with more than a comment, a directive or a bare document marker. */
const CONTENT = /^(?!%|(?:---|\.\.\.)?[ \t]*(?:#|$))/m;

const REPEATED = 'This key is repeated. Remove one, or put --- between two documents.';

/** Better messages for some of the parser's errors. They are matched by their text, because they have no codes. */
const ADVICE: [reason: RegExp, message: string][] = [
  [/^duplicated mapping key/, REPEATED],
  [/^unknown escape/, 'YAML has no such escape within double quotes. Remove the backslash, or double it.'],
  // These reasons quote the input, which may be a password.
  [/alias/, 'This alias has no anchor earlier in its document. If it is text, put it in quotes.'],
  [/\btag\b/, 'This tag is unknown, or does not fit its value. If it is text, put it in quotes.'],
];

/** The offset of each object in a stream of JSON objects, as `jq` prints them. Any other text is one piece. */
function jsonStarts(text: string): number[] {
  const starts = [0];
  if (!/^\s*\{\s*["}]/.test(text)) return starts;
  let depth = 0;
  let closed = false;
  for (let at = 0, quoted = false; at < text.length; at++) {
    const character = text[at];
    if (character === '"') quoted = !quoted;
    else if (quoted) at += character === '\\' ? 1 : 0;
    else if (character === '}') closed = --depth === 0;
    else if (character === '{' && depth++ === 0 && closed) starts.push(at);
  }
  return starts;
}

/** Cuts before each `---` that begins a line. */
function* pieces(text: string): Generator<string> {
  let start = 0;
  for (const { index } of text.matchAll(/\n(?=---(?:\s|$))/g)) yield text.slice(start, (start = index + 1));
  yield text.slice(start);
}

function* split(text: string): Generator<string> {
  let held = '';
  for (const piece of pieces(text)) {
    // Directives belong to the document that follows them.
    if (piece.startsWith('%') || (piece.includes('\n%') && !CONTENT.test(piece))) {
      held += piece;
      continue;
    }
    const whole = held + piece;
    held = '';
    const starts = jsonStarts(whole);
    for (const [index, start] of starts.entries()) yield whole.slice(start, starts[index + 1]);
  }
  if (held) yield held;
}

function load(text: string, file: string, firstLine: number, options: LoadOptions): unknown[] {
  try {
    return loadAll(text, null, options);
  } catch (error) {
    if (!(error instanceof YAMLException)) throw error;
    const { reason, mark } = error;
    const message = ADVICE.find(([pattern]) => pattern.test(reason))?.[1] ?? `This is not YAML or JSON: ${reason}.`;
    // For a text that ends too soon, the parser reports the line after the last one.
    const line = Math.min(mark.line, countLines(text.trimEnd()));
    // The search takes quadratic time, so it is given only the start of the line.
    const start = (text.split('\n', line + 1)[line] ?? '').slice(0, 500);
    const field = /^[\s-]*"?([\w./-]+)"?:(?:\s|$)/.exec(start)?.[1];
    throw new InputError([{ file, line: firstLine + line, field, message }]);
  }
}

/** Whether a text begins a second object where the first one's fields stand. */
function holdsTwoObjects(text: string): boolean {
  const indent = /^ */.exec(text.slice(text.search(CONTENT)))![0];
  return ['kind', 'metadata'].some((key) => text.split(new RegExp(`^${indent}["']?${key}["']? *:`, 'm'), 3).length > 2);
}

/** As {@link load}, but a repeated key is only reported. */
function loadWithRepeats(...[text, file, firstLine, options]: Parameters<typeof load>): [unknown[], InputProblem?] {
  try {
    return [load(text, file, firstLine, options)];
  } catch (error) {
    const [problem] = error instanceof InputError ? error.problems : [];
    if (problem?.message !== REPEATED || holdsTwoObjects(text)) throw error;
    const repeat = { ...problem, message: 'This key is repeated, and its last value counts.' };
    return [load(text, file, firstLine, { ...options, json: true }), repeat];
  }
}

/** Reads YAML documents, JSON, or a stream of JSON objects, leaving out empty documents. */
export function parseDocuments(text: string, file: string, options: YamlOptions = {}): Document[] {
  const { meaning = AS_MANIFEST, maxCollections = MAX_COLLECTIONS } = options;
  // The parser's limit on depth only protects its call stack. `expand` enforces the exact one.
  const parsing = { schema: SCHEMAS[meaning.keys], json: meaning.allowsRepeatedKeys, maxDepth: 2 * MAX_DEPTH };
  const budget = budgetFor(text);
  const documents: Document[] = [];
  let [nextLine, collections] = [1, 0];
  let counted: unknown;
  const count = (amount: number): void => {
    if ((collections += amount) > maxCollections) throw tooManyCollections(file, maxCollections);
  };
  const listener: LoadOptions['listener'] = (event, { kind, result }) => {
    // The end of one collection may be reported twice in a row.
    if (event === 'close' && (kind === 'mapping' || kind === 'sequence') && counted !== (counted = result)) count(1);
  };
  // Files that were joined end to end keep their byte order marks.
  for (const piece of split(text.replaceAll(/\r\n?/g, '\n').replaceAll(/(?<![^\n])\uFEFF/g, ''))) {
    count(DOCUMENT_COST);
    const firstLine = nextLine;
    nextLine += countLines(piece);
    const line = firstLine + countLines(piece, piece.search(CONTENT));
    const lineInPiece = lineFinder(piece, { ...parsing, json: true });
    const lineOf = (path: FieldPath): number => firstLine + (lineInPiece(path) ?? line - firstLine + 1) - 1;
    const refuse: Refuse = (path, message, code) => {
      throw new InputError([{ file, line: lineOf(path), field: formatPath(path), message }], code);
    };
    const loading = [piece, file, firstLine, { ...parsing, listener }] as const;
    const [all, repeat] = options.toleratesRepeats ? loadWithRepeats(...loading) : [load(...loading)];
    for (const parsed of all) {
      const value = expand(parsed ?? null, budget, meaning.interpret, refuse);
      if (value !== null || CONTENT.test(piece)) documents.push({ value, line, lineOf, ...(repeat && { repeat }) });
    }
  }
  return documents;
}
