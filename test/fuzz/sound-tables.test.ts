// The reader refuses any layout but the writer's, so it must know every layout that the writer can choose.
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import * as z from 'zod';
import { openBucket } from '../../src/store/archive/buckets/open.ts';
import type { Column } from '../../src/store/archive/files/columns.ts';
import { TableWriter } from '../../src/store/archive/files/table-writer.ts';
import { MOST_ROWS_IN_A_GROUP, Table, textOf } from '../../src/store/archive/files/table.ts';
import { Timeline } from '../../src/store/archive/files/timeline.ts';
import { Random } from '../robustness/random.ts';
import { seed } from '../robustness/settings.ts';

type Row = [rising: bigint, integer: bigint | null, flag: boolean | null, text: string | null];

const TYPES = ['time', 'integer', 'flag', 'text'] as const;
const columns = TYPES.map((type, at): Column<Row> => ({ name: type, type, of: (row) => row[at], isRising: at === 0 }));

test('groups of any length, with any runs of nulls, are read back as they were written', async () => {
  const directory = await mkdtemp(join(tmpdir(), 'annals-tables-'));
  onTestFinished(() => rm(directory, { recursive: true }));
  const timeline = new Timeline(await openBucket(directory, 60_000), 'one');
  const random = new Random(seed);
  const rowsOf = (length: number): Row[] => {
    const [runLength, textLength] = [random.pick([1, 3, 9, 40, 10_000]), random.pick([0, 1, 30])];
    let isNull = random.pick([true, false]);
    return Array.from({ length }, (_, at) => {
      if (random.between(0, runLength) === 0) isNull = !isNull;
      const time = random.pick<bigint>([0n, BigInt(at), 8_640_000_000_000_000n]);
      return isNull ? [time, null, null, null] : [time, 0n - time, at % 3 === 0, 'é'.repeat(textLength)];
    });
  };
  const lengths = Array.from({ length: 300 }, (_, at) => at + 1);
  const groups = [...lengths, 4096, MOST_ROWS_IN_A_GROUP - 1, MOST_ROWS_IN_A_GROUP].map(rowsOf);
  groups.push([[0n, 0n, true, 'a'.repeat(9 * 2 ** 20)]]);
  const writer = await TableWriter.create<Row, object>(columns);
  for (const rows of groups) writer.addGroup(rows, {});

  const table = await Table.open(timeline, await writer.upload(timeline, 'a.parquet'), { columns, facts: z.object() });
  expect(table.groups).toHaveLength(groups.length);
  for (const group of table.groups) {
    const { time, integer, flag, text } = await (await table.fetch(group))(TYPES);
    const rows = Array.from(time, (cell, at) => [cell, integer[at], flag[at], textOf(text[at]) ?? null]);
    expect(rows).toEqual(groups[group.index]);
  }
});
