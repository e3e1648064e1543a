// What a query may do, and what is read for it. These run the engine in the test's own process, which is much quicker.
import { existsSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { describe, expect, vi } from 'vitest';
import { parseQuantity } from '../../src/query/quantity.ts';
import * as guard from '../../src/sql/engine/check.ts';
import { Database } from '../../src/sql/engine/database.ts';
import { Engine } from '../../src/sql/engine/engine.ts';
import { test } from './support.ts';

const limits = { memoryBytes: 2 ** 29, rows: 5000, resultBytes: 2 ** 20 };
const open = (query: string, engine = new Engine(), timeZone = 'UTC') =>
  engine.open({ query, timeZone, directory: '/nowhere', limits });

async function answer(query: string, timeZone?: string) {
  const engine = new Engine();
  return (await engine.run({ needs: await open(query, engine, timeZone), parts: [] })).rows;
}

describe('a query that does more than select from the tables is refused', () => {
  test.for([
    ["COPY (SELECT 1) TO 'out.csv'", 'one SELECT'],
    ['INSTALL httpfs', 'one SELECT'],
    ['LOAD json', 'one SELECT'],
    ["ATTACH 'other.db'", 'one SELECT'],
    ['SET lock_configuration = false', 'one SELECT'],
    ['PRAGMA database_list', 'one SELECT'],
    ['EXPLAIN FROM records', 'one SELECT'],
    ['SELECT 1; SELECT 2', 'one SELECT'],
    ['WITH gone AS (DELETE FROM records RETURNING *) FROM gone', 'one SELECT'],
    ["FROM read_text('in.txt')", 'may not read from read_text'],
    ["SELECT (SELECT count(*) FROM glob('*'))", 'may not read from glob'],
    ["FROM query('FROM duckdb_views()')", 'may not read from query'],
    ["FROM 'in.csv'", 'no table in.csv'],
    ['FROM added_records', 'no table added_records'],
    ['FROM main.records', 'no table main.records'],
    ['FROM information_schema.views', 'no table'],
    ['WITH duckdb_views AS (FROM duckdb_views) FROM duckdb_views', 'no table duckdb_views'],
    ['FROM (WITH duckdb_views AS (SELECT 1) SELECT 1), duckdb_views', 'no table duckdb_views'],
    ['WITH RECURSIVE duckdb_views AS (FROM duckdb_views UNION ALL FROM duckdb_views) SELECT 1', 'no table'],
    ['SHOW TABLES', 'The tables are records, changes'],
    ["SELECT Current_Setting('allowed_directories')", 'may not call'],
    ["SELECT 'allowed_directories'.current_setting()", 'may not call'],
    ["SELECT json_serialize_plan('FROM records')", 'may not call'],
    ['SELECT $1', 'parameters'],
    ['-- nothing', 'empty'],
  ])('%s', async ([query, message]) => {
    await expect(open(query)).rejects.toMatchObject({ code: 'INVALID', message: expect.stringContaining(message) });
  });
});

test("each of DuckDB's functions that has an effect, or hides a query, is refused or known to be harmless", async () => {
  const database = await Database.open(limits.memoryBytes);
  const names = (await database.cell(`SELECT string_agg(DISTINCT function_name) FROM duckdb_functions()
    WHERE function_type IN ('scalar', 'macro') AND (has_side_effects OR macro_definition ILIKE '%select%')`)) as string;
  const isAllowed = (name: string) => {
    try {
      guard.check('', { function_name: name });
      return true;
    } catch {
      return false;
    }
  };
  const harmless = ['error', 'gen_random_uuid', 'random', 'uuid', 'uuidv4', 'uuidv7'];
  expect(names.split(',').filter(isAllowed).sort()).toEqual(harmless);
});

test('without that check, DuckDB itself still reads no file, writes none and loads no extension', async ({ cache }) => {
  using _ = vi.spyOn(guard, 'check').mockReturnValue([]);
  await writeFile(join(cache, 'in.csv'), 'a\n1\n');
  for (const query of [
    `FROM read_text('${cache}/in.csv')`,
    `FROM '${cache}/in.csv'`,
    "FROM 'http://127.0.0.1:1/in.csv'",
  ]) {
    await expect(answer(query), query).rejects.toThrow(/Permission Error|requires the extension|does not exist/);
  }
  await expect(answer(`WITH copied AS (COPY (SELECT 1) TO '${cache}/out.csv') SELECT * FROM copied`)).rejects.toThrow(
    /Error|SELECT/,
  );
  expect(existsSync(join(cache, 'out.csv'))).toBe(false);
});

describe('what is read', () => {
  const noon = Date.parse('2026-03-01T12:00Z');
  const light = { value: false, previous: false, users: false };
  const all = { value: true, previous: true, users: true };
  test.for<[string, object]>([
    ['SELECT kind, count(*) FROM changes GROUP BY ALL ORDER BY ALL', { changes: light }],
    ['SELECT * FROM (SELECT count(*) FROM changes)', { changes: light }],
    ['FROM changes', { changes: all }],
    ['SELECT to_json(c) FROM changes c', { changes: all }],
    ['SELECT #10 FROM changes', { changes: all }],
    ["SELECT COLUMNS('v.*') FROM changes", { changes: all }],
    ['SELECT 1 FROM changes NATURAL JOIN gaps', { changes: all, gaps: light }],
    ['SUMMARIZE records', { records: { ...light, value: true } }],
    ['DESCRIBE changes', {}],
    ['SELECT Value.spec, previous.json_keys() FROM changes', { changes: { ...all, users: false } }],
    ['SELECT (SELECT c.username) FROM changes c', { changes: { ...light, users: true } }],
    [
      'SELECT r.value FROM records r JOIN changes c USING (key)',
      { records: { ...light, value: true }, changes: light },
    ],
    [
      "SELECT 1 FROM changes WHERE kind IN ('Pod', 'Job') AND 'a' = namespace AND time > '2026-03-01 12:00'",
      { changes: { ...light, kinds: ['Job', 'Pod'], namespaces: ['a'], from: noon } },
    ],
    [
      "SELECT 1 FROM changes WHERE time BETWEEN DATE '2026-03-01' + INTERVAL 12 HOUR AND '2026-03-01 13:00+01'",
      { changes: { ...light, from: noon, to: noon } },
    ],
    [
      "SELECT 1 FROM records WHERE kind = 'Pod' OR kind = 'Job' AND namespace = 'a'",
      { records: { ...light, kinds: ['Job', 'Pod'] } },
    ],
    ["SELECT 1 FROM records WHERE kind = 'Pod' OR name = 'a'", { records: light }],
    ["SELECT 1 FROM records WHERE NOT kind = 'Pod' AND namespace = 'A' COLLATE NOCASE", { records: light }],
    ["SELECT 1 FROM records a, records b WHERE a.kind = 'Pod'", { records: light }],
    ["SELECT 1 FROM records r(kind, x, y) WHERE kind = 'default'", { records: { ...light, value: true } }],
    [
      "SELECT 1 FROM events ANTI JOIN records USING (name) WHERE kind = 'Pod'",
      { events: { ...light, kinds: ['Pod'] }, records: light },
    ],
    [
      "SELECT 1 FROM events e ASOF JOIN changes c ON e.time >= c.time WHERE c.kind = 'Pod'",
      { events: light, changes: light },
    ],
    [
      "SELECT 1 FROM events JOIN containers USING (kind) JOIN records r ON true WHERE kind = 'Pod'",
      { events: light, containers: light, records: light },
    ],
    ["WITH records AS (SELECT 'eu' AS cluster) FROM records WHERE cluster = 'eu'", {}],
    [
      "SELECT 1 FROM (SELECT 'pod' COLLATE NOCASE AS kind) JOIN records USING (kind) WHERE kind = 'pod'",
      { records: light },
    ],
    ["SELECT 1 FROM (SELECT kind FROM records LIMIT 1) WHERE kind = 'Pod'", { records: light }],
    [
      "SELECT 1 FROM events WHERE kind = 'Pod' AND time BETWEEN '2026-03-01 12:00' AND now()",
      { events: { ...light, kinds: ['Pod'], from: noon } },
    ],
    ['SELECT 1 FROM changes WHERE time > (SELECT max(since) FROM gaps)', { changes: light, gaps: light }],
  ])('%s', async ([query, needs]) => {
    expect(await open(query)).toEqual(needs);
  });

  test('a relative time is worked out, in the zone that was asked for', async () => {
    const before = Date.now();
    const { changes } = await open('SELECT 1 FROM changes WHERE time > now() - INTERVAL 2 HOUR');
    expect(changes!.from! + 7_200_000).toSatisfy((time) => time >= before - 1 && time <= Date.now());
    const paris = await open("SELECT 1 FROM changes WHERE time < '2026-03-01 13:00'", new Engine(), 'Europe/Paris');
    expect(paris.changes!.to).toBe(noon);
  });
});

test('quantity reads what the API server reads', async () => {
  const texts = [
    '1',
    '.5',
    '100m',
    '250u',
    '3n',
    '1k',
    '1Ki',
    '1.5Gi',
    '2M',
    '2Mi',
    '3G',
    '1T',
    '1Pi',
    '1E',
    '1Ei',
    '129e6',
    '1E3',
    '+2',
    '-1m',
  ];
  const [[numbers]] = await answer(
    `SELECT list_transform(${JSON.stringify([...texts, 'x', '1K', '']).replaceAll('"', "'")}, lambda t: quantity(t))`,
  );
  expect(numbers).toEqual([...texts.map((text) => Number(`${parseQuantity(text)!.nanos}e-9`)), null, null, null]);
});

test('results are plain JSON, with counts as numbers and no integer rounded', async () => {
  const [row] = await answer(
    `SELECT count(*), sum(2), 9007199254740993, 0.1 + 0.2, '{"a": [1]}'::JSON, TIMESTAMPTZ '2026-03-01 13:00',
       DATE '2026-03-01', TIMESTAMP '2026-03-01 13:00', INTERVAL 90 MINUTE, [1::BIGINT], {a: 2::BIGINT}, MAP {'k': 3::BIGINT},
       'nan'::DOUBLE, 'infinity'::TIMESTAMPTZ, NULL`,
    'Europe/Paris',
  );
  expect(row).toEqual([
    1,
    2,
    9007199254740993n,
    0.3,
    { a: [1] },
    '2026-03-01T12:00:00.000Z',
    '2026-03-01',
    '2026-03-01T13:00:00',
    '01:30:00',
    [1],
    { a: 2 },
    { k: 3 },
    'NaN',
    'infinity',
    null,
  ]);
});

test('no decimal is rounded', async () => {
  expect(await answer('SELECT 9007199254740993::DECIMAL(38,0), 9007199254740993.5, 1.50::DECIMAL(38,20)')).toEqual([
    [9007199254740993n, '9007199254740993.5', 1.5],
  ]);
});

test('an error that comes after the first rows is an error, not a shorter result', async () => {
  const engine = new Engine();
  const query = "SELECT if(range < 900000, range, error('late')) FROM range(1000000)";
  const needs = await engine.open({
    query,
    timeZone: 'UTC',
    directory: '/nowhere',
    limits: { ...limits, rows: 1e6, resultBytes: 2 ** 26 },
  });
  await expect(engine.run({ needs, parts: [] })).rejects.toThrow('late');
});
