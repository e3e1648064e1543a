import type { KindStatus, SqlColumn, SqlResult } from '../../client/index.ts';
import { encodeSegment, NONE } from '../../keys/path.ts';
import { BUILT_IN_KINDS, workloadSegment } from '../../kinds/names.ts';

type Row = SqlResult['rows'][number];

const NUMBER = /^(U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\))$/;
const TIME = /^(DATE|TIMESTAMP[\w ]*)$/;
const MOST_SERIES = 8;
/** The most records that a search lists. */
export const MOST_FOUND = 500;

export function isNumeric({ type }: SqlColumn): boolean {
  return NUMBER.test(type);
}

/** The query that finds, in every cluster, the records whose path or value holds each of some words. */
export function searchQuery(text: string): string {
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
  const literals = words.map((word) => `'${word.replaceAll("'", "''")}'`);
  const all = (column: string): string => literals.map((word) => `contains(${column}, ${word})`).join(' AND ');
  return `SELECT cluster, kind, namespace, name, if(${all('path')}, 'path', 'value') AS found_in, key
FROM (SELECT *, lower(concat_ws(' ', cluster, key, name)) AS path, path || lower(concat(' ', value)) AS text FROM records)
WHERE ${all('text')} AND kind <> 'Event'
ORDER BY found_in, cluster, key LIMIT ${MOST_FOUND}`;
}

/** The path of the record that a row is about: its `key`, or else what its `kind`, `namespace` and `name` make. */
export function recordOf(row: Row, kinds: readonly KindStatus[] = []): string | undefined {
  const { key, kind, namespace, name } = row;
  if (typeof key === 'string') return key.includes('/') ? key : undefined;
  const alike = kinds.filter((one) => one.kind === kind);
  const builtIn = BUILT_IN_KINDS.find((one) => one.kind === kind && one.root !== 'endpoint');
  // Two API groups may have a kind of the same name.
  const found = alike.length > 1 ? undefined : (builtIn ?? alike.find(({ path }) => path.startsWith('resource/')));
  if (!found || typeof name !== 'string' || name === '') return undefined;
  if (found.namespaced && (typeof namespace !== 'string' || namespace === '')) return undefined;
  const root = 'root' in found ? found.root : found.path;
  const place = found.namespaced ? [namespace as string] : root.startsWith('resource/') ? [NONE] : [];
  // The page follows a pod or a workload to the Service that it is filed under.
  const own = { pod: [NONE, NONE, name], deployment: [NONE, workloadSegment(found.kind, name)] }[root] ?? [name];
  try {
    return [root, ...[...place, ...own].map(encodeSegment)].join('/');
  } catch {
    return undefined;
  }
}

/** One line of a chart, with its points in the order of their times. */
export interface Series {
  name: string;
  points: { time: number; value: number }[];
}

/** A result as lines over time, if it has a time first, then numbers, and at most one other column to split them by. */
export function seriesOf({ columns: [first, ...rest], rows }: SqlResult): Series[] | undefined {
  const [numbers, others] = [rest.filter(isNumeric), rest.filter((column) => !isNumeric(column))];
  if (!first || !TIME.test(first.type) || numbers.length === 0 || others.length > 1) return undefined;
  const lines = new Map<string, Map<number, number>>();
  for (const row of rows) {
    // A date alone would be read as UTC, but the query's days are local.
    const time = Date.parse(`${row[first.name] as string}${first.type === 'DATE' ? 'T00:00' : ''}`);
    for (const { name: column } of numbers) {
      const [value, group] = [row[column], others.map(({ name }) => String(row[name]))];
      if (typeof value !== 'number' || Number.isNaN(time)) continue;
      const name = [...group, ...(numbers.length > 1 || group.length === 0 ? [column] : [])].join(' ');
      const line = lines.get(name) ?? new Map<number, number>();
      if (line.has(time) || lines.set(name, line.set(time, value)).size > MOST_SERIES) return undefined;
    }
  }
  const series = [...lines].map(([name, line]) => ({
    name,
    points: [...line].sort(([a], [b]) => a - b).map(([time, value]) => ({ time, value })),
  }));
  return series.some(({ points }) => points.length > 1) ? series : undefined;
}
