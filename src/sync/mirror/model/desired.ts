import { printJson } from '../../../text/index.ts';
import type { Part } from './kinds.ts';
import type { Merge } from './merges.ts';
import { type Labels, Placement } from './placement.ts';
import { fingerprintOf, isSame, type Wanted } from './plan.ts';

/** The records that the cluster, as far as it has been read, amounts to. A {@link Wanted} is replaced, never changed. */
export class Desired {
  readonly #records = new Map<string, Wanted>();
  readonly #shares = new Map<string, { merge: Merge; byObject: Map<string, unknown> }>();
  readonly #placement = new Placement();

  get(id: string): Wanted | undefined {
    return this.#records.get(id);
  }

  ids(): Iterable<string> {
    return this.#records.keys();
  }

  /** Sets a record, or without a value removes it. Returns whether that changed anything. */
  set({ id, value, concealed, member }: Part, encrypted = false): boolean {
    const json = value === undefined ? undefined : Buffer.from(printJson(value));
    const paths = this.#placement.setMember(id, member);
    if (json === undefined) return this.#records.delete(id);
    const { digest, uid } = fingerprintOf(value, json, encrypted, concealed !== undefined);
    const whole = concealed?.whole === undefined ? undefined : Buffer.from(printJson(concealed.whole));
    const wanted = { digest, uid, encrypted, concealed: concealed !== undefined, json, whole, paths };
    const old = this.#records.get(id);
    if (old && isSame(old, wanted) && String(old.paths) === String(wanted.paths)) return false;
    this.#records.set(id, wanted);
    return true;
  }

  /** Sets one object's share in a merged record. It takes effect at the next {@link merge}. */
  share(object: string, id: string, value: unknown, merge: Merge): void {
    const byObject = this.#shares.get(id)?.byObject ?? new Map<string, unknown>();
    this.#shares.set(id, { merge, byObject: byObject.set(object, value) });
  }

  /** Withdraws a share, likewise. Returns whether the record is a merged one. */
  unshare(object: string, id: string): boolean {
    const byObject = this.#shares.get(id)?.byObject;
    if (byObject?.delete(object) && byObject.size === 0) this.#shares.delete(id);
    return byObject !== undefined;
  }

  /** Makes a merged record anew from its shares. Returns whether it changed. */
  merge(id: string): boolean {
    const shares = this.#shares.get(id);
    const value = shares?.merge([...shares.byObject.keys()].sort().map((object) => shares.byObject.get(object)));
    return this.set({ id, value });
  }

  /** Sets or clears a Service's selector. Returns the ids of the records whose paths that changes. */
  select(namespace: string, service: string, selector: Labels | undefined): string[] {
    const ids = this.#placement.setService(namespace, service, selector);
    for (const id of ids) this.#records.set(id, { ...this.#records.get(id)!, paths: this.#placement.pathsOf(id) });
    return ids;
  }
}
