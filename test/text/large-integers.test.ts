import { text } from 'node:stream/consumers';
import { connect, defineCollection, generateKey, importRegistry } from 'annals';
import { createClient } from 'annals/client';
import { startControlPlane } from 'annals/testing';
import { expect, onTestFinished, test } from 'vitest';
import * as z from 'zod';
import { parseJson, printJson } from '../../src/text/index.ts';
import { printYaml } from '../../src/text/yaml/index.ts';
import { pod, useEtcd } from '../gateway/support.ts';
import { crdOf } from '../k8s/support.ts';
import { run, start } from '../support/cli.ts';
import { collect } from '../support/registry.ts';

// The two differ only in a digit that a number would lose.
const [ID, NEXT] = [1234567890123456789n, 1234567890123456790n];
const servers = useEtcd();

test('the store keeps them in records, history, conditions, diffs and exports', async () => {
  const keyring = generateKey();
  const { registry } = await servers.open({ keyring });
  const vault = defineCollection('vault', { segments: ['name'], schema: z.unknown(), encrypted: true });
  const values = {
    'test/plain': { id: ID },
    'test/chunked': { id: -ID, padding: 'x'.repeat(300_000) },
    'pod/shop/web/web/a': { ...pod('a'), metadata: { name: 'a', generation: ID } },
  };
  for (const [path, value] of Object.entries(values)) await registry.put(path, value);
  const { rev } = await registry.put(vault.key('a'), ID);
  await registry.update('test/plain', ({ id }: any) => ({ id: id + 1n, more: [ID] }));
  await registry.notes.set('mine', ID);
  await registry.journal.flush();
  await servers.compact();

  for (const [path, value] of Object.entries(values)) expect((await registry.get(path, { rev }))?.value).toEqual(value);
  expect((await collect(registry.history('test/plain'))).map(({ value }: any) => value.id)).toEqual([ID, NEXT]);
  const found = async (where: any) => (await registry.list('test', { where })).items.length;
  const conditions = [`id=${NEXT}`, `id=${ID}`, `id>${ID}`, `id>${NEXT}`, { id: NEXT }, { id: ID }];
  expect(await Promise.all(conditions.map(found))).toEqual([1, 0, 1, 0, 1, 0]);
  expect((await registry.diff('test', { from: rev })).changes[0].patch).toEqual([
    { op: 'replace', path: '/id', value: NEXT },
    { op: 'add', path: '/more', value: [ID] },
  ]);

  const exported = await text(registry.export());
  const target = { endpoints: servers.etcd.endpoints, prefix: '/imported', keyring };
  await importRegistry([exported] as any, target);
  await using copy = await connect(target);
  const all = async (from: typeof registry) => (await from.list('')).items.map(({ value }) => value);
  expect(await all(copy)).toEqual(await all(registry));
  expect([(await copy.get(vault.key('a')))?.value, await copy.notes.get('mine')]).toEqual([ID, ID]);
});

test('z.int64() gives a bigint of any size, and z.number() refuses what it would round', async () => {
  const { registry, prefix } = await servers.open();
  const schema = z.object({ id: z.int64(), count: z.number().optional() });
  const channels = defineCollection('channel', { segments: ['name'], schema });
  for (const id of [5n, ID, 1234567890123456800n]) {
    await registry.put(channels.key('a'), { id });
    expect((await registry.get(channels.key('a')))?.value).toEqual({ id });
    expect((await registry.list(channels, { where: { id } })).items).toHaveLength(1);
  }
  const { registry: stranger } = await servers.open({ prefix });
  await stranger.put('channel/a', { id: ID });
  await expect(stranger.put('channel/a', { id: 1, count: ID })).rejects.toThrow('count: ');
  await expect(stranger.put('channel/a', { id: 'text' })).rejects.toThrow('id: ');
});

test('a number put by etcdctl is read exactly, or not at all', async () => {
  const { registry, prefix } = await servers.open();
  await registry.put('test/a', 1);
  await servers.etcd.etcdctl('put', `${prefix}/test/a`, `{"id": ${ID}}`);
  expect((await registry.get('test/a'))?.value).toEqual({ id: ID });
  await servers.etcd.etcdctl('put', `${prefix}/test/a`, '{"id": 1e999}');
  await expect(registry.get('test/a')).rejects.toThrow('cannot be held exactly');
});

test('the gateway and its client keep them', async () => {
  const { url, call } = await servers.setUp({ anonymous: { access: 'write' } });
  const client = createClient({ baseUrl: url });
  const seen: unknown[] = [];
  const { rev } = await client.put('test/a', { id: ID });
  const subscription = client.watch('test', { initial: true }).subscribe((event) => {
    if ('value' in event) seen.push(event.value);
  });
  onTestFinished(() => subscription.unsubscribe());
  await expect.poll(() => seen).toEqual([{ id: ID }]);
  expect((await call('/v1/kv/test/a', { method: 'PUT', body: `{"id":${NEXT}}` })).raw).toContain(`{"id":${NEXT}}`);
  await expect.poll(() => seen).toEqual([{ id: ID }, { id: NEXT }]);
  expect((await client.get('test/a'))?.value).toEqual({ id: NEXT });
  expect((await client.list('test', { where: `id=${NEXT}` })).items).toMatchObject([{ value: { id: NEXT } }]);
  expect((await client.diff('test', { from: rev })).changes).toMatchObject([{ patch: [{ value: NEXT }] }]);
  const inexact = await call('/v1/kv/test/a', { method: 'PUT', body: '{"id":0.12345678901234567890}' });
  expect(inexact).toMatchObject({ status: 400, body: { field: 'body', detail: expect.stringContaining('exactly') } });
});

test('apply, the mirror and the command line keep them', { timeout: 300_000 }, async () => {
  await using cluster = await startControlPlane({ controllerManager: false, kubeletStandIn: false });
  const { registry, prefix } = await servers.open();
  const env = {
    ANNALS_ENDPOINTS: servers.etcd.endpoints.join(),
    ANNALS_PREFIX: prefix,
    KUBECONFIG: cluster.kubeconfig,
  };
  const annals = (line: string, input?: string) => run(line.split(' '), { env, input });
  const crd = crdOf('Gadget', { 'x-kubernetes-preserve-unknown-fields': true });
  const apply = (id: bigint) => {
    const gadget = { apiVersion: 'example.com/v1', kind: 'Gadget', metadata: { name: 'a' }, spec: { id } };
    return annals('apply -f - --set app', `${printYaml(crd)}---\n${printYaml(gadget)}`);
  };
  const path = 'resource/Gadget.example.com/default/a';
  const mirrored = async () => ((await registry.get(path))?.value as any)?.spec.id;
  const live = async () => (parseJson(await cluster.kubectl(['get', 'gadget', 'a', '-o', 'json'])) as any).spec.id;

  expect((await apply(ID)).code).toBe(0);
  await using mirror = await start(['mirror', '--resource', 'gadgets'], { env });
  await expect.poll(mirrored).toBe(ID);
  expect((await apply(NEXT)).code).toBe(0);
  expect(await live()).toBe(NEXT);
  await expect.poll(mirrored).toBe(NEXT);
  expect((await annals('rollback app')).code).toBe(0);
  await expect.poll(mirrored).toBe(ID);
  await mirror.stop();

  const [history, manifest, inStep] = await Promise.all([
    annals(`history ${path}`),
    annals(`get ${path} -o manifest`),
    annals('mirror --check --resource gadgets'),
  ]);
  expect(history.stdout).toMatch(new RegExp(`spec.id: ${ID} \\S+ ${NEXT}`));
  expect(manifest.stdout).toContain(`id: ${ID}\n`);
  expect(inStep.code).toBe(0);
  await cluster.kubectl(['patch', 'gadget', 'a', '--type=merge', '-p', printJson({ spec: { id: NEXT } })]);
  expect((await annals('mirror --check --resource gadgets')).stdout).toContain(path);
  expect((await annals(`put test/a ${ID} -o jsonl`)).stdout).toContain(`"value":${ID},`);
});
