import { build } from 'esbuild';
import { expect, test } from 'vitest';
import { checkIntended, parseRequirements } from '../../src/query/index.ts';
import { parseConditions } from '../../src/query/where.ts';

test('a label selector is parsed to plain data, the same for its text and its object form', () => {
  expect(parseRequirements('a, !b, c!=1, d in (x,y), e>2')).toEqual([
    { type: 'exists', key: 'a', negated: false },
    { type: 'exists', key: 'b', negated: true },
    { type: 'in', key: 'c', negated: true, values: ['1'] },
    { type: 'in', key: 'd', negated: false, values: ['x', 'y'] },
    { type: 'compare', key: 'e', operator: '>', bound: 2 },
  ]);
  expect(parseRequirements({ app: 'web' })).toEqual(parseRequirements('app==web'));
});

test('conditions are parsed to plain data', () => {
  const quantity = { nanos: 500_000_000n, hasUnit: true };
  expect(parseConditions(['!a.b[0], cpu>=500m', 'c["d.e"]=="500m"'])).toEqual([
    { type: 'exists', field: ['a', 'b', '0'], negated: true },
    { type: 'compare', field: ['cpu'], operator: '>=', text: '500m', quoted: false, quantity },
    { type: 'compare', field: ['c', 'd.e'], operator: '=', text: '500m', quoted: true, quantity: undefined },
  ]);
  expect(parseConditions({ 'a.b': 2 })).toEqual([{ type: 'equals', field: ['a', 'b'], value: 2 }]);
});

test('a comparison with nothing is told from a value that only looks like one', () => {
  expect(() => checkIntended('test', { where: 'arrow=->' })).not.toThrow();
  expect(() => checkIntended('test', { where: "a=it's,owner!=,b=it's" })).toThrow('compares with nothing');
});

test('a page that parses queries loads no library', async () => {
  const { metafile } = await build({ entryPoints: ['src/query/index.ts'], bundle: true, write: false, metafile: true });
  expect(Object.keys(metafile.inputs).filter((path) => !path.startsWith('src/'))).toEqual([]);
});
