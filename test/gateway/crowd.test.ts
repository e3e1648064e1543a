import { expect, test, vi } from 'vitest';
import { noise } from '../store/journal/support.ts';
import { useEtcd } from './support.ts';

const servers = useEtcd();
const [RECORDS, CLIENTS] = [300, 40];

/** A gateway that etcd answers only once all clients have come, with a count of the records that etcd has sent it. */
async function setUp() {
  const authenticate = vi.fn(() => ({ name: 'client' }));
  const scene = await servers.setUp({ authenticate }, { keeper: false });
  await Promise.all(Array.from({ length: RECORDS }, (_, n) => scene.registry.put(`test/${n}`, noise(1000))));
  const { etcd } = scene.registry.engine;
  const call = etcd.call.bind(etcd);
  const allHaveCome = vi.waitUntil(() => authenticate.mock.calls.length >= CLIENTS, 60_000);
  vi.spyOn(etcd, 'call').mockImplementation((...args) => allHaveCome.then(() => call(...args)));
  const reads = vi.spyOn(etcd.wire, 'rangeResponse');
  return { ...scene, recordsRead: () => reads.mock.results.reduce((sum, { value }) => sum + value.kvs.length, 0) };
}

const crowd = <T>(client: () => Promise<T>) => Promise.all(Array.from({ length: CLIENTS }, client));

test('clients that ask for the state at once share the reading of it', async () => {
  const { stream, recordsRead } = await setUp();
  const seen = await crowd(async () => (await stream('/v1/watch/test?initial=true')).events(RECORDS + 1));
  for (const events of seen) expect(new Set(events.map(({ key, type }) => key ?? type)).size).toBe(RECORDS + 1);
  expect(recordsRead()).toBeLessThan((RECORDS * CLIENTS) / 4);
});

test('so do clients that list at once', async () => {
  const { call, recordsRead } = await setUp();
  for (const { body } of await crowd(() => call('/v1/list/test'))) expect(body.items).toHaveLength(RECORDS);
  expect(recordsRead()).toBeLessThan((RECORDS * CLIENTS) / 4);
});
