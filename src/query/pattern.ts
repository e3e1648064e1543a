import { AnnalsError } from '../errors/index.ts';

// A pattern is matched one piece at a time, and no piece repeats anything. So no pattern can make a gateway backtrack
// for long, as a regular expression could.

const LONGEST_PATTERN = 1000;
const TOKEN = /\\?(.)/gsu;
/** What a regular expression has and a pattern lacks. Taken as plain text, these would silently match nothing. */
const REGULAR_EXPRESSION = /^\^|^\.\*|\$$|\.\+|[[(]|\\[\dA-Za-z]/;

/** For each alternative of a pattern, the pieces between its stars. The first and the last are tied to the text's ends. */
export type Pattern = RegExp[][];

/** Parses a pattern in which `*` is any text, `?` is any one character, `|` parts alternatives and `\` escapes. */
export function parsePattern(text: string): Pattern {
  if (text.length > LONGEST_PATTERN) {
    throw new AnnalsError('TOO_LARGE', `A pattern may have ${LONGEST_PATTERN} characters.`);
  }
  if (REGULAR_EXPRESSION.test(text.replaceAll(/\\[^\dA-Za-z]/g, '_'))) {
    throw new AnnalsError(
      'INVALID',
      `${JSON.stringify(text)} looks like a regular expression, but =~ takes a pattern, such as nginx:1.* or *redis*. ` +
        'It matches the whole value: * is any text, ? is one character, and | parts alternatives. To mean any other ' +
        'sign itself, put \\ before it.',
    );
  }
  const alternatives = [['']];
  for (const [token, sign] of text.matchAll(TOKEN)) {
    const pieces = alternatives.at(-1)!;
    if (token === '|') alternatives.push(['']);
    else if (token === '*') pieces.push('');
    else pieces[pieces.length - 1] += token === '?' ? '.' : `\\u{${sign!.codePointAt(0)!.toString(16)}}`;
  }
  return alternatives.map((pieces) =>
    pieces.map((piece, index) => {
      const source = index === pieces.length - 1 ? `${piece}$` : piece;
      return new RegExp(source, index === 0 ? 'suy' : 'sug');
    }),
  );
}

/** Whether the whole of a text matches a pattern. */
export function matchesText(pattern: Pattern, text: string): boolean {
  return pattern.some((pieces) => {
    let at = 0;
    return pieces.every((piece) => {
      piece.lastIndex = at;
      const isFound = piece.test(text);
      at = piece.lastIndex;
      return isFound;
    });
  });
}
