import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { createGateway } from 'annals/gateway';
import { Hono } from 'hono';
import { describe, expect, onTestFinished, test } from 'vitest';
import { run, start } from '../support/cli.ts';
import { startProxy } from '../support/proxy.ts';
import { caller, installed, keysOf, rawRequest, useEtcd } from './support.ts';

const servers = useEtcd();
const token = 'a-token-for-these-tests';
const bearer = { authorization: `Bearer ${token}` };

async function scratch() {
  const folder = await mkdtemp(join(tmpdir(), 'annals-gateway-'));
  onTestFinished(() => rm(folder, { recursive: true }));
  return (name: string) => join(folder, name);
}

describe("in a service's own server", () => {
  test('it mounts in Hono, behind a check of its own', async () => {
    const { registry } = await servers.open();
    const gateway = createGateway({
      registry,
      authenticate: ({ headers }) => (headers.get('cookie') === 'user=a' ? { name: 'a', access: 'write' } : undefined),
    });
    onTestFinished(gateway.close);
    const app = new Hono().mount('/annals', gateway.fetch);
    const put = (cookie: string) =>
      app.request('/annals/v1/kv/test/a', { method: 'PUT', body: '1', headers: { cookie } });
    expect((await put('user=b')).status).toBe(401);
    expect(await (await put('user=a')).json()).toMatchObject({ key: 'test/a', actor: 'a' });
  });

  test("it is a listener for Node's server, under a base path, and leaves the globals alone", async () => {
    const globals = [Request, Response];
    const { registry } = await servers.open();
    const gateway = createGateway({ registry, basePath: 'ops/annals/' });
    const server = createServer(gateway.listener).listen(0, '127.0.0.1');
    onTestFinished(() => void server.close());
    await once(server, 'listening');
    const { call, stream } = caller(`http://127.0.0.1:${(server.address() as AddressInfo).port}`);
    const watch = await stream('/ops/annals/v1/watch/test');
    await registry.put('test/a', 1);
    expect(keysOf(await watch.events(1))).toEqual(['test/a']);
    expect([(await call('/v1/list')).status, (await call('/readyz')).status]).toEqual([404, 200]);
    expect((await call('/ops/annals', { redirect: 'manual' })).headers.get('location')).toBe('./annals/');
    gateway.close();
    await watch.ended;
    expect((await call('/readyz')).status).toBe(503);
    expect([Request, Response]).toEqual(globals);
  });
});

describe('annals serve', () => {
  async function serve(args: string[], env = {}) {
    const child = await start(
      ['serve', '--listen', '127.0.0.1:0', '--endpoints', servers.etcd.endpoints.join(), ...args],
      { env },
    );
    onTestFinished(() => child[Symbol.asyncDispose]());
    const [url] = /https?:\/\/127.0.0.1:\d+/.exec(await child.waitForLine(/Serving/))!;
    return { child, url };
  }

  test('serves several prefixes to the tokens of a file, logs JSON, and stops cleanly', async () => {
    const [a, b] = [await servers.open(), await servers.open()];
    const file = (await scratch())('tokens.yaml');
    await writeFile(file, `\uFEFF- name: bot\r\n  token: ${token}\r\n  access: write\r\n  paths: [test]\r\n`);
    const { child, url } = await serve(['--tokens', file, '--cluster', `a=${a.prefix}`, '--cluster', `b=${b.prefix}`]);
    const { call, stream } = caller(url, bearer);
    expect((await fetch(`${url}/v1/list`)).status).toBe(401);
    const watch = await stream('/clusters/b/v1/watch/test');
    await call('/clusters/b/v1/kv/test/a', { method: 'PUT', body: '1' });
    expect(await watch.events(1)).toMatchObject([{ actor: 'bot' }]);
    expect([await a.registry.get('test/a'), (await b.registry.get('test/a'))?.value]).toEqual([undefined, 1]);
    const { raw: metrics } = await call('/metrics');
    for (const name of ['process_resident_memory_bytes', 'annals_writes_total']) expect(metrics).toContain(name);

    const { code, stderr, stdout } = await child.stop('SIGTERM');
    await watch.ended;
    expect(code).toBe(0);
    const lines = stderr
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    expect(lines).toContainEqual(expect.objectContaining({ method: 'PUT', status: 201, caller: 'bot', cluster: 'b' }));
    expect(stdout + stderr).not.toContain(token);
  });

  test.skipIf(!installed('openssl'))('speaks TLS, and is read-only to ANNALS_TOKEN', async () => {
    const file = await scratch();
    const [cert, key] = [file('cert.pem'), file('key.pem')];
    const request = 'req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1'.split(' ');
    await promisify(execFile)('openssl', [...request, '-out', cert, '-keyout', key]);
    const { url } = await serve(['--tls-cert', cert, '--tls-key', key], { ANNALS_TOKEN: token });
    const ca = await readFile(cert);
    const statusOf = async (path: string, options = {}) => (await rawRequest(url + path, { ca, ...options })).status;
    expect(url).toMatch(/^https:/);
    expect([await statusOf('/v1/list'), await statusOf('/v1/list', { headers: bearer })]).toEqual([401, 200]);
    expect(await statusOf('/v1/kv/test/a', { method: 'DELETE', headers: bearer })).toBe(403);
  });

  test('waits for an etcd that is down at its start, and says so meanwhile', async () => {
    const proxy = await startProxy(servers.etcd.endpoints[0]);
    onTestFinished(() => proxy.close());
    proxy.refuse();
    const child = await start(['serve', '--listen', '127.0.0.1:0', '--endpoints', proxy.endpoint]);
    onTestFinished(() => child[Symbol.asyncDispose]());
    const { url } = JSON.parse(await child.waitForLine('waiting for etcd'));
    const { call } = caller(url);
    expect([(await call('/healthz')).status, (await call('/readyz')).status]).toEqual([200, 503]);
    expect((await call('/v1/status')).body).toMatchObject({ status: 503, detail: expect.stringContaining('etcd') });
    proxy.resume();
    await child.waitForLine(`Serving ${url}/`);
    expect((await call('/v1/list')).status).toBe(200);
  });

  test('refuses what is unsafe or mistaken, and says why', async () => {
    const file = await scratch();
    await writeFile(file('broken.yaml'), `- name: a\n  token: "${token}\n`);
    await writeFile(file('typo.yaml'), `- name: a\n  token: ${token}\n  path: [test]\n`);
    const cases: [string[], number, RegExp][] = [
      [['--listen', '0.0.0.0:0'], 4, /needs tokens/],
      [['--listen', 'here'], 2, /HOST:PORT/],
      [['--tokens', file('broken.yaml')], 2, /broken.yaml/],
      [['--tokens', file('typo.yaml')], 2, /typo.yaml.*0\.path/],
      [['--tls-cert', file('cert.pem')], 2, /--tls-key/],
      [['--listen', new URL(servers.etcd.endpoints[0]).host], 1, /Cannot listen/],
    ];
    for (const [args, code, message] of cases) {
      const outcome = await run(['serve', '--endpoints', servers.etcd.endpoints.join(), ...args]);
      expect.soft(outcome, args.join(' ')).toMatchObject({ code, stderr: expect.stringMatching(message) });
      expect(outcome.stderr).not.toContain(token);
    }
  });
});
