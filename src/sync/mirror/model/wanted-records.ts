import { printJson } from '../../../text/index.ts';
import type { Contribution } from './kinds.ts';
import type { Merge } from './merges.ts';
import { type LabelMap, Placement } from './placement.ts';
import { fingerprintOf, isSame, type WantedRecord } from './plan.ts';

/** The records that the registry should have for the objects read so far. An entry is replaced, never changed. */
export class WantedRecords {
  readonly #records = new Map<string, WantedRecord>();
  readonly #shares = new Map<string, { merge: Merge; byObject: Map<string, unknown> }>();
  readonly #placement = new Placement();

  get(id: string): WantedRecord | undefined {
    return this.#records.get(id);
  }

  ids(): Iterable<string> {
    return this.#records.keys();
  }

  /** Sets a record, or removes it if there is no value. Returns whether anything changed. */
  set({ id, value, concealed, selectable }: Contribution, encrypted = false): boolean {
    const json = value === undefined ? undefined : Buffer.from(printJson(value));
    const paths = this.#placement.setSelectable(id, selectable);
    if (json === undefined) return this.#records.delete(id);
    const { digest, uid } = fingerprintOf(value, json, encrypted, concealed !== undefined);
    const whole = concealed?.whole === undefined ? undefined : Buffer.from(printJson(concealed.whole));
    const wanted = { digest, uid, encrypted, concealed: concealed !== undefined, json, whole, paths };
    const old = this.#records.get(id);
    if (old && isSame(old, wanted) && String(old.paths) === String(wanted.paths)) return false;
    this.#records.set(id, wanted);
    return true;
  }

  /** Sets one object's share of a merged record. The record changes at the next {@link merge}. */
  share(object: string, id: string, value: unknown, merge: Merge): void {
    const byObject = this.#shares.get(id)?.byObject ?? new Map<string, unknown>();
    this.#shares.set(id, { merge, byObject: byObject.set(object, value) });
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
    const value = shares?.merge([...shares.byObject.keys()].sort().map((object) => shares.byObject.get(object)));
    return this.set({ id, value });
  }

  /** Sets or clears a Service's selector. Returns the ids of the records whose paths change as a result. */
  select(namespace: string, service: string, selector: LabelMap | undefined): string[] {
    const ids = this.#placement.setService(namespace, service, selector);
    for (const id of ids) this.#records.set(id, { ...this.#records.get(id)!, paths: this.#placement.pathsOf(id) });
    return ids;
  }
}
