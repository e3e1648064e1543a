import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type ControlPlane, startControlPlane, startEtcd } from 'annals/testing';
import { afterAll, beforeAll, vi } from 'vitest';
import { type ClientSet, createClientSet } from '../../src/k8s/index.ts';
import { generateKey } from '../../src/store/core/codec/keyring.ts';
import { connect, type Registry } from '../../src/store/index.ts';
import { type MirrorOptions, startMirror } from '../../src/sync/index.ts';
import type { ChildOptions } from '../support/child.ts';
import { run } from '../support/cli.ts';
import { yaml } from '../sync/apply/fixtures.ts';

// A file that imports this gets an etcd and an API server. No controller runs, so nothing changes by itself.

vi.setConfig({ testTimeout: 300_000, hookTimeout: 300_000 });

const keyring = generateKey();
export let etcd: Awaited<ReturnType<typeof startEtcd>>;
export let cluster: ControlPlane;
export let folder: string;
let clients: ClientSet;
const releases: (() => unknown)[] = [];

beforeAll(async () => {
  folder = await mkdtemp(join(tmpdir(), 'annals-cli-'));
  const apiServerArgs = ['--disable-admission-plugins=ServiceAccount'];
  [etcd, cluster] = await Promise.all([
    startEtcd(),
    startControlPlane({ controllerManager: false, kubeletStandIn: false, apiServerArgs }),
  ]);
  clients = await createClientSet({ kubeconfig: cluster.kubeconfig });
});

afterAll(async () => {
  for (const release of releases.reverse()) await release();
  clients?.close();
  await Promise.all([etcd?.stop(), cluster?.stop(), rm(folder, { recursive: true, force: true })]);
});

/** Runs `release` after the file's tests, before the servers stop. */
export function atEnd(release: () => unknown): void {
  releases.push(release);
}

/** Mirrors the cluster under a prefix until the file ends. */
export async function mirrorTo(prefix: string, options: MirrorOptions = {}): Promise<Registry> {
  const registry = await connect({ endpoints: etcd.endpoints, prefix, keyring, actor: 'service' });
  atEnd(() => registry.close());
  const mirror = startMirror(registry, clients, { ttl: 120, ...options });
  atEnd(() => mirror.stop());
  await mirror.synced;
  return registry;
}

export function kubectl(line: string, ...objects: object[]): Promise<string> {
  return cluster.kubectl(line.split(' '), objects.length > 0 ? { input: yaml(...objects) } : {});
}

/** The environment of a command that reads a prefix in etcd, with the key. */
export function inEtcd(prefix: string): Record<string, string> {
  return { ANNALS_ENDPOINTS: etcd.endpoints.join(), ANNALS_PREFIX: prefix, ANNALS_KEYRING: keyring, TZ: 'UTC' };
}

export function annals(line: string, env: ChildOptions['env']) {
  return run(line.split(' '), { env });
}

/** A Deployment whose container has these variables. */
export function workload(name: string, image: string, variables: Record<string, string> = {}) {
  const env = Object.entries(variables).map(([variable, value]) => ({ name: variable, value }));
  const template = { metadata: { labels: { app: name } }, spec: { containers: [{ name: 'main', image, env }] } };
  const spec = { selector: { matchLabels: { app: name } }, template };
  return { apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name }, spec };
}

/** Reads CSV as RFC 4180 has it, into a record for each row after the headings. */
export function parseCsv(text: string): Record<string, string>[] {
  const rows: string[][] = [[]];
  for (const [, quoted, plain, end] of text.matchAll(/(?:"((?:[^"]|"")*)"|([^",\n]*))([,\n])/gy)) {
    rows.at(-1)!.push(quoted?.replaceAll('""', '"') ?? plain!);
    if (end === '\n') rows.push([]);
  }
  const [headings = [], ...body] = rows.slice(0, -1);
  if (body.some((row) => row.length !== headings.length)) throw new Error(`The rows differ in length:\n${text}`);
  return body.map((row) => Object.fromEntries(row.map((cell, index) => [headings[index]!, cell])));
}
