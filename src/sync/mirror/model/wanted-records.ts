import { parseJson, printJson } from '../../../text/index.ts';
import type { Contribution } from './kinds.ts';
import type { Merge } from './merges.ts';
import { type LabelMap, Placement } from './placement.ts';
import { fingerprintOf, isSame, type RecordContent, type WantedRecord } from './plan.ts';

/**
 * The records that the registry should have for the objects read so far. An entry is replaced, never changed. Once a
 * value is stored, only its fingerprint is kept, so that memory does not grow with the size of the objects.
 */
export class WantedRecords {
  readonly #records = new Map<string, WantedRecord>();
  readonly #unstored = new Map<string, RecordContent>();
  /** Shares are kept as JSON in Buffers. The garbage collector lets the heap grow to several times its live size. */
  readonly #shares = new Map<string, { merge: Merge; byObject: Map<string, Buffer> }>();
  readonly #placement = new Placement();

  get(id: string): WantedRecord | undefined {
    return this.#records.get(id);
  }

  /** A record's value, unless it has been released. */
  contentOf(id: string): RecordContent | undefined {
    return this.#unstored.get(id);
  }

  /** Forgets a value that the registry now has. A later value of the same record is kept. */
  release(id: string, content: RecordContent | undefined): void {
    if (this.#unstored.get(id) === content) this.#unstored.delete(id);
  }

  ids(): Iterable<string> {
    return this.#records.keys();
  }

  /** Sets a record, or removes it if there is no value. Returns whether anything changed. */
  set({ id, value, concealed, selectable }: Contribution, encrypted = false): boolean {
    const json = value === undefined ? undefined : Buffer.from(printJson(value));
    const paths = this.#placement.setSelectable(id, selectable);
    if (json === undefined) {
      this.#unstored.delete(id);
      return this.#records.delete(id);
    }
    const { digest, uid } = fingerprintOf(value, json, encrypted, concealed !== undefined);
    const whole = concealed?.whole === undefined ? undefined : Buffer.from(printJson(concealed.whole));
    // The strings that hold credentials are stored a second time, encrypted and in base64.
    const bytes = json.length + Math.ceil(((whole?.length ?? 0) * 4) / 3);
    const wanted = { digest, uid, encrypted, concealed: concealed !== undefined, bytes, paths };
    const old = this.#records.get(id);
    if (old && isSame(old, wanted) && String(old.paths) === String(wanted.paths)) return false;
    this.#records.set(id, wanted);
    this.#unstored.set(id, { json, whole });
    return true;
  }

  /** Sets one object's share of a merged record. The record changes at the next {@link merge}. */
  share(object: string, id: string, value: unknown, merge: Merge): void {
    const byObject = this.#shares.get(id)?.byObject ?? new Map<string, Buffer>();
    this.#shares.set(id, { merge, byObject: byObject.set(object, Buffer.from(printJson(value))) });
  }

  /** Removes one object's share, with effect at the next {@link merge}. Returns whether the record is merged. */
  unshare(object: string, id: string): boolean {
    const byObject = this.#shares.get(id)?.byObject;
    if (byObject?.delete(object) && byObject.size === 0) this.#shares.delete(id);
    return byObject !== undefined;
  }

  /** Rebuilds a merged record from its shares. Returns whether the record changed. */
  merge(id: string): boolean {
    const shares = this.#shares.get(id);
    const value = shares?.merge(
      [...shares.byObject.keys()].sort().map((object) => parseJson(shares.byObject.get(object)!.toString())),
    );
    return this.set({ id, value });
  }

  /** Sets or clears a Service's selector. Returns the ids of the records whose paths change as a result. */
  select(namespace: string, service: string, selector: LabelMap | undefined): string[] {
    const ids = this.#placement.setService(namespace, service, selector);
    for (const id of ids) this.#records.set(id, { ...this.#records.get(id)!, paths: this.#placement.pathsOf(id) });
    return ids;
  }
}
