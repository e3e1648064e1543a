import { existsSync } from 'node:fs';
import { readdir, readFile, rm } from 'node:fs/promises';
import { get } from 'node:https';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { type LocalEtcd, startEtcd } from 'annals/testing';
import { describe, vi } from 'vitest';
import { reclaimSpace } from '../../src/local/etcd/upkeep.ts';
import { run } from '../../src/local/system/run.ts';
import { startScript } from '../support/cli.ts';
import { inContainers, processesMentioning, test } from './helpers.ts';

const valueOf = async (etcd: LocalEtcd, key: string) => (await etcd.etcdctl('get', key, '--print-value-only')).trim();

const put = (etcd: LocalEtcd, bytes: number) =>
  fetch(`${etcd.endpoints[0]}/v3/kv/put`, {
    method: 'POST',
    body: JSON.stringify({ key: btoa('big'), value: Buffer.alloc(bytes).toString('base64') }),
  });

async function compactToHead(etcd: LocalEtcd) {
  const { header } = JSON.parse(await etcd.etcdctl('get', 'none', '-w', 'json'));
  await etcd.etcdctl('compact', '--physical', String(header.revision));
}

describe.skipIf(inContainers).concurrent('startEtcd', () => {
  test('stop ends the process and removes temporary data', async ({ expect }) => {
    const etcd = await startEtcd();
    expect(etcd.endpoints).toEqual([expect.stringMatching(/^http:\/\/127\.0\.0\.1:\d+$/)]);
    expect(await processesMentioning(`--data-dir=${etcd.dataDir}`)).toHaveLength(1);
    etcd.members[0]!.freeze();
    await Promise.all([etcd.stop(), etcd.stop()]);
    expect(existsSync(etcd.dataDir)).toBe(false);
    await expect.poll(() => processesMentioning(etcd.dataDir)).toEqual([]);
  });

  test('three members outlast one killed or frozen, and a restart of all', async ({ expect }) => {
    const onCrash = vi.fn();
    await using etcd = await startEtcd({ members: 3, onCrash });
    const [first, second] = etcd.members;
    const write = (value: string) => vi.waitFor(() => etcd.etcdctl('put', 'k', value), { timeout: 60_000 });
    await first!.kill();
    expect(first!.pid).toBeUndefined();
    await write('one down');
    await first!.start();

    second!.freeze();
    const version = (timeout: number) => fetch(`${second!.endpoint}/version`, { signal: AbortSignal.timeout(timeout) });
    await expect(version(500)).rejects.toMatchObject({ name: 'TimeoutError' });
    second!.thaw();
    expect((await version(30_000)).ok).toBe(true);

    await etcd.restart();
    expect(await valueOf(etcd, 'k')).toBe('one down');
    expect(onCrash).not.toHaveBeenCalled();
  });

  test('kept data is found again, on the same port or, if that is taken, another', async ({ directory, expect }) => {
    const first = await startEtcd({ dataDir: directory });
    await first.etcdctl('put', 'k', 'kept');
    await first.stop();
    const second = await startEtcd({ dataDir: directory });
    await second.stop();
    expect(second.endpoints).toEqual(first.endpoints);

    await using _squatter = createServer().listen(Number(new URL(first.endpoints[0]!).port), '127.0.0.1');
    await using third = await startEtcd({ dataDir: directory });
    expect(third.endpoints).not.toEqual(first.endpoints);
    expect(await valueOf(third, 'k')).toBe('kept');
    await third.stop();
    await expect(startEtcd({ dataDir: directory, members: 3 })).rejects.toThrow('holds a cluster of 1, not 3');
  });

  test('data that a running etcd has is refused', async ({ directory, expect }) => {
    await using _etcd = await startEtcd({ dataDir: directory });
    await expect(startEtcd({ dataDir: directory })).rejects.toMatchObject({ code: 'REFUSED' });
  });

  test('a wiped member starts empty at the same address', async ({ expect }) => {
    await using etcd = await startEtcd();
    await etcd.etcdctl('put', 'k', 'v');
    await etcd.members[0]!.kill();
    await rm(etcd.members[0]!.dataDir, { recursive: true });
    await etcd.members[0]!.start();
    expect(await valueOf(etcd, 'k')).toBe('');
  });

  test('a member cannot be started after stop', async ({ expect }) => {
    const etcd = await startEtcd();
    await etcd.stop();
    await expect(etcd.restart()).rejects.toMatchObject({ code: 'CLOSED' });
  });

  test("a failed start quotes etcd's reason", async ({ expect }) => {
    await expect(startEtcd({ args: ['--no-such-flag'] })).rejects.toThrow(
      /exited with status \d+ before it was ready. It said:\n {2}flag provided but not defined: -no-such-flag$/,
    );
  });

  test('an abandoned start rejects with the reason and leaves no process', async ({ directory, expect }) => {
    const abort = new AbortController();
    // With this election timeout the members are still starting when the signal comes.
    const args = ['--election-timeout=50000', '--initial-election-tick-advance=false'];
    const starting = startEtcd({ dataDir: directory, members: 3, args, signal: abort.signal });
    await expect.poll(() => processesMentioning(directory)).toHaveLength(3);
    abort.abort(new Error('enough'));
    await expect(starting).rejects.toThrow('enough');
    expect(await processesMentioning(directory)).toEqual([]);
  });

  test('a crash is reported', async ({ expect }) => {
    const onCrash = vi.fn();
    await using etcd = await startEtcd({ onCrash });
    process.kill(etcd.members[0]!.pid!, 'SIGKILL');
    await expect.poll(() => onCrash.mock.calls[0]?.[0].message).toContain('etcd was ended by SIGKILL');
  });

  test('with TLS, a client certificate is demanded', async ({ directory, expect }) => {
    const [cert, key] = [join(directory, 'cert.pem'), join(directory, 'key.pem')];
    const request = 'req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1'.split(' ');
    await run('openssl', [...request, '-keyout', key, '-out', cert]);
    await using etcd = await startEtcd({ tls: { cert, key, ca: cert, client: { cert, key } } });
    expect(await etcd.etcdctl('put', 'k', 'v')).toBe('OK\n');
    const ca = await readFile(cert);
    const anonymous = new Promise((resolve, reject) =>
      get(`${etcd.endpoints[0]}/version`, { ca }, resolve).on('error', reject),
    );
    await expect(anonymous).rejects.toThrow(/certificate|ECONNRESET|EPIPE|hang up/);
  });

  test.for(['SIGINT', 'SIGKILL'] as const)(
    'nothing outlives a parent ended by %s',
    async (signal, { directory, expect }) => {
      // etcd refuses to start if a variable like this one repeats a flag.
      const env = { TMPDIR: directory, TSX_DISABLE_CACHE: '1', ETCD_NAME: 'mine' };
      await using parent = startScript('test/local/scripts/frozen-etcd.ts', [], { env });
      await parent.waitForLine('ready');
      expect(await processesMentioning(`--data-dir=${directory}`)).toHaveLength(1);
      await parent.stop(signal);
      await expect.poll(() => processesMentioning(directory)).toEqual([]);
      expect((await readdir(directory)).filter((name) => name.startsWith('annals'))).toEqual([]);
    },
  );
});

describe.skipIf(inContainers).concurrent('reclaimSpace', () => {
  test('shrinks the file once most of it is free', async ({ expect }) => {
    await using etcd = await startEtcd();
    const size = async () => JSON.parse(await etcd.etcdctl('endpoint', 'status', '-w', 'json'))[0].Status.dbSize;
    for (let count = 0; count < 40; count++) await put(etcd, 1_000_000);
    expect(await reclaimSpace(etcd.endpoints[0]!)).toBe(false);
    await compactToHead(etcd);
    // etcd counts pages as free only after a later commit.
    await expect.poll(() => put(etcd, 1).then(() => reclaimSpace(etcd.endpoints[0]!))).toBe(true);
    expect(await size()).toBeLessThan(4_000_000);
  });

  test('lets a full etcd take writes again after a compaction', async ({ expect }) => {
    const quotaBytes = 8 * 1024 * 1024;
    await using etcd = await startEtcd({ quotaBytes });
    await expect.poll(async () => (await put(etcd, 1_000_000)).text()).toContain('database space exceeded');
    await compactToHead(etcd);
    expect((await put(etcd, 1)).ok).toBe(false);
    expect(await reclaimSpace(etcd.endpoints[0]!, { quotaBytes })).toBe(true);
    expect((await put(etcd, 1)).ok).toBe(true);
  });
});
