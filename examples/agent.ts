// A node's agent, for scheduler.ts: `agent.ts NODE`. It announces its node, and runs what is placed there.
import { once } from 'node:events';
import { hostname } from 'node:os';
import { collection, connect } from 'annals';

const node = process.argv[2] ?? hostname();
const stopped = Promise.race([once(process, 'SIGINT'), once(process, 'SIGTERM')]);

await using registry = await connect();
using pods = await registry.view(collection.manifest.pod(node));

// A view emits differences only, so nothing restarts after an outage unless its manifest changed.
const VERBS = { create: 'start', update: 'restart', delete: 'stop', invalid: 'keep' };
for (const pod of pods.list()) console.log(`start ${pod.key}`);
pods.changes$.subscribe(({ type, key }) => console.log(`${VERBS[type]} ${key}`));

await registry.register(collection.discovery.instances('agent').key(node), {}, { ttl: 5 });
console.log(`${node} is ready`);
await stopped;
