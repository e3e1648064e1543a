import type { Status } from '../../client/index.ts';
import type { MirrorSummary } from '../../events/index.ts';
import { formatDuration } from '../../query/index.ts';
import type { ArchiveStatus, ConsumerStatus, ControllerStatus, KindStatus, RegistryStatus } from '../../store/index.ts';
import { formatBytes } from '../../text/index.ts';
import type { Invocation } from '../invocation.ts';
import { checkFreshness } from '../records/freshness.ts';
import type { Reader } from '../records/reader.ts';
import { printFieldsAsCsv } from '../terminal/csv.ts';
import { type DataFormat, printData } from '../terminal/formats.ts';
import { note, print, warn } from '../terminal/output.ts';
import { type Cell, printTable } from '../terminal/table.ts';
import { count } from '../terminal/text.ts';
import { formatAge, formatInstant } from '../terminal/time.ts';
import { describeContents, describeLimits, describeRevision } from './archive/describe.ts';

type Format = DataFormat | 'table' | 'csv';

export async function status(cli: Invocation): Promise<void> {
  const format = cli.format('table', 'json', 'jsonl', 'yaml', 'csv');
  const reader = await cli.reader();
  const report = await reader.report();
  if ('full' in report) await printFull(format, reader, report.full, report.endpoints.join());
  else await printLimited(format, report.limited);
  if (cli.globals.requireFresh || 'limited' in report) await checkFreshness(cli, reader, '');
}

/** What a gateway tells a user who may not read every path. */
async function printLimited(format: Format, status: Status): Promise<void> {
  if (format === 'csv') return printFieldsAsCsv(status);
  if (format !== 'table') return printData(format, status);
  const { cluster, clusters, rev, oldest, caller } = status;
  printFacts({
    Cluster: `${cluster}, revision ${rev ?? 'unknown'}`,
    ...(clusters.length > 1 && { Clusters: clusters.join(', ') }),
    History: oldest ? `from ${describeRevision({ time: undefined, ...oldest })}` : 'unknown',
    User: caller.name,
    ...(caller.namespaces && { Namespaces: caller.namespaces.join(', ') }),
  });
  printSection(
    ['MAY READ'],
    caller.paths
      .toSorted()
      .map((path) => [path || (caller.namespaces ? 'everything in those namespaces' : 'everything')]),
  );
  note('The state of etcd, the journal and the consumers is shown only to those who may read every path.');
}

async function printFull(format: Format, reader: Reader, own: RegistryStatus, endpoints: string): Promise<void> {
  const [mirror, kinds] = await Promise.all([reader.mirror(), reader.kinds()]);
  const problems = mirror.problems?.map(({ key, message }) => `${key} is not mirrored. ${message}`) ?? [];
  const unrecorded = kinds.flatMap(({ name, unrecorded: reason }) => (reason ? { kind: name, reason } : []));
  const report = { ...own, mirrorLeader: mirror.leader, unrecorded, warnings: [...own.warnings, ...problems] };
  if (format === 'table') {
    printFacts({ ...overviewOf(report, mirror, endpoints), ...overviewOfKinds(kinds) });
    printSection(['MEMBER', 'ENDPOINT', 'VERSION', 'SIZE', 'STATE'], memberRows(report));
    printSection(['COLLECTION', 'RECORDS', 'MIRROR', 'SINCE'], collectionRows(report));
    printSection(['CONSUMER', 'KIND', 'FOLLOWS', 'RUN BY', 'LAG', 'FAILURE'], report.consumers.map(consumerRow));
    const headings = ['CONTROLLER', 'FOLLOWS', 'RUN BY', 'OBJECTS', 'WAITING', 'FAILING', 'PAUSED'];
    printSection(headings, report.controllers.map(controllerRow));
  } else if (format === 'csv') printFieldsAsCsv(report);
  else await printData(format, report);
  for (const warning of report.warnings) warn(warning);
}

function printFacts(facts: Record<string, string>): void {
  printTable(
    undefined,
    Object.entries(facts).map(([name, fact]) => [{ text: name, style: 'bold' }, fact]),
  );
}

function printSection(headings: readonly string[], rows: readonly Cell[][]): void {
  if (rows.length > 0) print();
  printTable(headings, rows);
}

function overviewOf(
  { prefix, rev, journal, etcd }: RegistryStatus,
  mirror: MirrorSummary,
  endpoints: string,
): Record<string, string> {
  const { oldest, span, keeper, retention, changes, bytes, baseBytes, unsealed, archive } = journal;
  const { dbBytes, quotaBytes, quotaUse = 0, compaction } = etcd;
  const short = oldest.rev > 0 && span < retention.maxAge ? `; only ${formatDuration(span * 1000)} is kept now` : '';
  const inEtcd = archive ? `; etcd holds the newest ${formatBytes(retention.maxBytes)}` : '';
  const size = dbBytes === undefined ? 'size unknown' : formatBytes(dbBytes);
  const quota = quotaBytes ? ` of its ${formatBytes(quotaBytes)} quota (${Math.round(quotaUse * 100)}%)` : '';
  const compacted = {
    automatic: 'compacts itself',
    keeper: 'compacted by the keeper when it grows',
    seen: 'has been compacted',
    none: 'no compaction seen',
  };
  return {
    Registry: `${prefix} at ${endpoints}, revision ${rev}`,
    History: `from ${describeRevision(oldest)}${oldest.time ? `, ${formatDuration(span * 1000)} back` : ''}`,
    Journal:
      `${count(changes, 'change')} sealed${archive ? ' in etcd' : ''}, ${formatBytes(bytes + baseBytes)} with the base, ` +
      `${count(unsealed, 'batch', 'batches')} waiting`,
    Retention: describeLimits(retention, archive !== undefined) + short + inEtcd,
    ...(archive
      ? overviewOfArchive(archive)
      : { Archive: `none${short && '; `annals archive set` keeps more history'}` }),
    Keeper: keeper ? `${keeper.actor}, for ${formatAge(keeper.since)}` : 'none',
    Mirror: mirror.leader ?? (mirror.hasRun ? 'not running' : 'none'),
    etcd: `${size}${quota}, ${compacted[compaction]}`,
  };
}

function overviewOfKinds(kinds: readonly KindStatus[]): Record<string, string> {
  if (kinds.length === 0) return {};
  const lacking = kinds.filter(({ unrecorded }) => unrecorded).length;
  return { Kinds: `${kinds.length - lacking} recorded, ${lacking} not; \`annals kinds\` lists them` };
}

function overviewOfArchive(archive: ArchiveStatus): Record<string, string> {
  const { location, backlog, shipper } = archive;
  const age = backlog.changes > 0 ? `, the oldest for ${formatDuration(backlog.seconds * 1000)}` : '';
  return {
    Archive: location,
    Archived: describeContents(archive),
    Backlog: `${count(backlog.changes, 'sealed change')} waiting to be shipped${age}`,
    Shipper: shipper ? `${shipper.actor}, for ${formatAge(shipper.since)}` : 'none',
  };
}

function memberRows({ etcd }: RegistryStatus): Cell[][] {
  return etcd.members.map(({ name, endpoint, version, dbBytes, leader, learner, error }) => [
    name,
    endpoint,
    version,
    dbBytes === undefined ? undefined : formatBytes(dbBytes),
    error ? { text: error, style: 'red' } : leader ? 'leader' : learner ? 'learner' : 'follower',
  ]);
}

function collectionRows({ collections, mirror: all }: RegistryStatus): Cell[][] {
  // A cluster may have hundreds of kinds under `resource`. Those that are synced, or all stale alike, share its row.
  const kinds = all.filter(({ collection }) => collection.startsWith('resource/'));
  const common = kinds.find(({ state }) => state === 'synced') ?? kinds[0];
  const alike = kinds.filter(({ reason }) => reason === common?.reason);
  const shared = alike.length > 1 ? [{ ...common!, collection: 'resource' }] : [];
  const mirror = [...all.filter((one) => shared.length === 0 || !alike.includes(one)), ...shared];
  const names = new Set([...collections, ...mirror].map(({ collection }) => collection));
  return [...names].sort().map((name) => {
    // The kinds under `resource` are mirrored one by one, but counted together.
    const none = name.startsWith('resource/') ? undefined : 0;
    const records = collections.find(({ collection }) => collection === name)?.records ?? none;
    const mirrored = mirror.find(({ collection }) => collection === name);
    if (!mirrored) return [name, records, undefined, undefined];
    const { state, since, reason } = mirrored;
    const cell = { text: state, style: state === 'synced' ? 'green' : 'red' } as const;
    return [name, records, cell, `${formatInstant(since)}${state === 'stale' && reason ? `: ${reason}` : ''}`];
  });
}

function consumerRow({ name, kind, paths, leader, lag, failure, dropped }: ConsumerStatus): Cell[] {
  const behind = lag && `${lag.more ? 'over ' : ''}${count(lag.events, 'event')}`;
  const age = lag?.events ? `, ${formatDuration(lag.seconds * 1000)}` : '';
  return [
    name,
    kind,
    describePaths(paths),
    leader,
    behind && behind + age,
    failure ? { text: failure.message, style: 'red' } : dropped && `${count(dropped.count, 'message')} refused`,
  ];
}

function controllerRow({ name, paths, leader, objects, waiting, failing, paused }: ControllerStatus): Cell[] {
  const failures: Cell = failing > 0 ? { text: String(failing), style: 'red' } : 0;
  // Nobody counts what waits while no replica runs.
  return [name, describePaths(paths), leader, objects, leader && waiting, failures, leader && paused];
}

/** The empty path selects every record. */
function describePaths(paths: readonly string[]): string {
  return paths.map((path) => path || '*').join(', ');
}
