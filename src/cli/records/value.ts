import { parseDocuments } from '../../sync/manifests/documents.ts';
import { countLines } from '../../sync/manifests/field-path.ts';
import { InputError } from '../../sync/manifests/input-error.ts';

/** What people write that JSON lacks, as it looks once strings are blanked out. */
const MISTAKES: readonly (readonly [RegExp, string])[] = [
  [/```/, 'Remove the Markdown fence.'],
  [/\/[/*]|#/, 'Remove the comment.'],
  [/,\s*[\]}]/, 'Remove the comma before the closing bracket.'],
  [/\b(NaN|Infinity)\b/, 'It has no NaN or Infinity. Write null, or a string.'],
  [/(?<=[\]}]\s*)[[{]/, 'A comma is missing, or a second value begins here.'],
  [
    /'|\b(?!true\b|false\b|null\b)[a-z_]/i,
    `Names and strings need double quotes, as in '{"name": "web"}' or '"text"'.`,
  ],
];

/**
 * The one value in a text. What is meant as JSON is read strictly, because as YAML a slip would be stored as something
 * else: `{a:1}` as a key without a value, and `NaN` as a string.
 */
export function parseValue(text: string, file: string, isJson: boolean): unknown {
  const json = isJson && text.trim() !== '' ? { value: parseJson(text, file) } : undefined;
  // This also refuses what JSON.parse would silently change: a repeated key, and an integer past 2^53.
  const [document, second] = parseDocuments(text, file);
  if (!document) throw new InputError([{ file, message: 'It holds no value.' }]);
  if (!second) return (json ?? document).value;
  const message = 'A second document begins here, but a record holds one value. For Kubernetes objects, use apply.';
  throw new InputError([{ file, line: second.line, message }]);
}

/** The parser's own message is not shown, because it quotes the text, which may be secret. */
function parseJson(text: string, file: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    const bare = text.replaceAll(/\\./g, '  ').replaceAll(/"[^"\n]*"/g, (string) => '0'.repeat(string.length));
    const [pattern, advice = 'Look for a missing comma, quote or bracket.'] =
      MISTAKES.find(([each]) => each.test(bare)) ?? [];
    const at = pattern ? bare.search(pattern) : Number(/at position (\d+)/.exec(String(error))?.[1] ?? text.length);
    const line = text.includes('\n') ? countLines(text.slice(0, at)) + 1 : undefined;
    throw new InputError([{ file, line, message: `This is not JSON. ${advice}` }]);
  }
}
