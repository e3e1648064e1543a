import { AnnalsError, hasCode } from '../../../errors/index.ts';
import { builtInDefinitions } from '../../../keys/built-in.ts';
import { mirrorSource } from '../../../keys/mirror-source.ts';
import { recordIdOf } from '../../../kinds/index.ts';
import { type Entry, HistoryGoneError, type Registry } from '../../../store/index.ts';
import { type Meta, metaOf, shownForm, type StoredRecord } from '../../../store/internal.ts';
import { printJson } from '../../../text/index.ts';
import {
  type ExistingRecord,
  type Fingerprint,
  fingerprintOf,
  isSame,
  OWNER,
  type RecordContent,
} from '../model/plan.ts';

/** Every collection that the mirror writes to. */
export const MIRRORED = builtInDefinitions.filter(({ source }) => source === mirrorSource).map(({ root }) => root);

const UNREADABLE = ['INVALID', 'NO_KEY', 'CORRUPT', 'HISTORY_GONE'] as const;

/** Every write through Annals has an actor, so a record with none was put straight into etcd. */
function existingFromMeta(
  path: string,
  rev: number,
  { owner, actor, aliasOf }: Pick<Meta, 'owner' | 'actor' | 'aliasOf'>,
): ExistingRecord {
  if (owner === OWNER) return { path, rev, aliasOf };
  return actor === undefined ? { path, rev } : { path, rev, writtenBy: actor };
}

function existingFromEntry(entry: Entry): ExistingRecord {
  const { key, rev, value, owner, encrypted = false } = entry;
  const existing = existingFromMeta(key, rev, entry);
  if (owner !== OWNER) return existing;
  const shown = shownForm(value);
  return { ...existing, ...fingerprintOf(value, printJson(shown ?? value), encrypted, shown !== undefined) };
}

/** What the registry has for each id, as this process last read or wrote it. */
export class ExistingRecords {
  readonly #registry: Registry;
  readonly #byId = new Map<string, readonly ExistingRecord[]>();
  /** For each id that someone else has changed, the mirror's own last record. History still has its value. */
  readonly #overwritten = new Map<string, ExistingRecord>();
  #loadedAt = 0;

  constructor(registry: Registry) {
    this.#registry = registry;
  }

  of(id: string): readonly ExistingRecord[] {
    return this.#byId.get(id) ?? [];
  }

  /** Records what is at a path now. */
  set(id: string, path: string, existing: ExistingRecord | undefined): void {
    const records = this.of(id)
      .filter((record) => record.path !== path)
      .concat(existing ?? []);
    if (records.length > 0) this.#byId.set(id, records);
    else this.#byId.delete(id);
  }

  /** Reads the mirror's own records, and calls `visit` for each. The value is undefined if it cannot be read. */
  async load(visit: (id: string, value: unknown) => void, signal: AbortSignal | undefined): Promise<void> {
    const take = (existing: ExistingRecord, value: unknown): void => {
      const id = recordIdOf(existing.path);
      this.set(id, existing.path, existing);
      visit(id, value);
    };
    const scan = this.#registry.scan(MIRRORED, { aliases: true, signal });
    for await (const entry of scan) if (entry.owner === OWNER) take(existingFromEntry(entry), entry.value);
    this.#loadedAt = scan.summary!.rev;
    // A scan reports only the first unreadable records, so finding them all takes a second pass.
    if (scan.summary!.invalid.length === 0) return;
    for await (const stored of this.#allStored(false, signal)) {
      const meta = this.has(stored.path) ? {} : metaOf(stored.bytes);
      if (meta.owner !== OWNER || !(await this.isRecord(stored.path))) continue;
      take(existingFromMeta(stored.path, stored.rev, meta), undefined);
    }
  }

  /** Whether the mirror knows of a record of its own at a path. */
  has(path: string): boolean {
    return this.of(recordIdOf(path)).some((existing) => existing.path === path && existing.writtenBy === undefined);
  }

  /** Whether a path is a valid key. A path with the wrong number of segments is not. */
  async isRecord(path: string): Promise<boolean> {
    return (await this.#registry.key(path).catch(() => undefined)) !== undefined;
  }

  /** Whether the record at a path now is marked as the mirror's. */
  async isMarked(path: string, signal: AbortSignal): Promise<boolean> {
    const stored = await this.#stored(path, signal);
    return stored !== undefined && metaOf(stored.bytes).owner === OWNER;
  }

  /** The paths that someone else may have changed since the load. Only revisions are read, so some may be fine. */
  async changedPaths(signal: AbortSignal): Promise<string[]> {
    const unseen = new Map([...this.#byId.values()].flat().map(({ path, rev }) => [path, rev]));
    const changed: string[] = [];
    for await (const { path, rev } of this.#allStored(true, signal)) {
      if (rev > this.#loadedAt && rev !== unseen.get(path)) changed.push(path);
      unseen.delete(path);
    }
    return [...changed, ...unseen.keys()];
  }

  /** Reads a path again, whoever wrote it. */
  async refresh(path: string, signal: AbortSignal | undefined): Promise<void> {
    const id = recordIdOf(path);
    const [own, found] = [this.of(id).find((record) => record.path === path), await this.#read(path, signal)];
    if (own?.digest && own.digest !== found?.digest && !this.#overwritten.has(id)) this.#overwritten.set(id, own);
    this.set(id, path, found);
  }

  /** Call this once an id's records are as they should be. */
  settle(id: string): void {
    this.#overwritten.delete(id);
  }

  /** The value that the mirror last stored for an object, with placeholders. Undefined if that cannot be read. */
  async lastShown(id: string, uid: string | undefined, signal: AbortSignal): Promise<unknown> {
    const own = this.of(id).find((record) => record.digest && record.uid === uid);
    const entry = own && (await this.#version(own, signal));
    return entry && (shownForm(entry.value) ?? entry.value);
  }

  /** Reads a value back that the mirror stored earlier. Without it, the leader can only start afresh. */
  async contentOf(id: string, wanted: Fingerprint, signal: AbortSignal): Promise<RecordContent> {
    for (const record of [...this.of(id), this.#overwritten.get(id)]) {
      const entry = record && isSame(record, wanted) ? await this.#version(record, signal) : undefined;
      if (!entry) continue;
      const shown = shownForm(entry.value);
      const hasSecrets = shown !== undefined && !this.#registry.internals.codec.keyring.isEmpty;
      const bytesOf = (value: unknown): Buffer => Buffer.from(printJson(value));
      return { json: bytesOf(shown ?? entry.value), whole: hasSecrets ? bytesOf(entry.value) : undefined };
    }
    throw new AnnalsError(
      'HISTORY_GONE',
      `The registry no longer has the value of ${id}, so the cluster must be read again.`,
    );
  }

  /** The entry that a record stands for. If the path has changed since, it is read from history. */
  async #version({ path, rev, digest }: ExistingRecord, signal: AbortSignal): Promise<Entry | undefined> {
    const read = (at?: number): Promise<Entry | undefined> =>
      this.#registry.internals.records.get(path, { rev: at, signal }).catch((error: unknown) => {
        // A record that was written before history begins was still the same at that beginning.
        if (error instanceof HistoryGoneError && at === rev) return read(error.oldest);
        if (hasCode(error, ...UNREADABLE, 'ARCHIVE_UNAVAILABLE')) return undefined;
        throw error;
      });
    const current = await read();
    if (current?.rev === rev) return current;
    const earlier = await read(rev);
    return earlier && existingFromEntry(earlier).digest === digest ? earlier : undefined;
  }

  async #read(path: string, signal: AbortSignal | undefined): Promise<ExistingRecord | undefined> {
    try {
      const entry = await this.#registry.internals.records.get(path, { signal });
      return entry && existingFromEntry(entry);
    } catch (error) {
      if (!hasCode(error, ...UNREADABLE)) throw error;
      const stored = await this.#stored(path, signal);
      return stored && existingFromMeta(path, stored.rev, metaOf(stored.bytes));
    }
  }

  #stored(path: string, signal: AbortSignal | undefined): Promise<StoredRecord | undefined> {
    return this.#registry.internals.records.stored(path, { signal });
  }

  /** Everything that etcd has in the mirrored collections, whether it is readable or not. */
  async *#allStored(keysOnly: boolean, signal: AbortSignal | undefined): AsyncGenerator<StoredRecord> {
    for (const root of MIRRORED) yield* this.#registry.internals.records.storedUnder(root, { keysOnly, signal });
  }
}
