import { hasCode } from '../../../errors/index.ts';
import { shownForm } from '../../../store/codec/concealed.ts';
import { type Meta, parseEnvelope, type Stored } from '../../../store/codec/envelope.ts';
import { type Kv, under } from '../../../store/etcd/types.ts';
import type { Entry, Registry } from '../../../store/index.ts';
import { readCurrent } from '../../../store/read/current.ts';
import { printJson } from '../../../text/index.ts';
import { idOf } from '../model/ids.ts';
import { builtInKinds } from '../model/kinds.ts';
import { fingerprintOf, type Held, OWNER } from '../model/plan.ts';

/** Every collection that the mirror writes to. */
export const MIRRORED = [...new Set(builtInKinds.flatMap(({ collections }) => collections)), 'cluster', 'resource'];

/** Every write through Annals has an actor, so a record with none was put straight into etcd. */
function heldBy(path: string, rev: number, { owner, actor, aliasOf }: Pick<Meta, 'owner' | 'actor' | 'aliasOf'>): Held {
  if (owner === OWNER) return { path, rev, aliasOf };
  return actor === undefined ? { path, rev } : { path, rev, writtenBy: actor };
}

function heldOf(entry: Entry): Held {
  const { key, rev, value, owner, encrypted = false } = entry;
  const held = heldBy(key, rev, entry);
  if (owner !== OWNER) return held;
  const shown = shownForm(value);
  return { ...held, ...fingerprintOf(value, printJson(shown ?? value), encrypted, shown !== undefined) };
}

/** A record says whose it is even when its value cannot be read, as under another keyring. */
function metaOf({ bytes }: Stored): Meta {
  return parseEnvelope(bytes)?.annals ?? {};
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

  /** Reads the mirror's own records, showing each to `visit`. One that cannot be read has no value. */
  async load(visit: (id: string, value: unknown) => void, signal: AbortSignal | undefined): Promise<void> {
    const take = (held: Held, value: unknown): void => {
      const id = idOf(held.path);
      this.set(id, held.path, held);
      visit(id, value);
    };
    const scan = this.#registry.scan(MIRRORED, { aliases: true, signal });
    for await (const entry of scan) if (entry.owner === OWNER) take(heldOf(entry), entry.value);
    this.#loadedAt = scan.summary!.rev;
    // The scan names only the first of those that it could not read.
    if (scan.summary!.invalid.length === 0) return;
    for await (const kv of this.#keys({ keysOnly: false }, signal)) {
      const stored = this.#registry.engine.context.codec.stored(kv);
      const meta = this.has(stored.path) ? {} : metaOf(stored);
      if (meta.owner !== OWNER || !(await this.isRecord(stored.path))) continue;
      take(heldBy(stored.path, stored.rev, meta), undefined);
    }
  }

  /** Whether the mirror knows of a record of its own at a path. */
  has(path: string): boolean {
    return this.of(idOf(path)).some((held) => held.path === path && held.writtenBy === undefined);
  }

  /** A path with the wrong number of segments is no record's. */
  async isRecord(path: string): Promise<boolean> {
    return (await this.#registry.key(path).catch(() => undefined)) !== undefined;
  }

  /** Whether the record at a path now is marked as the mirror's. */
  async isMarked(path: string, signal: AbortSignal): Promise<boolean> {
    const stored = await this.#stored(path, signal);
    return stored !== undefined && metaOf(stored).owner === OWNER;
  }

  /** The paths that have changed since the load and are not as held. It reads revisions only, and may name too many. */
  async suspects(signal: AbortSignal): Promise<string[]> {
    const { layout } = this.#registry.engine.context;
    const unseen = new Map([...this.#byId.values()].flat().map(({ path, rev }) => [path, rev]));
    const changed: string[] = [];
    for await (const { key, rev } of this.#keys({ keysOnly: true }, signal)) {
      const path = layout.pathOf(key);
      if (rev > this.#loadedAt && rev !== unseen.get(path)) changed.push(path);
      unseen.delete(path);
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
      const stored = await this.#stored(path, signal);
      return stored && heldBy(path, stored.rev, metaOf(stored));
    }
  }

  async #stored(path: string, signal: AbortSignal | undefined): Promise<Stored | undefined> {
    const { context } = this.#registry.engine;
    return (await readCurrent(context, context.layout.keyOf(path), undefined, signal)).stored;
  }

  /** All that etcd has in the mirrored collections. */
  async *#keys(options: { keysOnly: boolean }, signal: AbortSignal | undefined): AsyncGenerator<Kv> {
    const { etcd, layout } = this.#registry.engine.context;
    for (const root of MIRRORED) {
      for await (const page of etcd.pages(under(layout.keyOf(`${root}/`)), options, { signal })) yield* page;
    }
  }
}
