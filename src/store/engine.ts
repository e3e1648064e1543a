import type { Observable } from 'rxjs';
import { abortable } from '../async/abort.ts';
import { Catalog } from './catalog/catalog.ts';
import { Chores } from './chores.ts';
import { Clock } from './clock/clock.ts';
import { OffClockNote } from './clock/off-clocks.ts';
import { Codec } from './codec/codec.ts';
import { Keyring } from './codec/keyring.ts';
import type { Context } from './context.ts';
import { closed } from './errors.ts';
import { Etcd } from './etcd/client.ts';
import { PointReads } from './etcd/point-reads.ts';
import { Journal } from './journal/journal.ts';
import { Keeper } from './journal/keeper.ts';
import { Log } from './journal/log.ts';
import { explainMissingChunks } from './journal/missing-chunks.ts';
import { OwnCommits } from './journal/own-commits.ts';
import { JournalReader } from './journal/reader.ts';
import { Tail } from './journal/tail.ts';
import { Layout } from './layout.ts';
import { type Meter, prometheusMeter, silentMeter } from './meter.ts';
import { Notes } from './notes.ts';
import type { ConnectOptions, Logger } from './options.ts';
import { History } from './read/history.ts';
import { Snapshots } from './read/snapshot.ts';
import { SavedVersions } from './saved-versions.ts';
import { resolveSettings } from './settings.ts';
import { Gauge } from './space/gauge.ts';
import { type ConnectionStatus, monitorHealth } from './watch/health.ts';
import { Hub } from './watch/hub.ts';
import { Changes } from './write/changes.ts';
import { Writer } from './write/writer.ts';

/** How long `close` gives writes, leaders and the keeper to finish. */
const CLOSE_MS = 5000;

const silentLogger: Logger = { debug: () => {}, info: () => {}, warn: () => {}, error: () => {} };

/** One warning for each outage, however many tries it takes. */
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

/** The parts of one connection, wired together. `Registry` is its public face. */
export class Engine {
  readonly context: Context;
  readonly writer: Writer;
  readonly changes: Changes;
  readonly notes: Notes;
  readonly saved: SavedVersions;
  readonly tail: Tail;
  readonly journal: JournalReader;
  readonly care: Journal;
  readonly snapshots: Snapshots;
  readonly history: History;
  readonly hub: Hub;
  readonly status$: Observable<ConnectionStatus>;
  readonly #keeper: Keeper;
  readonly #closing: AbortController;
  #closed: Promise<void> | undefined;

  /** With `importer`, a prefix whose import is unfinished is not refused. */
  static async open(options: ConnectOptions, importer = false): Promise<Engine> {
    const settings = resolveSettings(options);
    const keyring = new Keyring(settings.keyring);
    const { logger = silentLogger, metrics, signal } = options;
    const meter = metrics ? await prometheusMeter(metrics, settings.prefix) : silentMeter;
    const etcd = new Etcd(settings);
    reportOutages(etcd, logger, meter);
    const layout = new Layout(settings.prefix);
    const catalog = new Catalog(etcd, layout, options.collections ?? []);
    catalog.importer = importer;
    const closing = new AbortController();
    const clock = new Clock({ etcd, layout, settings, logger, closing: closing.signal });
    try {
      const { connectTimeout: timeout, endpoints } = settings;
      await catalog.load({ timeout, attempt: timeout / Math.min(endpoints.length, 3), signal });
      await abortable(Promise.resolve(clock.ready()), signal);
    } catch (error) {
      closing.abort();
      etcd.close();
      throw error;
    }
    const gauge = new Gauge(etcd, settings, closing.signal);
    const codec = new Codec(etcd, layout, catalog, keyring);
    const shared = {
      settings,
      etcd,
      layout,
      catalog,
      codec,
      clock,
      gauge,
      logger,
      meter,
      ownCommits: new OwnCommits(),
    };
    return new Engine(
      { ...shared, points: new PointReads(etcd), chores: new Chores(), closing: closing.signal },
      closing,
    );
  }

  private constructor(context: Context, closing: AbortController) {
    const log = new Log(context);
    const offClock = new OffClockNote(context);
    this.context = context;
    this.#closing = closing;
    this.writer = new Writer(context);
    this.changes = new Changes(context, this.writer);
    this.notes = new Notes(context, this.writer);
    this.saved = new SavedVersions(context);
    this.tail = new Tail(context, log);
    this.journal = new JournalReader(context, log, this.tail);
    this.care = new Journal(context, this.tail, this.journal, this.notes, offClock);
    this.snapshots = new Snapshots(context, this.journal);
    this.history = new History(context, this.journal);
    this.hub = new Hub(context, this.journal);
    this.status$ = monitorHealth(context);
    this.#keeper = new Keeper(context, log, this.tail, this.care, this.notes);
    context.codec.onMissingChunks = (stored, id, signal) => explainMissingChunks(log, stored, id, signal);
    this.writer.onWrite = (records, bytes) => {
      this.#keeper.noticeWrite(records, bytes);
      void offClock.update();
    };
  }

  close(): Promise<void> {
    return (this.#closed ??= this.#windDown());
  }

  async #windDown(): Promise<void> {
    const { chores, etcd } = this.context;
    this.#closing.abort(closed());
    const signal = AbortSignal.timeout(CLOSE_MS);
    const finishing = async (): Promise<void> => {
      await Promise.all([this.writer.locks.drained(), chores.finished()]);
      await this.#keeper.stop(signal);
    };
    await abortable(finishing(), signal).catch(() => {});
    this.writer.close();
    etcd.close();
  }
}
