import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type ConnectOptions, connect } from 'annals';
import { startEtcd } from 'annals/testing';
import { test as base, vi } from 'vitest';
import type { ChildOptions } from '../support/child.ts';
import { run, start } from '../support/cli.ts';

// A test here starts a dozen processes, beside others that do the same.
vi.setConfig({ testTimeout: 300_000 });

/** A command line as one string, if no argument has a space in it. */
type Args = string | readonly string[];

const split = (args: Args) => (typeof args === 'string' ? args.split(' ') : args);
let prefixes = 0;

/** A fresh prefix, with the command line and the library both pointed at it. */
export async function openPlace(endpoints: readonly string[], options: ConnectOptions = {}) {
  const prefix = `/cli-${++prefixes}`;
  const env = { ANNALS_ENDPOINTS: endpoints.join(','), ANNALS_PREFIX: prefix, ANNALS_ACTOR: 'admin', TZ: 'UTC' };
  const within = (given: ChildOptions = {}) => ({ ...given, env: { ...env, ...given.env } });
  const registry = await connect({ endpoints, prefix, actor: 'service', keeper: false, ...options });
  const directory = await mkdtemp(join(tmpdir(), 'annals-cli-'));
  return {
    env,
    prefix,
    registry,
    file: (name: string) => join(directory, name),
    annals: (args: Args, given?: ChildOptions) => run(split(args), within(given)),
    start: (args: Args, given?: ChildOptions) => start(split(args), within(given)),
    async [Symbol.asyncDispose]() {
      await registry.close();
      await rm(directory, { recursive: true, force: true });
    },
  };
}

/** Tests share one etcd for each file, and each has a `place` of its own. */
export const test = base.extend<{
  etcd: Awaited<ReturnType<typeof startEtcd>>;
  place: Awaited<ReturnType<typeof openPlace>>;
}>({
  etcd: [
    // oxlint-disable-next-line no-empty-pattern -- vitest reads a fixture's needs from this pattern
    async ({}, use) => {
      await using etcd = await startEtcd();
      await use(etcd);
    },
    { scope: 'file' },
  ],
  place: async ({ etcd }, use) => {
    await using place = await openPlace(etcd.endpoints);
    await use(place);
  },
});

export function linesOf(text: string) {
  return text.split('\n').filter(Boolean);
}

export function jsonLines(text: string) {
  return linesOf(text).map((line) => JSON.parse(line));
}

/** A table's cells. */
export function cellsOf(text: string) {
  return linesOf(text).map((line) => line.split(/ {3,}/));
}

export function object(kind: string, name: string, rest: object = {}) {
  return { apiVersion: 'v1', kind, metadata: { name, namespace: 'shop' }, ...rest };
}

/** The options with which the mirror writes. */
export function mirrored(manager?: string) {
  return { origin: { cause: 'mirror', owner: 'mirror', manager } } as const;
}
