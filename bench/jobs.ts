// Work that needs a process of its own: to have its memory measured, to start cold, or to run beside others.
import { once } from 'node:events';
import { collection, connect, isChange, type Registry } from 'annals';
import { barePuts } from './bare.ts';
import { item, items } from './data.ts';
import { check, inParallel, median, plainClient, seconds } from './harness.ts';
import { peakMegabytes } from './memory.ts';

const [name, json] = process.argv.slice(2) as [string, string];
const {
  endpoints,
  count,
  label,
  writer = 0,
  rev,
  calls = 21,
  location = '',
} = JSON.parse(json) as {
  endpoints: string[];
  count: number;
  label?: string;
  writer?: number;
  rev?: number;
  calls?: number;
  location?: string;
};
const values = label ? Array.from({ length: count }, (_, id) => item(id)) : [];
const timed = async (work: () => Promise<unknown>) => ({ seconds: await seconds(work) });

async function firstAndLater(call: () => Promise<unknown>) {
  const milliseconds: number[] = [];
  for (let index = 0; index < calls; index++) milliseconds.push((await seconds(call)) * 1000);
  return { first: milliseconds.shift(), later: median(milliseconds) };
}

async function countOf<T>(source: AsyncIterable<T>, counts: (found: T) => boolean): Promise<number> {
  let counted = 0;
  for await (const found of source) if (counts(found)) counted++;
  return counted;
}

/** Times a first call for each pod, and then a second that a related record asks for. */
async function control(registry: Registry) {
  const idleMegabytes = peakMegabytes();
  const called = new Set<string>();
  let finish = (): void => {};
  const round = (begin: () => Promise<unknown>): Promise<number> =>
    seconds(async () => {
      called.clear();
      await Promise.all([new Promise<void>((resolve) => (finish = resolve)), begin()]);
    });
  const first = await round(() =>
    registry.controller(
      'bench',
      collection.pod,
      (entry, { id }) => {
        if (entry?.value.status?.phase === 'Running' && called.add(id).size === count) finish();
      },
      { related: [{ selection: collection.test, affects: () => collection.pod }] },
    ),
  );
  return { seconds: first, again: await round(() => registry.put(collection.test.key('again'), 1)), idleMegabytes };
}

const ours: Record<string, (registry: Registry) => Promise<object>> = {
  control,
  write: (registry) => timed(() => inParallel(count, (id) => registry.put(items.key(`${label}-${id}`), values[id]!))),
  scan: (registry) =>
    timed(async () => {
      const running = await countOf(
        registry.scan(collection.pod, { rev }),
        ({ value }) => value.status?.phase === 'Running',
      );
      check(running === count, 'pods are missing');
    }),
  pagedList: (registry) =>
    timed(async () => {
      let page = await registry.list(collection.pod, { rev, limit: 500 });
      let listed = page.items.length;
      for (; page.next; listed += page.items.length)
        page = await registry.list(collection.pod, { after: page.next, limit: 500 });
      check(listed === count, 'pods are missing');
    }),
  replayPods: (registry) =>
    timed(async () => {
      const events = registry.history(collection.pod, { since: rev, limit: count });
      const read = await countOf(events, (event) => isChange(event) && event.value!.status?.phase === 'Running');
      check(read === count, 'events are missing');
    }),
  replay: (registry) =>
    timed(async () => {
      const read = await countOf(registry.history(items), (event) => isChange(event) && event.value!.id >= 0);
      check(read === count, 'events are missing');
    }),
  keyHistory: (registry) =>
    firstAndLater(async () =>
      check((await countOf(registry.history(items.key('probe')), isChange)) === 10, 'events are missing'),
    ),
  getAsOf: (registry) =>
    firstAndLater(async () =>
      check((await registry.get(items.key('probe'), { rev }))?.rev === rev, 'the version is wrong'),
    ),
  // Setting the archive anew ships all of etcd's history again.
  ship: async ({ journal }) => {
    if ((await journal.status()).archive) await journal.abandonArchive();
    return timed(() => journal.setArchive(location));
  },
  exportAll: (registry) => timed(() => countOf(registry.export(), (text) => text.length > 0)),
};

const theirs: Record<string, (plain: ReturnType<typeof plainClient>) => Promise<object>> = {
  plainWrite: (plain) =>
    timed(() => inParallel(count, (id) => plain.put(`/plain/item/${label}-${id}`).value(JSON.stringify(values[id])))),
  bareWrite: (plain) => {
    const paths = values.map((_, id) => `/limit/item/${label}-${id}`);
    return timed(() => barePuts(plain, paths, values));
  },
  plainScan: (plain) =>
    timed(async () => {
      const all = Object.values(await plain.getAll().prefix('/annals/pod/').json()) as {
        value: { status: { phase: string } };
      }[];
      check(all.filter(({ value }) => value.status.phase === 'Running').length === count, 'pods are missing');
    }),
};

async function serve<Client extends { close(): unknown }>(client: Client, work: (client: Client) => Promise<object>) {
  process.send!('ready');
  await once(process, 'message');
  const result = await work(client);
  process.send!({ ...result, megabytes: peakMegabytes() }, () => process.disconnect());
  await client.close();
}

if (ours[name]) {
  // Each writer prefers another member, as etcd3 spreads its calls over all.
  const preferred = [...endpoints.slice(writer % endpoints.length), ...endpoints.slice(0, writer % endpoints.length)];
  await serve(await connect({ endpoints: preferred, keeper: false, timeout: 60_000 }), ours[name]);
} else {
  const plain = plainClient(endpoints);
  await plain.get('connect');
  await serve(plain, theirs[name]!);
}
