import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { collection, connect, defineCollection, generateKey, key } from 'annals';
import { startEtcd } from 'annals/testing';
import { Registry as Metrics } from 'prom-client';
import { afterAll, afterEach, beforeAll, describe, expect, vi } from 'vitest';
import * as z from 'zod';
import { run } from '../../src/local/system/run.ts';
import { startScript } from '../support/cli.ts';
import { startProxy } from '../support/proxy.ts';
import { brief, collect, record } from '../support/registry.ts';
import { codeOf, item, test, times } from './faults.ts';

const [a, b] = ['a', 'b'].map(item);
const patient = { connectTimeout: 20_000, keeper: false };

let directory: string;
const file = (name: string) => join(directory, name);
const pem = (name: string) => readFile(file(name), 'utf8');

beforeAll(async () => {
  directory = await mkdtemp(join(tmpdir(), 'annals-tls-'));
  const issue = (name: string, ...args: string[]) => {
    const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=${name}`.split(' ');
    return run('openssl', [...request, '-keyout', file(`${name}.key`), '-out', file(`${name}.crt`), ...args]);
  };
  await Promise.all([issue('ca'), issue('stranger')]);
  const signed = ['-CA', file('ca.crt'), '-CAkey', file('ca.key')];
  await issue('server', ...signed, '-addext', 'subjectAltName=IP:127.0.0.1,DNS:etcd.test');
  await issue('client', ...signed);
  await run('openssl', ['ecparam', '-genkey', '-noout', '-name', 'prime256v1', '-out', file('tokens.key')]);
});
afterAll(() => rm(directory, { recursive: true }));

function startSecureEtcd() {
  const client = { cert: file('client.crt'), key: file('client.key') };
  return startEtcd({ tls: { cert: file('server.crt'), key: file('server.key'), ca: file('ca.crt'), client } });
}

describe('settings', () => {
  afterEach(() => void vi.unstubAllEnvs());

  test('come from the environment, unless an option is given', async ({ etcd, prefix }) => {
    await writeFile(file('keyring'), `\uFEFF${generateKey()}\r\n${generateKey()}\r\n`);
    vi.stubEnv('ANNALS_ENDPOINTS', ` ${etcd.endpoints[0].replace('http://', '')}, ${etcd.endpoints[0]}/`);
    vi.stubEnv('ANNALS_PREFIX', `${prefix}/`);
    vi.stubEnv('ANNALS_ACTOR', 'from-env');
    vi.stubEnv('ANNALS_KEYRING_FILE', file('keyring'));
    vi.stubEnv('ANNALS_USERNAME', 'not-needed-while-auth-is-off');
    await using first = await connect(patient);
    await using second = await connect({ ...patient, actor: 'from-option' });
    expect(first.prefix).toBe(prefix);
    expect(await first.put(a, 1, { encrypt: true })).toMatchObject({ actor: 'from-env', encrypted: true });
    expect(await second.update(a, () => 2)).toMatchObject({ actor: 'from-option', encrypted: true });
  });

  test('that are wrong are named', async ({ etcd }) => {
    const { endpoints } = etcd;
    const [ca, cert, otherKey] = await Promise.all(['ca.crt', 'client.crt', 'server.key'].map(pem));
    const cases: [object, RegExp, Record<string, string>?][] = [
      [{ endpoints: undefined }, /ANNALS_ENDPOINTS/, { ANNALS_ENDPOINTS: '' }],
      [{ endpoints: 'ftp://127.0.0.1' }, /not an etcd endpoint/],
      [{ endpoints: 'http://user:hunter2@127.0.0.1' }, /^(?!.*hunter2).*ANNALS_USERNAME/],
      [{ prefix: '/registry' }, /belongs to Kubernetes/],
      [{ prefix: '/' }, /not a prefix/],
      [{ timeout: 0 }, /^timeout must be/],
      [{}, /^ANNALS_TIMEOUT, in milliseconds,/, { ANNALS_TIMEOUT: '5s' }],
      [{}, /ANNALS_CA_FILE names a file that cannot be read/, { ANNALS_CA_FILE: file('missing') }],
      [{ keyring: 'hunter2' }, /^Key 1 of the keyring is not one/],
      [{ tls: { ca } }, /plain HTTP/],
      [{ tls: { ca: file('ca.crt') } }, /not PEM/],
      [{ tls: { cert } }, /given together/],
      [{ tls: { cert, key: otherKey } }, /matching/],
    ];
    for (const [options, message, env = {}] of cases) {
      for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
      const failure = { code: 'INVALID', message: expect.stringMatching(message) };
      await expect(connect({ endpoints, ...options })).rejects.toMatchObject(failure);
      vi.unstubAllEnvs();
    }
  });

  test('a prefix that holds other keys, or lies in another registry, is refused', async ({ open, etcd, prefix }) => {
    await etcd.etcdctl('put', `${prefix}-taken/theirs`, '1');
    await (await open()).put(a, 1);
    for (const other of [`${prefix}-taken`, `${prefix}/inner`]) {
      expect(await codeOf((await open({ prefix: other })).put(a, 1))).toBe('REFUSED');
    }
  });

  test('a newer format and a conflicting definition are refused', async ({ open, registry, etcd, prefix }) => {
    const define = (options = {}, root = 'flag') =>
      defineCollection(root, { segments: ['name'], schema: z.object({ on: z.boolean() }), ...options });
    await registry.put(define().key('x'), { on: true });
    const rivals: any[] = [
      [define({ segments: ['id'] }), { on: true }],
      [define({ schema: z.object({ on: z.string() }) }), { on: 'yes' }],
      [define({}, 'flag/inner'), { on: true }],
      [define({}, 'pod'), { on: true }],
    ];
    const other = await open();
    for (const [rival, value] of rivals) expect(await codeOf(other.put(rival.key('y'), value))).toBe('CONFLICT');
    await etcd.etcdctl('put', `${prefix}/~/format`, '{"version":3}');
    expect([await codeOf(open()), await codeOf(registry.put(a, 1))]).toEqual(times(2, () => 'UNSUPPORTED_FORMAT'));
  });
});

describe.concurrent('a real deployment', () => {
  test('an endpoint that is dead or silent is named, and passed over', async ({ open, proxy, etcd, expect }) => {
    const failure = { code: 'UNAVAILABLE', message: expect.stringMatching(`${proxy.endpoint} is unavailable.*Check`) };
    await using dead = await startProxy(etcd.endpoints[0]);
    dead.refuse();
    proxy.stall();
    await expect(connect({ endpoints: proxy.endpoint })).rejects.toMatchObject(failure);
    expect(await codeOf(connect({ endpoints: dead.endpoint, connectTimeout: 500 }))).toBe('UNAVAILABLE');
    const registry = await open({
      endpoints: [dead.endpoint, proxy.endpoint, ...etcd.endpoints],
      connectTimeout: 9000,
    });
    expect(await codeOf(registry.put(a, 1))).toBe('ok');
  });

  test('every call has a deadline and takes a signal', async ({ openProxied, proxy, expect }) => {
    const [hasty, waiting] = [await openProxied({ timeout: 3000 }), await openProxied({ timeout: 600_000 })];
    proxy.stall();
    const calls = (registry, options) => [
      registry.get(a, options),
      registry.get('unknown/a', options),
      registry.get(a, { ...options, rev: 1 }),
      registry.list('test', options),
      registry.list('unknown', options),
      collect(registry.scan('test', options)),
      collect(registry.history('test', options)),
      registry.put(item('ttl'), 1, { ...options, ttl: 5 }),
      registry.put('unknown/a', 1, options),
      registry.put(item('large'), 'x'.repeat(300_000), options),
      registry.update(item('updated'), () => 1, options),
      registry.delete(key.namespace('shop'), { ...options, cascade: true }),
      registry.delete('unknown/b', { ...options, cascade: true }),
      registry.deleteAll('test', options),
      registry.transaction((tx) => tx.get(a), options),
      registry.register(b, 1, options),
      registry.notes.get('n', options),
      registry.notes.list('', options),
      registry.collections(options),
      registry.key('unknown/a', options),
      registry.resolve(options),
      registry.staleness('', options),
    ];
    const stop = new AbortController();
    const stopped: string[] = [];
    calls(waiting, { signal: stop.signal }).forEach((call, n) => void codeOf(call).then((code) => (stopped[n] = code)));
    const late = await Promise.all(calls(hasty, {}).map(codeOf));
    expect(late).toEqual(times(late.length, () => 'UNAVAILABLE'));
    stop.abort({ code: 'stopped' });
    await expect.poll(() => stopped).toEqual(times(late.length, () => 'stopped'));
    proxy.resume();
  });

  test('TLS checks both ends', async ({ expect }) => {
    await using etcd = await startSecureEtcd();
    const { endpoints } = etcd;
    const tls = { ca: await pem('ca.crt'), cert: await pem('client.crt'), key: await pem('client.key') };
    await using registry = await connect({ ...patient, endpoints, tls });
    const events = await record(registry.watch(collection.test));
    await using named = await connect({ ...patient, endpoints, tls: { ...tls, serverName: 'etcd.test' } });
    await named.put(a, 1);
    await expect.poll(() => brief(events)).toEqual(['create test/a']);

    const refused = [
      { tls: { ...tls, ca: await pem('stranger.crt') } },
      { tls: { ...tls, serverName: 'other.test' } },
      { tls: { ca: tls.ca } },
      { tls: { ...tls, cert: await pem('stranger.crt'), key: await pem('stranger.key') } },
      { endpoints: endpoints[0].replace('https', 'http') },
    ];
    const failures = await Promise.all(
      refused.map((options) => connect({ endpoints, ...options }).catch((error) => error)),
    );
    const failure = { code: 'UNAVAILABLE', message: expect.stringContaining('ANNALS_CA_FILE') };
    expect(failures.map(({ code, message }) => ({ code, message }))).toEqual(refused.map(() => failure));
  });

  test.for(['simple', 'jwt'])(
    'a user limited to the prefix outlasts its %s tokens and a restart',
    async (kind, { expect }) => {
      const tokens = kind === 'jwt' ? `jwt,priv-key=${file('tokens.key')},sign-method=ES256,ttl=2s` : kind;
      await using etcd = await startEtcd({ args: [`--auth-token=${tokens}`, '--auth-token-ttl=2', '--bcrypt-cost=4'] });
      const setUp = [
        'user add root:root',
        'user grant-role root root',
        ...['writer', 'reader'].flatMap((name) => [
          `role add ${name}`,
          `role grant-permission ${name} --prefix ${name === 'reader' ? 'read' : 'readwrite'} /teams/shop/`,
          `user add ${name}:secret`,
          `user grant-role ${name} ${name}`,
        ]),
        'auth enable',
      ];
      for (const command of setUp) await etcd.etcdctl(...command.split(' '));
      const as = (username?: string, options = {}) => {
        const auth = username ? { username, password: 'secret' } : undefined;
        return connect({ ...patient, endpoints: etcd.endpoints, prefix: '/teams/shop', auth, ...options });
      };

      await using registry = await as('writer', { keeper: true, timeout: 60_000 });
      const first = await record(registry.watch(a));
      const registration = await registry.register(b, 1, { ttl: 30 });
      await registry.put(a, 1, { ttl: 600 });
      await using reader = await as('reader');
      await sleep(4000);
      const second = await record(reader.watch(a));
      await registry.put(a, 2);
      await etcd.restart();
      await registry.put(a, 3);
      const values = (events) => events.map((event) => event.value ?? event);
      await expect
        .poll(() => [values(first), values(second)])
        .toEqual([
          [1, 2, 3],
          [2, 3],
        ]);
      await registry.journal.flush();
      expect(values(await collect(reader.history(a)))).toEqual([1, 2, 3]);
      expect(registration.state).toBe('registered');

      await expect(reader.put(a, 4)).rejects.toMatchObject({
        code: 'FORBIDDEN',
        message: expect.stringContaining('Grant'),
      });
      await expect(as('writer', { prefix: '/teams/other' })).rejects.toThrow(/denied access/);
      await expect(as('nobody')).rejects.toThrow(/refused the login.*ANNALS_PASSWORD/);
      await expect(as()).rejects.toThrow(/requires a user/);
    },
  );

  test('after close the process exits by itself, silently, whatever etcd does', async ({ expect }) => {
    await using etcd = await startSecureEtcd();
    const closeWith = async (name: string, fault: (proxy) => void) => {
      await using proxy = await startProxy(etcd.endpoints[0]);
      const files = {
        ANNALS_CA_FILE: file('ca.crt'),
        ANNALS_CERT_FILE: file('client.crt'),
        ANNALS_KEY_FILE: file('client.key'),
      };
      const env = { ...files, ANNALS_ENDPOINTS: proxy.endpoint, ANNALS_PREFIX: `/${name}` };
      await using child = startScript('test/store/scripts/busy-service.ts', [], { env });
      await child.waitForLine('ready');
      fault(proxy);
      child.process.stdin.end();
      const { code, stderr } = await child.exited;
      return [code, stderr, child.lines.at(-1)];
    };
    const outcomes = await Promise.all([
      closeWith('healthy', () => {}),
      closeWith('stalled', (proxy) => proxy.stall()),
      closeWith('dead', (proxy) => (proxy.refuse(), proxy.cut())),
    ]);
    expect(outcomes).toEqual([
      [0, '', 'written'],
      [0, '', 'OUTCOME_UNKNOWN'],
      [0, '', expect.stringMatching(/^(CLOSED|OUTCOME_UNKNOWN)$/)],
    ]);
  });

  test('close lets pending writes finish, refuses later calls and leaves no connection', async ({
    registry,
    openProxied,
    proxy,
    expect,
  }) => {
    const stop = new AbortController();
    const client = await openProxied({ signal: stop.signal });
    const pending = times(300, (n) => client.put(item(n % 100), n));
    stop.abort();
    expect(await Promise.all([client.get(a), client.put(a, 1)].map(codeOf))).toEqual(['CLOSED', 'CLOSED']);
    await Promise.all([...pending, client.close()]);
    expect(await codeOf(client.notes.set('n', 1))).toBe('CLOSED');
    expect(await collect(registry.history('test'))).toHaveLength(300);
    await expect.poll(() => proxy.openConnections).toBe(0);
  });

  test('an outage is one warning, and metrics count what happened', async ({
    openProxied,
    proxy,
    prefix,
    open,
    expect,
  }) => {
    const lines: string[] = [];
    const levels = ['debug', 'info', 'warn', 'error'];
    const logger: any = Object.fromEntries(levels.map((level) => [level, (_, text) => lines.push(`${level} ${text}`)]));
    const metrics = new Metrics();
    const registry = await openProxied({ logger, metrics });
    await (await open({ metrics, prefix: `${prefix}-other` })).put(a, 1);
    await Promise.all([registry.put(a, 1), registry.put(b, 1), codeOf(registry.create(a, 2))]);
    proxy.refuse();
    proxy.cut();
    const reading = registry.get(a);
    await expect.poll(() => lines.length).toBeGreaterThan(2);
    proxy.resume();
    await reading;
    expect(lines.filter((line) => !line.startsWith('debug'))).toEqual([
      'warn Lost the connection to etcd',
      'info Reached etcd again',
    ]);
    const text = await metrics.metrics();
    const valueOf = (name: string) => Number(text.split(`annals_${name}{prefix="${prefix}"} `)[1].split('\n')[0]);
    expect(['writes_total', 'conflicts_total', 'reads_total'].map(valueOf)).toEqual([2, 1, 1]);
    expect(valueOf('failovers_total')).toBeGreaterThan(2);
    expect(valueOf('commit_seconds_count')).toBeGreaterThan(1);
  });
});
