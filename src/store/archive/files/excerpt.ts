import type { ColumnChunk, RowGroup } from 'hyparquet';
import { ByteWriter } from 'hyparquet-writer';
import { writeMetadata } from 'hyparquet-writer/src/metadata.js';
import { mapAhead } from '../../../async/index.ts';
import type { RowLabels } from '../../journal/read/archived.ts';
import type { Group, Table } from './table.ts';

const MAGIC = Buffer.from('PAR1');

/** The groups of a table that may hold a row with one of these kinds, in one of these namespaces. */
export function groupsWith<Facts>(table: Table<Facts>, { kinds, namespaces }: RowLabels): Group<Facts>[] {
  return table.groups.filter((group) => {
    const described = table.describe(group);
    return mayHold(described, 'kind', kinds) && mayHold(described, 'namespace', namespaces);
  });
}

function mayHold({ columns, num_rows }: RowGroup, name: string, wanted: readonly string[] | undefined): boolean {
  const { statistics = {} } = columns.find((column) => column.meta_data!.path_in_schema.join() === name)!.meta_data!;
  const { min_value: lowest, max_value: highest, null_count } = statistics;
  if (!wanted) return true;
  if (typeof lowest !== 'string' || typeof highest !== 'string') return null_count !== num_rows;
  // Parquet orders text by its bytes.
  const isInOrder = (a: string, b: string): boolean => Buffer.compare(Buffer.from(a), Buffer.from(b)) <= 0;
  return wanted.some((text) => isInOrder(lowest, text) && isInOrder(text, highest));
}

/** The bytes of a Parquet file that has only these groups of a table. Each group is checked as it is fetched. */
export async function* excerptOf<Facts>(
  table: Table<Facts>,
  groups: readonly Group<Facts>[],
  signal?: AbortSignal,
): AsyncGenerator<Uint8Array> {
  yield MAGIC;
  yield* mapAhead(groups, (group) => table.bytesOf(group, signal));
  yield table.checked(() => footerOf(table, groups));
  yield MAGIC;
}

function footerOf<Facts>(table: Table<Facts>, groups: readonly Group<Facts>[]): Uint8Array {
  let start = MAGIC.length;
  const described = groups.map((group): RowGroup => {
    const { columns, num_rows, total_byte_size } = table.describe(group);
    const shift = BigInt(start - group.start);
    start += group.end - group.start;
    return { num_rows, total_byte_size, columns: columns.map((column) => shifted(column, shift)) };
  });
  const footer = new ByteWriter();
  const rows = described.reduce((sum, { num_rows }) => sum + num_rows, 0n);
  writeMetadata(footer, { ...table.metadata, row_groups: described, num_rows: rows, key_value_metadata: undefined });
  return footer.getBytes();
}

/** The writer puts each column of a group in one page, with no dictionary, so that page's place is all that moves. */
function shifted({ meta_data }: ColumnChunk, shift: bigint): ColumnChunk {
  const start = meta_data!.data_page_offset + shift;
  return { file_offset: start, meta_data: { ...meta_data!, data_page_offset: start, statistics: undefined } };
}
