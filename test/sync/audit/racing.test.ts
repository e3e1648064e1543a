import { beforeAll, expect } from 'vitest';
import type { Registry } from '../../../src/index.ts';
import { importAuditLog } from '../../../src/sync/index.ts';
import { collect } from '../../support/registry.ts';
import { object, type Place, servers, test } from '../mirror/support.ts';
import { audit, loggedEvents, METADATA_ONLY, receiveAudit, receiveReviews, useAuditedServers } from './support.ts';
import { type Truth, Workload } from './workload.ts';

useAuditedServers({ controllerManager: false, kubeletStandIn: false });

const SEED = Number(process.env.ANNALS_SEED ?? 17);

beforeAll(async () => {
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const subresources = { status: {}, scale: { specReplicasPath: '.spec.size', statusReplicasPath: '.status.size' } };
  const versions = [{ name: 'v1', served: true, storage: true, schema, subresources }];
  const spec = { group: 'example.com', scope: 'Namespaced', names: { kind: 'Widget', plural: 'widgets' }, versions };
  await servers.clients
    .crd()
    .ensure(object('apiextensions.k8s.io/v1', 'CustomResourceDefinition', 'widgets.example.com', { spec }) as any);
});

async function mirrored(place: Place, name: string, namespace = place.ns) {
  const registry = await place.connect({ prefix: `${place.prefix}-${name}` });
  await place.mirror({ namespaces: [namespace] }, servers.clients, registry);
  return registry;
}

/** How the names of a registry's changes compare with the truth, for uncontended objects and for contended ones. */
async function score(registry: Registry, truth: Truth) {
  const tally = () => ({
    changes: 0,
    exact: 0,
    probable: 0,
    wrongProbable: 0,
    unnamed: [] as string[],
    wrongExact: [] as string[],
  });
  const scores = { calm: tally(), hot: tally() };
  for (const event of (await collect(registry.history(''))) as any[]) {
    const scored = scores[event.name?.split('-')[0]];
    if (!scored) continue;
    const [author, { user }] = [truth.authorOf(event), event];
    const label = `${event.type} ${event.key} at ${event.value?.metadata.resourceVersion}`;
    expect(author, label).toBeDefined();
    scored.changes++;
    if (!user) scored.unnamed.push(label);
    else if (user.name === author) scored[user.match]++;
    else if (user.match === 'exact') scored.wrongExact.push(label);
    else scored.wrongProbable++;
  }
  return scores;
}

function report(source: string, scores: Awaited<ReturnType<typeof score>>) {
  for (const [objects, { unnamed, wrongExact, ...counts }] of Object.entries(scores)) {
    console.info(
      source,
      objects,
      JSON.stringify({ ...counts, unnamed: unnamed.length, wrongExact: wrongExact.length }),
    );
  }
  expect([...scores.calm.wrongExact, ...scores.hot.wrongExact]).toEqual([]);
  expect(scores.calm.changes).toBeGreaterThan(150);
  expect(scores.hot.changes).toBeGreaterThan(50);
}

test(
  'reviews and full audit events name every uncontended change, and never the wrong user',
  { timeout: 240_000 },
  async ({ place }) => {
    const [reviewed, logged] = [await mirrored(place, 'reviewed'), await mirrored(place, 'logged')];
    receiveAudit(place, logged);
    await receiveReviews(place, reviewed);
    const workload = new Workload(place.ns, SEED);
    await workload.run(place);
    for (const [source, registry] of Object.entries({ admission: reviewed, RequestResponse: logged })) {
      await expect.poll(async () => (await registry.get(`config/${place.ns}/last`))?.user).toBeDefined();
      await expect.poll(async () => (await registry.list(`pod/${place.ns}`)).items).toEqual([]);
      const scores = await score(registry, workload.truth);
      report(source, scores);
      expect(scores.calm.unnamed, source).toEqual([]);
      expect(scores.calm.wrongProbable + scores.hot.wrongProbable, source).toBe(0);
      expect(scores.calm.exact / scores.calm.changes).toBeGreaterThan(0.94);
    }
  },
);

test('audit events at level Metadata name nobody for certain, and nobody wrongly', async ({ place }) => {
  await place.create(object('v1', 'Namespace', METADATA_ONLY));
  const registry = await mirrored(place, 'metadata', METADATA_ONLY);
  const workload = new Workload(METADATA_ONLY, SEED);
  await workload.run(place);
  await expect.poll(() => registry.get(`config/${METADATA_ONLY}/last`)).toBeDefined();
  const isLast = ({ objectRef }) => objectRef?.namespace === METADATA_ONLY && objectRef.name === 'last';
  await expect.poll(async () => (await loggedEvents()).some(isLast)).toBe(true);
  await importAuditLog(registry, audit.file);
  const scores = await score(registry, workload.truth);
  report('Metadata', scores);
  expect(scores.calm.exact + scores.hot.exact + scores.calm.wrongProbable + scores.hot.wrongProbable).toBe(0);
  expect(scores.calm.probable).toBeGreaterThan(0);
});
