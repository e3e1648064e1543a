import { execFileSync } from 'node:child_process';
import { devNull } from 'node:os';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { findProgram } from '../../src/local/binaries/find.ts';
import { parseJson } from '../../src/text/index.ts';
import { asRecord, parseDocuments, printYaml } from '../../src/text/yaml/index.ts';
import { awkwardText, awkwardValue } from './values.ts';

const values = fc.sample(awkwardValue, { seed: 2, numRuns: 3000 });
const texts = fc.sample(awkwardText, { seed: 2, numRuns: 6000 });
const long = ['a'.repeat(1023), 'a b '.repeat(400), 'é\n'.repeat(600), '\x85'.repeat(400)];

async function readByKubectl(spec: unknown) {
  const input = printYaml({ apiVersion: 'example.com/v1', kind: 'Thing', metadata: { name: 'a' }, spec });
  const args = ['label', '--local', '-f', '-', 'read=yes', '-o', 'json'];
  const options = { input, env: { KUBECONFIG: devNull }, encoding: 'utf8', maxBuffer: 2 ** 26 } as const;
  return (parseJson(execFileSync(await findProgram('kubectl'), args, options)) as any).spec;
}

test.for([
  ['values', values],
  ['strings, as keys and as values', [...texts, ...long].map((text) => ({ [text]: text }))],
] as const)('kubectl reads the %s that we print as they were', async ([, spec]) => {
  const theirs = await readByKubectl(spec);
  for (const [index, value] of spec.entries()) expect(theirs[index], printYaml(value)).toEqual(value);
});

test('so do apply and put', () => {
  for (const value of [...values, ...texts]) {
    const text = printYaml(value);
    for (const options of [{}, { meaning: asRecord({}) }]) {
      expect(parseDocuments(text, 'a', options)[0].value, text).toEqual(value);
    }
  }
});

test.for(['1.1', '1.2'] as const)('a reader of YAML %s reads our strings as strings', (version) => {
  const short = texts.filter((text) => /^[!-~]*$/.test(text));
  expect(parse(printYaml(short), { version })).toEqual(short);
});

test('common text stays plain, and lines stay lines', () => {
  const value = { ip: '10.0.0.1', cpu: '100m', image: 'web:1.2', args: ['--on'], script: 'a\n\nb\n', gone: undefined };
  expect(printYaml(value)).toBe("ip: 10.0.0.1\ncpu: 100m\nimage: web:1.2\nargs:\n- '--on'\nscript: |\n  a\n\n  b\n");
});
