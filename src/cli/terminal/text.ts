export { shellWord } from '../../text/shell.ts';

/** Control characters, line separators, and the marks that reorder text. */
const UNSAFE = /[\p{Cc}\u2028\u2029\u202A-\u202E\u2066-\u2069]/gu;
const SHORT_ESCAPES: Readonly<Record<string, string>> = { '\n': '\\n', '\r': '\\r', '\t': '\\t' };

function escape(character: string): string {
  return SHORT_ESCAPES[character] ?? `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

/** Escapes users' text to one line that cannot control a terminal. The escapes are JSON's, so JSON keeps its value. */
export function safe(text: string): string {
  return text.replace(UNSAFE, escape);
}

/** As {@link safe}, but line feeds stay. */
export function safeLines(text: string): string {
  return text.replace(UNSAFE, (character) => (character === '\n' ? character : escape(character)));
}

/** As {@link safe}, but line ends and tabs stay, as a cell of CSV may hold them. */
export function safeCells(text: string): string {
  return text.replace(UNSAFE, (character, at: number) =>
    character === '\n' || character === '\t' || text.startsWith('\r\n', at) ? character : escape(character),
  );
}

/** At most `length` characters of `text`, ending in an ellipsis if some were cut. */
export function clip(text: string, length: number): string {
  return text.length <= length ? text : `${text.slice(0, length - 1).replace(/[\uD800-\uDBFF]$/, '')}…`;
}

/** A number with its noun, as in `1 record` and `1,200 records`. */
export function count(amount: number, noun: string, plural = `${noun}s`): string {
  return `${String(amount).replace(/\B(?=(\d{3})+$)/g, ',')} ${amount === 1 ? noun : plural}`;
}

/** How the user runs this program, for the commands that it suggests. */
export function commandName(): string {
  return process.env.ANNALS_COMMAND || 'annals';
}
