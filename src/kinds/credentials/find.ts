import { isFields } from '../../text/index.ts';
import type { CredentialRule, Verdict } from './names.ts';
import { isPlaceholder } from './placeholders.ts';
import { type Credential, credentialsAt, type Span, type Step } from './places.ts';
import { spansIn } from './text.ts';
import { isCredential, readsAsWords } from './values.ts';
import { Walk } from './walk.ts';

/** A string of an object, and the credentials that are known in it so far. */
interface Text {
  path: Step[];
  text: string;
  spans: Span[];
}

/** Annotations in which tools keep a copy of the whole object, some of them compressed. */
export const COPIES: RegExp = /(last-applied(-configuration)?|\/applied|\/original)$/;
/** A shorter value turns up in unrelated text by chance. */
export const SHORTEST_RECOGNISED = 6;
/** The search for repeats reads the object once for each value, so it is made for no more than these. */
const MOST_SOUGHT = 200;
/** No shorter text holds a credential along with what gives it away. */
const SHORTEST_TELLING = 5;

function parsed(text: string): unknown {
  try {
    // Only strings are looked at, so it does not matter that large numbers are rounded.
    return /^\s*[{[]\s*["{]/.test(text) ? JSON.parse(text) : undefined;
  } catch {
    return undefined;
  }
}

/** A value as it stands inside a JSON string. */
export function escaped(value: string): string {
  return JSON.stringify(value).slice(1, -1);
}

/** A file such as `token-service.yaml` is named for its subject. It is searched like any other text. */
function isFileAbout(verdict: Verdict, name: string, text: string): boolean {
  return verdict === 'key' && /\.\w+$/.test(name) && text.trim().includes('\n');
}

/** JSON is also read as such. Whether that shows a credential which the spans of its text do not cover. */
function hidesMore(text: string, spans: readonly Span[], rule: CredentialRule): boolean {
  const json = parsed(text);
  if (!isFields(json) && !Array.isArray(json)) return false;
  const found = new Set(spans.map((span) => text.slice(...span)));
  try {
    return findCredentials(json, rule).some(({ value }) => !found.has(value) && !found.has(escaped(value)));
  } catch (error) {
    // It is nested too deeply to tell.
    if (error instanceof RangeError) return true;
    throw error;
  }
}

/** The spans in order, with those that overlap joined. */
function joined(spans: readonly Span[]): Span[] {
  const result: [number, number][] = [];
  for (const [start, end] of spans.toSorted(([a], [b]) => a - b)) {
    const last = result.at(-1);
    if (last && start < last[1]) last[1] = Math.max(last[1], end);
    else result.push([start, end]);
  }
  return result;
}

function note(texts: Map<string, Text>, path: readonly Step[], text: string, spans: Span[]): void {
  if (spans.length === 0) return;
  const id = JSON.stringify(path);
  texts.set(id, { path: [...path], text, spans: texts.get(id)?.spans.concat(spans) ?? spans });
}

/** Adds the places where the credentials that were found are repeated. */
function addRepeats(object: unknown, rule: CredentialRule, texts: Map<string, Text>): void {
  const values = [...texts.values()]
    .flatMap(({ text, spans }) => spans.map((span) => text.slice(...span).trim()))
    .filter((value) => value.length >= SHORTEST_RECOGNISED && !isPlaceholder(value));
  const sought = [...new Set(values)].slice(0, MOST_SOUGHT);
  const spellingsOf = (some: string[]): string[] => [...new Set([...some, ...some.map(escaped)])];
  // The password `postgres` is also a user, a database and a host, and hiding those would give it away.
  const isWord = (value: string): boolean => readsAsWords(value) && !/[ ._/-]/.test(value);
  const [inNotes, elsewhere] = [spellingsOf(sought), spellingsOf(sought.filter((value) => !isWord(value)))];
  const walk = new Walk(rule, (text, name) => {
    const isNote = walk.path.at(-2) === 'annotations' || name === 'message';
    if (isNote && text !== '' && COPIES.test(name)) return note(texts, walk.path, text, [[0, text.length]]);
    let spans: Span[] | undefined;
    for (const value of isNote ? inNotes : elsewhere) {
      for (let start = text.indexOf(value); start !== -1; start = text.indexOf(value, start + value.length)) {
        (spans ??= []).push([start, start + value.length]);
      }
    }
    if (spans) note(texts, walk.path, text, spans);
  });
  walk.over(object);
}

/**
 * The credentials in a Kubernetes object. Those of one string are adjacent, in order, and do not overlap. A
 * placeholder counts as the credential that it stands for.
 */
export function findCredentials(object: unknown, rule: CredentialRule): Credential[] {
  const texts = new Map<string, Text>();
  const walk = new Walk(rule, (text, name, verdict, isSetting) => {
    if (isCredential(verdict, text, isSetting) && !isFileAbout(verdict, name, text)) {
      return note(texts, walk.path, text, [[0, text.length]]);
    }
    if (text.length < SHORTEST_TELLING) return;
    const spans = spansIn(text, rule, typeof walk.path.at(-1) === 'number');
    const isOpaque = text.includes('"') && rule.mayBeNamedIn(text) && hidesMore(text, spans, rule);
    note(texts, walk.path, text, isOpaque ? [...spans, [0, text.length]] : spans);
  });
  walk.over(object);
  if (texts.size === 0) return [];
  addRepeats(object, rule, texts);
  return [...texts.values()].flatMap(({ path, spans }) => credentialsAt(object, path, joined(spans)));
}
