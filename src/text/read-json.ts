import { countLines, InputError } from './input-error.ts';
import { endOfString, parseJson } from './json.ts';
import { exactNumber, INEXACT } from './numbers.ts';

/** Bounds the memory of a parsed text. An empty list or object takes two characters to write, but 50 bytes to hold. */
export interface ReadLimits {
  /** The most lists and objects that the text may hold. */
  maxCollections?: number;
}

export const MAX_COLLECTIONS = 2 ** 21;

export function tooManyCollections(file: string, limit: number): InputError {
  const message = `It may hold ${limit} lists and objects, and it has more. Split it.`;
  return new InputError([{ file, message }], 'TOO_LARGE');
}

const SPACE = /[ \n\r\t]*/y;
const LITERAL = /(?:true|false|null|(-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?))(?![\w.])/y;

/**
 * Parses JSON that a person or another program wrote. It refuses what `JSON.parse` would silently change: a repeated
 * key, and a number that cannot be held exactly. An error names the line and the cause, but never quotes the text,
 * which may be secret.
 */
export function readJson(text: string, file: string, { maxCollections = MAX_COLLECTIONS }: ReadLimits = {}): unknown {
  const check = (checksStrings: boolean): void => new Checker(text, file, checksStrings).check(maxCollections);
  check(false);
  try {
    return parseJson(text);
  } catch (error) {
    // The fault must be inside a string. Checking every string is slow, so the first pass skipped that.
    check(true);
    throw error;
  }
}

/** Walks JSON text without building its value. */
class Checker {
  readonly #text: string;
  readonly #file: string;
  readonly #checksStrings: boolean;
  #at = 0;

  constructor(text: string, file: string, checksStrings: boolean) {
    this.#text = text;
    this.#file = file;
    this.#checksStrings = checksStrings;
  }

  check(maxCollections: number): void {
    /** The collections that are still open. An object is held as its keys so far, and a list as undefined. */
    const open: (Set<string> | undefined)[] = [];
    let collections = 0;
    do {
      const keys = open.at(-1);
      if (keys) this.#key(keys);
      const isObject = this.#skip('{');
      if (isObject || this.#skip('[')) {
        if (++collections > maxCollections) throw tooManyCollections(this.#file, maxCollections);
        if (!this.#skip(isObject ? '}' : ']')) {
          open.push(isObject ? new Set() : undefined);
          continue;
        }
      } else this.#scalar();
      while (open.length > 0 && !this.#skip(',')) {
        const closing = open.pop() ? '}' : ']';
        if (!this.#skip(closing)) this.#expected(`a comma or ${closing}`);
      }
    } while (open.length > 0);
    if (this.#peek() !== '') this.#expected('the end of the text, as a whole value has been read');
  }

  /** Moves to the next character that is not white space, and returns it. */
  #peek(): string {
    if (this.#text.charCodeAt(this.#at) <= 0x20) {
      SPACE.lastIndex = this.#at;
      SPACE.test(this.#text);
      this.#at = SPACE.lastIndex;
    }
    return this.#text.charAt(this.#at);
  }

  #skip(character: string): boolean {
    const isNext = this.#peek() === character;
    if (isNext) this.#at++;
    return isNext;
  }

  #key(keys: Set<string>): void {
    if (this.#peek() !== '"') this.#expected('a key in double quotes');
    const end = this.#endOfString();
    const typed = this.#text.slice(this.#at + 1, end - 1);
    const key = typed.includes('\\') ? this.#unquote(end) : typed;
    if (keys.size === keys.add(key).size) this.#refuse('This key is repeated. Remove one.');
    this.#at = end;
    if (!this.#skip(':')) this.#expected('a colon');
  }

  #scalar(): void {
    if (this.#peek() === '"') {
      this.#at = this.#endOfString();
      return;
    }
    LITERAL.lastIndex = this.#at;
    const [literal, number] = LITERAL.exec(this.#text) ?? [];
    if (!literal) this.#expected('text in double quotes, a number, true, false, null, a list or an object');
    if (number && exactNumber(number) === undefined) this.#refuse(INEXACT);
    this.#at += literal.length;
  }

  #endOfString(): number {
    const end = endOfString(this.#text, this.#at);
    if (end === -1) this.#refuse('This is not JSON: this quote is never closed.');
    if (this.#checksStrings) this.#unquote(end);
    return end;
  }

  #unquote(end: number): string {
    try {
      return JSON.parse(this.#text.slice(this.#at, end)) as string;
    } catch {
      this.#refuse('This is not JSON: in this string, a line break, a tab or a backslash is not escaped.');
    }
  }

  #expected(what: string): never {
    this.#refuse(`This is not JSON: ${this.#at < this.#text.length ? '' : 'it ends too soon, and '}it needs ${what}.`);
  }

  #refuse(message: string): never {
    const column = this.#at - this.#text.slice(0, this.#at).lastIndexOf('\n');
    throw new InputError([{ file: this.#file, line: countLines(this.#text, this.#at) + 1, column, message }]);
  }
}
