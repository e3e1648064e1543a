/** A quoted text, whose closing quote may still be missing, or a word. */
const TERM = /"([^"]*)"?|\S+/g;
const NAME_CHARACTER = /[\p{L}\p{N}._-]/u;

/** Whether `wanted` stands in `text` without being part of a longer name. A full stop may follow it. */
function standsAlone(text: string, wanted: string): boolean {
  for (let at = text.indexOf(wanted); at !== -1; at = text.indexOf(wanted, at + 1)) {
    const next = text.slice(at + wanted.length, at + wanted.length + 2).replace(/^\.(\s|$)/, '');
    if (!NAME_CHARACTER.test(text.charAt(at - 1)) && !NAME_CHARACTER.test(next.charAt(0))) return true;
  }
  return false;
}

/**
 * Makes a test of whether a text in lower case holds every word of a search. A word may be part of a longer one. What
 * is in double quotes must stand alone, so `"db-1"` does not find `db-10`.
 */
export function searchTest(search = ''): (text: string) => boolean {
  const terms = [...search.toLowerCase().matchAll(TERM)];
  return (text) =>
    terms.every(([word, quoted]) =>
      quoted === undefined ? text.includes(word) : !quoted || standsAlone(text, quoted),
    );
}
