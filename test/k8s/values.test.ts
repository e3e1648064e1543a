import { CoreV1Api, CustomObjectsApi } from '@kubernetes/client-node';
import { defineCustomResource, tryUpdate } from 'annals/k8s';
import fc from 'fast-check';
import { beforeAll, expect, test } from 'vitest';
import * as z from 'zod';
import { parseJson } from '../../src/text/index.ts';
import { awkwardText, awkwardValue } from '../text/values.ts';
import { configMap, crdOf, useCluster } from './support.ts';

const cluster = useCluster();
const ID = 1234567890123456789n;
const gadget = (name: string, spec: object) => ({
  apiVersion: 'example.com/v1',
  kind: 'Gadget',
  metadata: { name },
  spec,
});
const gadgets = () => cluster.clients.dynamic().resource<any>('gadgets', 'default');
const byKubectl = async (kind: string, name: string) =>
  parseJson(await cluster.plane.kubectl(['get', kind, name, '-o', 'json'])) as any;

beforeAll(() => cluster.clients.crd().ensure(crdOf('Gadget', { 'x-kubernetes-preserve-unknown-fields': true })));

test.for(['apply', 'create', 'patch'] as const)('any value reaches the server through %s as it is', async (verb) => {
  const texts = fc.sample(awkwardText, { seed: 3, numRuns: 1500 });
  const items = [...fc.sample(awkwardValue, { seed: 3, numRuns: 1000 }), ...texts.map((text) => ({ [text]: text }))];
  if (verb === 'patch') await gadgets().create(gadget(verb, {}));
  await (verb === 'patch' ? gadgets().patch(verb, { spec: { items } }) : gadgets()[verb](gadget(verb, { items })));
  const [theirs, ours] = [await byKubectl('gadget', verb), await gadgets().get(verb)];
  for (const [index, item] of items.entries()) expect(theirs.spec.items[index]).toEqual(item);
  expect(ours.spec.items).toEqual(items);
});

test("line separators in a built-in kind's text survive a server-side apply", async () => {
  const data = { a: 'a \u2028 b', b: 'a\x85b', c: 'a\x7Fb', d: '\uFEFF😀\uFFFF' };
  await cluster.clients.dynamic().resource('cm', 'default').apply(configMap('separators', data));
  expect((await byKubectl('cm', 'separators')).data).toEqual(data);
});

test('what the server would change is not sent', async () => {
  await expect(gadgets().create(gadget('a', { ids: [2n ** 63n] }))).rejects.toThrow(/spec\.ids\[0].*64 bits/);
  await expect(gadgets().create(gadget('a', { cut: '😀'.slice(0, 1) }))).rejects.toThrow(/spec\.cut.*surrogate/);
  expect(await gadgets().find('a')).toBeUndefined();
});

test('an update of another field keeps a large integer, and one of its last digit is sent', async () => {
  await gadgets().create(gadget('update', { id: ID, colour: 'red' }));
  await tryUpdate(gadgets(), { name: 'update' }, (object) => void (object.spec.colour = 'blue'));
  expect((await byKubectl('gadget', 'update')).spec).toEqual({ id: ID, colour: 'blue' });
  await tryUpdate(gadgets(), { name: 'update' }, (object) => {
    object.spec.id++;
  });
  expect((await byKubectl('gadget', 'update')).spec.id).toBe(ID + 1n);
});

test("the Kubernetes library's clients keep large integers", async () => {
  const custom = await cluster.clients.kubernetes(CustomObjectsApi);
  const place = { group: 'example.com', version: 'v1', namespace: 'default', plural: 'gadgets', name: 'library' };
  const created = await custom.createNamespacedCustomObject({ ...place, body: gadget('library', { id: ID }) });
  expect(created.spec.id).toBe(ID);
  await custom.replaceNamespacedCustomObject({ ...place, body: { ...created, spec: { ...created.spec, more: 1 } } });
  expect((await byKubectl('gadget', 'library')).spec).toEqual({ id: ID, more: 1 });

  const core = await cluster.clients.kubernetes(CoreV1Api);
  const spec = { terminationGracePeriodSeconds: ID, containers: [{ name: 'a', image: 'a' }] } as any;
  const pod = await core.createNamespacedPod({ namespace: 'default', body: { metadata: { name: 'a' }, spec } });
  const replaced = await core.replaceNamespacedPod({ namespace: 'default', name: 'a', body: pod });
  expect(replaced.spec?.terminationGracePeriodSeconds).toBe(ID);
});

test('a typed resource can declare an integer of 64 bits', async () => {
  const spec = z.object({ ids: z.array(z.union([z.int(), z.int64()])) });
  const Channel = defineCustomResource({ group: 'example.com', kind: 'Channel', names: { plural: 'channels' }, spec });
  const schema = Channel.crd.spec.versions[0].schema?.openAPIV3Schema;
  expect(schema?.properties?.spec.properties?.ids.items).toEqual({ type: 'integer', format: 'int64' });
  const channels = await Channel.install(cluster.clients, { namespace: 'default' });
  await channels.create(channels.newObject('a', { ids: [1, ID, 1234567890123456800n] }));
  await channels.modify('a', (channel) => void channel.spec.ids.push(2));
  expect((await byKubectl('channel', 'a')).spec).toEqual({ ids: [1, ID, 1234567890123456800, 2] });
});
