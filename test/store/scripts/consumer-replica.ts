// A replica of the projection `totals`. Given a signal's name, it sends that to itself in the middle of a transaction.
import { collection, connect } from 'annals';

const [signal] = process.argv.slice(2);
const folded = new Set<string>();
const registry = await connect({ keeper: false, connectTimeout: 20_000 });
await registry.project(
  'totals',
  collection.test,
  async (event, output) => {
    if (event.type !== 'create') return;
    const total = await output.get<{ count: number }>('manifest/cluster/total');
    output.put('manifest/cluster/total', { count: (total?.value.count ?? 0) + 1 });
    if (folded.has(event.key) || folded.add(event.key).size !== 150 || !signal) return;
    await new Promise((resolve) => process.stdout.write('interrupted\n', resolve));
    process.kill(process.pid, signal);
  },
  { into: collection.manifest.cluster, ttl: 2 },
);
