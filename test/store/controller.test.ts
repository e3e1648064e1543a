import { type Controller, defineCollection, filter, generateKey, type Reconcile, type Registry } from 'annals';
import { serveGateway } from 'annals/gateway';
import { Registry as Metrics } from 'prom-client';
import { describe, expectTypeOf, vi } from 'vitest';
import { z } from 'zod';
import { deferred } from '../../src/async/index.ts';
import { run } from '../support/cli.ts';
import { collect, compact, test } from '../support/registry.ts';
import { raw } from './journal/support.ts';

const jobs = defineCollection('job', { segments: ['team', 'name'], schema: z.object({ size: z.int() }) });
const teams = defineCollection('team', { segments: ['name'], schema: z.object({ favourite: z.string() }) });
const job = (name: string, team = 'a') => jobs.key(team, name);
const times = (count: number) => Array.from({ length: count }, (_, index) => String(index).padStart(2, '0'));

/** A reconcile function that notes each call as `NAME SIZE` or `NAME gone`, and then does `work`. */
function noting(work: Reconcile<any> = () => {}) {
  const calls: string[] = [];
  const reconcile: Reconcile<any> = (entry, context) => {
    calls.push(`${context.id.split('/').at(-1)} ${entry ? entry.value.size : 'gone'}`);
    return work(entry, context);
  };
  return { calls, reconcile };
}

/** Writes a record and waits for its call, by which time the controller has taken in all that came before. */
async function settle(expect, registry: Registry, calls: string[]) {
  const size = (await registry.resolve()).rev;
  await registry.put(job('marker'), { size });
  await expect.poll(() => calls).toContain(`marker ${size}`);
  return calls.filter((call) => !call.startsWith('marker'));
}

const statusOf = async (registry: Registry) => (await registry.controllers())[0];
const MIRROR = { origin: { cause: 'mirror', owner: 'mirror' } } as const;
const workload = (size: number) => ({ apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name: 'web' }, size });

/** Moves a record as the mirror does. */
function move(registry: Registry, from: string, to: string, value: object) {
  return registry.transaction((tx) => {
    tx.delete(from, { origin: { cause: 'move', owner: 'mirror', movedTo: to } });
    tx.put(to, value, { origin: { cause: 'move', owner: 'mirror', movedFrom: from } });
  });
}

describe.concurrent('the queue', () => {
  test('one object that fails holds up no other, and shows in status, the log and metrics', async ({
    expect,
    etcd,
    prefix,
    open,
  }) => {
    const [metrics, logged] = [new Metrics(), [] as any[]];
    const note = (facts: object) => void logged.push(facts);
    const registry = await open({ metrics, logger: { debug() {}, info() {}, warn: note, error: note } });
    await Promise.all(times(14).map((name) => registry.put(job(name), { size: 1 })));
    const attempts: number[] = [];
    let isBroken = true;
    const { calls, reconcile } = noting((_, { id, attempt }) => {
      if (id !== 'job/a/03') return;
      attempts.push(attempt);
      if (isBroken) throw new Error('no such volume');
    });
    await using _ = await registry.controller('sizer', jobs, reconcile, { concurrency: 1, maxBackoff: 200 });
    await expect.poll(() => attempts.length).toBeGreaterThan(3);
    expect(attempts.slice(0, 4)).toEqual([1, 2, 3, 4]);
    expect(calls.filter((call) => call !== '03 1')).toEqual(
      times(14).flatMap((name) => (name === '03' ? [] : `${name} 1`)),
    );

    const failures = [{ id: 'job/a/03', message: 'no such volume' }];
    await expect
      .poll(() => statusOf(registry))
      .toMatchObject({ name: 'sizer', leader: 'tester', objects: 14, failing: 1, failures });
    expect(logged).toContainEqual({ controller: 'sizer', id: 'job/a/03', attempts: 1, error: 'no such volume' });
    const labels = `prefix="${prefix}",controller="sizer"`;
    expect(await metrics.metrics()).toContain(`annals_controller_failing_objects{${labels}} 1`);
    expect(await metrics.metrics()).toContain(`annals_controller_reconciles_total{${labels},result="success"} 13`);
    const { stdout, stderr } = await run(['status', '--endpoints', etcd.endpoints[0]!, '--prefix', prefix]);
    expect(stdout).toMatch(/CONTROLLER +FOLLOWS +RUN BY +OBJECTS +WAITING +FAILING.*\nsizer +job +tester +14 +\d +1/);
    expect(stderr).toContain('The controller sizer fails on job/a/03: no such volume');

    isBroken = false;
    await expect.poll(() => statusOf(registry)).toMatchObject({ failing: 0, failures: [] });
  });

  test('merges a burst, never overlaps for one object, and bounds the calls at once', async ({ expect, open }) => {
    const metrics = new Metrics();
    const registry = await open({ metrics });
    await Promise.all(times(10).map((name) => registry.put(job(name), { size: 0 })));
    const gate = deferred();
    const running: string[] = [];
    let [most, overlaps] = [0, 0];
    const { calls, reconcile } = noting(async (_, { id }) => {
      if (running.includes(id)) overlaps++;
      most = Math.max(most, running.push(id));
      await gate.promise;
      running.splice(running.indexOf(id), 1);
    });
    await using _ = await registry.controller('sizer', jobs, reconcile, { concurrency: 3 });
    await expect.poll(() => calls).toEqual(['00 0', '01 0', '02 0']);
    for (let size = 1; size <= 20; size++)
      await Promise.all(['00', '09'].map((name) => registry.put(job(name), { size })));
    await registry.put(job('new'), { size: 0 });
    await expect.poll(() => statusOf(registry)).toMatchObject({ objects: 11, waiting: 8 });
    expect(await metrics.metrics()).toMatch(/annals_controller_queue_depth{.*} 8/);
    gate.resolve();
    await expect.poll(() => calls).toHaveLength(12);
    const all = await settle(expect, registry, calls);
    expect(all.filter((call) => /^0[09]/.test(call)).sort()).toEqual(['00 0', '00 20', '09 20']);
    // What has changed goes before what only waits for its first call.
    expect(all.indexOf('new 0')).toBeLessThan(all.indexOf('08 0'));
    expect([most, overlaps]).toEqual([3, 0]);
  });

  test('gives each of thousands of objects its current entry, at the start and later', async ({ expect, registry }) => {
    const names = times(2500);
    await Promise.all(names.map((name) => registry.put(job(name), { size: Number(name) })));
    const gate = deferred();
    const { calls, reconcile } = noting(() => gate.promise);
    const related = [{ selection: teams, affects: () => jobs }];
    await using _ = await registry.controller('sizer', jobs, reconcile, { where: 'size!=20', related });
    await expect.poll(() => statusOf(registry)).toMatchObject({ objects: 2499 });
    gate.resolve();
    const wanted = names.filter((name) => name !== '20').map((name) => `${name} ${Number(name)}`);
    await expect.poll(() => calls.length).toBe(2499);
    expect(calls.splice(0).sort()).toEqual(wanted.sort());
    await registry.put(teams.key('a'), { favourite: '' });
    await expect.poll(() => calls.length).toBe(2499);
    expect(calls.splice(0).sort()).toEqual(wanted);
    await registry.put(job('21'), { size: 20 });
    await expect.poll(() => calls).toEqual(['21 gone']);
  });

  test('calls again when asked to, and at each resync', async ({ expect, registry }) => {
    await Promise.all([registry.put(job('asks'), { size: 1 }), registry.put(job('quiet'), { size: 1 })]);
    const when: number[] = [];
    const asking = noting(
      (_, { id, requeueAfter }) => id.endsWith('asks') && when.push(performance.now()) < 3 && requeueAfter(150),
    );
    await using _ = await registry.controller('asking', jobs, asking.reconcile);
    await expect.poll(() => when).toHaveLength(3);
    expect(when[2]! - when[0]!).toBeGreaterThan(290);
    expect(await settle(expect, registry, asking.calls)).toEqual(['asks 1', 'quiet 1', 'asks 1', 'asks 1']);

    const resyncing = noting();
    await using __ = await registry.controller('resyncing', job('quiet'), resyncing.reconcile, { resyncInterval: 100 });
    await expect.poll(() => resyncing.calls.slice(0, 3)).toEqual(Array(3).fill('quiet 1'));
  });

  test('maps related records to the objects that they affect, before and after a change', async ({
    expect,
    registry,
  }) => {
    await Promise.all(
      [job('x'), job('y'), job('p', 'b'), job('q', 'b')].map((each) => registry.put(each, { size: 1 })),
    );
    await registry.put(teams.key('a'), { favourite: 'x' });
    const { calls, reconcile } = noting();
    await using _ = await registry.controller('sizer', jobs, reconcile, {
      related: [
        {
          selection: teams,
          affects({ key: path, value }) {
            expectTypeOf(value).toEqualTypeOf<{ favourite: string }>();
            if (value.favourite === 'throw') throw new Error('cannot tell');
            const { name } = teams.parse(path);
            return value.favourite === 'all' ? jobs.filter(name) : job(value.favourite, name);
          },
        },
      ],
    });
    const after = async (change: () => Promise<unknown>, wanted: string[]) => {
      calls.length = 0;
      await change();
      await expect.poll(() => calls.filter((call) => !call.startsWith('marker')).sort()).toEqual(wanted);
    };
    await expect.poll(() => calls).toHaveLength(4);
    await after(() => registry.put(teams.key('a'), { favourite: 'y' }), ['x 1', 'y 1']);
    await after(
      () => registry.put(teams.key('c'), { favourite: 'absent' }).then(() => registry.delete(teams.key('a'))),
      ['y 1'],
    );
    await after(() => registry.put(teams.key('b'), { favourite: 'all' }), ['p 1', 'q 1']);
    await after(() => registry.put(teams.key('d'), { favourite: 'throw' }), ['p 1', 'q 1', 'x 1', 'y 1']);
  });

  test('takes the type of the value from the selection, and refuses bad options', async ({
    expect,
    open,
    registry,
  }) => {
    await using _ = await registry.controller('typed', jobs, (entry) => {
      expectTypeOf(entry?.value).toEqualTypeOf<{ size: number } | undefined>();
    });
    const start = (options: object, name = 'x', reconcile: any = () => {}) =>
      registry.controller(name, jobs, reconcile, options);
    await expect(start({}, 'a b')).rejects.toThrow("is not a controller's name");
    await expect(start({}, 'x', {})).rejects.toThrow('needs a function');
    await expect(start({ concurrency: 0 })).rejects.toThrow('concurrency must be');
    await expect(start({ resyncInterval: '1h' })).rejects.toThrow('resyncInterval must be');
    await expect(start({ related: [teams] })).rejects.toThrow('related must be a list of');
    await expect((await open({ readOnly: true })).controller('x', jobs, () => {})).rejects.toMatchObject({
      code: 'FORBIDDEN',
    });
    expect((await registry.controllers()).map(({ name }) => name)).toEqual(['typed']);
  });
});

describe.concurrent('an object that is gone', () => {
  test('is not one that moved, whether or not a replica was running', async ({ expect, registry }) => {
    const [filed, loose] = ['deployment/shop/web/web', 'deployment/shop/-/web'];
    await registry.put(filed, workload(1), MIRROR);
    const calls: string[] = [];
    const start = (name: string, selection: string) =>
      registry.controller(name, selection, (entry, { id, key: path, movedAway }) =>
        calls.push([name, id, entry ? path : `gone from ${path}`, ...(movedAway ? ['away'] : [])].join(' ')),
      );
    const sees = async (...wanted: string[]) => {
      await expect
        .poll(() => calls.toSorted())
        .toEqual(wanted.map((call) => call.replace(' ', ' deployment/shop/*/web ')));
      calls.length = 0;
    };
    const both = () => Promise.all([start('all', 'deployment'), start('one', 'deployment/shop/web')]);
    let running = await both();
    await sees(`all ${filed}`, `one ${filed}`);
    await move(registry, filed, loose, workload(1));
    await sees(`all ${loose}`, `one ${loose} away`);
    await move(registry, loose, filed, workload(1));
    await sees(`all ${filed}`, `one ${filed}`);

    await Promise.all(running.map((each) => each.stop()));
    await move(registry, filed, loose, workload(1));
    running = await both();
    await sees(`all ${loose}`, `one ${loose} away`);
    await registry.delete(loose, MIRROR);
    await sees(`all gone from ${loose}`);
  });

  test('is not one that cannot be read, or that the mirror has stopped recording', async ({
    expect,
    etcd,
    prefix,
    registry,
  }) => {
    await Promise.all([
      registry.put(job('x'), { size: 1 }),
      registry.put('deployment/shop/-/web', workload(1), MIRROR),
    ]);
    const { calls, reconcile } = noting();
    await using _ = await registry.controller('sizer', [jobs, 'deployment'], reconcile, { maxBackoff: 100 });
    await expect.poll(() => calls).toHaveLength(2);
    await registry.delete('deployment/shop/-/web', { ...MIRROR, reason: 'outside the scope of the mirror' });
    await etcd.etcdctl('put', `${prefix}/job/a/x`, '{"size":"large"}');
    const failures = [{ message: expect.stringMatching(/^job.a.x .*cannot be read/) }];
    await expect.poll(() => statusOf(registry)).toMatchObject({ objects: 1, failures });
    await registry.put(job('x'), { size: 2 });
    // A retry may read the new value before its event arrives, and the event then makes one more call.
    expect([...new Set(await settle(expect, registry, calls))]).toEqual(['web 1', 'x 1', 'x 2']);
  });

  test('is reconciled until that succeeds, across restarts, and then never again', async ({
    expect,
    open,
    registry,
  }) => {
    await Promise.all(
      ['before', 'done', 'stuck', 'unseen', 'back'].map((name) => registry.put(job(name), { size: 1 })),
    );
    await registry.delete(job('before'));
    const first = noting((entry, { id }) =>
      !entry && id.endsWith('stuck') ? Promise.reject(new Error('busy')) : undefined,
    );
    const service = await open();
    await service.controller('sizer', jobs, first.reconcile);
    await expect.poll(() => first.calls).toHaveLength(4);
    await registry.delete(job('stuck'));
    await registry.delete(job('done'));
    await expect.poll(() => first.calls).toEqual(expect.arrayContaining(['stuck gone', 'done gone']));
    await service.close();

    await Promise.all([registry.delete(job('unseen')), registry.delete(job('back'))]);
    await registry.put(job('back'), { size: 2 });
    const restart = async (wanted: string[]) => {
      const { calls, reconcile } = noting();
      await using _ = await registry.controller('sizer', jobs, reconcile);
      await expect.poll(() => calls).toEqual(expect.arrayContaining(wanted));
      await caughtUp(expect, registry);
      expect((await settle(expect, registry, calls)).sort()).toEqual(wanted);
    };
    await restart(['back 2', 'stuck gone', 'unseen gone']);
    await restart(['back 2']);
    await registry.removeController('sizer');
    expect(await registry.controllers()).toEqual([]);
  });

  test('is reported as missed if history no longer has its delete', async ({ expect, registry }) => {
    await Promise.all(['lost', 'found'].map((name) => registry.put(job(name), { size: 1 })));
    await (await registry.controller('sizer', jobs, () => {})).stop();
    await registry.delete(job('lost'));
    await registry.journal.flush();
    await registry.journal.trim((await registry.resolve()).rev);
    await registry.delete(job('found'));
    const { calls, reconcile } = noting();
    await using _ = await registry.controller('sizer', jobs, reconcile);
    await expect.poll(() => calls).toEqual(['found gone']);
    await expect
      .poll(async () => (await registry.status()).warnings.join())
      .toContain('sizer did not reconcile what was deleted from');
  });
});

/** Waits until the controller has stored a cursor that is past a new write, which it does once it has read what it missed. */
async function caughtUp(expect, registry: Registry) {
  const { rev } = await registry.put(job('marker'), { size: 0 });
  const stored = async () => Number.parseInt((await registry.notes.get<any>('controller/sizer/state')).progress.cursor);
  await expect.poll(stored).toBeGreaterThanOrEqual(rev);
}

describe.concurrent('replicas', () => {
  test('one is active, its calls end before the next begins, and its fence dies with it', async ({
    expect,
    open,
    registry,
  }) => {
    await registry.put(job('x'), { size: 1 });
    const [log, fences] = [[] as string[], [] as any[]];
    const start = async (actor: string): Promise<Controller> =>
      (await open({ actor })).controller('sizer', jobs, async (_, { signal, fence }) => {
        log.push(`${actor} begins`);
        fences.push(fence);
        await new Promise((resolve) => signal.addEventListener('abort', resolve));
        await registry.resolve();
        log.push(`${actor} ends`);
      });
    const one = await start('one');
    await expect.poll(() => log).toEqual(['one begins']);
    const two = await start('two');
    expect([one.active, two.active]).toEqual([true, false]);
    await expect(registry.removeController('sizer')).rejects.toThrow('is being run by one');
    await one.stop();
    await expect.poll(() => log).toEqual(['one begins', 'one ends', 'two begins']);
    await expect(registry.put('test/out', 1, { fence: fences[0] })).rejects.toMatchObject({ code: 'FENCED' });
    await registry.put('test/out', 1, { fence: fences[1] });
  });

  test('a replica that loses its lease gives up, and competes again', async ({ expect, etcd, registry }) => {
    await registry.put(job('x'), { size: 1 });
    const seen: any[] = [];
    await using _ = await registry.controller('sizer', jobs, (_entry, context) => seen.push(context), { ttl: 3 });
    await expect.poll(() => seen).toHaveLength(1);
    await etcd.etcdctl('lease', 'revoke', BigInt(seen[0].fence.lease).toString(16));
    await expect.poll(() => seen).toHaveLength(2);
    expect(seen[0].signal.aborted).toBe(true);
    expect(seen[1].fence.token).toBeGreaterThan(seen[0].fence.token);
  });

  test('only the objects of a stale part of the mirror wait, unless that is allowed', async ({ expect, registry }) => {
    await registry.notes.campaign('mirror/lead');
    const since = new Date().toISOString();
    const stale = {
      state: 'stale',
      since,
      reason: 'forbidden',
      parts: [{ path: 'deployment/shop', since, reason: 'forbidden' }],
    };
    await registry.notes.set('mirror/state/deployment', stale);
    await registry.put('deployment/shop/-/web', workload(1), MIRROR);
    await registry.put('deployment/yard/-/fine', workload(1), MIRROR);
    await registry.put(job('x'), { size: 1 });
    const [careful, bold, related] = [noting(), noting(), noting()];
    await registry.controller('a-careful', 'deployment', careful.reconcile);
    await registry.controller('bold', 'deployment', bold.reconcile, { allowStale: true });
    await registry.controller('related', jobs, related.reconcile, {
      related: [{ selection: filter.inNamespace('shop', 'deployment'), affects: () => jobs }],
    });
    const paused = { waiting: 1, paused: 'deployment/shop is stale: forbidden' };
    await expect.poll(() => registry.controllers()).toMatchObject([paused, { objects: 2, waiting: 0 }, paused]);
    expect([careful.calls, bold.calls, related.calls]).toEqual([['fine 1'], ['web 1', 'fine 1'], []]);
    await registry.notes.set('mirror/state/deployment', { state: 'synced', since });
    await expect.poll(() => [careful.calls, related.calls]).toEqual([['fine 1', 'web 1'], ['x 1']]);
  });

  test("the gateway shows a failure's message only to callers who may see secrets", async ({ expect, registry }) => {
    await registry.put(job('x'), { size: 1 });
    await registry.controller('leaky', jobs, () => Promise.reject(new Error('bad hunter2')));
    await expect.poll(() => statusOf(registry)).toMatchObject({ failing: 1 });
    for (const secrets of [false, true]) {
      await using gateway = await serveGateway({ registry, port: 0, anonymous: { secrets } });
      const report = await (await fetch(new URL('/v1/report', gateway.url))).text();
      expect([report.includes('fails on job/a/x'), report.includes('hunter2')]).toEqual([true, secrets]);
    }
  });

  test('a failure on an encrypted record is stored without its message', async ({ expect, etcd, prefix, open }) => {
    const registry = await open({ keyring: generateKey() });
    await registry.put('test/login', 'hunter2-secret', { encrypt: true });
    await registry.controller('leaky', 'test', (entry) => Promise.reject(new Error(`bad ${String(entry?.value)}`)));
    await expect.poll(() => statusOf(registry)).toMatchObject({ failing: 1 });
    expect(await etcd.etcdctl('get', '--prefix', prefix)).not.toContain('hunter2');
  });

  test('so is a failure on decrypted credentials, in a controller or a consumer', async ({
    expect,
    etcd,
    prefix,
    open,
  }) => {
    const logged: unknown[] = [];
    const note = (facts: object) => void logged.push(facts);
    const keyed = await open({ keyring: generateKey(), logger: { debug() {}, info() {}, warn: note, error: note } });
    const keyless = await open();
    const fail = (given: any) => Promise.reject(new Error(`bad ${given.value.url}`));
    await keyed.controller('keyed', 'test', fail, { related: [{ selection: 'test', affects: fail }] });
    await keyed.consume('keyed', 'test', fail);
    await keyless.controller('keyless', 'test', fail);
    await expect.poll(async () => (await statusOf(keyed))?.leader).toBeDefined();
    const concealed = { shown: { url: 'db://app:<encrypted:1>@db' } };
    await keyed.transaction((tx) => tx.put('test/db', { url: 'db://app:hunter2@db' }, { concealed }));

    const withheld = { message: expect.stringContaining('a record with encrypted credentials') };
    await expect
      .poll(() => keyed.controllers())
      .toMatchObject([{ failures: [withheld] }, { failures: [{ message: 'bad db://app:<encrypted:1>@db' }] }]);
    await expect.poll(() => keyed.consumers()).toMatchObject([{ failure: withheld }]);
    expect(JSON.stringify(logged) + (await etcd.etcdctl('get', '--prefix', prefix))).not.toContain('hunter2');
  });
});

test('an expiry that the journal infers again after a restart is reconciled once', async ({
  expect,
  etcd,
  registry,
}) => {
  const first = noting();
  const running = await registry.controller('sizer', jobs, first.reconcile);
  await registry.put(job('brief'), { size: 1 }, { ttl: 1 });
  await expect.poll(() => first.calls).toContain('brief gone');
  await caughtUp(expect, registry);
  await running.stop();
  const { cursor } = (await registry.notes.get<any>('controller/sizer/state')).progress;
  await registry.put('test/later', 1);
  await compact(etcd);
  // This is the duplicate that a new watcher would be given.
  expect(await collect(registry.history(jobs, { after: cursor }))).toMatchObject([
    { type: 'delete', name: 'brief', inferred: true },
  ]);

  const second = noting();
  await using _ = await registry.controller('sizer', jobs, second.reconcile);
  await caughtUp(expect, registry);
  expect(await settle(expect, registry, second.calls)).toEqual([]);
});

test('an expiry from between two runs is reconciled, although etcd is compacted as the second begins', async ({
  expect,
  registry,
}) => {
  const { calls, reconcile } = noting();
  const running = await registry.controller('sizer', jobs, reconcile);
  await registry.put(job('brief'), { size: 1 }, { ttl: 600 });
  await expect.poll(() => calls).toEqual(['brief 1']);
  await running.stop();
  await raw(registry).expire(job('brief').path);
  // The new replica has read the state by the time that it reads history.
  const { history } = registry.engine;
  vi.spyOn(history, 'read').mockImplementationOnce(async function* (selection, options) {
    await raw(registry).put('/elsewhere', '1');
    await raw(registry).compact();
    yield* history.read(selection, options);
  });
  await using _ = await registry.controller('sizer', jobs, reconcile);
  await expect.poll(() => calls).toContain('brief gone');
  expect(await settle(expect, registry, calls)).toEqual(['brief 1', 'brief gone']);
});
