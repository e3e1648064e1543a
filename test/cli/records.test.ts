import { writeFile } from 'node:fs/promises';
import { defineCollection, generateKey } from 'annals';
import { describe, expect } from 'vitest';
import { parse } from 'yaml';
import * as z from 'zod';
import { cellsOf, jsonLines, linesOf, mirrored, object, test } from './support.ts';

const flags = defineCollection('flag', { segments: ['namespace', 'name'], schema: z.object({ on: z.boolean() }) });

describe.concurrent('put', () => {
  test('records who and why, and names its target', async ({ place: { annals, registry, prefix, env } }) => {
    const put = await annals('--actor deployer put test/a {"n":1} --reason trial --ttl 10m');
    const entry = await registry.get('test/a');
    expect(entry).toMatchObject({ value: { n: 1 }, actor: 'deployer', reason: 'trial', ttl: 600 });
    expect(put).toMatchObject({ code: 0, stdout: `test/a created at revision ${entry!.rev}\n` });
    expect(put.stderr).toBe(`Registry ${prefix} at ${env.ANNALS_ENDPOINTS}\n`);
  });

  test('writes only when its condition holds', async ({ place: { annals, registry } }) => {
    const { rev } = await registry.put('test/a', 1);
    expect((await annals('put test/a 2 --create')).code).toBe(4);
    expect((await annals(`put test/a 2 --rev ${rev - 1}`)).code).toBe(4);
    expect((await annals('put test/b 2 --replace')).code).toBe(3);
    expect((await annals(`put test/a 2 --rev ${rev} --force`)).code).toBe(2);
    expect((await registry.list('test')).items).toMatchObject([{ value: 1, rev }]);
    expect(JSON.parse((await annals(`put test/a -2 --rev ${rev} -o json`)).stdout)).toMatchObject({ value: -2 });
  });

  test('reads JSON and YAML as editors save them', async ({ place: { annals, registry, file } }) => {
    const value = { name: 'Zoë 😀', list: [1e21, 0.5, null], on: 'yes' };
    await writeFile(file('a.json'), Buffer.from(`\uFEFF${JSON.stringify(value, null, '\t')}\r\n`, 'utf16le'));
    await annals(['put', 'test/a', '-f', file('a.json')]);
    await annals('put test/b -f -', { input: 'name: Zoë 😀\r\nlist: [1.0e+21, 0.5, ~]\r\n"on": "yes"\r\n' });
    expect((await registry.list('test')).items.map((entry) => entry.value)).toEqual([value, value]);
  });

  test("reads YAML's words by the stored schema, and refuses them without one", async ({
    place: { annals, registry },
  }) => {
    const schema = z.object({ on: z.boolean(), country: z.string(), n: z.number() });
    await registry.put(defineCollection('shop', { segments: ['name'], schema }).key('a'), {
      on: false,
      country: '',
      n: 0,
    });
    const input = 'on: yes\ncountry: NO\nn: 1\n';
    await annals('put shop/a -f -', { input });
    expect((await registry.get('shop/a'))?.value).toEqual({ on: true, country: 'NO', n: 1 });
    const refusal = { code: 2, stderr: expect.stringContaining('standard input:1: on: This is ambiguous') };
    expect(await annals('put test/a -f -', { input })).toMatchObject(refusal);
  });

  test.for([
    ['put test/a {a:1}', 'not JSON'],
    ['put test/a 0.12345678901234567890', 'cannot be held exactly'],
    ['put test/a', 'Give the value'],
    ['put flag/shop/cart {"on":"yes"}', 'on'],
    ['put falg/shop/cart {"on":true}', 'Did you mean flag?'],
    ['put test//a 1', 'empty segment'],
  ])('refuses %s', async ([args, cause], { place: { annals, registry } }) => {
    await registry.put(flags.key('shop', 'other'), { on: true });
    const { code, stderr } = await annals(args!);
    expect(stderr).toMatch(new RegExp(`^error: .*${cause}`, 'm'));
    expect(stderr).not.toMatch(/^\s+at /m);
    expect(code).toBe(2);
    expect((await registry.list('')).items).toHaveLength(1);
  });

  test('encrypts under a key from keygen, and tables hide the value', async ({ place: { annals } }) => {
    const args = 'put manifest/secret/db {"password":"hunter2"}';
    expect(await annals(args)).toMatchObject({ code: 4, stderr: expect.stringContaining('annals keygen') });
    const env = { ANNALS_KEYRING: (await annals('keygen')).stdout.trim() };
    await annals(args, { env });
    await annals(args.replace('hunter2', 'hunter3'), { env });
    expect((await annals('get manifest/secret/db', { env })).stdout).toContain('hunter3');
    for (const command of ['list', 'history']) {
      const { stdout } = await annals(command, { env });
      expect(stdout).toContain('(encrypted)');
      expect(stdout).not.toContain('hunter');
    }
    const withOtherKey = await annals('list', { env: { ANNALS_KEYRING: generateKey() } });
    expect(withOtherKey.stderr).toContain('warning: manifest/secret/db cannot be read');
  });
});

describe.concurrent('get', () => {
  test('prints an entry in each format', async ({ place: { annals, registry } }) => {
    await registry.put('test/a', { mode: '0644', on: 'no' }, { reason: 'trial' });
    const entry = await registry.get('test/a');
    expect(JSON.parse((await annals('get test/a -o json')).stdout)).toEqual(entry);
    expect(parse((await annals('-o yaml get test/a')).stdout, { version: '1.1' })).toEqual(entry);
    expect((await annals('get test/a -oname')).stdout).toBe('test/a\n');
    expect((await annals('get test/a')).stdout).toMatch(/Actor +service\nReason +trial\n\n\{\n {2}"mode": "0644"/);
    expect((await annals('get test/a -o manifest')).code).toBe(2);
  });

  test('reads as of a time, and shows the zone', async ({ place: { annals, registry }, expect }) => {
    const first = await registry.put('test/a', 1);
    await expect.poll(() => Date.now()).toBeGreaterThan(Date.parse(first.time!) + 1);
    await registry.put('test/a', 2);
    const local = new Date(Date.parse(first.time!) + 5.5 * 3_600_000).toISOString().slice(0, -1);
    const { stdout, stderr } = await annals(`get test/a --at ${local} -o json`, { env: { TZ: 'Asia/Kolkata' } });
    expect(JSON.parse(stdout).value).toBe(1);
    expect(stderr).toContain(`As of ${local.slice(0, 19).replace('T', ' ')} UTC+05:30`);
  });

  test('finds objects by kind and name', async ({ place: { annals, registry } }) => {
    await registry.put('deployment/shop/db/db', object('Deployment', 'db'));
    await registry.put('deployment/shop/-/statefulset:db', object('StatefulSet', 'db'));
    await registry.put('route/shop/web', object('Ingress', 'web'));
    await registry.put('node/info/n1', object('Node', 'n1'));
    await registry.put('resource/Policy.example.com/shop/p', object('Policy', 'p'));
    // Release 0.1.0 kept the names of such a kind in its scope.
    const policies = { group: 'example.com', version: 'v1', kind: 'Policy', resource: 'policies', namespaced: true };
    await registry.notes.set('mirroring/scope', { served: { policies } });
    await registry.put(flags.key('shop', 'cart'), { on: true });
    const found = {
      'get deploy/db -n shop': 'deployment/shop/db/db',
      'get sts db -n shop': 'deployment/shop/-/statefulset:db',
      'list statefulsets.apps': 'deployment/shop/-/statefulset:db',
      '-n shop get ingress/web': 'route/shop/web',
      'get node/n1': 'node/info/n1',
      'get policies/p -n shop': 'resource/Policy.example.com/shop/p',
      'get flag/cart -n shop': 'flag/shop/cart',
    };
    for (const [args, path] of Object.entries(found))
      expect((await annals(`${args} -o name`)).stdout).toBe(`${path}\n`);
    expect((await annals('get deploy/db -n shop-2')).code).toBe(3);
    expect(await annals('get deploy/db')).toMatchObject({ code: 2, stderr: expect.stringContaining('add -n') });
    expect(await annals('get route/shop')).toMatchObject({ code: 2, stderr: expect.stringContaining('annals list') });
  });

  test('tells how to read a deleted object', async ({ place: { annals, registry } }) => {
    await registry.put('pod/shop/web/web/web-1', object('Pod', 'web-1'));
    await registry.delete('pod/shop/web/web/web-1');
    const { code, stderr } = await annals('get pod/web-1 -n shop');
    expect(code).toBe(3);
    const [, advice] = /was deleted at .* annals (.*)/.exec(stderr)!;
    expect((await annals(`${advice} -o name`)).stdout).toBe('pod/shop/web/web/web-1\n');
  });
});

describe.concurrent('list', () => {
  test("prints the library's result, empty or not", async ({ place: { annals, registry } }) => {
    await Promise.all([registry.put('test/a', { n: [1] }), registry.put('test/b', 'two\nlines')]);
    for (const path of ['test', 'pod']) {
      const { items, unrecorded } = await registry.list(path);
      const expected = {
        items,
        unrecorded,
        rev: expect.any(Number),
        cursor: expect.any(String),
        invalid: [],
        stale: [],
      };
      expect(JSON.parse((await annals(`list ${path} -o json`)).stdout)).toEqual(expected);
      expect(parse((await annals(`list ${path} -o yaml`)).stdout)).toEqual(expected);
    }
    expect(await annals('list test/c')).toMatchObject({ code: 0, stdout: '', stderr: 'No records match test/c.\n' });
    const stderr = 'warning: Not recorded: no mirror has run on this prefix (pod).\n';
    expect(await annals('list pod')).toMatchObject({ code: 0, stdout: '', stderr });
  });

  test('narrows, and continues a cut list at its revision', async ({ place: { annals, registry } }) => {
    for (const n of [1, 2, 3, 4]) await registry.put(`test/${n}`, { n, labels: { app: n === 3 ? 'db' : 'web' } });
    const args = 'list test -l app=web --where n>1 -o jsonl --limit 1';
    const first = await annals(args);
    await registry.delete('test/4');
    const second = await annals(`${args} --after ${/--after '?([^'\n]+)/.exec(first.stderr)![1]}`);
    expect(jsonLines(first.stdout + second.stdout).map(({ key }) => key)).toEqual(['test/2', 'test/4']);
  });

  test('gives each collection of a namespace its own columns', async ({ place: { annals, registry } }) => {
    const status = { phase: 'Running', containerStatuses: [{ name: 'web', ready: true, restartCount: 2 }] };
    await registry.put('pod/shop/-/-/web', object('Pod', 'web', { spec: { containers: [{ name: 'web' }] }, status }));
    await registry.put(flags.key('shop', 'cart'), { on: true });
    await registry.put(flags.key('shop-2', 'cart'), { on: true });
    const any = expect.any(String);
    expect(cellsOf((await annals('list -n shop')).stdout)).toEqual([
      ['KEY', 'REV', 'CHANGED', 'BY', 'VALUE'],
      ['flag/shop/cart', any, any, 'service', '{"on":true}'],
      ['KEY', 'READY', 'STATUS', 'RESTARTS', 'IP', 'NODE', 'AGE'],
      ['pod/shop/-/-/web', '1/1', 'Running', '2', '-', '-', any],
    ]);
  });
});

describe.concurrent('delete', () => {
  test('takes a prefix only when told to', async ({ place: { annals, registry } }) => {
    for (const path of ['shop/a', 'shop/b', 'shop/c', 'shop-2/a']) {
      await registry.put(flags.parse(`flag/${path}`), { on: path !== 'shop/b' });
    }
    expect(await annals('delete flag/shop')).toMatchObject({ code: 2, stderr: expect.stringContaining('--recursive') });
    expect((await annals(['delete', '', '--recursive'])).code).toBe(2);
    expect((await annals('delete flag/shop/a')).stdout).toMatch(/^flag\/shop\/a deleted at revision \d+\n$/);
    expect((await annals('delete flag/shop/a')).code).toBe(3);
    expect((await annals('delete flag/shop/a --force')).code).toBe(0);
    expect((await annals('delete flag -r --where on=false')).stdout).toBe('1 record deleted\n');
    expect((await annals('delete flag/shop --recursive -o jsonl')).stdout).toBe('{"deleted":1}\n');
    expect(linesOf((await annals('list -o name')).stdout)).toEqual(['flag/shop-2/a']);
  });

  test('cascades from a namespace, and leaves mirrored records alone', async ({ place: { annals, registry } }) => {
    await registry.put('namespace/shop', object('Namespace', 'shop'));
    await registry.put(flags.key('shop', 'a'), { on: true });
    await registry.put('config/other/a', object('ConfigMap', 'a'), mirrored());
    expect((await annals('delete namespace/shop --recursive')).code).toBe(0);
    expect((await annals('delete config/other/a')).code).toBe(4);
    expect((await registry.list('')).items.map(({ key }) => key)).toEqual(['config/other/a']);
  });
});

test.concurrent('stale data draws a warning, or exit 5', async ({ place: { annals, registry } }) => {
  await registry.put('config/shop/a', object('ConfigMap', 'a'), mirrored());
  await registry.notes.set('mirror/state/config', { state: 'synced', since: new Date().toISOString() });
  for (const args of ['get config/shop/a', 'list -n shop', 'history config']) {
    const warned = await annals(args);
    expect(warned).toMatchObject({ code: 0, stdout: expect.stringContaining('config/shop/a') });
    expect(warned.stderr).toMatch(/^warning: The data of config is stale since .*the mirror is not running/);
    expect(await annals(`${args} --require-fresh`)).toMatchObject({ code: 5, stdout: '' });
  }
  expect((await annals('watch config --require-fresh')).code).toBe(5);
  expect((await annals('list test --require-fresh')).code).toBe(0);
});

test.concurrent('a read as of a time at which the mirror was away says so', async ({ place: { annals, registry } }) => {
  const ago = (minutes: number) => new Date(Date.now() - minutes * 60_000).toISOString();
  await registry.notes.set('mirror/state/config', { state: 'synced', since: ago(0) });
  await registry.notes.set('mirroring/scope', { hasCoverage: true });
  await registry.notes.set('mirroring/coverage/config/configmaps', {
    path: 'config',
    periods: [{ from: { rev: 1, time: ago(60) } }],
  });
  await registry.transaction((tx) => tx.gap({ paths: ['config'], from: ago(30), to: ago(10), reason: 'away' }));
  expect((await annals('list config --at 20m')).stderr).toMatch(/warning: The data of config was stale at .*: away/);
  expect((await annals('history config --until 20m --require-fresh')).code).toBe(5);
  expect((await annals('list config --at 40m --require-fresh')).code).toBe(0);
});

test.concurrent('suggested commands reach the registry that flags named', async ({ place }) => {
  const { annals, registry, prefix } = place;
  const { rev } = await registry.put('config/shop/a', object('ConfigMap', 'a'), mirrored());
  await registry.delete('config/shop/a', mirrored());
  for (const args of ['get config/shop/a', `restore config/shop/a --to ${rev}`]) {
    const { stderr } = await annals(`${args} --prefix ${prefix}`, { env: { ANNALS_PREFIX: '/other' } });
    expect(stderr).toContain(` ANNALS_PREFIX=${prefix} annals ${args.split(' --')[0]} --`);
  }
});

test.concurrent("users' text cannot steer the terminal", async ({ place: { annals, registry } }) => {
  const text = '\u001B]0;title\u0007\u009B2J\r\n\u202Eend';
  await registry.put('test/a', { [text]: text }, { actor: text, reason: text });
  await registry.put('test/a', { [text]: 1 }, { actor: text, reason: text });
  for (const args of ['get test/a', 'list', 'history', 'history -o json', ['get', text], [`--${text}`]]) {
    const { stdout, stderr } = await annals(args);
    expect(stdout + stderr).toContain('\\u009b2J');
    expect((stdout + stderr).replaceAll('\n', '')).not.toMatch(/[\p{Cc}\u202E]/u);
  }
  expect(JSON.parse((await annals('get test/a -o json')).stdout).actor).toBe(text);
});
