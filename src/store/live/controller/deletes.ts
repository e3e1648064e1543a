import { createHash } from 'node:crypto';
import { hasCode } from '../../../errors/index.ts';
import { type Event, isMirrorsOwn } from '../../../events/index.ts';
import type { Selection } from '../../../keys/index.ts';
import { formatCursor, type Position } from '../../core/cursor.ts';
import type { HistoryOptions } from '../../core/options.ts';
import type { LiveParts } from '../parts.ts';
import { mayHaveMoved, type ObjectTable } from './objects.ts';
import type { DeleteProgress } from './state.ts';
import type { ControllerReport } from './types.ts';

export type Needs = Pick<LiveParts, 'clock' | 'history' | 'journalStore' | 'reader' | 'sealThrough'>;

/** The stored cursor stands still while the pending deletes take more characters than this. */
const MOST_PENDING = 64_000;
/** The most digests that are stored. With half as many, the journal is asked to seal them. */
const MOST_UNSEALED = 2000;

/** Names the life of a record that a delete ended. The delete's own revision may differ when it is inferred. */
function digestOf({ key, createRev }: Event): string {
  return createHash('sha256').update(`${createRev} ${key}`).digest('base64url').slice(0, 12);
}

/** Makes sure that each delete reaches some replica, whenever it happens, and that none is given again after that. */
export class DeleteLedger {
  readonly #parts: Needs;
  readonly #table: ObjectTable;
  #progress: DeleteProgress;
  /** Each digest with the revision after which the journal cannot infer its delete again, once that is known. */
  readonly #unsealed: Map<string, number>;
  #hasCaughtUp = false;

  constructor(parts: Needs, table: ObjectTable, stored: DeleteProgress) {
    this.#parts = parts;
    this.#table = table;
    this.#progress = stored;
    this.#unsealed = new Map(stored.unsealed.map((digest) => [digest, Infinity]));
  }

  get needsSealing(): boolean {
    return this.#unsealed.size > MOST_UNSEALED / 2;
  }

  /** Notes a delete that was seen live. If etcd is compacted before it is sealed, the journal may date it later. */
  saw(event: Event): void {
    if (event.cause === 'expiry' || event.cause === 'outside') this.#unsealed.set(digestOf(event), Infinity);
  }

  /**
   * Finds the objects that were deleted since the stored cursor and are still gone, and passes their ids to `onGone`.
   * The table must hold the state at `until`. Returns the time for which history no longer tells.
   */
  async catchUp(
    selection: Selection,
    options: Pick<HistoryOptions, 'labels' | 'where' | 'signal'> & { until: number },
    onGone: (id: string) => void,
  ): Promise<ControllerReport['missed']> {
    const { cursor, time, pending } = this.#progress;
    const found = new Map(pending.map((key) => [this.#table.idOf(key), { key, mayExist: true }]));
    let missed: ControllerReport['missed'];
    const { history, journalStore, reader } = this.#parts;
    const read = async (span: Pick<HistoryOptions, 'after' | 'since' | 'until'>): Promise<void> => {
      for await (const event of history.read(selection, { ...options, ...span, follow: false, sealFirst: true })) {
        if (event.type === 'gap' && event.trimmed && missed) missed.to = event.to!;
        if (event.type !== 'delete' || (event.inferred && this.#unsealed.has(digestOf(event)))) continue;
        if (event.rev > options.until && !event.inferred) continue;
        const id = this.#table.idOf(event.key);
        if (isMirrorsOwn(event)) found.delete(id);
        else found.set(id, { key: event.key, mayExist: mayHaveMoved(event) });
      }
    };
    await read({ after: cursor }).catch((error: unknown) => {
      if (!hasCode(error, 'HISTORY_GONE', 'TIMELINE_ENDED')) throw error;
      const now = this.#parts.clock.iso();
      missed = { from: time, to: now, found: now };
      return read({});
    });
    // A record that the table never had may be inferred to have gone after `until`, and the watch passes over that.
    for (let through = options.until; await reader.isCompacted(through, options.signal);) {
      const since = through;
      through = (await journalStore.now(options.signal)).rev;
      await read({ since, until: through });
    }
    for (const [id, { key, mayExist }] of found) if (!this.#table.get(id)) onGone(this.#table.markGone(key, mayExist));
    this.#hasCaughtUp = true;
    return missed;
  }

  /** Has the journal seal the deletes that were seen live. Returns the present revision, which the watch should reach. */
  async seal(signal: AbortSignal): Promise<number> {
    const { journalStore, sealThrough } = this.#parts;
    const digests = [...this.#unsealed.keys()];
    if (digests.length > 0) await sealThrough((await journalStore.now(signal)).rev, signal);
    const { rev } = await journalStore.now(signal);
    for (const digest of digests) this.#unsealed.set(digest, Math.min(rev, this.#unsealed.get(digest) ?? rev));
    return rev;
  }

  /** What to store, given that the table has taken in every event up to `reached`. */
  progressAt(reached: Position | undefined): DeleteProgress {
    if (!reached || !this.#hasCaughtUp) return this.#progress;
    const pending: string[] = [];
    let length = 0;
    for (const id of this.#table.gone.keys()) {
      const { key } = this.#table.get(id)!;
      if ((length += key.length + 3) > MOST_PENDING) return this.#progress;
      pending.push(key);
    }
    for (const [digest, rev] of this.#unsealed) if (rev <= reached.rev) this.#unsealed.delete(digest);
    const cursor = formatCursor(reached);
    const time = cursor === this.#progress.cursor ? this.#progress.time : this.#parts.clock.iso();
    return (this.#progress = { cursor, time, pending, unsealed: [...this.#unsealed.keys()].slice(-MOST_UNSEALED) });
  }
}
