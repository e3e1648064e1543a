import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { rootCertificates } from 'node:tls';
import { createClientSet } from 'annals/k8s';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { findProgram } from '../../src/local/binaries/find.ts';
import { Child } from '../support/child.ts';
import { useCluster } from './support.ts';

const cluster = useCluster();
const base64 = (text: string) => Buffer.from(text).toString('base64');
let folder: string;
let files = 0;

beforeAll(async () => {
  folder = await mkdtemp(join(tmpdir(), 'annals-kubeconfig-'));
  await writeFile(join(folder, 'ca.crt'), cluster.plane.ca);
  const credential = (version: string) =>
    JSON.stringify({
      apiVersion: `client.authentication.k8s.io/${version}`,
      kind: 'ExecCredential',
      status: { token: cluster.plane.token },
    });
  for (const version of ['v1', 'v1beta1']) await writeFile(join(folder, version), credential(version));
});
afterAll(() => rm(folder, { recursive: true }));

async function write({ cluster: settings = 'RIGHT_CA', user = 'token: "TOKEN"', more = '' }) {
  const text = `current-context: a
contexts: [{name: a, context: {cluster: c, user: u}}]
users: [{name: u, user: {${user}}}]
clusters:
- name: c
  cluster: {server: "${cluster.plane.server}", ${settings}}
${more}`;
  const path = join(folder, `config-${++files}`);
  const words: Record<string, string> = {
    RIGHT_CA: `certificate-authority-data: ${base64(cluster.plane.ca)}`,
    WRONG_CA: `certificate-authority-data: ${base64(rootCertificates[0])}`,
    TOKEN: cluster.plane.token,
    FOLDER: folder,
  };
  await writeFile(
    path,
    text.replaceAll(/RIGHT_CA|WRONG_CA|TOKEN|FOLDER/g, (word) => words[word]),
  );
  return path;
}

async function kubectlConnects(kubeconfig: string) {
  const args = ['--kubeconfig', kubeconfig, 'get', '--raw', '/api/v1/namespaces'];
  const program = await findProgram('kubectl');
  const { code, signal, stderr } = await new Child(program, args, { input: '' }).exited;
  // kubectl refuses with exit code 1. Any other failure is a crash, which says nothing about the kubeconfig.
  expect([0, 1], `kubectl ended with ${signal ?? code}: ${stderr}`).toContain(code);
  return code === 0;
}

/** Gives the error's message if the request fails. */
async function connects(options: Parameters<typeof createClientSet>[0]) {
  let clients;
  try {
    clients = await createClientSet(options);
    await clients.httpClient().request({ path: '/api/v1/namespaces' });
    return true;
  } catch (error) {
    return (error as Error).message;
  } finally {
    clients?.close();
  }
}

const skip = 'insecure-skip-tls-verify';
const plugin = (version: string, more = '') =>
  `exec: {command: cat, args: ["FOLDER/${version}"], apiVersion: client.authentication.k8s.io/${version}, ${more}}`;

test.for([
  {},
  { cluster: `${skip}: true` },
  { cluster: `${skip}: yes` },
  { cluster: `RIGHT_CA, ${skip}: no` },
  { cluster: `RIGHT_CA, ${skip}: ~, unknown: 1` },
  { cluster: 'WRONG_CA, RIGHT_CA' },
  { cluster: 'certificate-authority: ca.crt, certificate-authority-data: ""' },
  { user: plugin('v1beta1', 'env: null') },
  { user: plugin('v1', 'interactiveMode: Never') },
  { more: '---\ncurrent-context: other' },
  { more: 'preferences: {a: 0.12345678901234567890, b: 99999999999999999999}' },
])('connects with %j, as kubectl does', async (parts) => {
  const kubeconfig = await write(parts);
  expect(await Promise.all([kubectlConnects(kubeconfig), connects({ kubeconfig })])).toEqual([true, true]);
});

test.for([
  [{ cluster: `WRONG_CA, ${skip}: no` }, 'certificate'],
  [{ cluster: `${skip}: off` }, 'certificate'],
  [{ cluster: 'Insecure-Skip-TLS-Verify: true' }, 'certificate'],
  [{ cluster: `WRONG_CA, ${skip}: "false"` }, `:6: clusters[0].cluster.${skip}: This must be true or false`],
  [{ cluster: `${skip}: "true"` }, 'must be true or false'],
  [{ cluster: `${skip}: 1` }, 'must be true or false'],
  [{ cluster: `RIGHT_CA, ${skip}: true` }, 'cannot stand beside certificate-authority-data'],
  [{ cluster: `certificate-authority: ca.crt, ${skip}: true` }, 'cannot stand beside certificate-authority.'],
  [{ cluster: 'RIGHT_CA, certificate-authority: ca.crt' }, 'cannot stand beside'],
  [{ cluster: 'certificate-authority-data: "-----BEGIN"' }, 'not base64'],
  [{ cluster: 'RIGHT_CA, proxy-url: "127.0.0.1:1"' }, 'must begin with http'],
  [{ user: 'token: 12345' }, ':3: users[0].user.token: This must be text'],
  [{ user: 'token: "TOKEN", username: a, password: b' }, 'cannot stand beside token'],
  [{ user: 'token: "TOKEN", as-groups: [viewers]' }, 'need a user to act as'],
  [{ user: 'token: "TOKEN", as: a, as-groups: viewers' }, 'as-groups'],
  [{ user: 'token: "TOKEN", client-certificate: ca.crt' }, 'needs its key'],
  [{ user: plugin('v1') }, 'interactiveMode'],
  [{ user: 'exec: {command: cat, args: ["FOLDER/v1"]}' }, 'exec.apiVersion'],
  [{ more: '- {name: c, cluster: {}}' }, ':7: clusters[1].name: An earlier cluster has this name'],
  [{ more: '- {name: unused, cluster: {disable-compression: "no"}}' }, 'must be true or false'],
  [{ more: 'kind: Pod' }, 'has the kind Config'],
] as const)('refuses %j, as kubectl does', async ([parts, cause]) => {
  const kubeconfig = await write(parts);
  const [theirs, ours] = await Promise.all([kubectlConnects(kubeconfig), connects({ kubeconfig })]);
  expect(theirs).toBe(false);
  expect(ours).toContain(cause);
  expect(ours).not.toContain(cluster.plane.token);
});

test("a program's own settings are held to the same rule", async () => {
  const { server, token, ca } = cluster.plane;
  const using = (settings: object) => connects({ restConfig: { server, token, ...settings } });
  expect(await using({ insecureSkipTlsVerify: true })).toBe(true);
  expect(await using({ insecureSkipTlsVerify: 'false' })).toContain('must be true or false');
  expect(await using({ insecureSkipTlsVerify: true, ca })).toContain('cannot stand beside');
});
