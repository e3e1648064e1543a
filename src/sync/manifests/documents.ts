import { loadAll, YAMLException } from 'js-yaml';
import { budgetFor, expand, type Refuse } from './expand.ts';
import { countLines, type FieldPath, formatPath, lineFinder } from './field-path.ts';
import { InputError } from './input-error.ts';
import { kubectlSchema } from './scalars.ts';

/** One YAML or JSON document. */
export interface Document {
  /** Plain JSON. */
  value: unknown;
  /** Where its content begins, from 1. */
  line: number;
  /** The line of a field, or of the nearest one around it. Slow: for errors only. */
  lineOf: (path: FieldPath) => number;
}

/** A line with more than a comment, a directive or a bare document marker. */
const CONTENT = /^(?!%|(?:---|\.\.\.)?[ \t]*(?:#|$))/m;

const ADVICE: [reason: RegExp, message: string][] = [
  [/^duplicated mapping key/, 'This key is repeated. Remove one, or put --- between two documents.'],
  // These reasons quote the input, which may be a password.
  [/alias/, 'This alias has no anchor earlier in its document. If it is text, put it in quotes.'],
  [/\btag\b/, 'This tag is unknown, or does not fit its value. If it is text, put it in quotes.'],
];

/** What a parser stumbles over only some lines later, with a reason that would not name it. */
const CULPRITS: [pattern: RegExp, message: string][] = [
  [/^```/m, 'This is a Markdown fence. Remove it.'],
  [/^ *\/\//m, 'Neither YAML nor JSON has // comments. Remove it, or write it with #.'],
  [/^[ -]*(?:[\w./-]+:)?\u00A0/m, 'This line has a no-break space, as copied from a web page. Type a plain one.'],
];

/** Where each of a stream of JSON objects begins, as `jq` prints them. Any other text is one piece. */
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

function* split(text: string): Generator<string> {
  let held = '';
  for (const piece of text.split(/(?<=\n)(?=---(?:\s|$))/)) {
    // Directives belong to the document that follows them.
    if (piece.startsWith('%') || (piece.includes('\n%') && !CONTENT.test(piece))) {
      held += piece;
      continue;
    }
    const whole = held + piece;
    held = '';
    yield* jsonStarts(whole).map((start, index, starts) => whole.slice(start, starts[index + 1]));
  }
  if (held) yield held;
}

/** js-yaml, for its speed on sets of several megabytes. Lines come from another parser, in `lineFinder`. */
function load(text: string, file: string, firstLine: number): unknown[] {
  try {
    return loadAll(text, null, { schema: kubectlSchema });
  } catch (error) {
    if (!(error instanceof YAMLException)) throw error;
    const { reason, mark } = error;
    for (const [pattern, message] of CULPRITS) {
      const at = text.search(pattern);
      if (at >= 0 && at <= mark.position) {
        throw new InputError([{ file, line: firstLine + countLines(text.slice(0, at)), message }]);
      }
    }
    const message = ADVICE.find(([pattern]) => pattern.test(reason))?.[1] ?? `This is not YAML or JSON: ${reason}.`;
    const field = /^[\s-]*"?([\w./-]+)"?:(?:\s|$)/.exec(text.split('\n')[mark.line] ?? '')?.[1];
    throw new InputError([{ file, line: firstLine + mark.line, field, message }]);
  }
}

/**
 * Reads YAML documents, JSON, or a stream of JSON objects, leaving out empty documents. Scalars and merge keys mean
 * what they mean to kubectl. Unlike kubectl, it refuses a repeated key, which usually hides a lost object or value.
 */
export function parseDocuments(text: string, file: string): Document[] {
  const budget = budgetFor(text);
  const documents: Document[] = [];
  let nextLine = 1;
  // Files that were joined end to end keep their byte order marks.
  for (const piece of split(text.replaceAll(/\r\n?/g, '\n').replaceAll(/^\uFEFF/gm, ''))) {
    const firstLine = nextLine;
    nextLine += countLines(piece);
    const line = firstLine + countLines(piece.slice(0, Math.max(0, piece.search(CONTENT))));
    const lineInPiece = lineFinder(piece);
    const lineOf = (path: FieldPath): number => firstLine + lineInPiece(path) - 1;
    const refuse: Refuse = (path, message, code) => {
      throw new InputError([{ file, line: lineOf(path), field: formatPath(path), message }], code);
    };
    for (const parsed of load(piece, file, firstLine)) {
      const isEmpty = (parsed === null || parsed === undefined) && !CONTENT.test(piece);
      if (!isEmpty) documents.push({ value: expand(parsed ?? null, budget, refuse), line, lineOf });
    }
  }
  return documents;
}
