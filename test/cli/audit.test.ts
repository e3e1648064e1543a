import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { request as post } from 'node:http';
import { request as postSecurely } from 'node:https';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { parse } from 'yaml';
import { run, start } from '../support/cli.ts';
import { test } from '../support/registry.ts';

const SECRET = 'a-secret-for-the-tests-0123456789';
let directory: string;
const file = (name: string) => join(directory, name);
const pem = (name: string) => readFile(file(name), 'utf8');

beforeAll(async () => {
  directory = await mkdtemp(join(tmpdir(), 'annals-audit-'));
  for (const name of ['server', 'client', 'stranger']) {
    const flags = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=${name} -addext subjectAltName=IP:127.0.0.1`;
    execFileSync('openssl', [...flags.split(' '), '-keyout', file(`${name}.key`), '-out', file(`${name}.crt`)], {
      stdio: 'ignore',
    });
  }
  await writeFile(file('secret'), `${SECRET}\r\n`);
});
afterAll(() => rm(directory, { recursive: true, force: true }));

async function serve(etcd, prefix: string, flags: string[] = []) {
  const env = { ANNALS_ENDPOINTS: etcd.endpoints.join(','), ANNALS_PREFIX: prefix };
  const child = await start(['audit', 'serve', '--listen', '127.0.0.1:0', ...flags], { env });
  onTestFinished(() => child[Symbol.asyncDispose]());
  const [, url] = /at (\S+)\/annals\/audit/.exec(await child.waitForLine('Receiving'))!;
  const ca = await pem('server.crt');
  const send = async (path: string, body: string, options: object = {}) => {
    const sending = (url!.startsWith('https') ? postSecurely : post)(url + path, {
      method: 'POST',
      ca,
      agent: false,
      ...options,
    });
    const [response] = await once(sending.end(body), 'response');
    return { status: response.statusCode, body: JSON.parse((await response.toArray()).join('')) };
  };
  return { child, send };
}

const review = (object: unknown = {}) =>
  JSON.stringify({ kind: 'AdmissionReview', request: { uid: 'the-uid', operation: 'UPDATE', object } });
const allowed = { status: 200, body: { kind: 'AdmissionReview', response: { uid: 'the-uid', allowed: true } } };
const tls = () => ['--tls-cert', file('server.crt'), '--tls-key', file('server.key')];

test('it serves only those with the secret or a trusted certificate, and logs neither secret nor body', async ({
  etcd,
  prefix,
}) => {
  const { child, send } = await serve(etcd, prefix, [
    ...tls(),
    '--secret-file',
    file('secret'),
    '--client-ca',
    file('client.crt'),
  ]);
  const as = async (name: string) => ({ cert: await pem(`${name}.crt`), key: await pem(`${name}.key`) });
  expect(await send(`/annals/admission/${SECRET}?timeout=1s`, review())).toMatchObject(allowed);
  expect(await send('/annals/admission', review(), { headers: { authorization: `Bearer ${SECRET}` } })).toMatchObject(
    allowed,
  );
  expect(await send('/annals/admission', review(), await as('client'))).toMatchObject(allowed);
  expect((await send(`/annals/audit/${SECRET}`, '{"items":[{"private-words"')).status).toBe(400);
  const refused = [
    send('/annals/admission', review()),
    send(`/annals/audit/${SECRET}x`, '{}'),
    send('/annals/audit', '{}', await as('stranger')),
  ];
  expect((await Promise.all(refused)).map(({ status }) => status)).toEqual([401, 401, 401]);
  const { stdout, stderr } = await child.stop();
  expect(stderr).toContain('Refused a request from 127.0.0.1');
  expect(stdout + stderr).not.toMatch(new RegExp(`${SECRET}|private-words`));
});

test('it allows every review, however odd or large, and while etcd is frozen', async ({ etcd, prefix }) => {
  const { send } = await serve(etcd, prefix);
  const deep = `{"request":{"uid":"the-uid","operation":"UPDATE","object":${'['.repeat(50_000)}${']'.repeat(50_000)}}}`;
  for (const body of [review(null), review({ metadata: 7 }), deep, review({ data: 'x'.repeat(9 * 2 ** 20) })]) {
    expect(await send('/annals/admission', body)).toMatchObject(allowed);
  }
  expect((await send('/annals/admission', 'not JSON')).status).toBe(400);
  expect((await send('/annals/audit', '{}', { headers: { origin: 'https://example.com' } })).status).toBe(401);
  etcd.members[0]!.freeze();
  try {
    expect(await send('/annals/admission', review())).toMatchObject(allowed);
  } finally {
    etcd.members[0]!.thaw();
  }
});

test('it refuses to listen beyond loopback without TLS and a proof, or with a weak secret', async () => {
  const open = ['audit', 'serve', '--listen', '192.0.2.1:8443'];
  const results = await Promise.all([
    run(open),
    run([...open, ...tls()]),
    run([...open, '--secret-file', file('secret')]),
    run(['audit', 'serve'], { env: { ANNALS_AUDIT_SECRET: 'short' } }),
  ]);
  expect(results.map(({ stderr }) => /it needs --tls-cert|must have 16/.exec(stderr)?.[0])).toEqual([
    ...Array(3).fill('it needs --tls-cert'),
    'must have 16',
  ]);
});

test('it prints a webhook that cannot hurt the cluster, without any private key', async () => {
  await writeFile(file('both.pem'), (await pem('server.key')) + (await pem('server.crt')));
  const flags = [
    '--url',
    'https://annals-audit.platform.svc',
    '--ca',
    file('both.pem'),
    '--secret-file',
    file('secret'),
  ];
  const [webhook] = parse((await run(['audit', 'serve', '--print', 'webhook', ...flags])).stdout).webhooks;
  expect(webhook).toMatchObject({
    failurePolicy: 'Ignore',
    timeoutSeconds: 1,
    clientConfig: {
      service: { name: 'annals-audit', namespace: 'platform', port: 443, path: `/annals/admission/${SECRET}` },
    },
    namespaceSelector: { matchExpressions: [{ operator: 'NotIn', values: ['kube-system', 'platform'] }] },
  });
  expect(atob(webhook.clientConfig.caBundle)).toBe(await pem('server.crt'));
  expect(parse((await run(['audit', 'serve', '--print', 'policy'])).stdout).kind).toBe('Policy');
});
