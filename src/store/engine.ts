import { abortable } from '../async/index.ts';
import type { Gap } from '../events/index.ts';
import type { Definition, RecordSource } from '../keys/definition.ts';
import type { Selection } from '../keys/index.ts';
import { publishHealth } from './admin/health-metrics.ts';
import { type ArchiveLoaders, archiveLoaders } from './archive/load.ts';
import { standAsShipper } from './archive/shipper.ts';
import { BackgroundWork } from './core/background-work.ts';
import { Catalog } from './core/catalog/catalog.ts';
import type { FirstKeys } from './core/catalog/format.ts';
import { Clock } from './core/clock/clock.ts';
import { OffClockNote } from './core/clock/off-clocks.ts';
import { Codec } from './core/codec/codec.ts';
import { Keyring } from './core/codec/keyring.ts';
import type { Coverage } from './core/coverage.ts';
import { closed } from './core/errors.ts';
import { Etcd } from './core/etcd/client.ts';
import { jsonBytes } from './core/etcd/types.ts';
import { Layout } from './core/layout.ts';
import { type Meter, prometheusMeter, silentMeter } from './core/meter.ts';
import type { CallOptions, ConnectOptions, Logger } from './core/options.ts';
import type { CoreParts } from './core/parts.ts';
import { Selector } from './core/selector.ts';
import { resolveSettings } from './core/settings.ts';
import { type MirrorState, sourceStates } from './core/sources.ts';
import { Gauge } from './core/space/gauge.ts';
import { type ArchiveHoldUp, archiveHoldUp } from './journal/archive-status.ts';
import { emptyState } from './journal/format/state.ts';
import { Journal } from './journal/journal.ts';
import { Keeper } from './journal/keeper.ts';
import { JournalStore } from './journal/read/journal-store.ts';
import { findMissingChunks } from './journal/read/missing-chunks.ts';
import { JournalReader } from './journal/read/reader.ts';
import { Undos } from './journal/read/undo.ts';
import { JournalEditor } from './journal/seal/editor.ts';
import { sealThrough } from './journal/seal/on-demand.ts';
import { OwnCommits } from './journal/seal/own-commits.ts';
import type { JournalParts } from './journal/seal/parts.ts';
import type { ConsumeOptions } from './live/consume/consumer.ts';
import type { Replica } from './live/consume/controls.ts';
import { type Reader, startReader } from './live/consume/reader.ts';
import { monitorHealth } from './live/health.ts';
import type { LiveParts } from './live/parts.ts';
import { WatchHub } from './live/watch/hub.ts';
import { watchDirectly } from './live/watch/subscription.ts';
import { Notes } from './records/notes.ts';
import { HistoryReader } from './records/read/history.ts';
import { list } from './records/read/list.ts';
import { gapsOpenAt } from './records/read/outages.ts';
import { RecordReader } from './records/read/record-reader.ts';
import { Snapshots } from './records/read/snapshot.ts';
import { readCoverage } from './records/read/unrecorded.ts';
import { SavedVersions } from './records/saved-versions.ts';
import { cacheStemOf, defaultCacheDirectory, dropOutdated } from './records/tables/cache-folders.ts';
import type { Workspace } from './records/tables/local-files.ts';
import type { TableReader } from './records/tables/table-reader.ts';
import { deleteAll } from './records/write/delete.ts';
import { SingleWrites } from './records/write/single-writes.ts';
import { transact } from './records/write/transaction.ts';
import { RecordWriter } from './records/write/writer.ts';
import { Authors } from './requests/authors.ts';
import { RequestLog } from './requests/log.ts';
import { tidyRequests } from './requests/upkeep.ts';

/** How long `close` gives writes, leaders and the keeper to finish. */
const CLOSE_MS = 5000;

const silentLogger: Logger = { debug: () => {}, info: () => {}, warn: () => {}, error: () => {} };

/** Logs one warning for each outage, however many tries it takes. */
function reportOutages(etcd: Etcd, logger: Logger, meter: Meter): void {
  let down = false;
  etcd.faults$.subscribe(({ message }) => {
    meter.count('failovers', 1);
    logger[down ? 'debug' : 'warn']({ error: message }, 'Lost the connection to etcd');
    down = true;
  });
  etcd.recoveries$.subscribe((endpoint) => {
    down = false;
    logger.info({ endpoint }, 'Reached etcd again');
  });
}

/** All the parts of one connection. Only `Registry`, which is its public face, holds them all. */
export interface Engine extends LiveParts, Internals {
  close(): Promise<void>;
}

/** What `registry.internals` gives to the other layers of Annals. */
export interface Internals extends Pick<LiveParts, 'clock' | 'codec' | 'history' | 'records' | 'saved' | 'watch'> {
  readonly requests: RequestLog;
  /** The name under which this connection writes. */
  readonly actor: string;
  /** etcd's client URLs. */
  readonly endpoints: readonly string[];
  sourceStates(options: CallOptions): Promise<Map<string, MirrorState>>;
  /** What a source has recorded. Undefined if it has never run. */
  coverage(source: RecordSource, options: CallOptions): Promise<Coverage[] | undefined>;
  /** The gaps of a selection's source that are open now, or were at the time `at`. */
  gapsOpenAt(selection: Selection, options: CallOptions & { at?: Date | undefined }): Promise<Gap[]>;
  /** The collections that this connection knows. It learns of a new one before it delivers any of its records. */
  definitions: () => readonly Definition[];
  startReader(name: string, selection: Selection, read: Reader, options: ConsumeOptions): Promise<Replica>;
  archiveHoldUp(options: CallOptions): Promise<ArchiveHoldUp | undefined>;
  /** Adds the gauges of the whole registry to this connection's metrics, until `signal` aborts. By default that is at close. */
  publishHealth(signal?: AbortSignal): Promise<void>;
  /** Reads the registry as Parquet files, for SQL. */
  openTables(workspace: Workspace): Promise<TableReader>;
  /** Drops what a cache of SQL has of this registry from before its last purge. By default that is the default cache. */
  dropPurgedFromCache(directory: string | undefined, options: CallOptions): Promise<void>;
}

/** Connects, and builds each part from the parts below it. With `importer`, an unfinished import is no obstacle. */
export async function openEngine(options: ConnectOptions, importer = false): Promise<Engine> {
  const closing = new AbortController();
  const core = await openCore(options, closing, importer);
  const journalParts = openJournal(core);
  const offClock = new OffClockNote(core);

  const snapshots = new Snapshots(journalParts);
  const writer = new RecordWriter(journalParts);
  const authors = new Authors(journalParts);
  const base = {
    ...journalParts,
    snapshots,
    writer,
    authors,
    records: new RecordReader({ ...core, snapshots, authors }),
  };
  const notes = new Notes(base);
  const journal = new Journal(
    { ...journalParts, afterTrim: (signal) => tidyRequests(journalParts, signal) },
    notes,
    offClock,
  );
  const keeper = new Keeper(journalParts, journal, notes, {
    whileStanding: () => standAsShipper({ ...journalParts, notes }),
    onElected: (signal) => engine.publishHealth(signal),
  });
  writer.onWrite = (records, bytes) => {
    keeper.noticeWrite(records, bytes);
    void offClock.update();
  };

  const windDown = async (): Promise<void> => {
    closing.abort(closed());
    const signal = AbortSignal.timeout(CLOSE_MS);
    const finishing = Promise.all([writer.locks.drained(), core.background.finished()]).then(() => keeper.stop(signal));
    await abortable(finishing, signal).catch(() => {});
    writer.close();
    core.etcd.close();
  };
  let woundDown: Promise<void> | undefined;

  const engine: Engine = {
    ...base,
    notes,
    journal,
    history: new HistoryReader(base),
    list: (selection, given) => list(base, selection, given),
    deleteAll: (selection, given) => deleteAll(engine, selection, given),
    writes: new SingleWrites(base),
    transact: (work, given) => transact(base, work, given),
    saved: new SavedVersions(core),
    hub: new WatchHub(base),
    status$: monitorHealth(core),
    requests: new RequestLog(base),
    actor: base.settings.actor,
    endpoints: base.settings.endpoints,
    archiveHoldUp: ({ signal }) => archiveHoldUp(journalParts, signal),
    publishHealth: async (signal = closing.signal) => options.metrics && publishHealth(engine, options.metrics, signal),
    sourceStates: (given) => sourceStates(core, given),
    coverage: (source, { signal }) => readCoverage(base, source, [''], signal),
    gapsOpenAt: async (selection, given) => gapsOpenAt(base, await Selector.of(core.catalog, selection, given), given),
    openTables: async (workspace) =>
      (await import('./records/tables/table-reader.ts')).TableReader.open(base, workspace),
    dropPurgedFromCache: (directory, { signal }) =>
      dropOutdated(
        directory ?? defaultCacheDirectory(),
        cacheStemOf(core.settings),
        async () => (await base.journalStore.view(signal)).state.floor,
      ),
    definitions: () => core.catalog.definitions,
    watch: (selection, given, sink) => watchDirectly(engine, selection, given, sink),
    startReader: (name, selection, read, given) => startReader(engine, name, selection, read, given),
    close: () => (woundDown ??= windDown()),
  };
  return engine;
}

async function openCore(options: ConnectOptions, stop: AbortController, importer: boolean): Promise<CoreParts> {
  const settings = resolveSettings(options);
  const keyring = new Keyring(settings.keyring);
  const { logger = silentLogger, metrics, signal, collections = [] } = options;
  const meter = metrics ? await prometheusMeter(metrics, settings.prefix) : silentMeter;
  const etcd = new Etcd(settings);
  reportOutages(etcd, logger, meter);
  const layout = new Layout(settings.prefix);
  const emptyJournal: FirstKeys = (rev) => [{ put: layout.journal, value: jsonBytes(emptyState(rev)) }];
  const catalog = new Catalog(etcd, layout, collections, emptyJournal);
  catalog.importer = importer;
  const closing = stop.signal;
  const clock = new Clock({ etcd, layout, settings, logger, closing });
  try {
    const { connectTimeout: timeout, endpoints } = settings;
    await catalog.load({ timeout, attempt: timeout / Math.min(endpoints.length, 3), signal });
    await abortable(Promise.resolve(clock.ready()), signal);
  } catch (error) {
    stop.abort();
    etcd.close();
    throw error;
  }
  const gauge = new Gauge(etcd, settings, closing);
  const codec = new Codec(etcd, layout, catalog, keyring);
  return {
    settings,
    etcd,
    layout,
    catalog,
    codec,
    clock,
    gauge,
    background: new BackgroundWork(),
    logger,
    meter,
    closing,
  };
}

function openJournal(core: CoreParts): JournalParts & ArchiveLoaders {
  const storage = { ...core, journalStore: new JournalStore(core), ownCommits: new OwnCommits() };
  const editing = { ...storage, editor: new JournalEditor(storage) };
  const sealing = {
    ...editing,
    ...archiveLoaders(() => parts),
    sealThrough: (rev: number, signal?: AbortSignal): Promise<void> => sealThrough(editing, rev, signal),
  };
  const reader = new JournalReader(sealing);
  const parts: JournalParts & ArchiveLoaders = { ...sealing, reader, undos: new Undos(reader) };
  core.codec.onMissingChunks = (stored, id, signal) => findMissingChunks(parts, stored, id, signal);
  return parts;
}
