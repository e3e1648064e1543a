import { hasCode } from '../../../errors/index.ts';
import { under } from '../../../store/etcd/types.ts';
import type { Entry, InvalidRecord, Registry } from '../../../store/index.ts';
import { idOf } from '../model/ids.ts';
import { builtInKinds } from '../model/kinds.ts';
import { fingerprintOf, type Held, OWNER } from '../model/plan.ts';

/** Every collection that the mirror writes to. */
export const MIRRORED = [...new Set(builtInKinds.flatMap(({ collections }) => collections)), 'cluster', 'resource'];

/** Every write through Annals has an actor, so a record with none was put straight into etcd. */
function heldOf({ key: path, rev, value, owner, actor, aliasOf, encrypted }: Entry): Held {
  if (owner === OWNER) return { path, rev, aliasOf, ...fingerprintOf(value, JSON.stringify(value), !!encrypted) };
  return actor === undefined ? { path, rev } : { path, rev, writtenBy: actor };
}

/** Annals stores nothing that fails a built-in schema, but it does store what only another keyring opens. */
function heldUnreadable({ key: path, rev, code }: InvalidRecord): Held {
  return code === 'NO_KEY' ? { path, rev, writtenBy: 'someone with another keyring' } : { path, rev };
}

/** What the registry holds for each id, as last read or written. */
export class Holdings {
  readonly #registry: Registry;
  readonly #byId = new Map<string, readonly Held[]>();
  #loadedAt = 0;

  constructor(registry: Registry) {
    this.#registry = registry;
  }

  of(id: string): readonly Held[] {
    return this.#byId.get(id) ?? [];
  }

  /** Records what is at a path now. */
  set(id: string, path: string, held: Held | undefined): void {
    const records = this.of(id)
      .filter((record) => record.path !== path)
      .concat(held ?? []);
    if (records.length > 0) this.#byId.set(id, records);
    else this.#byId.delete(id);
  }

  /** Reads the mirror's own records, showing each to `visit`. */
  async load(visit: (id: string, entry: Entry) => void, signal: AbortSignal | undefined): Promise<void> {
    const scan = this.#registry.scan(MIRRORED, { aliases: true, signal });
    for await (const entry of scan) {
      if (entry.owner !== OWNER) continue;
      const id = idOf(entry.key);
      this.set(id, entry.key, heldOf(entry));
      visit(id, entry);
    }
    this.#loadedAt = scan.summary!.rev;
  }

  /** The paths that have changed since the load and are not as held. It reads revisions only, and may name too many. */
  async suspects(signal: AbortSignal): Promise<string[]> {
    const { etcd, layout } = this.#registry.engine.context;
    const unseen = new Map([...this.#byId.values()].flat().map(({ path, rev }) => [path, rev]));
    const changed: string[] = [];
    for (const root of MIRRORED) {
      for await (const page of etcd.pages(under(layout.keyOf(`${root}/`)), { keysOnly: true }, { signal })) {
        for (const { key, rev } of page) {
          const path = layout.pathOf(key);
          if (rev > this.#loadedAt && rev !== unseen.get(path)) changed.push(path);
          unseen.delete(path);
        }
      }
    }
    return [...changed, ...unseen.keys()];
  }

  /** Reads a path again, whoever wrote it. */
  async refresh(path: string, signal: AbortSignal | undefined): Promise<void> {
    this.set(idOf(path), path, await this.#read(path, signal));
  }

  async #read(path: string, signal: AbortSignal | undefined): Promise<Held | undefined> {
    try {
      const entry = await this.#registry.get(path, { signal });
      return entry && heldOf(entry);
    } catch (error) {
      if (!hasCode(error, 'INVALID', 'NO_KEY', 'CORRUPT', 'HISTORY_GONE')) throw error;
      // Only a list tells the revision of a record that cannot be read.
      const { items, invalid } = await this.#registry.list(path, { aliases: true, signal });
      return items[0] ? heldOf(items[0]) : invalid[0] && heldUnreadable(invalid[0]);
    }
  }
}
