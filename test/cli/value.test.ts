import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseValue } from '../../src/cli/records/value.ts';

test('any JSON is read as JSON.parse reads it', () => {
  const exact = (text: string) => !/\d{16}/.test(text);
  const texts = fc
    .tuple(fc.jsonValue({ stringUnit: 'binary', maxDepth: 3 }), fc.constantFrom('', '\t', '  '))
    .map(([value, indent]) => JSON.stringify(value, undefined, indent));
  fc.assert(
    fc.property(texts.filter(exact), (text) => {
      expect(parseValue(text, 'a.json', true)).toEqual(JSON.parse(text));
    }),
    { seed: 1, numRuns: 500 },
  );
});

test.for([
  ['{\n"a": "x,]",\n}', 'a.json:2: This is not JSON. Remove the comma'],
  ['{\n"url": "http://a",\n// why\n"b": 1}', 'a.json:3: This is not JSON. Remove the comment'],
  ['{"a": NaN}', 'no NaN'],
  ['```json\n{}\n```', 'Markdown fence'],
  ['{"a": 1}\n{"a": 2}', 'a.json:2: This is not JSON. A comma is missing, or a second value'],
  ["{'a': 1}", 'double quotes'],
  ['{"a": 1e3', 'missing comma, quote or bracket'],
  ['{"a": 1, "a": 2}', 'repeated'],
  [' \n', 'holds no value'],
])('%j is refused for its cause', ([text, cause]) => {
  expect(() => parseValue(text!, 'a.json', true)).toThrow(cause);
});
