import { rm } from 'node:fs/promises';
import type { ChangeSource, Position, RevisionRange } from '../../store/internal.ts';
import type { CostlyColumns, PartList, Recipe, RecordTable } from '../protocol.ts';
import { type Scope, selectionOf } from './scope.ts';
import type { Reading } from './source.ts';

// For a caller who may see every record, a table is made of parts, which the cache keeps for the next query.

/** A cached state is brought up to date while fewer changes than this, or than half its records, have been made. */
const FEW_CHANGES = 2000;

/** Says which state of a recipe's records the cache holds. */
interface StateNote {
  position: Position;
  count: number;
}

/** Reads one table of one cluster as parts. */
export class PartReader {
  readonly #reading: Reading;
  readonly #scope: Scope;
  readonly #recipe: Recipe;
  readonly #list: Omit<PartList, 'files'>;

  constructor(reading: Reading, table: RecordTable, { value, previous, users }: CostlyColumns, scope: Scope) {
    const { name, registry, secrets, tables } = reading;
    const showsSecrets = secrets && (value || previous);
    const encrypted = registry.internals.definitions().filter((definition) => definition.encrypted);
    const hiddenRoots = showsSecrets ? undefined : encrypted.map(({ root }) => root).sort();
    this.#reading = reading;
    this.#scope = scope;
    this.#recipe = { table, value, previous, users, hiddenRoots, ...scope.labels };
    this.#list = { cluster: name, table, keyring: showsSecrets ? tables.keyring : undefined };
  }

  /** The records at a position: a cached state with what has changed since, or else a state that is read afresh. */
  async state(position: Position): Promise<PartList[]> {
    const { tables, cache, folder } = this.#reading;
    const selection = selectionOf(this.#scope.places);
    const latestId = ['state', this.#recipe, this.#scope.places];
    const idAt = (at: Position): unknown[] => [...latestId, at.rev, at.batch];
    const latest = await cache.readNote<StateNote>(folder, latestId);
    const exact = await cache.find(folder, idAt(position));
    if (exact) return [{ ...this.#list, files: exact }];

    const most = Math.max(FEW_CHANGES, (latest?.count ?? 0) / 2);
    const change = latest && (await tables.changeOfState(selection, latest.position, position, most));
    const base = change && (await cache.find(folder, idAt(latest.position)));
    if (base) {
      const changed = await this.#make(undefined, change.files);
      return [
        { ...this.#list, files: base, exceptKeys: change.keys },
        { ...this.#list, files: changed },
      ];
    }

    const { files, count } = await tables.state(selection, position);
    // Before Annals's first write, nothing tells this registry from a later one at the same place.
    const made = await this.#make(position.batch === '' ? undefined : idAt(position), files);
    if (position === tables.now) {
      await cache.writeNote(folder, latestId, { position, count } satisfies StateNote);
      if (latest && latest.position.rev !== position.rev) await cache.drop(folder, idAt(latest.position));
    }
    return [{ ...this.#list, files: made }];
  }

  /** The changes of a range. */
  async changes(range: RevisionRange): Promise<PartList[]> {
    const { tables, counts, options } = this.#reading;
    const sources = await tables.changes(selectionOf(this.#scope.places), this.#scope.labels, range);
    counts.total += sources.length;
    const files: string[] = [];
    for (const source of sources) {
      options.onProgress?.({ done: counts.done, total: counts.total });
      files.push(...(await this.#partOf(source)));
      counts.done++;
    }
    options.onProgress?.({ done: counts.done, total: counts.total });
    return [{ ...this.#list, files, range }];
  }

  async #partOf(source: ChangeSource): Promise<string[]> {
    const { tables, cache, folder, signal } = this.#reading;
    signal.throwIfAborted();
    const authors = this.#recipe.users ? await tables.versionOfAuthors(source) : 0;
    const id = [source.id, authors, this.#recipe, this.#scope.places];
    // A part that was made for a query of all kinds and namespaces serves any other as well.
    const widest = [source.id, authors, { ...this.#recipe, kinds: undefined, namespaces: undefined }, [{ path: '' }]];
    const cached = source.id && ((await cache.find(folder, id)) ?? (await cache.find(folder, widest)));
    if (cached) return cached;
    const files = await source.fetch();
    const named = authors > 0 && files.length > 0 ? await this.#namedIn(source) : [];
    return this.#make(source.id && id, files, { range: { after: source.after, through: source.through }, named });
  }

  async #namedIn(source: ChangeSource): Promise<unknown[][]> {
    const named: unknown[][] = [];
    for await (const changes of this.#reading.tables.authors(source, selectionOf(this.#scope.places))) {
      for (const { key, rev, user, reason } of changes) {
        named.push([key, rev, user?.name, user?.match, user?.impersonatedBy, reason]);
      }
    }
    return named;
  }

  /** Makes a part from some files, and deletes those. */
  #make(id: unknown, files: string[], ofChanges?: { range: RevisionRange; named: unknown[][] }): Promise<string[]> {
    const { cache, folder, engine } = this.#reading;
    return cache.add(folder, id, async (target) => {
      if (files.length > 0) await engine.call('makePart', { recipe: this.#recipe, files, target, ...ofChanges });
      await Promise.all(files.map((file) => rm(file)));
      return files.length > 0;
    });
  }
}
