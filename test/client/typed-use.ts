// Compiled by types.test.ts, and never run.
import { expectTypeOf } from 'vitest';
import { createClient, type Entry, path, type Pod, type Service } from '../../src/client/index.ts';
import { key } from '../../src/keys/index.ts';

const client = createClient({ baseUrl: '/' });

expectTypeOf(await client.get('pod/shop/web/web/a')).toEqualTypeOf<Entry<Pod> | undefined>();
expectTypeOf(await client.get(key.service('shop', 'web'))).toEqualTypeOf<Entry<Service> | undefined>();
expectTypeOf((await client.list(path('pod', 'shop'))).items).toEqualTypeOf<Entry<Pod>[]>();
expectTypeOf((await client.list(['pod', 'service/shop'])).items).toEqualTypeOf<Entry<Pod | Service>[]>();
expectTypeOf((await client.list('node/info')).items[0]!.value.metadata.name).toBeString();
expectTypeOf((await client.list('flag')).items).toEqualTypeOf<Entry[]>();
expectTypeOf(client.view<{ on: boolean }>('flag').getSnapshot().items[0]!.value.on).toBeBoolean();

client.watch('pod').subscribe(({ type }) => expectTypeOf<Extract<typeof type, 'synced'>>().toBeNever());
client.watch('pod', { initial: true }).subscribe(({ type }) => type === 'synced');

// @ts-expect-error A pod needs metadata.
await client.put('pod/shop/web/web/a', { spec: {} });

// Pods, workloads and Services have every field that Kubernetes gives them.
export async function kubernetesTypes(reader: ReturnType<typeof createClient>): Promise<unknown[]> {
  const [pod] = (await reader.list('pod/shop')).items;
  const [workload] = (await reader.list('deployment/shop')).items;
  const [service] = (await reader.list('service/shop')).items;
  const memory: string | undefined = pod!.value.spec!.containers[0]!.resources!.limits!.memory;
  const started: string | undefined = pod!.value.status?.containerStatuses?.[0]?.state?.running?.startedAt;
  const surge: number | string | undefined = workload!.value.spec?.strategy?.rollingUpdate?.maxSurge;
  const schedule: string | undefined = workload!.value.spec?.schedule;
  const nodePort: number | undefined = service!.value.spec?.ports?.[0]?.nodePort;
  // @ts-expect-error -- a grace period is a number
  const grace: string | undefined = pod!.value.spec?.terminationGracePeriodSeconds;
  return [memory, started, surge, schedule, nodePort, grace];
}
