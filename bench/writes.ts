import { hasCode, type Key } from 'annals';
import { bareBatch, barePuts } from './bare.ts';
import { item, items, pod, podKey } from './data.ts';
import { alternate, check, drain, type Goal, inParallel, job, report, rig, seconds } from './harness.ts';

const WRITES = 20_000;

interface Work {
  name: string;
  goal: Goal;
  /** Whether every round writes the same keys, each with another value than it had. Otherwise the keys are new. */
  overwrites: boolean;
  keyOf: (id: number) => Key<unknown, unknown>;
  valueOf: (id: number) => unknown;
}

async function puts({ name, goal, overwrites, keyOf, valueOf }: Work): Promise<void> {
  await using servers = await rig();
  const { registry, plain } = servers;
  for (const count of [WRITES / 10, WRITES]) {
    const values = Array.from({ length: count }, (_, id) => valueOf(id));
    // The round that warms up creates the keys that the others overwrite.
    const keys = (round: number) =>
      values.map((_, id) => keyOf(overwrites ? count * 10 + ((id + round) % count) : (round + 1) * count * 10 + id));
    const rate = async (work: () => Promise<unknown>) => count / (await seconds(work));
    const { annals, baseline, limit } = await alternate({
      annals: (round) => {
        const targets = keys(round);
        return rate(() =>
          inParallel(count, (id) => registry.put(targets[id]!, values[id])).then(() => drain(registry)),
        );
      },
      baseline: (round) => {
        const paths = keys(round).map(({ path }) => `/plain/${path}`);
        return rate(() => inParallel(count, (id) => plain.put(paths[id]!).value(JSON.stringify(values[id]))));
      },
      limit: (round) => {
        const paths = keys(round).map(({ path }) => `/limit/${path}`);
        return rate(() => barePuts(plain, paths, values));
      },
    });
    check((await registry.journal.status()).unsealed === 0, 'the outbox was not drained');
    report(`${name}, ${count}`, 'a second', annals, baseline, count === WRITES ? goal : undefined);
    report('  the limit, 128 bare puts a transaction', 'a second', limit, baseline);
  }
}

const smallRecords = { keyOf: (id: number) => items.key(`k${id}`), valueOf: item };

export const overwrites = () =>
  puts({ name: 'Overwrites, 256 callers, 1 KiB', goal: { atLeast: 5 }, overwrites: true, ...smallRecords });

export const writes = () =>
  puts({ name: 'New keys, 256 callers, 1 KiB', goal: { atLeast: 5.5 }, overwrites: false, ...smallRecords });

export const podWrites = () =>
  puts({
    name: 'New keys, 256 callers, pods of 4 KiB',
    goal: { atLeast: 2.5 },
    overwrites: false,
    keyOf: podKey,
    valueOf: (id) => pod(id),
  });

/** Every write replaces a record at a known revision, and one in a hundred names the wrong one. */
export async function conflicts(): Promise<void> {
  await using servers = await rig();
  const { registry, plain } = servers;
  for (const count of [WRITES / 10, WRITES]) {
    const values = Array.from({ length: count }, (_, id) => item(id));
    const keys = values.map((_, id) => items.key(`${count}-${id}`));
    const paths = keys.map(({ path }) => `/plain/${path}`);
    const [ours, theirs] = [[] as number[], [] as number[]];
    await inParallel(count, async (id) => (ours[id] = (await registry.put(keys[id]!, values[id]!)).rev));
    await inParallel(
      count,
      async (id) =>
        (theirs[id] = Number((await plain.put(paths[id]!).value(JSON.stringify(values[id]))).header.revision)),
    );
    await drain(registry);
    const rate = async (write: (id: number, skew: number) => Promise<boolean>, finish = async () => {}) => {
      let refused = 0;
      const attempt = async (id: number) => {
        if (!(await write(id, id % 100 === 50 ? 1 : 0))) refused++;
      };
      const took = await seconds(() => inParallel(count, attempt).then(finish));
      check(refused === count / 100, `${refused} writes conflicted`);
      return count / took;
    };
    const { annals, baseline, limit } = await alternate({
      annals: (round) =>
        rate(
          (id, skew) =>
            registry.put(keys[id]!, values[(id + round + 1) % count]!, { rev: ours[id]! + skew }).then(
              ({ rev }) => Boolean((ours[id] = rev)),
              (error: unknown) => (hasCode(error, 'CONFLICT') ? false : Promise.reject(error)),
            ),
          () => drain(registry),
        ),
      baseline: (round) =>
        rate(async (id, skew) => {
          const put = plain.put(paths[id]!).value(JSON.stringify(values[(id + round + 1) % count]));
          const { succeeded, header } = await plain
            .if(paths[id]!, 'Mod', '==', theirs[id]! + skew)
            .then(put)
            .commit();
          if (succeeded) theirs[id] = Number(header.revision);
          return succeeded;
        }),
      limit: async () =>
        count /
        (await seconds(() =>
          barePuts(
            plain,
            paths.map((path) => `/limit${path}`),
            values,
          ),
        )),
    });
    report(
      `Compare-and-set, 256 callers, 1 KiB, 1% conflicts, ${count}`,
      'a second',
      annals,
      baseline,
      count === WRITES ? { atLeast: 3 } : undefined,
    );
    report('  the limit, 128 bare puts a transaction', 'a second', limit, baseline);
  }
}

export async function latency(): Promise<void> {
  await using servers = await rig();
  const { registry, plain } = servers;
  for (const count of [300, 3000]) {
    const values = Array.from({ length: count }, (_, id) => item(id));
    const each = async (work: () => Promise<unknown>) => ((await seconds(work)) * 1000) / count;
    const { annals, baseline, limit } = await alternate({
      limit: (round) =>
        each(() => inParallel(count, (id) => bareBatch(plain, `${count}-${round}-${id}`, values[id]), 1)),
      annals: (round) =>
        each(() =>
          inParallel(count, (id) => registry.put(items.key(`${count}-${round}-${id}`), values[id]!), 1).then(() =>
            drain(registry),
          ),
        ),
      baseline: (round) =>
        each(() =>
          inParallel(
            count,
            (id) => plain.put(`/plain/item/${count}-${round}-${id}`).value(JSON.stringify(values[id])),
            1,
          ),
        ),
    });
    report(`One write at a time, ${count}`, 'ms', annals, baseline, count === 3000 ? { atMost: 1.65 } : undefined);
    report('  the limit, a bare transaction of the same shape', 'ms', limit, baseline);
  }
}

/** The keeper runs in this process, which writes nothing. */
export async function cluster(): Promise<void> {
  await using servers = await rig(3);
  const { registry, etcd } = servers;
  for (const count of [WRITES / 40, WRITES / 4]) {
    const rate = async (name: string, round: number, finish = async () => {}) => {
      const input = (writer: number) => ({
        endpoints: etcd.endpoints,
        count,
        label: `${count}-${round}-${writer}`,
        writer,
      });
      const jobs = await Promise.all([0, 1, 2, 3].map((writer) => job(name, input(writer))));
      return (4 * count) / (await seconds(() => Promise.all(jobs.map((writer) => writer.run())).then(finish)));
    };
    const { annals, baseline, limit } = await alternate(
      {
        annals: (round) => rate('write', round, () => drain(registry)),
        baseline: (round) => rate('plainWrite', round),
        limit: (round) => rate('bareWrite', round),
      },
      false,
    );
    const goal = 4 * count === WRITES ? { atLeast: 3 } : undefined;
    report(`Four writer processes, three members, 1 KiB, ${4 * count}`, 'a second', annals, baseline, goal);
    report('  the limit, 128 bare puts a transaction', 'a second', limit, baseline);
  }
}
