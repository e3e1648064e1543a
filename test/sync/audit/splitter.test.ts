import fc from 'fast-check';
import { expect, test } from 'vitest';
import { LogSplitter } from '../../../src/sync/audit/splitter.ts';

const entry = fc.record({
  verb: fc.string({ unit: 'binary' }),
  body: fc.jsonValue(),
  padding: fc.nat(3000).map((length) => 'x'.repeat(length)),
});
const json = (value: unknown, indent?: number) => JSON.stringify(value, undefined, indent);

function split(text: string, size: number) {
  const splitter = new LogSplitter();
  const entries = [];
  for (let at = 0; at < text.length; at += size) entries.push(...splitter.push(text.slice(at, at + size)));
  return [...entries, ...splitter.push('', true)];
}

test('every layout gives the same entries, however its text is cut into pieces', () => {
  const layouts = [
    (all) => all.map((one) => json(one)).join('\n'),
    (all) => all.map((one) => json(one, 2)).join('\r\n'),
    (all) => json(all),
    (all) => json(all, 1),
    (all) => json({ kind: 'List', items: all, after: [{ a: ']' }] }),
    (all) => json({ events: all, next: 'x' }, 2),
  ];
  const property = fc.property(
    fc.array(entry, { maxLength: 8 }),
    fc.constantFrom(...layouts),
    fc.integer({ min: 1, max: 9000 }),
    (all, layout, size) => {
      expect(split(layout(all), size).map((found: any) => json(found.value))).toEqual(all.map((one) => json(one)));
    },
  );
  fc.assert(property, { seed: 1, numRuns: 200 });
});

test('a line that is cut off anywhere costs only that line', () => {
  const property = fc.property(entry, entry, fc.nat(), fc.integer({ min: 1, max: 9000 }), (whole, cut, where, size) => {
    const start = json(cut).slice(0, 1 + (where % (json(cut).length - 1)));
    const found = split([json(whole), start, json(whole), start].join('\n'), size);
    expect(found.map(({ type, line }) => `${type} ${line}`)).toEqual(['json 1', 'broken 2', 'json 3', 'broken 4']);
  });
  fc.assert(property, { seed: 2, numRuns: 300 });
});

test('an endless entry is given up, and the next line is read', () => {
  const found = split(`{"verb":"${'x'.repeat(20 * 2 ** 20)}"}\n{"verb":"create"}`, 2 ** 20);
  expect(found).toEqual([
    { type: 'broken', line: 1 },
    { type: 'json', line: 2, value: { verb: 'create' } },
  ]);
});
