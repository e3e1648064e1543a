// A replica of the projection `totals`, for tests to kill or pause.
import { collection, connect } from 'annals';

const registry = await connect({ keeper: false, connectTimeout: 20_000 });
await registry.project(
  'totals',
  collection.test,
  async (event, output) => {
    if (event.type !== 'create') return;
    const total = await output.get<{ count: number }>('manifest/cluster/total');
    output.put('manifest/cluster/total', { count: (total?.value.count ?? 0) + 1 });
    console.log('folding');
    await new Promise((resolve) => setTimeout(resolve, 3));
  },
  { into: collection.manifest.cluster, ttl: 2 },
);
