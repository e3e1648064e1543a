import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { compileQuery, compileLabelSelector } from '../../src/query/index.ts';
import { orRefused } from './support.ts';

const RUNS = { seed: 31, numRuns: 2000 };
const space = fc.constantFrom('', ' ', ' \t');

describe('label selectors', () => {
  const labels = { app: 'web', 'example.com/tier': '2', blank: '', in: 'notin' };

  test.each(
    [
      ['', 'app=web', 'app==web', ' app = web ', 'app!=db', 'absent!=x', 'app in (db,web)', 'app in(web)'],
      ['app notin (db)', 'absent notin (x)', 'app', '!absent', '! absent', 'blank=', 'blank in ()', 'blank in (a,)'],
      ['example.com/tier>1', 'example.com/tier<10', 'app=web,blank=,!absent', 'in in (notin)', '!constructor'],
    ].flat(),
  )('%j matches', (selector) => expect(compileLabelSelector(selector)(labels)).toBe(true));

  test.each(['app=Web', 'app=', 'absent=', 'app!=web', 'absent in (x)', '!app', 'app>1', 'absent<1', 'app,absent'])(
    '%j does not match',
    (selector) => expect(compileLabelSelector(selector)(labels)).toBe(false),
  );

  test.each(
    [
      ['=', 'a,', ',a', 'a b', 'a=b c', 'a in', 'a in b', 'a in (b', 'a in (b c)', '!a=b', 'a>b', 'a>=1', 'a===b'],
      ['-a', 'a=b-', 'a/b/c', 'A.com/b', 'a..com/b', 'a="b"', 'a=*', `a=${'b'.repeat(64)}`],
    ].flat(),
  )('%j is refused', (selector) => expect(orRefused(() => compileLabelSelector(selector))).toBeUndefined());

  test('agree with a model of the grammar', () => {
    const name = fc.constantFrom('a', 'b', 'x.io/c', 'in', 'toString');
    const value = fc.constantFrom('', '1', '20', 'v', 'notin');
    const operator = fc.constantFrom('=', '==', '!=', 'in', 'notin', '', '!', '>', '<');
    const requirement = fc.record({ name, operator, values: fc.array(value, { minLength: 1, maxLength: 3 }), space });
    const meaning = ({ name: label, operator: sign, values, space: gap }, found): [string, boolean] => {
      if (sign === '' || sign === '!') return [sign + gap + label, (found === undefined) === (sign === '!')];
      if (sign === '>' || sign === '<') return [`${label}${gap}${sign}5`, found === (sign === '>' ? '20' : '1')];
      if (sign.endsWith('=')) return [label + gap + sign + gap + values[0], (found === values[0]) === (sign !== '!=')];
      return [`${label} ${sign}${gap}(${values.join(`${gap},`)})`, values.includes(found) === (sign === 'in')];
    };
    const property = fc.property(fc.array(requirement), fc.array(fc.tuple(name, value)), (requirements, pairs) => {
      const parts = requirements.map((one) => meaning(one, new Map(pairs).get(one.name)));
      const matches = compileLabelSelector(parts.map(([text]) => text).join(','));
      expect(matches(Object.fromEntries(pairs))).toBe(parts.every(([, holds]) => holds));
    });
    fc.assert(property, RUNS);
  });
});

describe('conditions', () => {
  const value = {
    phase: 'Running',
    replicas: 10,
    paused: false,
    owner: null,
    note: 'a, b=c',
    tags: ['x', 'y'],
    labels: { 'a.b/c': 'web' },
    ports: [{ port: 80 }, { port: 443 }],
  };
  const holds = (where) => compileQuery({ where })!(value);

  test.each(
    [
      ['phase=Running', 'phase==Running', ' phase = Running ', '.phase="Running"', "phase='Running'", 'phase!=Failed'],
      ['replicas=10', 'replicas>9', 'replicas<=10.0', 'paused=false', 'owner=null', 'owner', '!absent', 'absent!=1'],
      ['tags=y', 'tags[0]=x', 'ports.port=443', 'ports[1].port>80', 'labels["a.b/c"]=web', "labels['a.b/c']"],
      ['note="a, b=c"', 'phase=Running,replicas=10', 'tags, !absent', '!constructor', '!tags.length'],
      [{ replicas: 10, 'ports.port': 80, owner: null }, (found) => found.replicas],
    ].flat() as unknown[],
  )('%s holds', (where) => expect(holds(where)).toBe(true));

  test.each(
    [
      ['phase=running', 'phase=', 'replicas=', 'replicas=" "', 'replicas>10', 'replicas<x', 'tags!=x', 'absent=null'],
      ['absent<1', 'phase=Running,replicas=1', 'ports[2]', { replicas: '10' }],
    ].flat() as unknown[],
  )('%s does not hold', (where) => expect(holds(where)).toBe(false));

  test.each([
    '=a',
    'a b',
    'a..b=1',
    'a.',
    '!a=1',
    'a=>1',
    'a<>1',
    'a===1',
    'a==~b',
    'a="b',
    'a="b"c',
    'a=1,',
    'a[x]',
    ' ',
  ])('%j is refused', (where) => expect(orRefused(() => holds(where))).toBeUndefined());

  test.each([
    { where: 5 },
    { where: true },
    { where: /a/ },
    { where: new Map([['a', 1]]) },
    { where: [5] },
    { where: { a: undefined } },
    { where: { spec: { replicas: 2 } } },
    { where: () => Promise.resolve(false) },
    { labels: ['a=b'] },
    { labels: { a: undefined } },
    { labels: 5 },
  ])('%o is refused, not read as matching everything or nothing', (query) => {
    expect(orRefused(() => compileQuery(query as never)?.(value) ?? true)).toBeUndefined();
  });

  test('find any field by its quoted steps, and = and != never agree', () => {
    const step = fc.string({ unit: 'binary' }).filter((text) => !text.includes('"'));
    const leaf = fc.oneof(step, fc.integer(), fc.boolean(), fc.constant(null));
    const property = fc.property(fc.array(step, { minLength: 1 }), leaf, fc.jsonValue(), (steps, found, other) => {
      const nested = steps.reduceRight<unknown>((inner, name) => ({ [name]: inner }), found);
      const field = steps.map((name) => `["${name}"]`).join('');
      const [is, isNot] = ['=', '!='].map((sign) => compileQuery({ where: `${field}${sign}"${found}"` })!);
      expect([is(nested), isNot(nested), compileQuery({ where: { [field]: found } })!(nested)]).toEqual([
        true,
        false,
        true,
      ]);
      expect(is(other)).toBe(!isNot(other));
    });
    fc.assert(property, RUNS);
  });

  test('and selectors past their length are refused', () => {
    const long = 'a,'.repeat(10_000);
    for (const query of [{ where: long }, { labels: long }])
      expect(() => compileQuery(query)).toThrow(/may have 16384/);
  });
});
