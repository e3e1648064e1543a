import fc from 'fast-check';
import { expect, test } from 'vitest';
import { checkIntended, compileQuery, hintsAbout } from '../../src/query/index.ts';

const holds = (where: string, value: unknown) => compileQuery({ where })!({ a: value });

test('a pattern matches what the same regular expression does', () => {
  const textOf = (signs: string) => fc.string({ unit: fc.constantFrom(...Array.from(signs)), maxLength: 7 });
  const property = fc.property(textOf('ab**?|😀'), textOf('aab\n😀'), (pattern, text) => {
    const expected = new RegExp(`^(${pattern.replaceAll('?', '.').replaceAll('*', '.*')})$`, 'su').test(text);
    expect([holds(`a=~${pattern}`, text), holds(`a!~${pattern}`, text)]).toEqual([expected, !expected]);
  });
  fc.assert(property, { seed: 1, numRuns: 3000 });
});

test.for([
  ['a=~nginx:1.*', 'nginx:1.27', true],
  ['a=~nginx:1.*', 'nginx:1x27', false],
  [String.raw`a=~\*\|\[*`, '*|[x', true],
  [String.raw`a=~\*`, 'x', false],
  ['a=~"*,b"', 'a,b', true],
  ['a=~80*', 8080, true],
  ['a=~*', undefined, false],
  ['a!~*', undefined, true],
  ['a[*].b=~x*', [{ b: 'y' }, { b: 'xy' }], true],
  ['a!~x*', ['y', 'xy'], false],
  // These meant the same in release 0.1.0.
  ['a=x*', 'xy', false],
  ['a=x*', 'x*', true],
  ['a="~x"', '~x', true],
] as const)('%s of %j is %s', ([where, value, expected]) => expect(holds(where, value)).toBe(expected));

test('a pattern that would make a regular expression backtrack for ever is answered', () => {
  expect(holds(`a=~${'*a'.repeat(400)}b`, 'a'.repeat(100_000))).toBe(false);
});

test.for(['^web', 'web$', '.*web', 'web-.+', 'web-[0-9]', '(a|b)', String.raw`web-\d`])(
  'the regular expression %s is refused',
  (text) => {
    expect(() => holds(`a=~${text}`, '')).toThrow('looks like a regular expression');
  },
);

test.for(['a=~*', 'a=~"**"', 'a=~x|*', 'a!~'])('%s, as an unset variable leaves it, deletes nothing', (where) => {
  expect(() => checkIntended('test', { where })).toThrow('nearly every record');
});

test('a star that is a plain character gets a hint, unless it is quoted', () => {
  const when = (where: string) => hintsAbout([where]).map(({ onlyIfEmpty }) => (onlyIfEmpty ? 'if empty' : 'always'));
  expect(['a=x*', 'a.*.b=x', 'a=~x.*', 'a!=x*', 'a="x*"', 'a=~x*', 'a=x'].map(when)).toEqual([
    ['if empty'],
    ['if empty'],
    ['if empty'],
    ['always'],
    [],
    [],
    [],
  ]);
});
