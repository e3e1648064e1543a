import * as z from 'zod';
import type { ArchiveCommit } from '../../journal/format/archive-link.ts';
import type { ChangeFile, Manifest } from './manifest.ts';
import type { RequestFile } from './requests.ts';
import type { RowTable } from './rows.ts';

// These are the shapes of the archive's JSON files. A commit has no checksum, and the checksum of any other file only
// shows that it is as its writer left it.

/** As `z.array`, but it stops at the first bad item. Describing each of many thousands would fill the memory. */
export function listOf<T>(item: z.ZodType<T>): z.ZodType<T[]> {
  return z.custom<T[]>((list) => Array.isArray(list) && list.every((one) => item.safeParse(one).success));
}

const [text, number, offset] = [z.string(), z.number(), z.int().min(0)];
const file = z.object({ name: text, bytes: offset, crc: number });
const table = file.extend({ footer: offset });
const filter = z.object({ name: text, start: offset, blocks: z.int().min(1) });
const rowTable = table.extend({ filter, rows: number, lastKey: text, rawBytes: number });
const horizon = z.object({ rev: number, batch: text, clock: number });
const range = z.object({ after: number, through: number });
const times = z.object({ earliest: number, latest: number, ahead: number }).optional();
const coverage = range.extend({ firstClock: number, lastClock: number, hasGaps: z.boolean(), times });
const totals = { files: number, changes: number, bytes: number };

export const rowTablesSchema: z.ZodType<RowTable[]> = listOf(rowTable);

export const changeFilesSchema: z.ZodType<ChangeFile[]> = listOf(
  coverage.extend({ batch: text, changes: rowTable, revisions: table, isFull: z.boolean().optional() }),
);

export const requestFilesSchema: z.ZodType<RequestFile[]> = listOf(
  table.extend({ rows: number, from: number, to: number, stored: number }),
);

/** The etcd keys that a checkpoint has copied, with their values. */
export const copiedKeysSchema = listOf(z.tuple([text, text]));

export const manifestSchema: z.ZodType<Manifest> = z.object({
  horizon,
  through: horizon,
  pages: listOf(coverage.extend({ list: file, filter: filter.extend(file.shape), ...totals })),
  files: changeFilesSchema,
  snapshots: listOf(z.object({ rev: number, list: file, rows: number, rawBytes: number, bytes: number })),
  lost: listOf(range),
  checkpoint: z.object({ rev: number, owned: z.boolean(), keys: file, digest: number }).optional(),
  requests: z.object({ list: file, bytes: number }).optional(),
});

export const commitSchema: z.ZodType<ArchiveCommit> = z.object({
  timeline: text,
  generation: number,
  id: text,
  time: text,
  epoch: number,
  manifest: file,
  horizon,
  through: horizon,
  firstClock: number,
  times,
  ...totals,
});

/** The value in a JSON file, with any fields that the schema does not know. Undefined if it does not fit the schema. */
export function valueIn<T>(bytes: Buffer, schema: z.ZodType<T>): T | undefined {
  try {
    const value: unknown = JSON.parse(bytes.toString());
    schema.parse(value);
    return value as T;
  } catch {
    return undefined;
  }
}
