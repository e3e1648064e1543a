import { collection, filter, key, limits } from 'annals';
import { describe, expect } from 'vitest';
import { brief, collect, compact } from '../support/registry.ts';
import { codeOf, item, test, times } from './faults.ts';

const [a, b, c] = ['a', 'b', 'c'].map(item);
const object = { metadata: { name: 'x' } };
const paths = async (registry, selection = '') => (await registry.list(selection)).items.map((entry) => entry.key);

describe('transaction', () => {
  test('writes across collections land in one revision', async ({ registry }) => {
    await registry.put(b, 1);
    let rev;
    const result = await registry.transaction(
      async (tx) => {
        tx.create(key.namespace('shop'), object);
        tx.put(a, (await tx.get(b))?.value, { ttl: 600 });
        tx.delete(b);
        tx.note('seen', 1);
        return 'done';
      },
      { reason: 'move', onCommit: (landed) => (rev = landed) },
    );
    expect(result).toBe('done');
    expect((await collect(registry.history(''))).slice(1)).toMatchObject(
      ['test/b', 'namespace/shop', 'test/a'].map((path) => ({ key: path, rev, reason: 'move' })),
    );
    expect(await registry.notes.get('seen')).toBe(1);
  });

  test('a throw or a failed condition writes nothing', async ({ registry }) => {
    const { rev } = await registry.put(b, 1);
    const endings = [
      () => Promise.reject({ code: 'mine' }),
      (tx) => tx.create(b, 2),
      (tx) => tx.replace(c, 2),
      (tx) => tx.delete(b, { rev: rev - 1 }),
      (tx) => tx.get(b).then(() => tx.create(b, 2)),
      (tx) => tx.put(c, Number.NaN),
    ];
    const codes = endings.map((end) => codeOf(registry.transaction((tx) => (tx.put(a, 1), end(tx)))));
    expect(await Promise.all(codes)).toEqual([
      'mine',
      'ALREADY_EXISTS',
      'NOT_FOUND',
      'CONFLICT',
      'ALREADY_EXISTS',
      'INVALID',
    ]);
    expect(await paths(registry)).toEqual(['test/b']);
  });

  test('there is no write skew within one batch', async ({ registry }) => {
    const doctors = times(20, item);
    await Promise.all(doctors.map((doctor) => registry.put(doctor, 'on call')));
    const everyoneHasRead = barrier(doctors.length);
    const leave = (doctor, index) =>
      registry.transaction(async (tx) => {
        const colleague = await tx.get(doctors[index ^ 1]);
        await everyoneHasRead();
        if (colleague) tx.delete(doctor);
      });
    await Promise.all(doctors.map(leave));
    const left = (await paths(registry)).map((path) => Number(path.slice(5)) >> 1);
    expect(left.sort((x, y) => x - y)).toEqual(times(10, (pair) => pair));
  });

  test('transfers from several connections keep the total, as every reader sees it', async ({ open }) => {
    const registries = await Promise.all(times(3, () => open({ timeout: 60_000 })));
    const accounts = times(4, item);
    await Promise.all(accounts.map((account) => registries[0].put(account, 100)));
    const transfer = (n: number) =>
      registries[n % 3].transaction(async (tx) => {
        let total = 0;
        for (const account of accounts) total += (await tx.get(account))!.value as number;
        expect(total).toBe(400);
        for (const [account, amount] of [
          [accounts[n % 4], -n],
          [accounts[(n + 1) % 4], n],
        ] as const) {
          tx.put(account, ((await tx.get(account))!.value as number) + amount);
        }
      });
    await Promise.all(times(40, transfer));
    expect((await registries[0].list('test')).items.map(({ value }) => value)).toEqual([130, 90, 90, 90]);
  });

  test('300 rivals for one record all get through, with few reruns', async ({ registry }) => {
    let runs = 0;
    const add = async (tx) => {
      runs++;
      tx.put(a, ((await tx.get(a))?.value ?? 0) + 1);
    };
    await Promise.all(times(300, () => registry.transaction(add)));
    expect((await registry.get(a))?.value).toBe(300);
    expect(runs).toBeLessThan(900);
  });

  test.for([false, true])('it runs again when what it read appears (owners: %s)', async (owners, { registry }) => {
    if (owners) await registry.put(key.namespace('mirrored'), object, { origin: { owner: 'mirror' } });
    const shop = key.namespace('shop');
    const seen: boolean[] = [];
    await registry.transaction(async (tx) => {
      if (seen.push((await tx.get(shop)) !== undefined) === 1) await registry.create(shop, object);
      tx.put(shop, { metadata: { name: 'second' } });
    });
    expect(seen).toEqual([false, true]);
    expect((await registry.get(shop))?.value.metadata.name).toBe('second');
  });

  test.for([false, true])(
    'it runs again, rather than fail, when an outdated read led to a create (owners: %s)',
    async (owners, { registry }) => {
      if (owners) await registry.put(key.namespace('mirrored'), object, { origin: { owner: 'mirror' } });
      const shop = key.namespace('shop');
      const createOnce = (meanwhile?: () => Promise<unknown>) =>
        registry.transaction(async (tx) => {
          if (await tx.get(a)) return false;
          await meanwhile?.();
          tx.put(a, 'done');
          tx.create(shop, object);
          return true;
        });
      expect(await createOnce(() => createOnce())).toBe(false);
      await registry.delete(a);
      expect(await codeOf(createOnce())).toBe('ALREADY_EXISTS');
    },
  );

  test('it runs again when etcd compacts its snapshot', async ({ registry, etcd }) => {
    let runs = 0;
    const read = await registry.transaction(async (tx) => {
      await tx.get(a);
      if (runs++ === 0) await registry.put(b, 1).then(() => compact(etcd));
      return tx.get(b);
    });
    expect([runs, read?.value]).toEqual([2, 1]);
  });

  test('endless conflict ends as CONFLICT', async ({ open, registry }) => {
    await registry.put(a, 0);
    const losing = (await open({ timeout: 2000 })).transaction(async (tx) => {
      tx.put(b, (await tx.get(a))?.value);
      await registry.put(a, 1);
    });
    expect(await codeOf(losing)).toBe('CONFLICT');
    expect(await registry.get(b)).toBeUndefined();
  });

  test('a read sees the writes made before it, and none after', async ({ registry }) => {
    await registry.put(a, 0);
    const entries = await registry.transaction((tx) => {
      const reads = [tx.get(a)];
      tx.put(a, 1);
      reads.push(tx.get(a));
      tx.delete(a);
      return Promise.all([...reads, tx.get(a)]);
    });
    expect(entries.map((entry) => entry?.value)).toEqual([0, 1, undefined]);
  });

  // The outcome and the events on an absent record, then on a present one.
  test.for([
    ['create delete', 'ok', 'ALREADY_EXISTS'],
    ['put delete', 'ok', 'ok delete'],
    ['delete create', 'NOT_FOUND', 'ok update'],
    ['drop create', 'ok create', 'ok update'],
    ['put replace', 'ok create', 'ok update'],
    ['replace drop', 'NOT_FOUND', 'ok delete'],
    ['put create', 'ALREADY_EXISTS', 'ALREADY_EXISTS'],
    ['drop delete', 'NOT_FOUND', 'NOT_FOUND'],
    ['create swap', 'INVALID', 'INVALID'],
  ])('%s on one key gives %s, %s', async ([steps, ...expected], { registry }) => {
    const { rev } = await registry.put(b, 0);
    const verbs = {
      drop: (tx, target) => tx.delete(target, { force: true }),
      delete: (tx, target) => tx.delete(target),
      swap: (tx, target) => tx.put(target, 1, { rev }),
    };
    const outcome = async (target) => {
      const work = (tx) =>
        steps.split(' ').map((verb) => (verbs[verb] ? verbs[verb](tx, target) : tx[verb](target, 1)));
      const code = await codeOf(registry.transaction(work));
      return [code, ...(await collect(registry.history(target, { since: rev }))).map(({ type }) => type)].join(' ');
    };
    expect([await outcome(a), await outcome(b)]).toEqual(expected);
  });

  test('it cannot be used once its function has returned', async ({ registry }) => {
    const tx = await registry.transaction((given) => given);
    expect(() => tx.put(a, 1)).toThrow('This transaction is over');
  });

  test('the most keys, with long paths and large values, still land in one revision', async ({ registry }) => {
    const keys = times(limits.transactionKeys, (n) => item(String(n).padEnd(1500, 'k')));
    const valueAt = (n: number) => String(n).repeat(n % 10 === 0 ? 20_000 : 1500);
    const { fence } = await registry.campaign(key.process('lead', 'host', 1, true));
    await registry.transaction(
      async (tx) => {
        await Promise.all(keys.map((each) => tx.get(each)));
        keys.forEach((each, n) => tx.create(each, valueAt(n)));
      },
      { fence },
    );
    const entries = await Promise.all(keys.map((each) => registry.get(each)));
    expect(entries.map((entry) => entry?.value)).toEqual(times(keys.length, valueAt));
    expect(new Set(entries.map((entry) => entry?.rev)).size).toBe(1);
  });
});

describe('deleteAll', () => {
  test('each removal is an event, a hundred to a revision', async ({ registry }) => {
    await Promise.all(times(2550, (n) => registry.put(item(n), n)));
    const { rev } = await registry.put(key.namespace('bystander'), object);
    const progress: number[] = [];
    expect(await registry.deleteAll('test', { reason: 'tidy', onProgress: ({ done }) => progress.push(done) })).toBe(
      2550,
    );
    const events: any[] = await collect(registry.history('', { since: rev }));
    expect(new Set(events.map(({ type, reason }) => `${type} ${reason}`))).toEqual(new Set(['delete tidy']));
    expect(events.map(({ previous }) => previous).sort((x, y) => x - y)).toEqual(times(2550, (n) => n));
    expect(new Set(events.map((event) => event.rev)).size).toBe(26);
    expect(progress.at(-1)).toBe(2550);
    expect(await paths(registry)).toEqual(['namespace/bystander']);
  });

  test('the longest paths and reasons are no obstacle', async ({ registry }) => {
    await Promise.all(times(100, (n) => registry.put(item(String(n).padEnd(2040, 'k')), n)));
    const text = '\u0001'.repeat(limits.textLength);
    expect(await registry.deleteAll('test', { reason: text, actor: text })).toBe(100);
  });

  test('a record that changes meanwhile goes only if it still meets the query', async ({ registry }) => {
    await Promise.all([a, b, c, item('d')].map((each) => registry.put(each, 'old')));
    let meddling: Promise<unknown> | undefined;
    const where = (value) => {
      meddling ??= Promise.all([registry.put(a, 'new'), registry.put(b, 'old'), registry.delete(c)]);
      return value === 'old';
    };
    expect(await registry.deleteAll('test', { where })).toBe(2);
    await meddling;
    expect(await paths(registry)).toEqual(['test/a']);
  });

  test('it takes unreadable records and malformed paths too', async ({ registry, etcd, prefix }) => {
    await registry.put(a, 1);
    await etcd.etcdctl('put', `${prefix}/test/b`, 'not JSON');
    await etcd.etcdctl('put', `${prefix}/test/c/d é`, '1');
    expect(await registry.deleteAll(collection.test)).toBe(3);
    expect(await etcd.etcdctl('get', '--prefix', `${prefix}/test`)).toBe('');
  });
});

describe('cascade', () => {
  const tree = (namespace: string) => [
    key.namespace(namespace),
    collection.config.key(namespace, 'settings'),
    ...['web', 'web-2'].flatMap((service) => [
      key.service(namespace, service),
      ...['v1', 'v10'].flatMap((name) => [
        key.deployment(namespace, service, name),
        key.pod(namespace, service, name, 'p'),
      ]),
    ]),
  ];

  test.for([
    ['deployment/shop/web/v1', /^(deployment|pod)\/shop\/web\/v1(\/|$)/],
    ['service/shop/web', /^\w+\/shop\/web(\/|$)/],
    ['namespace/shop', /^\w+\/shop(\/|$)/],
  ] as const)('%s goes last, after what is under it and nothing else', async ([path, under], { registry }) => {
    await Promise.all([...tree('shop'), ...tree('shop-2')].map((each: any) => registry.put(each, object)));
    const before = await paths(registry);
    const { rev } = await registry.resolve();
    await registry.delete(path, { cascade: true });
    expect(await paths(registry)).toEqual(before.filter((each) => !under.test(each)));
    const events = brief(await collect(registry.history('', { since: rev })));
    expect(events.toSorted()).toEqual(before.filter((each) => under.test(each)).map((each) => `delete ${each}`));
    expect(events.at(-1)).toBe(`delete ${path}`);
  });

  test('a failed condition deletes nothing, and force clears orphans', async ({ registry }) => {
    const shop = key.namespace('shop');
    const { rev } = await registry.put(shop, object);
    await Promise.all(times(450, (n) => registry.put(key.pod('shop', 'web', 'web', `p${n}`), object)));
    expect(await codeOf(registry.delete(shop, { cascade: true, rev: rev - 1 }))).toBe('CONFLICT');
    await registry.delete(shop);
    expect(await codeOf(registry.delete(shop, { cascade: true }))).toBe('NOT_FOUND');
    expect((await registry.list(filter.inNamespace('shop'))).items).toHaveLength(450);
    await registry.delete(shop, { cascade: true, force: true });
    expect(await paths(registry)).toEqual([]);
  });
});

/** Holds its first `count` callers until all of them have come. */
function barrier(count: number) {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  return () => {
    if (--count === 0) open();
    return opened;
  };
}
