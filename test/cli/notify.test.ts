// How `annals notify` delivers, against a receiver on loopback. Slack itself is not tested.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdtemp, readFile, rm } from 'node:fs/promises';
import { createServer } from 'node:http';
import { type AddressInfo, connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Registry } from 'annals';
import { type CloudEvent, HTTP } from 'cloudevents';
import { Webhook as Verifier } from 'standardwebhooks';
import { describe } from 'vitest';
import { type NotifierOptions, startNotifier } from '../../src/insight/notify/notifier.ts';
import { formatFor } from '../../src/insight/notify/webhook.ts';
import { raw } from '../store/journal/support.ts';
import { issueChain } from '../support/certificates.ts';
import { run, start } from '../support/cli.ts';
import { Receiver } from '../support/receiver.ts';
import { compact, test as base } from '../support/registry.ts';

const test = base.extend<{ receiver: Receiver; env: Record<string, string> }>({
  // oxlint-disable-next-line no-empty-pattern -- vitest reads a fixture's needs from this pattern
  receiver: async ({}, use) => {
    await using receiver = await new Receiver().start();
    await use(receiver);
  },
  env: ({ etcd, prefix, receiver }, use) =>
    use({ ANNALS_ENDPOINTS: etcd.endpoints[0]!, ANNALS_PREFIX: prefix, ANNALS_NOTIFY_URL: receiver.url, TZ: 'UTC' }),
});

const newSecret = () => `whsec_${randomBytes(32).toString('base64')}`;
const created = (...names: string[]) => names.map((name) => `test/${name} was created by tester`);

async function create(registry: Registry, ...names: string[]) {
  for (const name of names) await registry.put(`test/${name}`, 1);
}

/** A replica in this process, which ends with its connection. */
async function notifier(registry: Registry, receiver: Receiver, options: Partial<NotifierOptions> = {}) {
  const { signal } = new AbortController();
  return startNotifier(registry, {
    name: 'ops',
    selection: '',
    wait: 100,
    webhook: await receiver.webhook(),
    signal,
    ...options,
  });
}

describe.concurrent('the command', () => {
  test('begins at the present, posts signed CloudEvents, serves metrics, and keeps its secrets', async ({
    expect,
    etcd,
    registry,
    receiver,
    env,
  }) => {
    await create(registry, 'before');
    const secrets = [newSecret(), newSecret()];
    const ANNALS_NOTIFY_URL = `${receiver.url.replace('//', '//bot:pa%20ss@')}\n`;
    await using child = await start(['notify', 'ops', '--wait', '0.1', '--listen', '127.0.0.1:0'], {
      env: {
        ...env,
        ANNALS_NOTIFY_URL,
        ANNALS_NOTIFY_SECRET: `${secrets.join(' ')}\n`,
        ANNALS_NOTIFY_PAGE: 'https://annals.example',
        ANNALS_DEBUG: '1',
      },
    });
    await child.waitForLine('The notifier ops begins at the present, and posts signed json.');
    await registry.put('test/before', 2 ** 53 - 1, { reason: 'größer' });
    await child.waitForLine('Posted msg_');

    expect(receiver.requests).toHaveLength(1);
    const [{ headers, text }] = receiver.requests;
    for (const secret of secrets)
      expect(new Verifier(secret).verify(text, headers as never)).toMatchObject({ id: headers['webhook-id'] });
    expect(() => new Verifier(newSecret()).verify(text, headers as never)).toThrow('No matching signature');
    const event = HTTP.toEvent({ headers, body: text }) as CloudEvent;
    expect(event.validate()).toBe(true);
    expect(event).toMatchObject({
      specversion: '1.0',
      type: 'annals.change',
      source: `${registry.prefix}/notify/ops`,
      subject: 'test/before',
      data: {
        title: 'test/before was changed by tester',
        details: ['value: 1 → 9007199254740991', 'Reason: größer'],
        link: 'https://annals.example/#record=test/before&panel=history',
      },
    });
    expect(headers.authorization).toBe(`Basic ${btoa('bot:pa ss')}`);

    const probes = /http:\S+/.exec(await child.waitForLine('Serving /healthz'))![0];
    expect((await fetch(new URL('/readyz', probes))).status).toBe(200);
    const metrics = await (await fetch(new URL('/metrics', probes))).text();
    expect(metrics).toMatch(/annals_notify_posts_total{.*notifier="ops",result="sent"} 1/);
    expect(metrics).toMatch(/annals_notify_active{.*} 1/);

    await receiver.stop();
    await create(registry, 'unheard');
    await child.waitForLine('The receiver cannot be reached');
    const status = await run(['status'], { env });
    expect(status.stdout).toMatch(/ops +notifier +\* .*The receiver cannot be reached \(ECONNREFUSED\)/);
    const { code, stdout, stderr } = await child.stop('SIGTERM');
    expect(code).toBe(0);
    const everything = [
      stdout,
      stderr,
      metrics,
      status.stdout,
      status.stderr,
      await etcd.etcdctl('get', '--prefix', registry.prefix),
    ].join();
    for (const secret of ['T0KEN', 'pa%20ss', ...secrets.map((each) => each.slice(6))])
      expect(everything).not.toContain(secret);
  });

  test('repeats only the message in flight when it is killed, under the same id', async ({
    expect,
    open,
    registry,
    receiver,
    env,
  }) => {
    receiver.answer = (_, response) => receiver.requests.length === 2 || response.end();
    await using child = await start(['notify', 'ops', '--wait', '0.5', '--actor', 'first'], { env });
    await child.waitForLine('begins at the present');
    await create(registry, 'a', 'b', 'c');
    await expect.poll(() => receiver.titles).toEqual(created('a', 'b'));
    const standby = await notifier(await open(), receiver);
    expect(standby.active).toBe(false);
    await child.stop('SIGKILL');
    await create(registry, 'd');
    await expect.poll(() => receiver.titles).toEqual(created('a', 'b', 'b', 'c', 'd'));
    expect(receiver.requests[2]!.text).toBe(receiver.requests[1]!.text);
    expect(new Set(receiver.requests.map(({ headers }) => headers['webhook-id'])).size).toBe(4);
  });

  test("posts through HTTPS_PROXY with the machine's authorities, and drops nothing while either refuses", async ({
    expect,
    onTestFinished,
    registry,
    env,
  }) => {
    const folder = await mkdtemp(join(tmpdir(), 'annals-notify-'));
    onTestFinished(() => rm(folder, { recursive: true }));
    await issueChain(folder);
    const [cert, key] = await Promise.all(['crt', 'key'].map((end) => readFile(join(folder, `server.${end}`))));
    await using receiver = await new Receiver({ cert: cert!, key: key! }).start();
    // The answer is not read, however long it is.
    receiver.answer = (_, response) => response.end('x'.repeat(200_000));
    const tunnels: unknown[] = [];
    const proxy = createServer().on('connect', ({ url, headers }, socket) => {
      socket.on('error', () => {});
      if (tunnels.push(`${url} ${headers['proxy-authorization']}`) === 1) return socket.end('HTTP/1.1 403 No\r\n\r\n');
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      const onward = connect(Number(new URL(receiver.url).port), '127.0.0.1').on('error', () => {});
      return socket.pipe(onward).pipe(socket);
    });
    await once(proxy.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void proxy.close());
    const trusting = (name: string) =>
      start(['notify', 'ops', '--wait', '0.1'], {
        env: {
          ...env,
          ANNALS_NOTIFY_URL: 'https://annals.test/T0KEN',
          HTTPS_PROXY: `http://bot:T0KEN@127.0.0.1:${(proxy.address() as AddressInfo).port}`,
          SSL_CERT_FILE: join(folder, `${name}.crt`),
        },
      });

    await using wary = await trusting('stranger');
    await wary.waitForLine('begins at the present');
    await create(registry, 'a', 'b');
    await wary.waitForLine('cannot be reached through the proxy, which answered 403.');
    await wary.waitForLine("To trust its certificate's authority, set SSL_CERT_FILE.");
    expect((await wary.stop('SIGTERM')).stderr).not.toMatch(/T0KEN|annals\.test/);
    expect(receiver.requests).toEqual([]);

    await using child = await trusting('root');
    await expect.poll(() => receiver.titles).toEqual(created('a', 'b'));
    expect(new Set(tunnels)).toEqual(new Set([`annals.test:443 Basic ${btoa('bot:T0KEN')}`]));
    expect((await child.stop('SIGTERM')).code).toBe(0);
  });

  test('with --dry-run prints what it would have posted, and posts and stores nothing', async ({
    expect,
    registry,
    receiver,
    env,
  }) => {
    await registry.put('test/a', 1);
    await registry.put('test/a', '\u001b[2J<!channel>');
    const [plain, slack] = await Promise.all([
      run(['notify', 'ops', 'test', '--dry-run', '--since', '1h'], { env }),
      run(['notify', 'ops', '--dry-run', '--type', 'update', '--format', 'slack', '-o', 'json'], {
        env: { ...env, ANNALS_NOTIFY_URL: undefined },
      }),
    ]);
    expect(plain.stdout).toMatch(
      /^.* UTC {2}test\/a was created by tester\n.* {2}test\/a was changed by tester\n {4}value: 1 → {2}\[2J<!channel>\n$/,
    );
    expect(plain.stderr).toMatch(/2 messages would have been posted since/);
    expect(JSON.parse(slack.stdout)).toMatchObject([{ text: expect.stringContaining('&lt;!channel&gt;') }]);
    expect([receiver.requests, await registry.consumers()]).toEqual([[], []]);
  });

  test('refuses bad input without quoting a secret', async ({ expect, registry, env }) => {
    await registry.consume('taken', 'test', () => {});
    const cases: [string[], object, string][] = [
      [['ops'], { ANNALS_NOTIFY_URL: '' }, 'Say where to post'],
      [['ops', '--to', '"https://T0KEN"'], {}, 'must begin with https://'],
      [['ops', 'https://hooks.example/T0KEN'], {}, 'Give the URL with --to'],
      [['ops'], { ANNALS_NOTIFY_SECRET: 'T0KEN' }, 'at least 24 bytes in base64'],
      [['ops', '--type', 'deleted'], {}, 'Choose from create, update, delete, health'],
      [['ops', '--page', 'annals.example'], {}, "The page's address must begin"],
      [['taken'], {}, 'taken is the name of a consumer'],
    ];
    for (const [args, more, message] of cases) {
      const { code, stderr } = await run(['notify', ...args], { env: { ...env, ...more } });
      expect([code === 0, stderr]).toEqual([false, expect.stringContaining(message)]);
      expect(stderr).not.toContain('T0KEN');
    }
    expect(['https://hooks.slack.com/x', 'https://hooks.example/x'].map((url) => formatFor({ url }))).toEqual([
      'slack',
      'json',
    ]);
  });
});

describe.concurrent('delivery', () => {
  test('honours Retry-After, and keeps its order through outages', async ({ expect, open, receiver }) => {
    const logged: string[] = [];
    const error = ({ message }: any) => void logged.push(message);
    const registry = await open({ logger: { debug() {}, info() {}, warn() {}, error } });
    const answers = [
      [429, { 'retry-after': '2' }],
      [429, {}],
      [503, {}],
    ] as const;
    receiver.answer = (_, response) => {
      const answer = answers[receiver.requests.length - 1];
      return receiver.requests.length === 4
        ? response.destroy()
        : response.writeHead(answer?.[0] ?? 204, answer?.[1]).end();
    };
    await notifier(registry, receiver);
    await create(registry, 'a', 'b');
    await expect.poll(() => logged[0]).toBe('The receiver answered 429, and asked for a wait of 2 s.');
    await create(registry, 'c');
    await expect.poll(() => receiver.titles).toEqual(created('a', 'a', 'a', 'a', 'a', 'b', 'c'));
    const [first, second, third] = receiver.requests.map(({ at }) => at);
    expect(second! - first!).toBeGreaterThan(1990);
    expect(third! - second!).toBeGreaterThan(990);
    expect(new Set(receiver.requests.slice(0, 5).map(({ text }) => text)).size).toBe(1);
    await expect.poll(async () => (await registry.consumers())[0]).not.toHaveProperty('failure');
  });

  test('reports what is refused for good, follows no redirect, and goes on', async ({ expect, open, receiver }) => {
    const errors: string[] = [];
    const registry = await open({
      logger: { debug() {}, info() {}, warn() {}, error: (_, message) => errors.push(message) },
    });
    receiver.answer = ({ body, path }, response) => {
      const status = { 'test/bad': 400, 'test/moved': 307 }[body.subject as string] ?? 200;
      response.writeHead(status, { location: '/elsewhere' }).end(`Cannot POST ${path}`);
    };
    const running = await notifier(registry, receiver);
    await create(registry, 'bad', 'moved', 'good');
    await expect.poll(() => receiver.titles).toEqual(created('bad', 'moved', 'good'));
    await running.stop();
    expect(receiver.requests.map(({ path }) => path)).not.toContain('/elsewhere');
    expect(errors).toEqual([
      expect.stringMatching(/answered 400/),
      expect.stringMatching(/answered 307, and redirects are not followed/),
    ]);
    const { warnings, consumers } = await registry.status();
    expect(warnings).toContainEqual(
      expect.stringContaining(`ops has dropped 2 of its messages. The message ${receiver.requests[1]!.body.id}`),
    );
    expect(JSON.stringify([errors, consumers])).not.toContain('T0KEN');
    await registry.removeConsumer('ops');
    expect((await registry.notes.list('consumer/')).size).toBe(0);
  });

  test('to Slack is at most one message a second', async ({ expect, registry, receiver }) => {
    await notifier(registry, receiver, { webhook: await receiver.webhook('slack') });
    await create(registry, 'a', 'b');
    await expect.poll(() => receiver.requests.map(({ body }) => body.text)).toEqual(created('a', 'b'));
    expect(receiver.requests[1]!.at - receiver.requests[0]!.at).toBeGreaterThan(990);
  });

  test('waits for a name that the audit log has yet to bring', async ({ expect, registry, receiver }) => {
    const { requests } = registry.internals;
    await requests.open();
    await requests.markHeard({ from: Date.now() - 60_000, to: Date.now() }, { listeningUntil: Date.now() + 120_000 });
    const other = await notifier(registry, receiver, { name: 'marker', selection: 'test' });
    await notifier(registry, receiver, { selection: 'config', by: 'dev-1' });
    const began = Date.now();
    const origin = { owner: 'mirror', cause: 'mirror', evidence: { verb: 'create', uid: 'u', to: '1' } } as const;
    await registry.put('config/shop/a', { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'a' } }, { origin });
    const ended = Date.now();
    // By the second of these, the change would have been passed over.
    for (const name of ['x', 'y']) {
      await create(registry, name);
      await expect.poll(() => receiver.titles).toContain(created(name)[0]);
    }
    await other.stop();
    await requests.add([
      {
        subject: 'config/shop/a',
        began,
        ended,
        source: 'audit',
        verb: 'create',
        uid: 'u',
        to: '1',
        user: { name: 'dev-1' },
      },
    ]);
    await expect.poll(() => receiver.titles.slice(2)).toEqual(['configmap/a in shop was created by dev-1']);
  });
});

test('an expiry is told once, although etcd is compacted before a restart and nothing keeps the journal', async ({
  expect,
  etcd,
  registry,
  receiver,
}) => {
  const first = await notifier(registry, receiver);
  await registry.put('test/brief', 1, { ttl: 600 });
  // An expiry so soon after a write has no doubtful time, for which any reader would seal it.
  await raw(registry).expire('test/brief');
  const told = [...created('brief'), 'test/brief expired'];
  await expect.poll(() => receiver.titles).toEqual(told);
  await first.stop();
  await create(registry, 'a');
  await raw(registry).put('/elsewhere', '1');
  await compact(etcd);
  await notifier(registry, receiver);
  await create(registry, 'b');
  await expect.poll(() => receiver.titles).toEqual([...told, ...created('a', 'b')]);
});
