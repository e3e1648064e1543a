import { mkdtemp, readFile, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { startEtcd } from 'annals/testing';
import { afterAll, afterEach, expect, test, vi } from 'vitest';
import { issueChain } from '../support/certificates.ts';
import { connectTo } from './care.ts';

const quotaBytes = 2 ** 30;
const folder = await mkdtemp(join(tmpdir(), 'annals-authorities-'));
const file = (name: string) => join(folder, name);
await issueChain(folder);
const tls = { cert: file('server.crt'), key: file('server.key'), ca: file('intermediate.crt') };
const etcd = await startEtcd({ tls, quotaBytes });
afterAll(async () => {
  await etcd.stop();
  await rm(folder, { recursive: true });
});
afterEach(() => void vi.unstubAllEnvs());

/** The quota comes from one of etcd's web pages, so it shows that both kinds of connection trust the server. */
async function quotaSeen(options = {}) {
  await using registry = await connectTo(etcd, options);
  return (await registry.status()).etcd.quotaBytes;
}

test('an intermediate authority is trusted, as by etcdctl', async () => {
  expect(await etcd.etcdctl('put', 'any', '1')).toContain('OK');
  expect(await quotaSeen({ tls: { ca: await readFile(tls.ca) } })).toBe(quotaBytes);
});

test('SSL_CERT_FILE counts only when no authority is given', async () => {
  const refusal = { code: 'UNAVAILABLE', message: expect.stringContaining('certificate') };
  await expect(quotaSeen({ connectTimeout: 2000 })).rejects.toMatchObject(refusal);
  vi.stubEnv('SSL_CERT_FILE', file('root.crt'));
  expect(await quotaSeen()).toBe(quotaBytes);
  const ca = await readFile(file('stranger.crt'));
  await expect(quotaSeen({ tls: { ca }, connectTimeout: 2000 })).rejects.toMatchObject(refusal);
});
