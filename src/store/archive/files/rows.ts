import * as z from 'zod';
import type { Interval } from '../../../events/index.ts';
import { isFields } from '../../../text/index.ts';
import type { Stamp, StoredRecord } from '../../core/codec/envelope.ts';
import { frame, unframe } from '../../journal/format/frame.ts';
import type { Cell, Column } from './columns.ts';
import { check } from './counts.ts';
import type { FilterRef } from './key-filter.ts';
import {
  type Columns,
  type FetchedGroup,
  type Group,
  jsonOf,
  type TableRef,
  type TableShape,
  textOf,
} from './table.ts';

// Change files and snapshots have the same columns. A row is a change, or in a snapshot a record. Rows are sorted by key
// and then by revision.

/** A table of rows. Its key filter lies in the same file. */
export interface RowTable extends TableRef {
  filter: FilterRef;
  rows: number;
  lastKey: string;
  /** The sum of the rows' sizes before compression. */
  rawBytes: number;
}

/** What is noted of each group of rows. */
export interface RowFacts {
  firstKey: string;
  lastKey: string;
  lowestRev: number;
  highestRev: number;
}

/**
 * One version of a record. Most envelopes are stored as their two parts, `meta` and `value`. Any other is `stored`
 * whole, with its large value, and `value` is then only what other programs may see of it.
 */
export interface Version {
  rev: number;
  createRev: number;
  leased: boolean;
  meta?: Uint8Array | undefined;
  value?: Uint8Array | undefined;
  stored?: Uint8Array | undefined;
}

/** The columns that are there for other programs. Annals works them out when a row is first written. */
const PLAIN = {
  cluster: 'text',
  kind: 'text',
  namespace: 'text',
  name: 'text',
  uid: 'text',
  time: 'time',
  type: 'text',
  actor: 'text',
  manager: 'text',
  release: 'text',
  reason: 'text',
  cause: 'text',
  status_only: 'flag',
  alias_of: 'text',
  moved_from: 'text',
  moved_to: 'text',
} as const;

export type PlainColumn = keyof typeof PLAIN;
export const PLAIN_COLUMNS = Object.keys(PLAIN) as PlainColumn[];

/** What few changes have: a delete's stamp, and the interval of a change that was deduced. */
export interface Extra {
  stamp?: Stamp | undefined;
  inferred?: Interval | undefined;
}

export interface Row {
  key: string;
  rev: number;
  record: Version | undefined;
  previous: Version | undefined;
  /** An {@link Extra} as JSON. */
  extra: Cell | undefined;
  plain: Partial<Record<PlainColumn, Cell | undefined>>;
}

export function byKeyAndRev(a: Pick<Row, 'key' | 'rev'>, b: Pick<Row, 'key' | 'rev'>): number {
  return a.key < b.key ? -1 : a.key > b.key ? 1 : a.rev - b.rev;
}

/** Names one version of one record. */
export function versionId(key: string, { rev }: Pick<Version, 'rev'>): string {
  return `${rev} ${key}`;
}

function bytesIn(version: Version | undefined): number {
  return version ? (version.meta?.length ?? 0) + (version.value?.length ?? 0) + (version.stored?.length ?? 0) : 0;
}

/** The size of the larger of a row's two versions. */
export function sizeOf({ record, previous }: Row): number {
  return Math.max(bytesIn(record), bytesIn(previous));
}

function isSame(a: Version, b: Version): boolean {
  const hasSame = (part: 'meta' | 'value' | 'stored'): boolean =>
    a[part] === b[part] || (a[part] !== undefined && b[part] !== undefined && Buffer.compare(a[part], b[part]) === 0);
  const isAlike = a.rev === b.rev && a.createRev === b.createRev && a.leased === b.leased;
  return a === b || (isAlike && hasSame('meta') && hasSame('stored') && hasSame('value'));
}

/** Makes a row share its previous version with the row before it, if they are equal. It is then stored only once. */
export function sharePrevious(row: Row, before: Row | undefined): void {
  if (before?.key === row.key && before.record && row.previous && isSame(before.record, row.previous)) {
    row.previous = before.record;
  }
}

function follows({ previous }: Row, before: Row | undefined): boolean {
  return previous !== undefined && previous === before?.record;
}

function ownPrevious(row: Row, before: Row | undefined): Version | undefined {
  return follows(row, before) ? undefined : row.previous;
}

export const ROW_COLUMNS: readonly Column<Row>[] = [
  { name: 'key', type: 'text', of: ({ key }) => key, isRequired: true, hasBounds: true },
  { name: 'rev', type: 'integer', of: ({ rev }) => rev, isRequired: true, hasBounds: true },
  ...PLAIN_COLUMNS.map((name): Column<Row> => {
    const hasBounds = name === 'kind' || name === 'namespace' || name === 'time';
    return { name, type: PLAIN[name], of: ({ plain }) => plain[name], hasBounds };
  }),
  { name: 'value', type: 'text', of: ({ record }) => record?.value },
  { name: 'previous', type: 'text', of: (row, before) => ownPrevious(row, before)?.value },
  { name: 'follows', type: 'flag', of: follows },
  { name: 'size', type: 'integer', of: sizeOf, isRequired: true },
  { name: 'extra', type: 'text', of: ({ extra }) => extra },
  { name: 'create_rev', type: 'integer', of: ({ record }) => record?.createRev },
  { name: 'leased', type: 'flag', of: ({ record }) => record?.leased },
  { name: 'meta', type: 'text', of: ({ record }) => record?.meta },
  { name: 'stored', type: 'bytes', of: ({ record }) => record?.stored },
  { name: 'previous_rev', type: 'integer', of: (row, before) => ownPrevious(row, before)?.rev },
  { name: 'previous_create_rev', type: 'integer', of: (row, before) => ownPrevious(row, before)?.createRev },
  { name: 'previous_leased', type: 'flag', of: (row, before) => ownPrevious(row, before)?.leased },
  { name: 'previous_meta', type: 'text', of: (row, before) => ownPrevious(row, before)?.meta },
  { name: 'previous_stored', type: 'bytes', of: (row, before) => ownPrevious(row, before)?.stored },
];

export const ROW_TABLE: TableShape<RowFacts> = {
  columns: ROW_COLUMNS,
  facts: z.object({ firstKey: z.string(), lastKey: z.string(), lowestRev: z.number(), highestRev: z.number() }),
};

/** The keys and revisions of a group's rows. */
export interface RowKeys {
  keys: string[];
  revs: number[];
}

export async function keysOf(group: FetchedGroup): Promise<RowKeys> {
  const { key, rev } = await group(['key', 'rev']);
  return { keys: Array.from(key, (cell) => textOf(cell)!), revs: Array.from(rev, Number) };
}

const RECORD = ['create_rev', 'leased', 'meta', 'value', 'stored'] as const;
const PREVIOUS = ['previous_create_rev', 'previous_leased', 'previous_meta', 'previous', 'previous_stored'] as const;

function versionIn<Name extends string>(
  columns: Columns<Name>,
  [createRev, leased, meta, value, stored]: readonly [Name, Name, Name, Name, Name],
  index: number,
  rev: number,
): Version | undefined {
  if (typeof columns[createRev][index] !== 'bigint') return undefined;
  const bytes = (name: Name): Uint8Array | undefined => (columns[name][index] as Uint8Array | null) ?? undefined;
  const version = {
    rev,
    createRev: Number(columns[createRev][index]),
    leased: columns[leased][index] === true,
    meta: bytes(meta),
    value: bytes(value),
    stored: bytes(stored),
  };
  check(version.stored ? isStoredCell(version.stored) : version.meta !== undefined && version.value !== undefined);
  return version;
}

/** Gives the version that each row of a group leaves. Its bytes are slices of the group's. */
export async function recordsOf(
  group: FetchedGroup,
  { revs }: RowKeys,
): Promise<(index: number) => Version | undefined> {
  const columns = await group(RECORD);
  return (index) => group.checked(() => versionIn(columns, RECORD, index, revs[index]!));
}

/** Gives each row of a group, with only these plain columns. Its bytes are slices of the group's. */
export async function rowsOf(
  group: FetchedGroup,
  keyed: RowKeys,
  plainColumns: readonly PlainColumn[] = [],
): Promise<(index: number) => Row> {
  const recordAt = await recordsOf(group, keyed);
  const columns = await group([...PREVIOUS, 'previous_rev', 'follows', 'extra', ...plainColumns]);
  return (index) => {
    const previous = columns.follows[index]
      ? recordAt(index - 1)
      : group.checked(() => versionIn(columns, PREVIOUS, index, Number(columns.previous_rev[index])));
    const plain: Row['plain'] = {};
    for (const name of plainColumns) plain[name] = columns[name][index];
    const [key, rev] = [keyed.keys[index]!, keyed.revs[index]!];
    return { key, rev, record: recordAt(index), previous, extra: columns.extra[index], plain };
  };
}

/** What the cell `extra` of a group's row says. */
export function extraOf(group: FetchedGroup, cell: Row['extra']): Extra {
  return group.checked(() => {
    const extra = jsonOf(cell) ?? {};
    check(isFields(extra) && [extra.stamp, extra.inferred].every((part) => part === undefined || isFields(part)));
    return extra;
  });
}

/** The groups that may hold a key at or under one of these paths. */
export function groupsUnder(
  groups: readonly Group<RowFacts>[],
  under: readonly string[] | undefined,
): Group<RowFacts>[] {
  const reaches = ({ firstKey, lastKey }: RowFacts, path: string): boolean =>
    path === '' || (firstKey <= path && path <= lastKey) || (lastKey >= `${path}/` && firstKey < `${path}0`);
  return groups.filter((group) => under?.some((path) => reaches(group, path)) ?? true);
}

export const BEFORE_META = Buffer.from('{"annals":');
const [BEFORE_VALUE, AFTER_VALUE] = [Buffer.from(',"value":'), Buffer.from('}')];

/** The `stored` cell of an envelope that is kept whole. */
export function storedCellOf({ bytes, body }: Pick<StoredRecord, 'bytes' | 'body'>): Buffer {
  return frame(bytes, body ?? Buffer.alloc(0));
}

/** Whether a cell holds all of the envelope whose length it begins with. */
function isStoredCell(cell: Uint8Array): boolean {
  return cell.length >= 4 && 4 + new DataView(cell.buffer, cell.byteOffset).getUint32(0) <= cell.length;
}

/**
 * A version as the rest of the store knows it, byte for byte as it was archived. It shares no memory with its group.
 * `allocate` gives the memory for most envelopes.
 */
export function storedRecordOf(
  path: string,
  { rev, createRev, leased, meta, value, stored }: Version,
  allocate = (size: number): Buffer => Buffer.allocUnsafe(size),
): StoredRecord {
  if (stored) {
    const [bytes, body] = unframe(Buffer.from(stored));
    return { path, bytes, rev, createRev, leased, body: body.length > 0 ? body : undefined };
  }
  const parts = [BEFORE_META, meta!, BEFORE_VALUE, value!, AFTER_VALUE];
  const bytes = allocate(parts.reduce((size, part) => size + part.length, 0));
  let offset = 0;
  for (const part of parts) {
    bytes.set(part, offset);
    offset += part.length;
  }
  return { path, bytes, rev, createRev, leased };
}
