import type { MissingNamespace, SqlSource } from '../../events/index.ts';
import { missingNamespace } from '../../insight/namespaces.ts';
import type { TableName } from '../../kinds/index.ts';
import type { PartList, QueryNeeds, RecordTable, TableNeeds } from '../protocol.ts';
import { type BlindSpots, blindSpotsAt, blindSpotsIn, distinct, rowsOfGaps } from './blind-spots.ts';
import { PartReader } from './from-parts.ts';
import { ViewerReader } from './from-viewer.ts';
import { scopeOf } from './scope.ts';
import type { Place, Reading } from './source.ts';
import { positionOf, rangesOf, type Span, spanOf } from './span.ts';

/** What has been read of a cluster. */
export interface ClusterRead {
  parts: PartList[];
  source: SqlSource;
}

/** Whether a query reads a table in this cluster. */
export function isRead(cluster: string, { clusters }: TableNeeds): boolean {
  return clusters?.includes(cluster) ?? true;
}

/** Reads what a query needs of one cluster, at one revision, and finds what that lacks. */
export async function readCluster(reading: Reading, needs: QueryNeeds): Promise<ClusterRead> {
  const { name, viewer, options } = reading;
  const { rev } = await positionOf(reading, options.at);
  const read: ClusterRead = {
    parts: [],
    source: { cluster: name, rev, stale: [], gaps: [], unrecorded: [], ...(viewer && { limited: true }) },
  };
  for (const [table, own] of Object.entries(needs) as [TableName, TableNeeds][]) {
    if (!isRead(name, own)) continue;
    if (table !== 'gaps') await readTable(reading, table, own, read);
    else {
      const span = await spanOf(reading, own);
      // A notice leaves out the time before the mirror began, unless it was asked about. The table lists that time too.
      const spots = await blindSpotsIn(reading, [{ path: '' }], { ...span, since: span.since || new Date(0) });
      await reading.engine.call('addRows', { table, rows: rowsOfGaps(name, spots) });
    }
  }
  return read;
}

async function readTable(
  reading: Reading,
  table: RecordTable,
  needs: TableNeeds,
  { parts, source }: ClusterRead,
): Promise<void> {
  const { tables, options, viewer, secrets } = reading;
  const scope = await scopeOf(reading, table, needs);
  const { unknownKinds, encrypted, subjects } = scope;
  if (unknownKinds.length > 0) source.unknownKinds = distinct([...(source.unknownKinds ?? []), ...unknownKinds]);
  if (scope.places.length === 0) return;
  const missing = viewer ? [] : await missingAmong(reading, subjects);
  if (missing.length > 0) source.missingNamespaces = distinct([...(source.missingNamespaces ?? []), ...missing]);
  if (encrypted.length > 0 && !secrets && !viewer && (needs.value || needs.previous)) source.withheld = encrypted;
  const reader = new (viewer ? ViewerReader : PartReader)(reading, table, needs, scope);

  if (table === 'records' || table === 'containers') {
    parts.push(...(await reader.state(await positionOf(reading, options.at))));
    note(source, await blindSpotsAt(reading, subjects, options.at));
  } else {
    const span = await spanOf(reading, needs);
    for (const range of await rangesOf(reading, table, span, needs)) parts.push(...(await reader.changes(range)));
    // An Event that the cluster still has may be older than the history that is left.
    if (table === 'events' && options.since === undefined && tables.oldest > 0) {
      parts.push(...(await reader.state(await positionOf(reading, options.until ?? options.at))));
    }
    note(source, await blindSpotsIn(reading, subjects, span));
    if (needs.users) source.unnamed = await unnamedIn(reading, span);
  }
  if (reader instanceof ViewerReader && reader.metUnreadable) source.unreadable = true;
  if (reader instanceof ViewerReader && reader.isForbidden) source.forbidden = true;
}

/** The namespaces of some mirrored places that the cluster does not have, as when one is misspelt. */
async function missingAmong(
  { registry, options, signal }: Reading,
  places: readonly Place[],
): Promise<MissingNamespace[]> {
  const own = registry.internals.definitions().filter(({ source }) => !source);
  const mirrored = places.filter(({ path }) => !own.some(({ root }) => root === path));
  const missing: MissingNamespace[] = [];
  for (const name of new Set(mirrored.flatMap(({ namespace }) => namespace ?? []))) {
    const found = await missingNamespace(registry, name, { at: options.at, signal });
    if (found) missing.push(found);
  }
  return missing;
}

function note(source: SqlSource, { stale, gaps, unrecorded }: BlindSpots): void {
  source.stale = distinct([...source.stale, ...stale]);
  source.gaps = distinct([...source.gaps, ...gaps]);
  source.unrecorded = distinct([...source.unrecorded, ...unrecorded]);
}

/** Undefined for a registry without a mirror, whose changes have only actors. */
async function unnamedIn({ registry, signal }: Reading, { since, until }: Span): Promise<SqlSource['unnamed']> {
  const isMirrored = (await registry.internals.sourceStates({ signal })).size > 0;
  return isMirrored ? ((await registry.unnamed({ since, until, signal })) ?? 'always') : undefined;
}
