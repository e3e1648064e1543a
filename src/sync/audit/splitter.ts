import { endOfString } from '../../text/json.ts';

// Streaming JSON parsers stop at the first fault, and an exported log often has a line that was cut off. So this finds
// where each entry ends, hands it to `JSON.parse`, and after a fault goes on with the next line.

/** An entry of a log, and the line on which it begins. */
export type LogEntry = { line: number } & ({ type: 'json'; value: unknown } | { type: 'text' | 'broken' });

/** An event holds at most two objects, and the API server takes none above 3 MiB. */
const LONGEST_ENTRY = 16 * 2 ** 20;
/** The patterns below are tried only with this much text in hand. */
const LOOK_AHEAD = 4096;
/** The start of an object that only wraps a list of entries, after a few small fields. */
const WRAPPER =
  /\{\s*(?:"[^"]{1,64}"\s*:\s*(?:"[^"\\]*"|[\w.]+|\{\s*\}|\[[^[\]{}]*\])\s*,\s*){0,12}"(?:items|events|logEvents|records|entries)"\s*:\s*\[/y;
/** CloudWatch puts a time, and sometimes the name of a stream, before each line. */
const PREFIX = /\d{4}-\d\d-\d\dT\S{1,40}[ \t](?:[\w./-]{1,200}[ \t](?=\{))?/y;
/** In indented JSON, an object's first line holds only its bracket. */
const OPENS_ALONE = /\{[ \t\r]*\n/y;
const BETWEEN_ENTRIES = ' \t\r\n,[]\uFEFF';

/** An entry whose end has not been found yet. */
interface OpenEntry {
  line: number;
  /** How many of its characters have been scanned, and how many brackets are open there. */
  scanned: number;
  depth: number;
  isPretty: boolean;
  /** It is the rest of a wrapper, after the list. */
  isTail: boolean;
}

/** Splits a log into entries, as its text arrives: JSON Lines, arrays, wrapped lists, or any of these in a row. */
export class LogSplitter {
  #text = '';
  #at = 0;
  #line = 1;
  #entry: OpenEntry | undefined;
  #isInWrapper = false;
  #skipsLine = false;
  #found: LogEntry[] = [];

  /** The entries that this text completes. With `isLast`, the log ends here. */
  push(text: string, isLast = false): LogEntry[] {
    this.#text = this.#text.slice(this.#at) + text;
    this.#at = 0;
    while (this.#at < this.#text.length && (this.#entry ? this.#scan(this.#entry) : this.#step(isLast)));
    if (this.#entry && (isLast || this.#text.length - this.#at > LONGEST_ENTRY)) this.#giveUp(this.#text.length);
    return this.#found.splice(0);
  }

  /** The line that the text has reached. */
  get line(): number {
    return this.#line;
  }

  /** Goes one step on between entries. It returns false if it needs more text. */
  #step(isLast: boolean): boolean {
    const [text, at] = [this.#text, this.#at];
    const character = text[at]!;
    if (this.#skipsLine) {
      const end = text.indexOf('\n', at);
      [this.#at, this.#skipsLine] = end === -1 ? [text.length, true] : [end, false];
    } else if (character === ']' && this.#isInWrapper) {
      this.#isInWrapper = false;
      this.#entry = { line: this.#line, scanned: 1, depth: 1, isPretty: true, isTail: true };
    } else if (BETWEEN_ENTRIES.includes(character)) this.#moveTo(at + 1);
    else if (!isLast && text.length - at < LOOK_AHEAD) return false;
    else if (character === '{') this.#open();
    else {
      const hasPrefix = this.#skip(PREFIX);
      if (hasPrefix && text[this.#at] === '{') return true;
      this.#found.push({ type: hasPrefix ? 'text' : 'broken', line: this.#line });
      this.#skipsLine = true;
    }
    return true;
  }

  #open(): void {
    if (this.#skip(WRAPPER)) return void (this.#isInWrapper = true);
    // Most logs have one entry on each line, and need no scanning.
    const end = this.#isInWrapper ? -1 : this.#text.indexOf('\n', this.#at);
    if (end !== -1 && this.#text.slice(end - 2, end).includes('}') && this.#take(end, this.#line)) return;
    OPENS_ALONE.lastIndex = this.#at;
    this.#entry = { line: this.#line, scanned: 0, depth: 0, isPretty: OPENS_ALONE.test(this.#text), isTail: false };
  }

  /** Looks for the end of an entry. It returns false if it needs more text. */
  #scan(entry: OpenEntry): boolean {
    const text = this.#text;
    let at = this.#at + entry.scanned;
    for (let lineEnd = -1; at < text.length; at++) {
      if (lineEnd < at) lineEnd = text.indexOf('\n', at) >>> 0;
      const character = text[at];
      if (character === '"') {
        const end = endOfString(text, at) >>> 0;
        if (end > lineEnd) return this.#giveUp(lineEnd);
        if (end > text.length) break;
        at = end - 1;
      } else if (character === '{' || character === '[') {
        // In indented JSON, only a new document begins at the start of a line.
        if (entry.depth++ > 0 && text[at - 1] === '\n') return this.#giveUp(at - 1);
      } else if (character === '\n' && !entry.isPretty) return this.#giveUp(at);
      else if ((character === '}' || character === ']') && --entry.depth === 0) {
        if (!entry.isTail && !this.#take(at + 1, entry.line)) this.#found.push({ type: 'broken', line: entry.line });
        this.#moveTo(at + 1);
        this.#entry = undefined;
        return true;
      }
    }
    entry.scanned = at - this.#at;
    return false;
  }

  /** Counts the open entry as broken, and goes on after the line that `end` lies in. */
  #giveUp(end: number): true {
    this.#found.push({ type: 'broken', line: this.#entry!.line });
    this.#moveTo(end);
    [this.#entry, this.#isInWrapper, this.#skipsLine] = [undefined, false, true];
    return true;
  }

  /** Takes the text up to `end` as an entry, if it is JSON. */
  #take(end: number, line: number): boolean {
    try {
      this.#found.push({ type: 'json', line, value: JSON.parse(this.#text.slice(this.#at, end)) });
    } catch {
      return false;
    }
    this.#moveTo(end);
    return true;
  }

  #skip(pattern: RegExp): boolean {
    pattern.lastIndex = this.#at;
    const isThere = pattern.test(this.#text);
    if (isThere) this.#moveTo(pattern.lastIndex);
    return isThere;
  }

  #moveTo(end: number): void {
    const passed = this.#text.slice(this.#at, end);
    for (let at = passed.indexOf('\n'); at !== -1; at = passed.indexOf('\n', at + 1)) this.#line++;
    this.#at = end;
  }
}
