import { isFields } from '../../text/index.ts';
import type { CredentialRule, NameVerdict } from './names.ts';
import { isPlaceholder } from './placeholders.ts';
import { type Credential, credentialsAt, type TextRange, type PathStep } from './places.ts';
import { rangesIn } from './text.ts';
import { isCredential, readsAsWords } from './values.ts';
import { Walk } from './walk.ts';

/** A string of an object, and the credentials that are known in it so far. */
interface Text {
  path: PathStep[];
  text: string;
  ranges: TextRange[];
}

/** Annotations in which tools keep a copy of the whole object, some of them compressed. */
export const COPIES: RegExp = /(last-applied(-configuration)?|\/applied|\/original)$/;
/** A shorter value turns up in unrelated text by chance. */
export const SHORTEST_RECOGNISED = 6;
/** The search for repeats reads the object once for each value, so at most this many values are sought. */
const MOST_REPEATS_SOUGHT = 200;
/** A shorter text cannot hold both a credential and the name or form that identifies it. */
const SHORTEST_SEARCHED = 5;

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

/** Whether this is a file such as `token-service.yaml`, whose name is only its subject. Its text is still searched. */
function isFileAbout(verdict: NameVerdict, name: string, text: string): boolean {
  return verdict === 'key' && /\.\w+$/.test(name) && text.trim().includes('\n');
}

/** Whether the text, parsed as JSON, holds a credential that `ranges` do not cover. */
function hidesMore(text: string, ranges: readonly TextRange[], rule: CredentialRule): boolean {
  const json = parsed(text);
  if (!isFields(json) && !Array.isArray(json)) return false;
  const found = new Set(ranges.map((range) => text.slice(...range)));
  try {
    return findCredentials(json, rule).some(({ value }) => !found.has(value) && !found.has(escaped(value)));
  } catch (error) {
    // The JSON is nested too deeply to search, so assume that it holds a credential.
    if (error instanceof RangeError) return true;
    throw error;
  }
}

/** Sorts the ranges, and joins those that overlap. */
function joined(ranges: readonly TextRange[]): TextRange[] {
  const result: [number, number][] = [];
  for (const [start, end] of ranges.toSorted(([a], [b]) => a - b)) {
    const last = result.at(-1);
    if (last && start < last[1]) last[1] = Math.max(last[1], end);
    else result.push([start, end]);
  }
  return result;
}

function addRanges(texts: Map<string, Text>, path: readonly PathStep[], text: string, ranges: TextRange[]): void {
  if (ranges.length === 0) return;
  const id = JSON.stringify(path);
  texts.set(id, { path: [...path], text, ranges: texts.get(id)?.ranges.concat(ranges) ?? ranges });
}

/** Adds the places where the credentials that were found are repeated. */
function addRepeats(object: unknown, rule: CredentialRule, texts: Map<string, Text>): void {
  const values = [...texts.values()]
    .flatMap(({ text, ranges }) => ranges.map((range) => text.slice(...range).trim()))
    .filter((value) => value.length >= SHORTEST_RECOGNISED && !isPlaceholder(value));
  const sought = [...new Set(values)].slice(0, MOST_REPEATS_SOUGHT);
  const spellingsOf = (some: string[]): string[] => [...new Set([...some, ...some.map(escaped)])];
  // The password `postgres` may also be a user, a database and a host. Hiding those would reveal the password.
  const isWord = (value: string): boolean => readsAsWords(value) && !/[ ._/-]/.test(value);
  const [inProse, elsewhere] = [spellingsOf(sought), spellingsOf(sought.filter((value) => !isWord(value)))];
  const walk = new Walk(rule, (text, name) => {
    const isProse = walk.path.at(-2) === 'annotations' || name === 'message';
    if (isProse && text !== '' && COPIES.test(name)) return addRanges(texts, walk.path, text, [[0, text.length]]);
    let ranges: TextRange[] | undefined;
    for (const value of isProse ? inProse : elsewhere) {
      for (let start = text.indexOf(value); start !== -1; start = text.indexOf(value, start + value.length)) {
        (ranges ??= []).push([start, start + value.length]);
      }
    }
    if (ranges) addRanges(texts, walk.path, text, ranges);
  });
  walk.over(object);
}

/**
 * The credentials in a Kubernetes object. The credentials of one string are listed together and in order, and do not
 * overlap. A placeholder counts as the credential that it stands for.
 */
export function findCredentials(object: unknown, rule: CredentialRule): Credential[] {
  const texts = new Map<string, Text>();
  const walk = new Walk(rule, (text, name, verdict, isSetting) => {
    if (isCredential(verdict, text, isSetting) && !isFileAbout(verdict, name, text)) {
      return addRanges(texts, walk.path, text, [[0, text.length]]);
    }
    if (text.length < SHORTEST_SEARCHED) return;
    const ranges = rangesIn(text, rule, typeof walk.path.at(-1) === 'number');
    const isOpaque = text.includes('"') && rule.mayBeNamedIn(text) && hidesMore(text, ranges, rule);
    addRanges(texts, walk.path, text, isOpaque ? [...ranges, [0, text.length]] : ranges);
  });
  walk.over(object);
  if (texts.size === 0) return [];
  addRepeats(object, rule, texts);
  return [...texts.values()].flatMap(({ path, ranges }) => credentialsAt(object, path, joined(ranges)));
}
