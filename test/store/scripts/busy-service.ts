import { once } from 'node:events';
import { collection, connect, key } from 'annals';

// Uses everything that lives long, with settings from the environment. When its input ends it closes, and must exit.
const registry = await connect({ keeper: true, connectTimeout: 20_000 });
const lead = key.process('service', 'host', process.pid, true);
const watcher = registry.watch(collection.test, { initial: true });
watcher.subscribe({ error: () => {} });
registry.status$.subscribe();
await watcher.ready;
await registry.put(collection.test.key('expiring'), 1, { ttl: 600 });
await registry.register(collection.test.key('present'), 1);
await registry.campaign(lead);
const rival = registry.campaign(lead).catch(() => {});
console.log('ready');

await once(process.stdin.resume(), 'end');
const pending = Promise.allSettled([registry.put(collection.test.key('last'), 1), registry.list('test'), rival]);
await registry.close();
const [write] = await pending;
console.log(write.status === 'fulfilled' ? 'written' : write.reason.code);
