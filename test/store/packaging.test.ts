import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { startEtcd } from 'annals/testing';
import { expect, vi } from 'vitest';
import { parse } from 'yaml';
import { test } from '../support/registry.ts';
import { connectTo } from './care.ts';
import { codeOf } from './faults.ts';

// In this file etcd3 loads a copy of gRPC of its own, as it does in a project that has another version than ours.
vi.mock('etcd3/lib/connection-pool.js', async () => {
  const require = (await import('node:module')).createRequire(import.meta.url);
  await import('@grpc/grpc-js');
  for (const path of Object.keys(require.cache)) if (/grpc-js|etcd3/.test(path)) delete require.cache[path];
  return require('etcd3/lib/connection-pool.js');
});

const read = (name: string) => readFile(new URL(`../../${name}`, import.meta.url), 'utf8');

test('gRPC is pinned to the version that is tested, because one of its private methods is replaced', async () => {
  const { version } = createRequire(import.meta.url)('@grpc/grpc-js/package.json');
  expect(JSON.parse(await read('package.json')).dependencies['@grpc/grpc-js']).toBe(version);
});

test('a registry works when etcd3 has another copy of gRPC', async ({ registry }) => {
  const [ours, theirs] = [await import('@grpc/grpc-js'), createRequire(import.meta.url)('@grpc/grpc-js')];
  expect(theirs.ChannelCredentials).not.toBe(ours.ChannelCredentials);
  await registry.put('test/a', 1);
  expect(await registry.get('test/a')).toMatchObject({ value: 1 });
});

test("the compose file's health check passes on a full etcd, so that compact can start", async () => {
  const [, program, ...args] = parse(await read('docker-compose.yml'))['x-etcd'].healthcheck.test;
  expect(program).toBe('etcdctl');
  await using etcd = await startEtcd({ quotaBytes: 1 });
  await using registry = await connectTo(etcd);
  expect(await codeOf(registry.put('test/a', 1))).toBe('NO_SPACE');
  expect(await etcd.etcdctl('alarm', 'list')).toContain('NOSPACE');
  expect(await codeOf(etcd.etcdctl(...args))).toBe('ok');
});
