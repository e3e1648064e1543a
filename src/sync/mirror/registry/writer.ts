import pLimit from 'p-limit';
import { hasCode } from '../../../errors/index.ts';
import type { KubeObject } from '../../../k8s/index.ts';
import {
  ConflictError,
  type Gap,
  type Leadership,
  type Registry,
  type StepOptions,
  type Transaction,
} from '../../../store/index.ts';
import { parseJson } from '../../../text/index.ts';
import type { MirrorChange } from '../model/object-tracker.ts';
import { inTheWay, OWNER, plan, type RecordContent, type WantedRecord } from '../model/plan.ts';
import { MOST_NOTES, MOST_NOTES_ALONE, type PlannedChange, TransactionBatches, withinLimits } from './batches.ts';
import type { ExistingRecords } from './existing-records.ts';

const TRANSACTIONS_IN_FLIGHT = 3;

/** Notes and gaps, which are stored with their changes or after them, but never before. */
export interface Bookkeeping {
  notes: Map<string, unknown>;
  gaps: Gap[];
}

export interface MirrorWriterEvents {
  onWritten(records: number): void;
  /** The registry has the change's value at every path that should hold it. */
  onStored(change: MirrorChange): void;
  /** Reports why an id cannot be written. A call without a problem means that the id is up to date. */
  onOutcome(id: string, problem?: { key: string; message: string; refused: boolean }): void;
}

/** The value to put, and the options to store it with. `value` is the parsed form of the record's JSON. */
function storageOf(
  { encrypted, concealed }: WantedRecord,
  { json, whole }: RecordContent,
  value: unknown,
): [unknown, StepOptions] {
  if (!concealed) return [value, { encrypt: encrypted, serialized: json }];
  // With `apiVersion` blank, neither release 0.1.0 nor kubectl can apply the placeholders to a cluster.
  const options = { encrypt: false, serialized: whole ?? json, concealed: { shown: value, blank: 'apiVersion' } };
  return [whole ? parseJson(whole.toString()) : value, options];
}

function lacksContent({ change, writes }: PlannedChange): boolean {
  return !change.content && writes.some(({ remove }) => !remove);
}

/** Writes changes to the registry. Every write is fenced by the leadership, and none replaces a user's record. */
export class MirrorWriter {
  readonly #registry: Registry;
  readonly #leadership: Leadership;
  readonly #existing: ExistingRecords;
  readonly #events: MirrorWriterEvents;
  readonly #limit = pLimit(TRANSACTIONS_IN_FLIGHT);

  constructor(registry: Registry, leadership: Leadership, existing: ExistingRecords, events: MirrorWriterEvents) {
    this.#registry = registry;
    this.#leadership = leadership;
    this.#existing = existing;
    this.#events = events;
  }

  /** Plans the next writes of each change. A change that needs none is left out. */
  plan(changes: readonly MirrorChange[]): PlannedChange[] {
    return changes.flatMap((change) => {
      const writes = plan(change.wanted, this.#existing.of(change.id));
      if (writes.length > 0) return withinLimits(this.#withValidOrigin(change), writes);
      this.#settle(change);
      return [];
    });
  }

  /** Reads paths again that someone else may have changed. */
  async refresh(paths: readonly string[]): Promise<void> {
    await Promise.all(paths.map((path) => this.#existing.refresh(path, this.#leadership.signal)));
  }

  /** Writes until every change is stored. `bookkeeping` joins the transaction if there is just one, or else follows. */
  async write(batches: TransactionBatches, bookkeeping: Bookkeeping): Promise<void> {
    for (let { all } = batches; all.length > 0;) {
      const isLast =
        all.length === 1 && bookkeeping.notes.size <= MOST_NOTES && !all[0]!.some(({ partial }) => partial);
      const unfinished = await this.#limit.map(all, (batch) => this.#commit(batch, isLast ? bookkeeping : undefined));
      const again = unfinished.flat();
      if (isLast && again.length === 0) return;
      all = new TransactionBatches(this.plan(again)).all;
    }
    const notes = [...bookkeeping.notes];
    for (let gaps = bookkeeping.gaps; notes.length + gaps.length > 0; gaps = []) {
      await this.#commit([], { notes: new Map(notes.splice(0, MOST_NOTES_ALONE)), gaps });
    }
  }

  /** Returns the changes that must be planned again. */
  async #commit(batch: PlannedChange[], bookkeeping: Bookkeeping | undefined): Promise<MirrorChange[]> {
    const { fence, signal } = this.#leadership;
    const incomplete = batch.filter((planned) => planned.change.attribute ?? lacksContent(planned));
    await Promise.all(incomplete.map((planned) => this.#complete(planned)));
    let staged: PlannedChange[] = [];
    const stage = (tx: Transaction): void => {
      staged = batch.filter((planned) => this.#stage(tx, planned));
      for (const [name, value] of bookkeeping?.notes ?? []) tx.note(name, value);
      for (const gap of bookkeeping?.gaps ?? []) tx.gap(gap);
    };
    try {
      const onCommit = (rev: number): void => staged.forEach((planned) => this.#record(planned, rev));
      await this.#registry.transaction(stage, { fence, signal, onCommit });
      return staged.filter(({ partial }) => partial).map(({ change }) => change);
    } catch (error) {
      if (!(error instanceof ConflictError)) throw error;
      // The error names only the first conflict. Reading every path again is cheaper than one retry for each.
      await this.refresh(staged.flatMap(({ writes }) => writes.map(({ path }) => path)));
      return staged.map(({ change }) => change);
    }
  }

  /** Reads from the registry what the mirror does not keep in memory: a value that moves, or one that is replaced. */
  async #complete(planned: PlannedChange): Promise<void> {
    const { change } = planned;
    const { id, wanted, attribute } = change;
    const { signal } = this.#leadership;
    if (lacksContent(planned)) change.content = await this.#existing.contentOf(id, wanted!, signal);
    const previous = attribute && wanted && (await this.#existing.lastShown(id, wanted.uid, signal));
    const { part, ...found } = previous ? attribute!(previous as KubeObject) : {};
    Object.assign(change, found, { attribute: undefined });
    if (part && change.evidence) change.evidence = { ...change.evidence, part };
  }

  /** Returns false if the registry refuses the value. A change that has a put begins with one, so nothing is staged. */
  #stage(tx: Transaction, { change, writes }: PlannedChange): boolean {
    const { id, wanted, content, manager, release, inferred, evidence, reason } = change;
    const value: unknown = change.value ?? (content && parseJson(content.json.toString()));
    const [stored, storage] = wanted && content ? storageOf(wanted, content, value) : [];
    for (const { path, rev, remove, aliasOf, cause, movedFrom, movedTo, alsoChanged } of writes) {
      const firstSeen = rev === 0 && cause === 'mirror' ? change.firstSeen : undefined;
      const origin = {
        owner: OWNER,
        aliasOf,
        cause,
        movedFrom,
        movedTo,
        alsoChanged,
        manager,
        release,
        inferred,
        firstSeen,
        evidence,
        authored: remove ? undefined : change.authored,
      };
      // This delete makes way for a new object of the same name, whose creator did not delete the old object.
      if (remove && wanted && cause === 'mirror') origin.manager = origin.release = origin.evidence = undefined;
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

  #record({ change, writes, partial }: PlannedChange, rev: number): void {
    const { id, wanted } = change;
    const { digest, uid, encrypted, concealed } = wanted ?? {};
    for (const { path, remove, aliasOf } of writes) {
      this.#existing.set(id, path, remove ? undefined : { path, rev, aliasOf, digest, uid, encrypted, concealed });
    }
    this.#events.onWritten(writes.length);
    if (!partial) this.#settle(change);
  }

  #settle(change: MirrorChange): void {
    const { id, wanted } = change;
    const records = this.#existing.of(id);
    const blocking = inTheWay(wanted, records);
    // The mirror tracks a user's record only while it is in the way, so an entry for any other would go out of date.
    for (const record of records) {
      if (record.writtenBy !== undefined && !blocking.includes(record)) this.#existing.set(id, record.path, undefined);
    }
    const [first] = blocking;
    if (!first) {
      this.#existing.settle(id);
      this.#events.onStored(change);
      return this.#events.onOutcome(id);
    }
    const message = `A record written by ${first.writtenBy} is in the way. Delete it, and the mirror will fill the key.`;
    this.#events.onOutcome(id, { key: first.path, message, refused: false });
  }

  #withValidOrigin(change: MirrorChange): MirrorChange {
    const isKnown = change.ifNew && this.#existing.of(change.id).some(({ uid }) => uid && uid === change.wanted?.uid);
    return isKnown ? { ...change, manager: undefined, release: undefined } : change;
  }
}
