import { readdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { connect } from 'annals';
import { startEtcd } from 'annals/testing';
import { expect } from 'vitest';
import { failure } from '../store/archive/support.ts';
import { run } from './command.ts';
import { test } from './support.ts';

test("a bad query gets DuckDB's message with its position", async ({ registry, ask }) => {
  await expect(ask(registry, 'SELECT key\nFORM records')).rejects.toMatchObject({
    code: 'INVALID',
    message: expect.stringMatching(/^Parser Error: syntax error at or near "records"\s+LINE 2: FORM records\n {13}\^/),
  });
  await expect(ask(registry, 'SELECT kidn FROM records')).rejects.toMatchObject({
    code: 'INVALID',
    message: expect.stringMatching(/^Binder Error: .*"kidn"[^]*"kind"[^]*LINE 1: SELECT kidn FROM records\n {15}\^/),
  });
  await expect(ask(registry, "FROM records WHERE kind = 'Pod' AND value->'spec'->>'nodeName' = 'a'")).rejects.toThrow(
    "as in value->>'$.spec.nodeName'",
  );
  await expect(ask(registry, "SELECT 'é',\n  1 FROM pods")).rejects.toMatchObject({
    message:
      'There is no table pods. The tables are records, changes, containers, events, gaps.\n\nLINE 2:   1 FROM pods\n                 ^',
  });
});

test('past a limit a query is refused, and leaves nothing behind', async ({ registry, ask, cache }) => {
  const refusals = [
    ['FROM range(1000000000000)', {}, 'TOO_LARGE', 'more than 100000 rows'],
    ["SELECT repeat('x', 1000000) FROM range(100)", {}, 'TOO_LARGE', 'more than 64'],
    // DuckDB does not count the first against its own limit. It does count the second.
    ["SELECT length(repeat('x', 1500000000 + range)) FROM range(2)", {}, 'TOO_LARGE', 'of memory'],
    ['SELECT count(DISTINCT range) FROM range(1000000000)', { memoryBytes: 2 ** 28 }, 'TOO_LARGE', 'of memory'],
    ['SELECT max(hash(range)) FROM range(1000000000000)', { timeout: 1500 }, 'TIMEOUT', 'took more than'],
    [`SELECT '${'x'.repeat(100_000)}'`, {}, 'TOO_LARGE', '100000 characters'],
  ] as const;
  for (const [text, limits, code, message] of refusals) {
    await expect(ask(registry, text, { limits }), text.slice(0, 80)).rejects.toMatchObject(failure(code, message));
  }
  const stop = new AbortController();
  const aborted = ask(registry, 'SELECT max(hash(range)) FROM range(1000000000000)', { signal: stop.signal });
  await expect.poll(() => readdir(join(cache, 'running'))).toHaveLength(1);
  stop.abort(new Error('enough'));
  await expect(aborted).rejects.toThrow('enough');
  expect(await readdir(join(cache, 'running'))).toEqual([]);
});

test('a fleet on two etcds is one query, and a cluster that does not answer is an error that names it', async ({
  registry,
  etcd,
  prefix,
  ask,
  cache,
}) => {
  await using second = await startEtcd();
  await using west = await connect({
    endpoints: second.endpoints,
    timeout: 2000,
    keeper: false,
    connectTimeout: 20_000,
  });
  await registry.put('test/a', '=1+1');
  await west.put('test/a', 'line\nbreak \u001b[31m');
  await west.put('test/b', 2);
  const fleet = join(cache, 'fleet.yaml');
  await writeFile(
    fleet,
    `- { name: east, endpoints: "${etcd.endpoints[0]}", prefix: ${prefix} }\n- name: west\n  endpoints: [${second.endpoints[0]}]\n`,
  );
  const annals = (args: string[], input = '') =>
    run(['sql', '--fleet', fleet, ...args], { env: { ANNALS_CACHE_DIR: cache }, input });
  const count = 'SELECT cluster, count(*) AS n FROM records GROUP BY ALL ORDER BY ALL';

  expect(JSON.parse((await annals([count, '-o', 'json'])).stdout)).toEqual([
    { cluster: 'east', n: 1 },
    { cluster: 'west', n: 2 },
  ]);
  const texts =
    "\uFEFF-- Saved on Windows\r\nSELECT value->>'$' AS text FROM records WHERE name = 'a' ORDER BY cluster;\r\n";
  expect(await annals(['-o', 'csv'], texts)).toMatchObject({
    stdout: expect.stringMatching(/^text\r?\n"?'=1\+1"?\r?\n"line\nbreak \\u001b\[31m"\r?\n$/),
    stderr: '',
  });
  await writeFile(join(cache, 'texts.sql'), texts);
  expect((await annals(['-f', join(cache, 'texts.sql')])).stdout).toBe('text\n=1+1\nline\\nbreak \\u001b[31m\n');
  expect(await annals([count, '--at', '5'])).toMatchObject({ code: 2, stderr: expect.stringContaining('give a time') });
  expect(await annals(["FROM records WHERE cluster = 'north'"])).toMatchObject({
    code: 3,
    stderr: expect.stringContaining('east'),
  });
  expect((await annals(['--describe', 'gaps'])).stdout).toMatch(/^gaps: .*\n {2}cluster +VARCHAR/);

  await using again = await connect({
    endpoints: second.endpoints[0].replace('127.0.0.1', 'localhost'),
    connectTimeout: 20_000,
  });
  await expect(ask({ west, again }, count)).rejects.toMatchObject(
    failure('INVALID', 'west and again are one registry'),
  );
  await expect(ask(west, count, { until: new Date() })).rejects.toMatchObject(failure('INVALID', 'use at'));
  const inPosixZone = await run(['sql', '--fleet', fleet, 'SELECT now()'], { env: { TZ: 'JST-9' } });
  expect(inPosixZone).toMatchObject({ code: 2, stderr: expect.stringContaining('Set TZ') });

  await second.stop();
  expect(await annals([count])).toMatchObject({
    code: 5,
    stdout: '',
    stderr: expect.stringContaining('Cluster west: '),
  });
  await expect(ask({ east: registry, west }, count)).rejects.toThrow(/^Cluster west: /);
  expect((await ask({ east: registry, west }, "SELECT key FROM records WHERE cluster = 'east'")).rows).toEqual([
    { key: 'test/a' },
  ]);
});
