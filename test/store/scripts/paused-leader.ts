import { collection, connect, key } from 'annals';

// Leads, stops itself, and once continued writes as if it still led.
await using registry = await connect({ keeper: false, connectTimeout: 20_000 });
const { fence, signal } = await registry.campaign(key.process('scheduler', 'host', process.pid, true), { ttl: 4 });
const [owned, other] = [collection.test.key('owned'), collection.test.key('other')];
await registry.put(owned, 'first leader', { fence });
process.kill(process.pid, 'SIGSTOP');

const results = await Promise.allSettled([
  registry.put(owned, 'late', { fence }),
  registry.create(other, 'x'.repeat(500_000), { fence }),
  registry.update(owned, () => 'late', { fence }),
  registry.touch(owned, { ttl: 5, fence }),
  registry.delete(owned, { fence }),
  registry.deleteAll(collection.test, { fence }),
  registry.transaction((tx) => tx.put(other, 'late'), { fence }),
  registry.notes.set('late', true, { fence }),
]);
const codes = results.map((result) => (result.status === 'rejected' ? result.reason.code : 'ok'));
console.log(JSON.stringify({ codes, aborted: signal.aborted }));
