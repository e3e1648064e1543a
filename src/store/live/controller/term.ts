import { randomUUID } from 'node:crypto';
import { deferred, keepRunning, pause, retry } from '../../../async/index.ts';
import { hasCode, messageOf } from '../../../errors/index.ts';
import type { StalePart, StateEvent } from '../../../events/index.ts';
import type { Selection } from '../../../keys/index.ts';
import { matchesPattern } from '../../../keys/path.ts';
import { compileQuery } from '../../../query/index.ts';
import type { ControllerMeter } from '../../core/controller-meter.ts';
import { parseCursor, type Position } from '../../core/cursor.ts';
import type { Fence } from '../../core/options.ts';
import type { Selector } from '../../core/selector.ts';
import { partsOf } from '../../core/sources.ts';
import { scan } from '../../records/read/list.ts';
import type { Transaction } from '../../records/write/transaction.ts';
import { describeSelection } from '../consume/bookmark.ts';
import type { ConnectionStatus } from '../health.ts';
import type { LiveParts } from '../parts.ts';
import type { DirectWatch, WatchSink } from '../watch/subscription.ts';
import { DeleteLedger, type Needs as LedgerNeeds } from './deletes.ts';
import { EntryReader, type Needs as EntryNeeds } from './entries.ts';
import { type KnownObject, ObjectTable } from './objects.ts';
import { followRelated, type Needs as RelatedNeeds } from './related.ts';
import { type ControllerState, notesOf } from './state.ts';
import type { ControllerOptions, ControllerReport, Reconcile } from './types.ts';
import { type Needs as WorkerNeeds, Workers } from './workers.ts';

export type Needs = EntryNeeds &
  LedgerNeeds &
  RelatedNeeds &
  WorkerNeeds &
  Parameters<typeof scan>[0] &
  Pick<LiveParts, 'notes' | 'transact' | 'status$'>;

/** Progress and status are stored this often, if they have changed. */
const SAVE_MS = 1000;
/** How long storing the last progress may delay a stop. */
const LAST_SAVE_MS = 3000;
/** etcd says nothing while the selection is quiet. The cursor is moved on this often, to stay within retention. */
const CHECKPOINT_MS = 30_000;
/** A mirror puts back a record that was deleted straight from etcd. Such a delete waits this long for that. */
const MENDING_MS = 5000;
const MOST_FAILURES_SHOWN = 5;
const RETRY_DELAYS = [250, 10_000] as const;

/** What stays the same from one of a controller's terms to the next. */
export interface ControllerSpec {
  name: string;
  selection: Selection;
  reconcile: Reconcile;
  options: ControllerOptions;
  meter: ControllerMeter;
  /** The selectors of the selection, and of the related selections. */
  selector: Selector;
  relatedSelectors: readonly Selector[];
}

/** The work of a controller for as long as one replica is the active one. */
export class Term {
  readonly #parts: Needs;
  readonly #spec: ControllerSpec;
  readonly #signal: AbortSignal;
  readonly #fence: Fence;
  readonly #table: ObjectTable;
  readonly #entries: EntryReader;
  readonly #workers: Workers;
  readonly #ledger: DeleteLedger;
  readonly #loaded = deferred<number>();
  #stored: ControllerState;
  #watch: DirectWatch | undefined;
  /** The table has every event up to here. Undefined while the state is being read. */
  #reached: Position | undefined;
  /** Why no object may be reconciled, and the stale paths under which none may. */
  #pause: { all?: string | undefined; parts: readonly StalePart[] } = { all: 'it is starting', parts: [] };
  #isReadingMissed = true;
  #fault: string | undefined;
  #missed: ControllerReport['missed'];

  constructor(parts: Needs, spec: ControllerSpec, stored: ControllerState, fence: Fence, signal: AbortSignal) {
    this.#parts = parts;
    this.#spec = spec;
    this.#signal = signal;
    this.#fence = fence;
    this.#stored = stored;
    this.#missed = stored.report.missed;
    this.#table = new ObjectTable(parts.catalog);
    this.#ledger = new DeleteLedger(parts, this.#table, stored.progress);
    this.#entries = new EntryReader(parts, this.#table, spec.selector, compileQuery(spec.options));
    const mustWait = (object: KnownObject): boolean => this.#mustWait(object);
    this.#workers = new Workers(parts, {
      ...spec,
      table: this.#table,
      entries: this.#entries,
      fence,
      signal,
      mustWait,
    });
  }

  /** Resolves once the signal has aborted and the last call has ended. */
  async run(): Promise<void> {
    const { name, selection, options, meter } = this.#spec;
    const [table, signal, fence] = [this.#table, this.#signal, this.#fence];
    this.#stored = { ...this.#stored, selection: describeSelection(selection), term: randomUUID() };
    await this.#parts.notes.set(notesOf(name).state, this.#stored, { fence, signal });
    const target = { name, table, queue: this.#workers.queue, signal };
    await Promise.all((options.related ?? []).map((related) => followRelated(this.#parts, related, target)));

    const health = this.#parts.status$.subscribe((status) => this.#noticeHealth(status));
    void this.#follow();
    void this.#findMissedDeletes();
    void this.#resync();
    await Promise.all([this.#workers.run(), this.#keepSaving()]);
    health.unsubscribe();
    meter.report(undefined);
    await this.#save(AbortSignal.timeout(LAST_SAVE_MS)).catch(() => {});
  }

  /** Keeps the table current. After a failure it reads the state again, and what is missing from that is gone. */
  #follow(): Promise<void> {
    const { selection, options } = this.#spec;
    const [{ labels, where }, signal] = [options, this.#signal];
    const sink: WatchSink = {
      events: (events) => this.#take(events),
      progress: (position) => void (this.#reached = position),
    };
    const follow = async (): Promise<never> => {
      const after = await this.#load();
      this.#watch = this.#parts.watch(selection, { labels, where, after, signal }, sink);
      return this.#watch.ended;
    };
    const onFailure = (error: unknown): void => this.#reportFault(error);
    return keepRunning(follow, { signal, onFailure, delays: RETRY_DELAYS });
  }

  /** Reads the state, and returns its cursor. The calls begin while it is still reading. */
  async #load(): Promise<string> {
    const { selection, options } = this.#spec;
    const [table, entries, { queue }] = [this.#table, this.#entries, this.#workers];
    this.#reached = undefined;
    table.doubtAll();
    entries.clear();
    const state = scan(this.#parts, selection, { labels: options.labels, where: options.where, signal: this.#signal });
    for await (const entry of state) {
      const id = table.add(entry);
      if (table.get(id)!.paths.length === 1) entries.offer(id, entry);
      else entries.drop(id);
      queue.addRoutine(id);
    }
    const { invalid, cursor, rev } = state.summary!;
    for (const record of invalid) queue.addRoutine(table.add(record));
    [this.#reached, this.#fault] = [parseCursor(cursor), undefined];
    for (const id of table.gone.keys()) queue.add(id);
    this.#loaded.resolve(rev);
    return cursor;
  }

  /** Takes in one whole revision before any call is made, so that no call sees half of a move. */
  #take(events: readonly StateEvent[]): void {
    const { queue } = this.#workers;
    for (const event of events) {
      if (!('key' in event)) continue;
      const id = event.type === 'delete' ? this.#table.remove(event) : this.#table.add(event);
      if (id === undefined) continue;
      if (event.type === 'delete') this.#ledger.saw(event);
      this.#entries.drop(id);
      if (event.type === 'delete' && event.cause === 'outside' && event.owner) queue.addLater(id, MENDING_MS);
      else queue.add(id);
    }
  }

  async #findMissedDeletes(): Promise<void> {
    const { name: controller, selection, options } = this.#spec;
    const [signal, until] = [this.#signal, await this.#loaded.promise];
    const { queue } = this.#workers;
    const reading = { labels: options.labels, where: options.where, until, signal };
    const catchUp = async (): Promise<void> => {
      const missed = await this.#ledger
        .catchUp(selection, reading, (id) => queue.add(id))
        .finally(() => {
          this.#isReadingMissed = false;
          queue.release();
        });
      [this.#fault, this.#missed] = [undefined, missed ?? this.#missed];
      if (!missed) return;
      this.#parts.logger.warn({ controller, ...missed }, 'History is gone, so deletes of this time are not reconciled');
    };
    const when = (error: unknown): boolean => {
      if (!signal.aborted) this.#reportFault(error);
      return !signal.aborted;
    };
    await retry(catchUp, { when, delays: RETRY_DELAYS, signal }).catch(() => {});
  }

  async #resync(): Promise<void> {
    const { resyncInterval = 3_600_000 } = this.#spec.options;
    const { queue, failures } = this.#workers;
    for (
      let last = performance.now();
      !this.#signal.aborted;
      await pause(Math.min(resyncInterval, SAVE_MS), this.#signal)
    ) {
      if (performance.now() - last < resyncInterval) continue;
      last = performance.now();
      // An object that is failing keeps its backoff.
      for (const id of this.#table.ids()) if (!failures.has(id) && !this.#table.gone.has(id)) queue.addRoutine(id);
    }
  }

  #noticeHealth({ state, stale }: ConnectionStatus): void {
    const { name: controller, options, selector, relatedSelectors } = this.#spec;
    const parts = options.allowStale ? [] : stale.flatMap(partsOf);
    const related = parts.find(({ path }) => relatedSelectors.some((each) => each.touches(path)));
    const before = this.#describePause();
    this.#pause = {
      all: state === 'stale' ? 'etcd does not answer' : related && describeStale(related),
      parts: parts.filter(({ path }) => selector.touches(path)),
    };
    const reason = this.#describePause();
    if (reason && reason !== before) this.#parts.logger.warn({ controller, reason }, 'A controller is paused');
    this.#workers.queue.release();
  }

  #mustWait({ key, paths }: KnownObject): boolean {
    const { all, parts } = this.#pause;
    // While the state is being read, an object that seems gone may yet turn up. And while the missed deletes are being
    // read, the cursor cannot move, so a stop would have the next replica repeat the call.
    if (paths.length === 0 && (!this.#reached || this.#isReadingMissed)) return true;
    return all !== undefined || parts.some(({ path }) => matchesPattern(path.split('/'), key));
  }

  #describePause(): string | undefined {
    const { all, parts } = this.#pause;
    return all ?? (parts[0] && describeStale(parts[0]));
  }

  #reportFault(error: unknown): void {
    this.#fault = messageOf(error);
    this.#parts.logger.error(
      { controller: this.#spec.name, error: this.#fault },
      'A controller failed, and will try again',
    );
  }

  async #keepSaving(): Promise<void> {
    const signal = this.#signal;
    let checkpoint = performance.now();
    const step = async (): Promise<void> => {
      await pause(SAVE_MS, signal);
      await this.#save(signal);
      if (performance.now() - checkpoint < CHECKPOINT_MS && !this.#ledger.needsSealing) return;
      checkpoint = performance.now();
      const rev = await this.#ledger.seal(signal);
      this.#watch?.advanceTo(rev);
    };
    const onFailure = (error: unknown): void => {
      const facts = { controller: this.#spec.name, error: messageOf(error) };
      if (!hasCode(error, 'UNAVAILABLE')) this.#parts.logger.warn(facts, "A controller's progress was not stored");
    };
    await keepRunning(step, { signal, onFailure, delays: RETRY_DELAYS });
  }

  /** Stores progress and status. It uses no fence, so that work finished during a stop is not repeated. */
  async #save(signal: AbortSignal): Promise<void> {
    const report = this.#report();
    if (!this.#signal.aborted) this.#spec.meter.report(report);
    const next = { ...this.#stored, progress: this.#ledger.progressAt(this.#reached), report };
    const json = JSON.stringify(next);
    if (json === JSON.stringify(this.#stored)) return;
    const note = notesOf(this.#spec.name).state;
    const store = async (tx: Transaction): Promise<void> => {
      if ((await tx.getNote<ControllerState>(note))?.term === next.term) tx.note(note, JSON.parse(json));
    };
    await this.#parts.transact(store, { signal });
    this.#stored = next;
  }

  #report(): ControllerReport {
    const { queue, failures } = this.#workers;
    const shown = [];
    for (const failure of failures.values()) if (shown.push(failure) === MOST_FAILURES_SHOWN) break;
    return {
      objects: this.#table.size,
      waiting: queue.depth,
      failing: failures.size,
      failures: shown,
      paused: this.#describePause(),
      fault: this.#fault,
      missed: this.#missed,
    };
  }
}

function describeStale({ path, reason }: StalePart): string {
  return `${path} is stale: ${reason}`;
}
