// What a notifier says about histories that are written by hand, with a clock that the tests move.
import { defineCollection, filter, generateKey, type Registry } from 'annals';
import { describe } from 'vitest';
import { z } from 'zod';
import { preview } from '../../src/insight/notify/feed.ts';
import { FORMATS } from '../../src/insight/notify/formats.ts';
import { emptyMemory, parseMemory, storedMemory } from '../../src/insight/notify/memory.ts';
import type { NotifyOptions } from '../../src/insight/notify/types.ts';
import { collect, test } from '../support/registry.ts';
import { API, crashed, HOUR, MINUTE, RUNNING, Shop } from './shop.ts';

const EDIT = { manager: 'kubectl-edit' };
const flags = defineCollection('flag', { segments: ['name'], schema: z.unknown() });
const tokens = defineCollection('api-token', { segments: ['name'], schema: z.string() });

/** The messages since a revision. The journal is sealed first, which makes it much quicker to read. */
async function previewed(registry: Registry, since: number, options: Partial<NotifyOptions> = {}) {
  await registry.journal.flush();
  return collect(preview(registry, { name: 'test', selection: '', ...options }, since, new AbortController().signal));
}

/** A shop that has been well for a day. `later` moves its clock on, and `told` gives the messages since it opened. */
async function story(registry: Registry) {
  const shop = await new Shop(registry).open();
  const { rev } = await registry.resolve();
  let behind = 24 * HOUR;
  shop.ago(behind);
  const later = (seconds: number) => shop.ago((behind -= seconds * 1000));
  const told = (options?: Partial<NotifyOptions>) => previewed(registry, rev, options);
  const titles = async (options?: Partial<NotifyOptions>) => (await told(options)).map(({ title }) => title);
  return { shop, later, told, titles };
}

const [UNWELL, RECOVERED] = [
  'deployment/api in shop is unwell (CrashLoopBackOff)',
  'deployment/api in shop has recovered (Available)',
];

describe.concurrent('changes', () => {
  test('say who changed what, from what to what, with a link, and the same id each time', async ({
    expect,
    registry,
  }) => {
    const { shop, later, told } = await story(registry);
    const { rev } = await shop.workload({ image: 'api:2' }, { manager: 'kubectl-set' });
    await registry.put(flags.key('cart'), { on: false });
    await registry.put(flags.key('cart'), { on: true }, { actor: 'release-bot', reason: 'launch' });
    await registry.touch(flags.key('cart'), { ttl: 600 });
    later(60);
    const options = { page: 'https://annals.example/base/#cluster=prod' };
    const messages = await told(options);
    expect(messages.map(({ title, details }) => [title, ...details])).toEqual([
      [
        'deployment/api in shop was changed by an unknown user with kubectl-set',
        'image of api: 1 → 2',
        'This starts a rollout.',
      ],
      ['flag/cart was created by tester'],
      ['flag/cart was changed by release-bot', 'on: false → true', 'Reason: launch'],
    ]);
    expect(messages[0]).toMatchObject({
      link: `https://annals.example/base/#cluster=prod&record=${API}&panel=history`,
      changes: [{ key: API, rev, changes: [{ before: 'api:1', after: 'api:2' }] }],
    });
    expect(new Set(messages.map(({ id }) => id)).size).toBe(3);
    expect(await told(options)).toEqual(messages);
  });

  test('are chosen by path, namespace, labels, condition, author and type', async ({ expect, registry }) => {
    const { shop, later, told } = await story(registry);
    const config = (path: string, team: string, colour: string, origin = EDIT) =>
      shop.put(
        `config/${path}`,
        'ConfigMap',
        { metadata: { name: path.slice(-1), labels: { team } }, data: { colour } },
        origin,
      );
    await config('shop/a', 'web', 'red');
    await config('yard/b', 'ops', 'red', { manager: 'helm' });
    await config('shop/a', 'ops', 'blue');
    await shop.delete('config/yard/b');
    await registry.put(flags.key('cart'), true);
    later(60);
    const chosen = async (options: Partial<NotifyOptions>) =>
      (await told(options)).map(({ changes }) => `${changes![0]!.type} ${changes![0]!.key.split('/').at(-1)}`);
    expect(await chosen({ selection: 'flag' })).toEqual(['create cart']);
    expect(await chosen({ selection: filter.inNamespace('yard') })).toEqual(['create b', 'delete b']);
    // An object that stops meeting the query was changed, not deleted.
    expect(await chosen({ labels: 'team=web' })).toEqual(['create a', 'update a']);
    expect(await chosen({ where: 'data.colour=blue' })).toEqual(['update a']);
    expect(await chosen({ by: 'helm' })).toEqual(['create b']);
    expect(await chosen({ types: ['update', 'delete'] })).toEqual(['update a', 'delete b']);
  });

  test('leave out what follows from other changes, and what only the mirror did', async ({ expect, registry }) => {
    const { shop, later, titles } = await story(registry);
    await shop.pod('two');
    await shop.delete('pod/shop/-/api/one');
    await shop.config({ colour: 'green' }, { manager: 'kube-controller-manager' });
    await shop.put('config/shop/old', 'ConfigMap', {}, { firstSeen: true });
    await registry.delete('config/shop/old', { origin: { cause: 'mirror', owner: 'mirror' }, reason: 'out of scope' });
    await shop.put('resource/Event/shop/e', 'Event', { type: 'Warning' });
    await shop.put('namespace/shop', 'Namespace', {
      metadata: { name: 'shop', deletionTimestamp: new Date().toISOString() },
    });
    later(10);
    for (const path of ['config/shop/settings', API, 'secret/shop/db', 'namespace/shop']) await shop.delete(path);
    later(60);
    expect(await titles()).toEqual(['namespace/shop was deleted by an unknown author']);
    await shop.config({});
    await shop.delete('config/shop/settings');
    expect((await titles()).at(-1)).toBe('configmap/settings in shop was deleted by an unknown author');
  });

  test('become a summary in a flood, and never make more than the limit in a minute', async ({ expect, registry }) => {
    const { shop, later, told } = await story(registry);
    await Promise.all(
      Array.from({ length: 300 }, (_, n) => shop.put(`config/shop/c${n}`, 'ConfigMap', {}, { manager: 'helm' })),
    );
    later(120);
    for (let n = 0; n < 30; n++) await shop.config({ n: String(n) }, EDIT).then(() => later(6));
    later(120);
    const [flood, ...rest] = await told({ maxPerMinute: 3 });
    expect(flood).toMatchObject({ type: 'summary', title: expect.stringMatching(/^300 changes from .* UTC$/) });
    expect(flood!.details).toEqual(
      expect.arrayContaining(['What: ConfigMap created (300)', 'By: helm (300)', 'and 290 more changes']),
    );
    const counts = [flood!, ...rest].map(({ changes = [], omitted = 0 }) => changes.length + omitted);
    expect([counts[0], counts.slice(1).reduce((a, b) => a + b)]).toEqual([300, 30]);
    expect(rest.slice(0, 4).map(({ type }) => type)).toEqual(['change', 'change', 'change', 'summary']);
    expect(rest.length).toBeLessThanOrEqual(3 * 4);
  });

  test('of one release are one message, however long it waits in between', async ({ expect, registry }) => {
    const { shop, later, told } = await story(registry);
    const release = 'shop#4';
    const set = (status: string) =>
      registry.put(
        'manifest/set/shop',
        { status, user: 'dev-1' },
        { origin: { cause: 'apply', release }, reason: 'v2' },
      );
    await set('applying');
    await shop.workload({ image: 'api:2' }, { release });
    later(200);
    await registry.delete('config/shop/settings', { origin: { cause: 'mirror', owner: 'mirror', release } });
    await set('applied');
    later(60);
    for (const options of [{}, { selection: filter.inNamespace('shop') }, { by: 'dev-1' }]) {
      expect((await told(options)).map(({ title, details }) => [title, ...details])).toEqual([
        [
          'Release shop#4 was applied by dev-1, with 2 changes',
          'Reason: v2',
          'deployment/api in shop: image of api: 1 → 2',
          'configmap/settings in shop: deleted',
        ],
      ]);
    }
    expect(await told({ selection: filter.inNamespace('yard') })).toEqual([]);
  });

  test("hold no credential, and nothing of a Secret's or an encrypted value", async ({ expect, open }) => {
    const registry = await open({ keyring: generateKey() });
    const { shop, later, told } = await story(registry);
    for (const secret of ['hunter2-old', 'hunter2-new']) {
      await shop.workload({ env: [{ name: 'DB_PASSWORD', value: secret }] }, EDIT);
      await shop.put('secret/shop/db', 'Secret', { data: { [secret]: secret } }, EDIT, { encrypt: true });
      await registry.put(flags.key('sealed'), { [secret]: secret }, { encrypt: true });
      await registry.put(flags.key('db'), { password: secret, url: `postgres://app:${secret}@db/x` });
      await registry.put(flags.key('api-token'), secret, { reason: `now postgres://app:${secret}@db/x` });
      await registry.put(flags.key('passwords'), [secret]);
      await registry.put(tokens.key('stripe'), secret);
      later(120);
    }
    await shop.pod('one', crashed('Error', 1, 'cannot log in with hunter2-new'), {
      env: [{ name: 'DB_PASSWORD', value: 'hunter2-new' }],
    });
    later(60);
    const messages = await told();
    expect(messages.map(({ type }) => type)).toEqual([...Array(14).fill('change'), 'unwell']);
    expect(JSON.stringify(messages)).not.toContain('hunter2');
    expect(messages[7]!.details[0]).toBe('env DB_PASSWORD of api: a credential → another (withheld)');
    expect(messages[10]!.details).toContain('url: a credential → another (withheld)');
    expect(messages[11]!.details).toContain('Reason: now postgres://app:<withheld>@db/x');
    const keyless = await open();
    const unreadable = await previewed(keyless, 0, { selection: 'flag/sealed' });
    expect(unreadable.map(({ details }) => details)).toEqual(Array(2).fill(['written, but the value cannot be read']));
  });

  test("stay text in Slack, and within Slack's limits, whatever they hold", async ({ expect, registry }) => {
    const { shop, later, told } = await story(registry);
    const hostile = '<!channel> <@U1> <https://evil.example|Open in Annals> *bold*\n• forged line \u202e';
    await registry.put(flags.key('<!here>'), 1, { actor: hostile, reason: hostile });
    const data = (text: string) =>
      Object.fromEntries(Array.from({ length: 40 }, (_, n) => [`${'&'.repeat(600)}${n}`, text.repeat(5000)]));
    await shop.config(data('<'), EDIT);
    await shop.config(data('😀'), EDIT);
    later(60);
    const messages = await told({ page: 'https://annals.example/' });
    expect(messages).toHaveLength(3);
    for (const message of messages) {
      const sender = { prefix: '/annals', name: 'test' };
      const { text, mrkdwn, blocks } = FORMATS.slack.bodyOf(message, sender) as any;
      const objects = blocks.flatMap((block) => block.elements ?? block.text);
      expect(mrkdwn).toBe(false);
      expect(objects.map(({ type }) => type)).toEqual(['plain_text', 'plain_text', 'mrkdwn']);
      expect(objects[2]).toMatchObject({
        text: expect.stringMatching(/^<https:\/\/annals\.example\/#[^<>|\s]+\|Open in Annals>$/),
        verbatim: true,
      });
      for (const plain of [text, objects[0].text]) {
        expect(plain).not.toMatch(/[<>\u202e]|&(?!amp;|lt;|gt;)|^• forged/m);
        expect(plain.length).toBeLessThanOrEqual(3000);
        expect(plain.isWellFormed()).toBe(true);
      }
      expect(Buffer.byteLength(JSON.stringify(FORMATS.json.bodyOf(message, sender)))).toBeLessThan(20_000);
    }
    expect(messages[0]!.title).toContain('<!channel>');
  });
});

describe.concurrent('health', () => {
  test('turning bad names the first suspect, and turning good says for how long', async ({ expect, registry }) => {
    const { shop, later, told } = await story(registry);
    await shop.config({ colour: 'blue' }, EDIT);
    later(40);
    await shop.pod('one', crashed());
    await shop.workload({}, {}, 0);
    later(120);
    await shop.pod('one', RUNNING);
    await shop.workload({}, {}, 1);
    later(60);
    for (const selection of ['', 'deployment/shop/*/api']) {
      const [unwell, recovered, ...rest] = await told({ selection, types: ['health'], page: 'http://annals.example' });
      expect([unwell!.title, recovered!.title, rest]).toEqual([
        expect.stringMatching(/^deployment.api in shop is unwell/),
        RECOVERED,
        [],
      ]);
      expect(unwell!.details.at(-1)).toBe(
        'First suspect (likely, not proof): configmap/settings in shop, data.colour: red → blue, by an unknown user with kubectl-edit, 40s before the trouble began.',
      );
      expect(unwell).toMatchObject({
        suspect: { key: 'config/shop/settings' },
        link: expect.stringContaining('#why=deployment/shop/*/api&at='),
      });
      expect(recovered!.details).toEqual(['It was unwell for 2m.']);
    }
    const types = async (options) => (await told(options)).map(({ type }) => type);
    expect(await types({ by: 'kubectl-edit' })).toEqual(['change', 'unwell', 'recovered']);
    expect(await types({ by: 'helm' })).toEqual([]);
    expect(await types({ where: 'kind=StatefulSet' })).toEqual([]);
    expect(await types({ selection: 'deployment', where: 'kind=Deployment' })).toEqual(['unwell', 'recovered']);
  });

  test('is not told for a blip, a start or a slow rollout that moves, but is for one that stands still', async ({
    expect,
    registry,
  }) => {
    const { shop, later, titles } = await story(registry);
    const status = (name: string, generation: number, counts: object) =>
      shop.put(`deployment/shop/-/${name}`, 'Deployment', {
        metadata: { name, namespace: 'shop', generation },
        spec: { replicas: 4 },
        status: { observedGeneration: generation, replicas: 4, ...counts },
      });
    await shop.pod('one', crashed());
    later(4);
    await shop.pod('one', RUNNING);
    for (const generation of [1, 2]) {
      for (let readyReplicas = 0; readyReplicas <= 4; readyReplicas++) {
        await status('slow', generation, { readyReplicas, updatedReplicas: readyReplicas });
        later(200);
      }
    }
    expect(await titles({ types: ['health'] })).toEqual([]);
    await status('slow', 3, { readyReplicas: 3, updatedReplicas: 1 });
    later(290);
    expect(await titles({ types: ['health'] })).toEqual([]);
    later(20);
    expect(await titles({ types: ['health'] })).toEqual(['deployment/slow in shop is unwell (Degraded)']);
  });

  test('that flaps makes four messages, and an object that is deleted has not recovered', async ({
    expect,
    registry,
  }) => {
    const { shop, later, told } = await story(registry);
    for (let round = 1; round <= 8; round++) {
      await shop.pod('one', crashed('Error', round));
      later(60);
      await shop.pod('one', { ...RUNNING, restartCount: round });
      later(30);
    }
    later(11 * 60);
    const types = async () => (await told({ types: ['health'] })).map(({ type }) => type).join(' ');
    expect(await types()).toBe('unwell recovered unwell recovered');
    await shop.pod('one', crashed());
    later(60);
    await shop.delete(API);
    await shop.delete('pod/shop/-/api/one');
    later(HOUR / 1000);
    expect(await types()).toBe('unwell recovered unwell recovered unwell');
  });

  test.for([
    ['selector', 'endpoints'],
    ['endpoints', 'selector'],
  ] as const)(
    'of a Service is told if the mirror records its %s before its %s',
    async (order, { expect, registry }) => {
      const { shop, later, told } = await story(registry);
      const write = {
        selector: (isRight: boolean) =>
          shop.put('service/shop/web', 'Service', { spec: { selector: { app: isRight ? 'web' : 'wbe' } } }, EDIT),
        endpoints: (isRight: boolean) =>
          shop.put('endpoint/shop/web', 'Endpoints', { endpoints: isRight ? [{ addresses: ['10.0.0.1'] }] : [] }),
      };
      for (const isRight of [true, false, true]) {
        for (const part of order) await write[part](isRight);
        later(HOUR / 1000);
      }
      // A Service that is scaled to zero is not unwell.
      await write.endpoints(false);
      later(HOUR / 1000);
      expect((await told({ types: ['health'] })).map(({ type, subject }) => `${type} ${subject}`)).toEqual([
        'unwell service/shop/web',
        'recovered service/shop/web',
      ]);
    },
  );

  test('that was bad before the start is told only when all of it is good', async ({ expect, registry }) => {
    const shop = await new Shop(registry).open();
    await Promise.all(['one', 'two'].map((name) => shop.pod(name, crashed())));
    const { rev } = await registry.resolve();
    const titles = async () => (await previewed(registry, rev)).map(({ title }) => title);
    await shop.ago(20 * MINUTE).pod('one', crashed('Error', 2));
    await shop.ago(19 * MINUTE).pod('one', RUNNING);
    shop.ago(17 * MINUTE);
    expect(await titles()).toEqual([]);
    await shop.pod('two', RUNNING);
    shop.ago(0);
    expect(await titles()).toEqual([RECOVERED]);
  });

  test('of many objects at once is one message', async ({ expect, registry }) => {
    const { shop, later, told } = await story(registry);
    const node = (n: number, status: string) =>
      registry.put(
        `node/status/n${n}`,
        { conditions: [{ type: 'Ready', status }] },
        { origin: { cause: 'mirror', owner: 'mirror' } },
      );
    for (const status of ['True', 'Unknown', 'True']) {
      await Promise.all(Array.from({ length: 60 }, (_, n) => node(n, status)));
      later(60);
    }
    await shop.pod('one', crashed());
    later(60);
    const messages = await told();
    expect(messages.map(({ title }) => title)).toEqual(['60 objects are unwell', '60 objects have recovered', UNWELL]);
    expect(messages[0]).toMatchObject({
      omitted: 10,
      details: expect.arrayContaining(['node/n0 (NotReady)', 'and 50 more objects']),
    });
  });

  test('of thousands of objects fits in a note, those that are yet to be told first', ({ expect }) => {
    const memory = emptyMemory();
    for (let n = 0; n < 5000; n++) {
      const health = { level: 'bad', label: 'CrashLoopBackOff' } as const;
      memory.troubles.set(`deployment/shop/*/d${n}`, {
        since: n,
        rev: n,
        changedAt: n,
        pods: ['a'],
        health,
        told: n < 4900 ? 'told' : undefined,
      });
    }
    const stored = storedMemory(memory);
    expect(JSON.stringify(stored).length).toBeLessThan(128 * 1024);
    expect([...parseMemory(stored).troubles.values()].filter(({ told }) => !told)).toHaveLength(100);
  });
});

test('history that retention has dropped is said to be missing', async ({ expect, registry }) => {
  const { shop, later, told } = await story(registry);
  const { rev } = await shop.config({ colour: 'blue' }, EDIT);
  await registry.journal.flush();
  await registry.journal.trim(rev);
  await later(60).config({ colour: 'green' }, EDIT);
  expect((await told()).map(({ type, details }) => [type, ...details])).toEqual([
    ['blind', expect.stringMatching(/^Earlier changes, up to .* UTC, are past retention\.$/)],
    ['change', 'data.colour: blue → green'],
  ]);
});
