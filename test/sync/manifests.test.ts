import { execFileSync } from 'node:child_process';
import { mkdir, mkdtemp, rm, truncate, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { findProgram } from '../../src/local/binaries/find.ts';
import { parseManifests } from '../../src/sync/manifests/manifest.ts';
import { readManifests } from '../../src/sync/manifests/read.ts';
import { InputError } from '../../src/text/index.ts';
import { parseDocuments } from '../../src/text/yaml/index.ts';

const config = (name: string) => `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: ${name}\n`;
const thing = (spec: string) => `apiVersion: example.com/v1\nkind: Thing\nmetadata:\n  name: a\nspec:\n${spec}`;
const objects = (text: string) => parseManifests(text, 'app.yaml').map(({ object }) => object);
const names = (text: string) => objects(text).map(({ metadata }) => metadata.name);

let folder: string;
beforeAll(async () => void (folder = await mkdtemp(join(tmpdir(), 'annals-manifests-'))));
afterAll(() => rm(folder, { recursive: true }));

async function file(name: string, content: string | Buffer) {
  await mkdir(join(folder, name, '..'), { recursive: true });
  await writeFile(join(folder, name), content);
  return join(folder, name);
}

describe('means what kubectl means', () => {
  async function expectSameSpec(spec: string) {
    const args = ['label', '--local', '-f', '-', 'read=yes', '-o', 'json'];
    const env = { KUBECONFIG: await file('kubeconfig', '') };
    const theirs = execFileSync(await findProgram('kubectl'), args, { input: thing(spec), env, encoding: 'utf8' });
    expect(JSON.parse(JSON.stringify(objects(thing(spec))[0].spec))).toEqual(JSON.parse(theirs).spec);
  }
  const mapping = (scalars: string[]) => scalars.map((text, index) => `  at${index}(${text}): ${text}\n`).join('');

  test('by scalars', async () => {
    const scalars = `0644 0o644 0O17 0888 -012 00 0x1F 0X1f -0x1F 0b101 -0b11 1_000 1__0 _1 1_ +5 1e3 1E-2 1.10 .5 5. -.5
      1e999 .1_0 ._1 1.2.3 1:30 22:22 190:20:30.15 2024-01-02 2024-01-02T03:04:05Z 100m 1Gi 67% 1,000 yes Yes YES yEs y N no on
      Off true True tRue null Null nULL ~ = << 0x 0b2 1e inf NaN 'yes' "0644" 12e03 9007199254740991 ５`;
    await expectSameSpec(mapping(scalars.split(/\s+/)));
  });

  test('by anything that looks like a number', async () => {
    const unit = fc.constantFrom(...'00117899_.+-exob'.split(''));
    const texts = fc.sample(fc.string({ unit, minLength: 2, maxLength: 4 }), { seed: 6, numRuns: 3000 });
    await expectSameSpec(mapping(texts.filter((text) => !/^[\d_.+-]+e\+?\d\d/.test(text))));
  });

  test('by keys, tags, anchors, merges and loose indentation', async () => {
    await expectSameSpec(`  keys: { on: a, 0644: b, 8080: c, "no": d, __proto__: e, "<<": f }
  tags: [!!str 0644, !!int "12", !!float 1, !!bool "yes", !!binary aGk=, !!null ""]
  base: &base { a: 1, b: 2 }
  more: &more { b: 3, c: 4 }
  overridden: { <<: *base, a: 9 }
  mergedLast: { a: 9, <<: *base }
  several: { <<: [*base, *more] }
  twice:
    <<: *base
    <<: *more
  empty:
  flow: [
    "a",
  ]
  quoted: '{
  "a": 1
}'
  literal: |
    one
     --- two
  folded: >-
    one
    two
  last: |
    no line end`);
  });
});

describe('finds the objects in', () => {
  const json = (name: string) => JSON.stringify({ ...objects(config(name))[0], data: { a: '}{"\\' } }, null, '\t');

  test.each([
    ['empty documents', `---\n# only a comment\n---\n\n${config('a')}--- # two\n${config('b')}...\n---\nnull\n---`],
    ['a directive', `%YAML 1.1\n---\n${config('a')}---\n${config('b')}`],
    ['files joined with their marks', `\uFEFF${config('a')}\uFEFF---\r\n${config('b')}`],
    ['a stream of JSON', `${json('a')}\n${json('b')}`],
    ['a JSON array', `[${json('a')},${json('b')}]`],
    ['JSON between markers', `${json('a')}\n---\n${json('b')}`],
    ['nested Lists', `{"kind":"List","items":[${json('a')},{"kind":"List","items":[${json('b')}]}]}`],
    ['a typed list', 'apiVersion: v1\nkind: PodList\nitems:\n- metadata: {name: a}\n- metadata: {name: b}'],
  ])('%s', (_, text) => expect(names(text)).toEqual(['a', 'b']));

  const text = `${config('a')}data:\n  greeting: |\n    grüß 😀\n    dich\n`;
  const windows = `\uFEFF${text.replaceAll('\n', '\r\n')}`;
  test.each([
    ['UTF-8 with a mark and CRLF', Buffer.from(windows)],
    ['UTF-16 from PowerShell', Buffer.from(windows, 'utf16le')],
    ['big-endian UTF-16', Buffer.from(windows, 'utf16le').swap16()],
  ])('%s', async (_, bytes) => {
    const [{ object }] = await readManifests(await file('encoded.yaml', bytes));
    expect(object.data).toEqual({ greeting: 'grüß 😀\ndich\n' });
  });

  test('a folder, and says which inner folders it passed over', async () => {
    await file('app/b.YML', config('b'));
    await file('app/a.json', json('a'));
    await file('app/README.md', '# no');
    await file('app/._a.json', '\0\0');
    await file('app/more/c.yaml', config('c'));
    const warnings: string[] = [];
    const read = async (recursive: boolean) => {
      const found = await readManifests(join(folder, 'app'), { recursive, onWarning: (each) => warnings.push(each) });
      return found.map(({ object }) => object.metadata.name);
    };
    expect(await read(false)).toEqual(['a', 'b']);
    expect(await read(true)).toEqual(['a', 'b', 'c']);
    expect(warnings).toEqual([expect.stringContaining(join('app', 'more'))]);
  });
});

describe('refuses', () => {
  const secret = 'apiVersion: v1\nkind: Secret\nmetadata:\n  name: a\n';
  test.each([
    [
      'a missing name',
      `${config('a')}---\n# b\napiVersion: v1\nkind: Pod\nmetadata:\n  labels: {}`,
      ':9: metadata.name: ',
    ],
    ['a missing kind', '\napiVersion: v1\nmetadata: {name: a}', ':2: kind: '],
    ['a label that reads as a boolean', `${config('a')}  labels:\n    a.b/c: yes`, ':6: metadata.labels["a.b/c"]: '],
    [
      'a faulty item of a List',
      'kind: List\nitems:\n- apiVersion: v1\n  kind: Pod\n  metadata:\n    name: 7',
      ':6: metadata.name',
    ],
    ['a forgotten ---', config('a') + config('b'), ':5: apiVersion: This key is repeated'],
    ['a tab', `${config('a')}---\n${config('b')}data:\n\ta: b`, ':11: a: This is not YAML or JSON: tab'],
    ['a template', `${config('a')}data:\n  a: {{ .Values.a }}`, ':6: data.a: A mapping stands where a key belongs'],
    ['an integer that would be rounded', thing('  id: 9223372036854775809'), ':6: spec.id: Kubernetes would round'],
    [
      'a fraction that would be rounded',
      thing('  pi: 3.14159265358979323846'),
      ':6: spec.pi: This number cannot be held',
    ],
    ['infinity', thing('  a: [.inf]'), ':6: spec.a[0]: JSON has no infinity'],
    ['an alias of itself', thing('  a: &a [*a]'), 'contains itself'],
    ['plain text', 'Error: chart not found\n---\nhello', ':3: This is not a Kubernetes object'],
    ['a Markdown fence', `\`\`\`yaml\n${config('a')}\`\`\``, ':1: This is not YAML or JSON'],
    ['a comment in JSON', '// app\n{\n"kind": "Pod"\n}', ':3: kind: This is not YAML or JSON'],
    ['a no-break space', config('a').replace('kind: ', 'kind:\u00A0'), ':3: metadata: This is not YAML or JSON'],
    ['cut-off JSON', '{"kind":"List","items":[\n', 'This is not YAML or JSON'],
  ])('%s', (_, text, message) => expect(() => objects(text)).toThrow(message));

  test.each([
    'data:\n  a: hunter2',
    'stringData:\n  a: *hunter2',
    'stringData:\n  a: !hunter2',
    'stringData:\n  a: "hunter2',
  ])('a faulty Secret without quoting it: %j', (rest) => {
    expect(() => objects(secret + rest)).toThrow(/^app\.yaml:[67]: /);
    expect(() => objects(secret + rest)).not.toThrow('hunter2');
  });

  test.each([
    ['lists', (last: string) => `[${`*${last},`.repeat(9)}]`],
    ['merges', (last: string) => `{<<: [${`*${last},`.repeat(9)}]}`],
  ])('an alias bomb of %s', (_, level) => {
    const levels = Array.from({ length: 30 }, (_, n) => `  a${n + 1}: &a${n + 1} ${level(`a${n}`)}\n`);
    const bomb = thing(`  a0: &a0 {a: b}\n${levels.join('')}`);
    expect(() => objects(bomb)).toThrow(expect.objectContaining({ code: 'TOO_LARGE' }));
  });

  test('files that it cannot read, naming each', async () => {
    const latin = await file('latin.yaml', Buffer.from(`${config('a')}data: {a: ü}`, 'latin1'));
    const unmarked = await file('unmarked.yaml', Buffer.from(config('a'), 'utf16le'));
    await expect(readManifests([latin, unmarked])).rejects.toThrow(/latin.yaml:5: .*UTF-8.*\n.*unmarked.yaml:1: /);
    await expect(readManifests(join(folder, 'absent'))).rejects.toThrow('absent: There is no such file');
    await truncate(await file('huge.yaml', ''), 65 * 2 ** 20);
    await expect(readManifests(join(folder, 'huge.yaml'))).rejects.toMatchObject({ code: 'TOO_LARGE' });
  });
});

test('any JSON reads as JSON.parse reads it', () => {
  const safe = (_: string, value: unknown) => (typeof value === 'number' && Math.abs(value) > 2 ** 53 ? 1 : value);
  const property = fc.property(fc.jsonValue({ stringUnit: 'binary' }), fc.constantFrom('', '\t'), (value, indent) => {
    const text = JSON.stringify(value, safe, indent);
    expect(parseDocuments(text, 'a').map((document) => document.value)).toEqual([JSON.parse(text)]);
  });
  fc.assert(property, { seed: 6, numRuns: 500 });
});

test('any text gives objects or an InputError', () => {
  const unit = fc.constantFrom(...'{}[]:,-&*!|>"\'#%? \n\ta1'.split(''), '---\n', '<<: ', '...\n', config('a'));
  const property = fc.property(fc.string({ unit, maxLength: 20 }), (text) => {
    try {
      objects(text);
    } catch (error) {
      expect(error).toBeInstanceOf(InputError);
    }
  });
  fc.assert(property, { seed: 6, numRuns: 2000 });
});
