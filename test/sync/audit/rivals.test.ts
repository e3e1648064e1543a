import { expect } from 'vitest';
import { collect } from '../../support/registry.ts';
import { crd, widget, yaml } from '../apply/fixtures.ts';
import { type Place, test } from '../mirror/support.ts';
import { METADATA_ONLY, receiveAudit, receiveReviews, useAuditedServers } from './support.ts';

// Requests that look like the author of a delete, and are not.

useAuditedServers({ controllerManager: true, kubeletStandIn: true });

const as = (user: string) => ['--as', user, '--as-group', 'system:masters'];

async function deleteOf({ registry }: Place, path: string): Promise<any> {
  const find = async () => (await collect(registry.history(path))).find(({ type }) => type === 'delete');
  await expect.poll(find, { timeout: 60_000 }).toBeDefined();
  return find();
}

/** Stores a review of a delete that the cluster then refused, as a policy of another webhook would. */
async function refusedDelete({ registry }: Place, path: string, ago = 0) {
  await expect.poll(() => registry.get(path), { timeout: 60_000 }).toBeDefined();
  const { uid, resourceVersion: from } = (await registry.get<any>(path))!.value.metadata;
  const began = Date.now() - ago;
  const user = { name: 'refused' };
  await registry.internals.requests.add([
    { subject: path, began, ended: began, source: 'admission', verb: 'delete', uid, from, user },
  ]);
  return began;
}

test("a CRD's delete names its objects' deleter, and takes the credit from a refused request", async ({ place }) => {
  const group = 'rivals.example.com';
  await place.kubectl(['apply', '-f', '-'], yaml(crd(group)));
  await place.kubectl(['wait', '--for=condition=Established', `crd/widgets.${group}`]);
  await place.mirror({ namespaces: [] });
  await receiveReviews(place);
  await place.kubectl(['apply', '-f', '-'], yaml(widget(group), { ...widget(group), metadata: { name: 'two' } }));
  const path = (name: string) => `resource/Widget.${group}/${place.ns}/${name}`;
  await expect.poll(async () => (await place.registry.get(path('two')))?.user, { timeout: 60_000 }).toBeDefined();
  await refusedDelete(place, path('one'));
  await place.kubectl(['delete', `crd/widgets.${group}`, ...as('user-a')]);
  await expect
    .poll(async () => (await deleteOf(place, path('two'))).user)
    .toMatchObject({ name: 'user-a', match: 'probable' });
  expect((await deleteOf(place, path('one'))).user).toBeUndefined();
});

test('a review names nobody across a time in which none was received', async ({ place }) => {
  await place.mirror();
  await place.kubectl(['create', 'configmap', 'a']);
  const [path, { requests }] = [`config/${place.ns}/a`, place.registry.internals];
  const time = await refusedDelete(place, path, 3000);
  await requests.markHeard({ from: time - 1000, to: time + 500 }, {});
  await place.kubectl(['delete', 'configmap', 'a', ...as('user-a')]);
  expect((await deleteOf(place, path)).user).toBeUndefined();
  await requests.markHeard({ from: time, to: Date.now() + 1000 }, {});
  expect((await deleteOf(place, path)).user).toMatchObject({ name: 'refused' });
});

test('a delete of a collection rivals a dry run that the log cannot show', async ({ place }) => {
  const kubectl = (...args: string[]) => place.kubectl([...args, '-n', METADATA_ONLY]);
  const path = (name: string) => `secret/${METADATA_ONLY}/${name}`;
  await kubectl('create', 'namespace', METADATA_ONLY);
  await place.mirror({ namespaces: [METADATA_ONLY] });
  receiveAudit(place);
  for (const name of ['a', 'b']) await kubectl('create', 'secret', 'generic', name);
  await expect.poll(() => place.registry.get(path('b'))).toBeDefined();
  await kubectl('delete', 'secret', 'a', '--dry-run=server', ...as('user-a'));
  await kubectl('delete', '--raw', `/api/v1/namespaces/${METADATA_ONLY}/secrets`, ...as('user-b'));
  await expect
    .poll(async () => (await deleteOf(place, path('b'))).user)
    .toMatchObject({ name: 'user-b', match: 'probable' });
  expect((await deleteOf(place, path('a'))).user).toBeUndefined();
});

test('a delete that left its pods behind is not the cause of their later end', async ({ place }) => {
  await place.mirror();
  receiveAudit(place);
  const create = ['create', 'deployment', 'web', '--image=web:1', '--replicas=2'];
  await place.kubectl(create);
  await place.kubectl(['wait', '--for=condition=Available', 'deployment/web']);
  await place.kubectl(['delete', 'deployment', 'web', '--cascade=orphan', ...as('user-a')]);
  await place.kubectl(create);
  await place.kubectl(['scale', 'deployment', 'web', '--replicas=1', ...as('user-b')]);
  await expect.poll(async () => (await deleteOf(place, `pod/${place.ns}`)).user).toBeDefined();
  expect((await deleteOf(place, `pod/${place.ns}`)).causedBy).toBeUndefined();
});
