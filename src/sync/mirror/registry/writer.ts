import pLimit from 'p-limit';
import { hasCode } from '../../../errors/index.ts';
import {
  ConflictError,
  type Gap,
  type Leadership,
  type Registry,
  type StepOptions,
  type Transaction,
} from '../../../store/index.ts';
import { parseJson } from '../../../text/index.ts';
import { inTheWay, OWNER, plan, type Wanted } from '../model/plan.ts';
import type { Change } from '../model/reflection.ts';
import { Bundles, MOST_NOTES, type Planned, withinLimits } from './bundle.ts';
import type { Holdings } from './holdings.ts';

const TRANSACTIONS_IN_FLIGHT = 3;

/** What is recorded along with changes, and never before them. */
export interface Trailer {
  notes: Map<string, unknown>;
  gaps: Gap[];
}

/** What the writer tells of. */
export interface WriterEvents {
  onWritten(records: number): void;
  /** Says what keeps an id from being written, or with no trouble, that nothing does. */
  onOutcome(id: string, trouble?: { key: string; message: string; refused: boolean }): void;
}

/** The value to put, and how to store it. `value` is what `wanted` is the JSON of. */
function storageOf({ json, whole, encrypted, concealed }: Wanted, value: unknown): [unknown, StepOptions] {
  if (!concealed) return [value, { encrypt: encrypted, serialized: json }];
  // Release 0.1.0 makes no manifest of an object without an apiVersion, and kubectl applies none.
  const options = { encrypt: false, serialized: whole ?? json, concealed: { shown: value, blank: 'apiVersion' } };
  return [whole ? parseJson(whole.toString()) : value, options];
}

/** Brings the registry's records in line with changes, under the leader's fence and never over a user's record. */
export class Writer {
  readonly #registry: Registry;
  readonly #leadership: Leadership;
  readonly #holdings: Holdings;
  readonly #events: WriterEvents;
  readonly #limit = pLimit(TRANSACTIONS_IN_FLIGHT);

  constructor(registry: Registry, leadership: Leadership, holdings: Holdings, events: WriterEvents) {
    this.#registry = registry;
    this.#leadership = leadership;
    this.#holdings = holdings;
    this.#events = events;
  }

  /** The next writes of those changes that need any. */
  plan(changes: readonly Change[]): Planned[] {
    return changes.flatMap((change) => {
      const writes = plan(change.wanted, this.#holdings.of(change.id));
      if (writes.length > 0) return withinLimits(this.#attributed(change), writes);
      this.#settle(change);
      return [];
    });
  }

  /** Reads paths again that someone else may have changed. */
  async refresh(paths: readonly string[]): Promise<void> {
    await Promise.all(paths.map((path) => this.#holdings.refresh(path, this.#leadership.signal)));
  }

  /** Writes until the changes are stored. If one transaction does, it carries the trailer too; else that follows. */
  async write(bundles: Bundles, trailer: Trailer): Promise<void> {
    for (let { all } = bundles; all.length > 0;) {
      const isLast = all.length === 1 && trailer.notes.size <= MOST_NOTES && !all[0]!.some(({ partial }) => partial);
      const unfinished = await this.#limit.map(all, (bundle) => this.#commit(bundle, isLast ? trailer : undefined));
      const again = unfinished.flat();
      if (isLast && again.length === 0) return;
      all = new Bundles(this.plan(again)).all;
    }
    const notes = [...trailer.notes];
    for (let gaps = trailer.gaps; notes.length + gaps.length > 0; gaps = []) {
      await this.#commit([], { notes: new Map(notes.splice(0, MOST_NOTES)), gaps });
    }
  }

  /** Returns the changes that must be planned again. */
  async #commit(bundle: Planned[], trailer: Trailer | undefined): Promise<Change[]> {
    const { fence, signal } = this.#leadership;
    let staged: Planned[] = [];
    const stage = (tx: Transaction): void => {
      staged = bundle.filter((planned) => this.#stage(tx, planned));
      for (const [name, value] of trailer?.notes ?? []) tx.note(name, value);
      for (const gap of trailer?.gaps ?? []) tx.gap(gap);
    };
    try {
      const onCommit = (rev: number): void => staged.forEach((planned) => this.#record(planned, rev));
      await this.#registry.transaction(stage, { fence, signal, onCommit });
      return staged.filter(({ partial }) => partial).map(({ change }) => change);
    } catch (error) {
      if (!(error instanceof ConflictError)) throw error;
      // Only the first conflict is named, and a try for each further one would cost more than reading them all.
      await this.refresh(staged.flatMap(({ writes }) => writes.map(({ path }) => path)));
      return staged.map(({ change }) => change);
    }
  }

  /** False if the registry refuses the value. A change's first write is a put if any is, so none is then staged. */
  #stage(tx: Transaction, { change, writes }: Planned): boolean {
    const { id, wanted, manager, release, inferred, reason } = change;
    const value: unknown = change.value ?? (wanted && parseJson(wanted.json.toString()));
    const [stored, storage] = wanted ? storageOf(wanted, value) : [];
    for (const { path, rev, remove, aliasOf, cause, movedFrom, movedTo } of writes) {
      const origin = { owner: OWNER, aliasOf, cause, movedFrom, movedTo, manager, release, inferred };
      // What is deleted to make way for a namesake was not deleted by whoever made that.
      if (remove && wanted && cause === 'mirror') origin.manager = origin.release = undefined;
      try {
        if (remove) tx.delete(path, { rev, reason, origin });
        else tx.put(path, stored, { rev, reason, origin, ...storage });
      } catch (error) {
        if (!hasCode(error, 'INVALID', 'TOO_LARGE')) throw error;
        this.#events.onOutcome(id, { key: path, message: error.message, refused: true });
        return false;
      }
    }
    return true;
  }

  #record({ change, writes, partial }: Planned, rev: number): void {
    const { id, wanted } = change;
    const { digest, uid, encrypted, concealed } = wanted ?? {};
    for (const { path, remove, aliasOf } of writes) {
      this.#holdings.set(id, path, remove ? undefined : { path, rev, aliasOf, digest, uid, encrypted, concealed });
    }
    this.#events.onWritten(writes.length);
    if (!partial) this.#settle(change);
  }

  #settle({ id, wanted }: Change): void {
    const held = this.#holdings.of(id);
    const blocking = inTheWay(wanted, held);
    // Nobody follows a user's record that is not in the way, so what is known of it would go out of date.
    for (const record of held) {
      if (record.writtenBy !== undefined && !blocking.includes(record)) this.#holdings.set(id, record.path, undefined);
    }
    const [first] = blocking;
    if (!first) return this.#events.onOutcome(id);
    const message = `A record written by ${first.writtenBy} is in the way. Delete it, and the mirror will fill the key.`;
    this.#events.onOutcome(id, { key: first.path, message, refused: false });
  }

  #attributed(change: Change): Change {
    const isKnown = change.ifNew && this.#holdings.of(change.id).some(({ uid }) => uid && uid === change.wanted?.uid);
    return isKnown ? { ...change, manager: undefined, release: undefined } : change;
  }
}
