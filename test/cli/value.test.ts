import { describe, expect, test } from 'vitest';
import * as z from 'zod';
import { jsonValue, yamlValue } from '../../src/cli/records/value.ts';
import { jsonSchemaOf } from '../../src/store/core/catalog/descriptor.ts';

const read = (text: string, schema: z.ZodType = z.unknown()) => yamlValue(text, 'a.yaml', jsonSchemaOf(schema));

test('a file without a value, or with two, is refused', () => {
  expect(() => jsonValue(' \n', 'a.json')).toThrow('a.json: It holds no value');
  expect(() => read('# nothing\n')).toThrow('a.yaml: It holds no value');
  expect(() => read('a: 1\n---\nb: 2')).toThrow('a.yaml:3: A second document');
});

test('more objects than a value can hold are refused before they are all made', () => {
  const text = `[${'{},'.repeat(1_100_000)}`;
  const tooLarge = expect.objectContaining({ code: 'TOO_LARGE' });
  expect(() => jsonValue(text, 'a.json')).toThrow(tooLarge);
  expect(() => read(text)).toThrow(tooLarge);
});

describe('in YAML', () => {
  test('a key is the text typed', () => {
    const keys = ['on', 'true', 'True', 'n', 'NO', '~', 'null', '0644', '1.10', '1.1', '2026_03', '1e3', '.inf'];
    expect(read(keys.map((key) => `${key}: 1\n`).join(''))).toEqual(Object.fromEntries(keys.map((key) => [key, 1])));
  });

  test('what all versions of YAML agree on needs no schema', () => {
    const values = read(
      '[true, FALSE, ~, Null, 0, -12, 1.50, 1e3, 0x1F, 0o644, 1234567890123456789, 2026-03-01, 1:30]',
    );
    expect(values).toEqual([
      true,
      false,
      null,
      null,
      0,
      -12,
      1.5,
      1000,
      31,
      420,
      1234567890123456789n,
      '2026-03-01',
      '1:30',
    ]);
    expect(read('[!!bool yes, !!str no, "no", !!int 0644]')).toEqual([true, 'no', 'no', 420]);
  });

  test.each(['NO', 'yes', 'y', 'Off', '01234', '089', '2026_03', '0b11'])('%s is ambiguous without one', (word) => {
    expect(() => read(`a: 1\nb:\n- c: ${word}`)).toThrow('a.yaml:3: b[0].c: This is ambiguous');
  });

  const tree = z.object({
    name: z.string(),
    get children() {
      return z.array(tree).optional();
    },
  });
  test.each<[string, z.ZodType, unknown]>([
    ['NO', z.string(), 'NO'],
    ['NO', z.boolean().nullable(), false],
    ['[1.10, 01234, true, 7]', z.array(z.string()), ['1.10', '01234', 'true', '7']],
    ['[1_000, 089, 007]', z.array(z.int()), [1000, 89, 7]],
    ['[on, on]', z.tuple([z.enum(['on', 'off']), z.union([z.boolean(), z.literal('auto')])]), ['on', true]],
    ['{se: no}', z.record(z.string(), z.string()), { se: 'no' }],
    ['{name: a, children: [{name: y}]}', tree, { name: 'a', children: [{ name: 'y' }] }],
    [
      '{a: &a {x: no}, b: {<<: *a}}',
      z.object({ a: z.object({ x: z.string() }), b: z.object({ x: z.boolean() }) }),
      { a: { x: 'no' }, b: { x: false } },
    ],
  ])('%s follows the schema', (text, schema, value) => expect(read(text, schema)).toEqual(value));

  test('a schema that allows two readings settles nothing', () => {
    expect(() => read('no', z.union([z.string(), z.boolean()]))).toThrow('ambiguous');
    expect(() => read('0644', z.number())).toThrow('ambiguous');
  });

  test('a number that would change is refused', () => {
    for (const text of ['0.12345678901234567890', '1e-999', '.inf']) {
      expect(() => read(`a: ${text}`), text).toThrow(/^a.yaml:1: a: .* in quotes/);
    }
  });
});
