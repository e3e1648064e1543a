import { once } from 'node:events';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { createServer, type RequestListener } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect } from 'vitest';
import { auditKubeconfig, auditPolicy, createAuditReceiver, webhookConfiguration } from '../../../src/sync/index.ts';
import { type Place, servers, useServers } from '../mirror/support.ts';

export const USERS = ['user-a', 'user-b', 'user-c', 'user-d'];
export const SECRET = 'a-secret-for-the-tests-0123456789';
/** The API server logs requests for objects in this namespace at level Metadata. */
export const METADATA_ONLY = 'metadata-only';

/** The API server's audit log, and the receivers that its audit webhook is passed on to. */
export const audit = { directory: '', file: '', listeners: new Set<RequestListener>() };

async function listen(server): Promise<number> {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server.address().port;
}

/** Starts a cluster with the policy and the kubeconfig that `annals audit serve` prints. */
export function useAuditedServers(options: { controllerManager: boolean; kubeletStandIn: boolean }) {
  const apiServerArgs: string[] = [];
  const relay = createServer((request, response) => {
    const [listener] = audit.listeners;
    if (listener) listener(request, response);
    else request.resume().on('end', () => response.end('{}'));
  });
  beforeAll(async () => {
    audit.directory = await mkdtemp(join(tmpdir(), 'annals-audit-'));
    const [policyFile, webhookFile] = [join(audit.directory, 'policy'), join(audit.directory, 'webhook')];
    audit.file = join(audit.directory, 'audit.log');
    const policy: any = auditPolicy();
    // Secrets are logged in full here, which shows that even then none of their values is kept.
    const secrets = { level: 'RequestResponse', resources: [{ group: '', resources: ['secrets'] }] };
    policy.rules.unshift({ level: 'Metadata', namespaces: [METADATA_ONLY] }, secrets);
    await writeFile(policyFile, JSON.stringify(policy));
    const url = `http://127.0.0.1:${await listen(relay)}`;
    await writeFile(webhookFile, JSON.stringify(auditKubeconfig({ url, secret: SECRET })));
    apiServerArgs.push(
      `--audit-policy-file=${policyFile}`,
      `--audit-log-path=${audit.file}`,
      `--audit-webhook-config-file=${webhookFile}`,
      '--audit-webhook-batch-max-wait=100ms',
      '--audit-webhook-batch-throttle-enable=false',
    );
  });
  useServers({ ...options, apiServerArgs, users: USERS.map((name) => ({ name, groups: ['system:masters'] })) });
  afterAll(async () => {
    relay.close().closeAllConnections();
    await rm(audit.directory, { recursive: true, force: true });
  });
}

/** Passes the audit webhook's events to a registry. Only one registry at a time gets them. */
export function receiveAudit(place: Place, registry = place.registry) {
  const receiver = createAuditReceiver(registry, { secret: SECRET });
  audit.listeners.add(receiver.listener);
  place.defer(() => (audit.listeners.delete(receiver.listener), receiver.close()));
}

/** Installs the validating webhook for a registry whose mirror has synced, and waits until the cluster calls it. */
export async function receiveReviews(place: Place, registry = place.registry) {
  const { ca, servingKey } = servers.cluster;
  const receiver = createAuditReceiver(registry, { secret: SECRET });
  const reviewed: string[] = [];
  const server = createSecureServer({ cert: ca, key: servingKey }, (request, response) => {
    let body = '';
    request.on('data', (chunk) => (body += chunk));
    request.on('end', () => {
      const { resource, subResource, namespace } = JSON.parse(body).request;
      reviewed.push([namespace ?? '', resource.resource, subResource ?? []].flat().join('/'));
    });
    receiver.listener(request, response);
  });
  const url = `https://127.0.0.1:${await listen(server)}`;
  const configuration: any = webhookConfiguration({ url, ca, secret: SECRET, namespace: 'annals' });
  // The receiver shares its thread with the test, which on a busy machine can keep it waiting for over a second.
  configuration.webhooks[0].timeoutSeconds = 30;
  await servers.cluster.kubectl(['apply', '-f', '-'], { input: JSON.stringify(configuration) });
  const stop = async () => {
    server.close().closeAllConnections();
    await receiver.close();
  };
  place.defer(stop);
  const probe = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { generateName: 'probe-' } };
  const isCalled = async () => {
    await place.of('configmaps').create(probe as any, { dryRun: true });
    return (await registry.unnamed()) !== undefined;
  };
  await expect.poll(isCalled).toBe(true);
  return { reviewed, stop };
}

/** The audit log's events so far. */
export async function loggedEvents(): Promise<any[]> {
  const lines = (await readFile(audit.file, 'utf8')).split('\n').slice(0, -1);
  return lines.map((line) => JSON.parse(line));
}

/** Sends a request as a user, and gives its answer, or undefined if it was refused. */
export async function actingAs(place: Place, user: string) {
  const http = (await place.clients({ token: servers.cluster.users[user]!.token })).httpClient();
  return async (method: string, path: string, body?: object, type = 'merge-patch+json'): Promise<any> => {
    const headers = method === 'PATCH' ? { 'content-type': `application/${type}` } : {};
    const [bare, query] = path.split('?');
    const request = { method, path: bare!, query: Object.fromEntries(new URLSearchParams(query)), body, headers };
    return (await http.request(request).catch(() => undefined))?.body;
  };
}
