import {
  DuckDBDecimalValue,
  type DuckDBMapValue,
  type DuckDBResult,
  DuckDBTimestampTZValue,
  DuckDBTypeId,
  type DuckDBValueConverter,
  JsonDuckDBValueConverter,
} from '@duckdb/node-api';
import { AnnalsError } from '../../errors/index.ts';
import { formatBytes, parseJson } from '../../text/index.ts';
import type { EngineSettings, RawResult } from '../protocol.ts';

const { TIMESTAMP, TIMESTAMP_S, TIMESTAMP_MS, TIMESTAMP_NS } = DuckDBTypeId;
const ZONELESS = new Set([TIMESTAMP, TIMESTAMP_S, TIMESTAMP_MS, TIMESTAMP_NS]);
/** What any cell is taken to cost, beside its text. */
const CELL_BYTES = 16;
const ADVICE = 'Count or group in the query, or add a LIMIT.';

/** Turns a value into what JSON can say. DuckDB's own way to do that gives counts as text. */
const convert: DuckDBValueConverter<unknown> = (value, type, inner) => {
  if (value === null) return null;
  if (typeof value === 'bigint') return Number.isSafeInteger(Number(value)) ? Number(value) : value;
  if (type.alias === 'JSON') return parseJson(value as string);
  if (value instanceof DuckDBDecimalValue) {
    if (value.scale === 0) return convert(value.value, type, inner);
    // One with more digits than a number holds is given as text.
    return String(value.value).replaceAll(/^-|0+$/g, '').length <= 15 ? Number(String(value)) : String(value);
  }
  if (type.typeId === DuckDBTypeId.INTERVAL) return String(value);
  if (type.typeId === DuckDBTypeId.MAP) {
    const { entries } = value as DuckDBMapValue;
    return Object.fromEntries(entries.map((entry) => [String(entry.key), inner(entry.value, type.valueType, inner)]));
  }
  if (ZONELESS.has(type.typeId)) return String(value).replace(' ', 'T');
  if (value instanceof DuckDBTimestampTZValue) {
    // A time too far away for a Date, such as infinity, keeps DuckDB's text.
    return new Date(Number(value.micros / 1000n)).toJSON() ?? String(value);
  }
  return JsonDuckDBValueConverter(value, type, inner as never);
};

/** Reads a result, and refuses it as soon as it passes a limit. */
export async function readResult(
  result: DuckDBResult,
  limits: EngineSettings['limits'],
): Promise<Omit<RawResult, 'unreadable'>> {
  const types = result.columnTypes();
  const columns = result
    .deduplicatedColumnNames()
    .map((name, index) => ({ name, type: types[index]!.alias ?? String(types[index]) }));
  const rows: unknown[][] = [];
  let bytes = 0;
  const counting: DuckDBValueConverter<unknown> = (value, type) => {
    bytes += CELL_BYTES + (typeof value === 'string' ? value.length : 0);
    if (bytes <= limits.resultBytes) return convert(value, type, counting);
    throw new AnnalsError('TOO_LARGE', `The result takes more than ${formatBytes(limits.resultBytes)}. ${ADVICE}`);
  };
  for await (const chunk of result) {
    if (rows.length + chunk.rowCount > limits.rows) {
      throw new AnnalsError('TOO_LARGE', `The result has more than ${limits.rows} rows. ${ADVICE}`);
    }
    for (let row = 0; row < chunk.rowCount; row++) {
      rows.push(types.map((type, column) => counting(chunk.getColumnVector(column).getItem(row), type, counting)));
    }
  }
  return { columns, rows };
}
