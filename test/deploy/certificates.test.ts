import { once } from 'node:events';
import { copyFile, mkdir, mkdtemp, readFile, rename, rm, symlink, writeFile } from 'node:fs/promises';
import { request } from 'node:https';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { connect } from 'annals';
import { startEtcd } from 'annals/testing';
import { afterAll, afterEach, expect, vi } from 'vitest';
import { issueChain } from '../support/certificates.ts';
import { start } from '../support/cli.ts';
import { test } from '../support/registry.ts';

type Chain = 'old' | 'new';

const root = await mkdtemp(join(tmpdir(), 'annals-renewal-'));
const issued = (chain: Chain, name: string) => join(root, chain, name);
const pem = (chain: Chain, name: string) => readFile(issued(chain, name), 'utf8');
for (const chain of ['old', 'new']) {
  await mkdir(join(root, chain));
  await issueChain(join(root, chain));
}
afterAll(() => rm(root, { recursive: true }));
afterEach(() => void vi.unstubAllEnvs());

/** A folder that changes as a mounted Secret does: all its files at once, by the swap of a link. */
async function mountedSecret() {
  const link = join(await mkdtemp(join(root, 'secret-')), 'data');
  const use = async (chain: Chain) => {
    await symlink(join(root, chain), `${link}-next`);
    await rename(`${link}-next`, link);
  };
  await use('old');
  return { use, file: (name: string) => join(link, name) };
}

/** The status of a request on a new connection, or the code of the error that ended it. */
async function statusOf(url: string, options: object) {
  try {
    const [response] = await once(request(url, { agent: false, ...options }).end(), 'response');
    return response.resume().statusCode;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code;
  }
}

const trusting = async (chain: Chain) => ({ ca: await pem(chain, 'root.crt') });
const UNTRUSTED = 'UNABLE_TO_GET_ISSUER_CERT_LOCALLY';

test('the gateway serves a renewed certificate, and keeps the old one until the new one is whole', async ({
  etcd,
  prefix,
}) => {
  const [cert, key] = [join(root, 'gateway.crt'), join(root, 'gateway.key')];
  await copyFile(issued('old', 'server.crt'), cert);
  await copyFile(issued('old', 'server.key'), key);
  const env = { ANNALS_ENDPOINTS: etcd.endpoints.join(','), ANNALS_PREFIX: prefix };
  await using gateway = await start(['serve', '--listen', '0', '--tls-cert', cert, '--tls-key', key], { env });
  const url = `${/https:\S+/.exec(await gateway.waitForLine('Serving'))![0]}healthz`;
  const statuses = async () => [await statusOf(url, await trusting('old')), await statusOf(url, await trusting('new'))];
  expect(await statuses()).toEqual([200, UNTRUSTED]);

  const renewed = await pem('new', 'server.crt');
  await writeFile(cert, renewed);
  expect(await statuses(), 'the key is not written yet').toEqual([200, UNTRUSTED]);
  expect(await gateway.waitForLine('so the old ones stay')).toContain('The key does not belong to the certificate.');
  await rm(cert);
  await copyFile(issued('new', 'server.key'), key);
  expect(await statuses(), 'the file is missing').toEqual([200, UNTRUSTED]);
  for (const unfinished of ['', renewed.slice(0, -100)]) {
    await writeFile(cert, unfinished);
    expect(await statuses(), 'the file is half written').toEqual([200, UNTRUSTED]);
  }
  await writeFile(cert, `\uFEFF${renewed.replaceAll('\n', '\r\n')}`);
  expect(await statuses()).toEqual([UNTRUSTED, 200]);
  expect(gateway.stderr).not.toContain('PRIVATE KEY');
});

test("the audit receiver follows its certificate and its clients' authority", async ({ etcd, prefix }) => {
  const { use, file } = await mountedSecret();
  const flags = ['--tls-cert', file('server.crt'), '--tls-key', file('server.key'), '--client-ca', file('root.crt')];
  const env = { ANNALS_ENDPOINTS: etcd.endpoints.join(','), ANNALS_PREFIX: prefix };
  await using receiver = await start(['audit', 'serve', '--listen', '0', ...flags], { env });
  const [url] = /https:\S+audit/.exec(await receiver.waitForLine('Receiving'))!;
  const post = async (server: Chain, client: Chain) => {
    const cert = (await pem(client, 'client.crt')) + (await pem(client, 'intermediate.crt'));
    return statusOf(url, { method: 'POST', ...(await trusting(server)), cert, key: await pem(client, 'client.key') });
  };
  expect([await post('old', 'old'), await post('old', 'new')]).toEqual([200, 401]);
  await use('new');
  expect([await post('new', 'old'), await post('new', 'new'), await post('old', 'new')]).toEqual([401, 200, UNTRUSTED]);
});

test('a connection to etcd goes on when every certificate and the authority are replaced', async () => {
  const { use, file } = await mountedSecret();
  const [caFile, certFile, keyFile] = [file('intermediate.crt'), file('client.crt'), file('client.key')];
  const client = { cert: certFile, key: keyFile };
  const quotaBytes = 2 ** 30;
  await using etcd = await startEtcd({
    tls: { cert: file('server.crt'), key: file('server.key'), ca: caFile, client },
    quotaBytes,
  });
  const options = { endpoints: etcd.endpoints, keeper: false, connectTimeout: 20_000 };
  await using byOptions = await connect({ ...options, tls: { caFile, certFile, keyFile } });
  vi.stubEnv('ANNALS_CA_FILE', caFile).stubEnv('ANNALS_CERT_FILE', certFile).stubEnv('ANNALS_KEY_FILE', keyFile);
  await using byVariables = await connect(options);
  await byOptions.put('test/a', 'before');

  await use('new');
  await etcd.restart();
  await byVariables.put('test/a', 'after');
  expect((await byOptions.get('test/a'))?.value).toBe('after');
  // The quota comes from one of etcd's web pages, which have connections of their own.
  expect((await byOptions.status()).etcd.quotaBytes).toBe(quotaBytes);

  await expect(connect({ ...options, tls: { caFile, ca: 'text' } })).rejects.toThrow('either tls.ca or tls.caFile');
  await expect(connect({ ...options, tls: { caFile: file('none') } })).rejects.toThrow('tls.caFile names a file that');
});
