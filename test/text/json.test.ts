import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { compareNumbers, InputError, parseJson, printJson, readJson } from '../../src/text/index.ts';
import { awkwardValue } from './values.ts';

const read = (text: string) => readJson(text, 'a.json');

test('any value comes back from its JSON', () => {
  const property = fc.property(awkwardValue, fc.constantFrom(undefined, 2), (value, indent) => {
    const text = printJson(value, indent);
    expect([parseJson(text), read(text)]).toEqual([value, value]);
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});

test('whatever JSON.stringify wrote is read as JSON.parse reads it, and printed the same again', () => {
  const large = fc.double({ min: 2 ** 52, max: 1e22, noNaN: true });
  const property = fc.property(fc.array(fc.oneof(large, fc.jsonValue({ stringUnit: 'binary' }))), (value) => {
    const text = JSON.stringify(value);
    expect([parseJson(text), read(text)]).toEqual([JSON.parse(text), JSON.parse(text)]);
    expect(printJson(parseJson(text))).toBe(text);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test('an integer is a bigint only if a number would print other digits, wherever in the text it lies', () => {
  for (let padding = 0; padding < 40; padding++) {
    const text = `${' '.repeat(padding)}[1,9007199254740993,-9007199254740993,9007199254740992,1234567890123456800]`;
    expect(parseJson(text)).toEqual([1, 9007199254740993n, -9007199254740993n, 2 ** 53, 1234567890123456800]);
  }
  expect(parseJson('18446744073709551615')).toBe(2n ** 64n - 1n);
});

test("a program's own BigInt.prototype.toJSON does not turn integers into text", () => {
  Object.defineProperty(BigInt.prototype, 'toJSON', { value: () => 'text', configurable: true });
  onTestFinished(() => void Reflect.deleteProperty(BigInt.prototype, 'toJSON'));
  expect(printJson({ id: 1234567890123456789n })).toBe('{"id":1234567890123456789}');
});

test('numbers are compared by the digits that they print', () => {
  expect(compareNumbers(1234567890123456789n, '1234567890123456789')).toBe(0);
  expect(compareNumbers(1234567890123456789n, '1234567890123456790')).toBeLessThan(0);
  expect(compareNumbers(1234567890123456800, '1234567890123456789')).toBeGreaterThan(0);
  expect(compareNumbers(1234567890123456800n, 1234567890123456800)).toBe(0);
  expect(compareNumbers(1234567890123456789n, '1.5')).toBeGreaterThan(0);
  expect([compareNumbers(1n, 'one'), compareNumbers(0, ' ')]).toEqual([NaN, NaN]);
});

describe("a person's JSON", () => {
  test('may spell a number in any way that loses nothing', () => {
    const text = '[1.50, 15e-1, 1E3, -0.0, 0.10000000000000001, 1.7976931348623157e308, 100000000000000000000.0]';
    expect(read(text)).toEqual(JSON.parse(text));
  });

  test.each([
    ['{\n"a": "x,]",\n}', ':3:1: This is not JSON: it needs a key in double quotes'],
    ['{"a": 1\n// why\n}', ':2:1: This is not JSON: it needs a comma or }'],
    ['{"a": NaN}', ':1:7: This is not JSON: it needs text in double quotes, a number'],
    ['{"a": 1}\n{"a": 2}', ':2:1: This is not JSON: it needs the end of the text'],
    ['[1e3', ':1:5: This is not JSON: it ends too soon'],
    ['[\n"C:\\Users"]', ':2:1: This is not JSON: in this string'],
    ['{"a": {"a": 1}, "\\u0061": 2}', ':1:17: This key is repeated'],
    ['[0.12345678901234567890]', ':1:2: This number cannot be held exactly'],
    ['9007199254740993.0', 'cannot be held exactly'],
    ['1e999', 'cannot be held exactly'],
    ['1e-999', 'cannot be held exactly'],
    ['9'.repeat(401), 'cannot be held exactly'],
  ])('%j is refused with its place and cause', (text, message) => expect(() => read(text)).toThrow(message));

  test('is refused with an InputError if JSON.parse refuses it', () => {
    const unit = fc.constantFrom(...'{}[]:,"\\ \n01.e-'.split(''), '"a"', 'true');
    const property = fc.property(fc.string({ unit, maxLength: 7 }), (text) => {
      let value;
      try {
        value = JSON.parse(text);
      } catch {
        expect(() => read(text)).toThrow(InputError);
        return;
      }
      if (!/e-?\d{3}/.test(text)) expect(read(text)).toEqual(value);
    });
    fc.assert(property, { seed: 1, numRuns: 5000 });
  });
});
