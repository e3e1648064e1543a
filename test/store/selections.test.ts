import { any, collection, filter, key } from 'annals';
import { describe, expect } from 'vitest';
import { brief, collect, compact, record, test } from '../support/registry.ts';

const object = (name: string, labels = {}, rest = {}) => ({ metadata: { name, labels }, ...rest });
const keysOf = ({ items }) => items.map((entry) => entry.key);

describe('a list', () => {
  test('takes label selectors, conditions and wildcards together', async ({ registry }) => {
    const pods = [
      ['shop/web/web/a', 'web', 'Running'],
      ['shop/web/web/b', 'web', 'Pending'],
      ['shop/db/db/c', 'db', 'Running'],
      ['shop-2/web/web/d', 'web', 'Running'],
    ];
    for (const [path, app, phase] of pods)
      await registry.put(`pod/${path}`, object('x', { app }, { status: { phase } }));
    const names = async (selection, options?) =>
      keysOf(await registry.list(selection, options))
        .map((path) => path.at(-1))
        .join('');

    expect(await names('pod/shop')).toBe('cab');
    expect(await names('pod/*/web')).toBe('dab');
    expect(await names('*/shop/*/db')).toBe('c');
    expect(await names(collection.pod.filter(any, any, any, 'b'))).toBe('b');
    expect(await names(['pod/shop/web', 'pod/shop', 'pod/shop/db/db/c'])).toBe('cab');
    expect(await names(filter.inNamespace('shop-2'))).toBe('d');
    expect(await names('pod', { labels: 'app in (web,api),!canary', where: 'status.phase=Running' })).toBe('da');
    expect(await names('pod', { labels: { app: 'web' }, where: { 'status.phase': 'Pending' } })).toBe('b');
    expect(await names(collection.pod, { where: (pod) => pod.metadata.labels.app === 'db' })).toBe('c');
  });

  test('stays at one revision from page to page, through writes and a compaction', async ({ registry, etcd }) => {
    await Promise.all(Array.from({ length: 40 }, (_, n) => registry.put(`test/${10 + n}`, { odd: n % 2 === 1 })));
    const query = { where: 'odd=true' };
    const whole = await registry.list('test', query);
    const items: unknown[] = [];
    let after: string | undefined;
    let pages = 0;
    do {
      const page = await registry.list('test', { ...query, limit: 5, after });
      expect([page.rev, page.cursor]).toEqual([whole.rev, whole.cursor]);
      items.push(...page.items);
      after = page.next;
      await registry.delete(`test/${49 - 2 * pages}`);
      await registry.put(`test/4${pages}x`, { odd: true });
      await registry.put('test/41', { odd: false });
      if (++pages === 2) await compact(etcd);
    } while (after);
    expect([items, pages]).toEqual([whole.items, 4]);
  });

  test('refuses to go on from a revision past retention, or from what is not a continuation', async ({ registry }) => {
    for (const name of ['a', 'b']) await registry.put(`test/${name}`, 1);
    const { next, cursor } = await registry.list('test', { limit: 1 });
    const later = await registry.put('test/b', 2);
    for (const options of [{ after: cursor }, { after: next, rev: later.rev }, { limit: 0 }, { limit: 1.5 }]) {
      await expect(registry.list('test', options)).rejects.toMatchObject({ code: 'INVALID' });
    }
    await registry.journal.trim(later.rev);
    await expect(registry.list('test', { after: next })).rejects.toMatchObject({ code: 'HISTORY_GONE' });
  });

  test('and a scan agree over many pages', async ({ registry }) => {
    await Promise.all(Array.from({ length: 2600 }, (_, index) => registry.put(`test/${index}`, index)));
    const { items, ...summary } = await registry.list('test');
    const scan = registry.scan('test');
    expect(await collect(scan)).toEqual(items);
    expect([items.length, scan.summary]).toEqual([2600, summary]);
  });

  test('of one key is never a record that an outside edit put beneath it', async ({ registry, etcd, prefix }) => {
    await registry.put('test/first', 1);
    const wide = await record(registry.watch('test'));
    const narrow = await record(registry.watch('test/a'));
    await etcd.etcdctl('put', `${prefix}/test/a/beneath`, '1');
    const { rev } = await registry.resolve();
    await registry.put('test/a', 1);
    await etcd.etcdctl('del', `${prefix}/test/a/beneath`);
    await registry.journal.flush();
    await compact(etcd);
    await expect.poll(() => brief(wide)).toEqual(['invalid test/a/beneath', 'create test/a', 'delete test/a/beneath']);
    expect(brief(narrow)).toEqual(['create test/a']);
    expect(brief(await collect(registry.history('test/a')))).toEqual(['create test/a']);
    expect(await registry.get('test/a', { rev })).toBeUndefined();
  });
});

describe('a pod that two Services select', () => {
  const [home, alias] = ['web', 'canary'].map((service) => key.pod('shop', service, 'web', 'p'));
  const pod = object('p');
  const origin = { cause: 'mirror', owner: 'mirror' } as const;
  const create = (tx) => {
    tx.put(home, pod, { origin });
    tx.put(alias, pod, { origin: { ...origin, aliasOf: home.path } });
  };
  const move = (tx) => {
    tx.delete(home, { origin: { ...origin, cause: 'move', movedTo: alias.path } });
    tx.put(alias, pod, { origin: { ...origin, cause: 'move', movedFrom: home.path } });
  };

  test('is listed under each, and once by a wider selection', async ({ registry }) => {
    await registry.transaction(create);
    for (const wide of ['pod', 'pod/shop', 'pod/shop/*/web', filter.inNamespace('shop'), filter.all]) {
      expect(keysOf(await registry.list(wide))).toEqual([home.path]);
    }
    for (const fixed of [filter.pod.byService('shop', 'canary'), 'pod/*/canary', alias]) {
      expect((await registry.list(fixed)).items).toMatchObject([{ key: alias.path, aliasOf: home.path }]);
    }
    expect(keysOf(await registry.list('pod', { aliases: true }))).toEqual([alias.path, home.path]);
    expect(await registry.list('pod', { limit: 1 })).not.toHaveProperty('next');
  });

  test('moves as each selection sees it', async ({ registry }) => {
    const selections = ['pod/shop', 'pod/shop/web', 'pod/shop/canary'];
    const streams = await Promise.all(selections.map((selection) => record(registry.watch(selection))));
    using view = await registry.view('pod/shop');
    const sizes = new Set();
    view.changes$.subscribe(() => sizes.add(view.size));
    await registry.transaction(create);
    const before = await registry.resolve();
    await registry.transaction(move);

    await expect
      .poll(() =>
        streams.map((events) => events.map(({ type, key: path, cause }) => `${type} ${path.split('/')[2]} ${cause}`)),
      )
      .toEqual([
        ['create web mirror', 'delete web move', 'create canary move'],
        ['create web mirror', 'delete web move'],
        ['create canary mirror', 'update canary move'],
      ]);
    await registry.journal.flush();
    for (const [index, selection] of selections.entries()) {
      expect(await collect(registry.history(selection))).toEqual(streams[index]);
    }
    for (const either of [home, alias]) expect(await collect(registry.history(either))).toEqual(streams[0]);
    expect(brief(await collect(registry.history(home, { follow: false })))).toEqual(brief(streams[1]));
    expect(keysOf(await registry.list('pod/shop', { rev: before.rev }))).toEqual([home.path]);
    await view.caughtUp();
    expect([[...sizes], view.list()]).toEqual([[1], (await registry.list('pod/shop')).items]);
  });
});
