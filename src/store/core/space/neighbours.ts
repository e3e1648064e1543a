import type { Etcd } from '../etcd/client.ts';
import { Layout } from '../layout.ts';

/** As the end of a range, this tells etcd to read to the last key. */
const NO_END = '\0';

/** The first key of etcd that lies in no registry, if there is one. It takes a few small reads for each registry. */
export async function whoElseUses(etcd: Etcd, signal?: AbortSignal): Promise<string | undefined> {
  for (let start = '\0'; ;) {
    const { results } = await etcd.read([{ get: start, end: NO_END, limit: 1, keysOnly: true }], { signal });
    const key = results[0]!.kvs[0]?.key;
    if (key === undefined) return undefined;
    const registry = await registryAround(etcd, key, signal);
    if (!registry) return key;
    start = registry.all.end;
  }
}

async function registryAround(etcd: Etcd, key: string, signal?: AbortSignal): Promise<Layout | undefined> {
  for (const { index } of key.matchAll(/(?<!^)\//g)) {
    const layout = new Layout(key.slice(0, index));
    if ((await etcd.range({ get: layout.format, countOnly: true }, { signal })).count > 0) return layout;
  }
  return undefined;
}
