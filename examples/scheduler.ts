// A leader-elected scheduler. It places each pod in manifest/cluster on a node whose agent (agent.ts) is alive, by
// writing manifest/pod/NODE/NAME. Run several: one leads, and another takes over when it dies. Set ANNALS_ENDPOINTS.
//   annals put manifest/cluster/web '{"kind":"Pod","image":"nginx"}'
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { collection, connect, key, type Leadership } from 'annals';

const agents = collection.discovery.instances('agent');
const lastSegment = (path: string): string => path.slice(path.lastIndexOf('/') + 1);

const stop = new AbortController();
process.once('SIGINT', () => stop.abort()).once('SIGTERM', () => stop.abort());

await using registry = await connect();
using wanted = await registry.view(collection.manifest.cluster, { where: 'kind=Pod' });
using alive = await registry.view(agents);
using placed = await registry.view('manifest/pod', {
  indexes: { pod: (_, entry) => lastSegment(entry.key), node: (_, entry) => entry.key.split('/')[2] },
});

/** Makes one step towards every wanted pod running on one live node. Returns the write, if one was needed. */
async function step({ fence, signal }: Leadership): Promise<{ rev: number } | undefined> {
  const orphan = placed.list().find((entry) => !wanted.get(`manifest/cluster/${lastSegment(entry.key)}`));
  if (orphan) return registry.delete(orphan.key, { fence, signal });

  const nodes = alive.list().map((entry) => lastSegment(entry.key));
  const [emptiest] = nodes.toSorted((a, b) => placed.by('node', a).length - placed.by('node', b).length);
  if (emptiest === undefined) return undefined;
  for (const pod of wanted.list()) {
    const name = lastSegment(pod.key);
    const [current] = placed.by('pod', name);
    const home = nodes.find((node) => current?.key === `manifest/pod/${node}/${name}`);
    if (home && isDeepStrictEqual(current?.value, pod.value)) continue;
    const written = { rev: 0 };
    await registry.transaction(
      (tx) => {
        // Both land in one revision, so the pod is never on two nodes.
        if (current && !home) tx.delete(current.key);
        tx.put(`manifest/pod/${home ?? emptiest}/${name}`, pod.value);
      },
      { fence, signal, onCommit: (rev) => (written.rev = rev) },
    );
    console.log(`placed ${name} on ${home ?? emptiest}`);
    return written;
  }
  return undefined;
}

async function lead(leadership: Leadership): Promise<never> {
  const { signal } = leadership;
  console.log('leading');
  // The last leader's writes must be in view before anything is decided.
  await Promise.all([wanted, alive, placed].map((view) => view.caughtUp(undefined, { signal })));
  for (;;) {
    const write = await step(leadership);
    await (write ? placed.caughtUp(write, { signal }) : sleep(100, undefined, { signal }));
  }
}

console.log('standing by');
while (!stop.signal.aborted) {
  const seat = key.process('scheduler', hostname(), process.pid, true);
  await registry.lock(seat, lead, { ttl: 5, signal: stop.signal }).catch((error: Error) => {
    if (!stop.signal.aborted) console.log(`stepped down: ${error.message}`);
  });
}
