import type { SchemaElement } from 'hyparquet';

/** A value as it is read and written. Text is read as bytes, since most of it is only ever copied. */
export type Cell = Uint8Array | string | number | bigint | boolean | null;

const TYPES = {
  text: { type: 'BYTE_ARRAY', converted_type: 'UTF8' },
  bytes: { type: 'BYTE_ARRAY' },
  integer: { type: 'INT64' },
  flag: { type: 'BOOLEAN' },
  time: {
    type: 'INT64',
    converted_type: 'TIMESTAMP_MILLIS',
    logical_type: { type: 'TIMESTAMP', isAdjustedToUTC: true, unit: 'MILLIS' },
  },
} as const satisfies Record<string, Partial<SchemaElement>>;

/** One column of a table. */
export interface Column<Row = never> {
  name: string;
  type: keyof typeof TYPES;
  /** The cell of a row. `before` is the row before it in the same group. */
  of(row: Row, before: Row | undefined): Cell | undefined;
  /** No cell is null. A file in which one is counts as damaged. */
  isRequired?: boolean;
  /** Note each group's lowest and highest value, by which other programs skip groups. */
  hasBounds?: boolean;
  /** The values rise steadily, so their differences are stored. */
  isRising?: boolean;
}

export function elementOf({ name, type }: Pick<Column, 'name' | 'type'>): SchemaElement {
  return { name, repetition_type: 'OPTIONAL', ...TYPES[type] };
}

/** The Parquet schema of a table. */
export function schemaOf(columns: readonly Pick<Column, 'name' | 'type'>[]): SchemaElement[] {
  return [{ name: 'root', num_children: columns.length }, ...columns.map(elementOf)];
}
