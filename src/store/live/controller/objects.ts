import { type Event, isMirrorsOwn } from '../../../events/index.ts';
import { homesOf } from '../../../keys/moves.ts';
import { ANY, NONE } from '../../../keys/path.ts';
import type { Catalog } from '../../core/catalog/catalog.ts';
import type { Selector } from '../../core/selector.ts';

/** One object, under all the paths that the selection has it at. */
export interface KnownObject {
  /** Its path, or the last one that it had. */
  key: string;
  /** Empty once it has left the selection. Any aliases that the selection holds come last. */
  paths: readonly string[];
}

/** Whether a delete may mean only that the object is no longer filed at that path. */
export function mayHaveMoved({ movedTo, aliasOf }: Event): boolean {
  return (movedTo ?? aliasOf) !== undefined;
}

/** A controller's objects by id. An object that is gone stays here until its call has succeeded. */
export class ObjectTable {
  /** The ids that have left the selection. The value says whether the object may still exist at another path. */
  readonly gone = new Map<string, boolean>();
  readonly #catalog: Catalog;
  readonly #objects = new Map<string, KnownObject>();

  constructor(catalog: Catalog) {
    this.#catalog = catalog;
  }

  /** How many objects are in the selection. */
  get size(): number {
    return this.#objects.size - this.gone.size;
  }

  ids(): Iterable<string> {
    return this.#objects.keys();
  }

  idOf(path: string): string {
    return homesOf(path, this.#catalog.definitionOf(path)) ?? path;
  }

  get(id: string): KnownObject | undefined {
    return this.#objects.get(id);
  }

  /** The ids of the objects in a selection. Only a selection that can hold several objects costs a search. */
  idsIn(selector: Selector): string[] {
    const named = selector.patterns.map((pattern) => this.idOf(pattern.join('/')));
    // An id names one object if its only wildcards are those that every id of its collection has.
    const isExact = (id: string): boolean => this.idOf(id.replaceAll(ANY, NONE)) === id;
    if (named.every(isExact)) return named.filter((id) => this.#objects.has(id));
    const ids: string[] = [];
    for (const [id, { key }] of this.#objects) if (selector.match(key)) ids.push(id);
    return ids;
  }

  /** Notes that the selection has a record at this path, and returns its id. */
  add({ key, aliasOf }: { key: string; aliasOf?: string | undefined }): string {
    const id = this.idOf(key);
    const others = this.#objects.get(id)?.paths.filter((path) => path !== key) ?? [];
    this.#setPaths(id, aliasOf === undefined ? [key].concat(others) : others.concat(key));
    return id;
  }

  /** Takes in a delete. Returns the object's id, or undefined if the table did not have the record. */
  remove(event: Event): string | undefined {
    const id = this.idOf(event.key);
    if (!this.#objects.has(id) || this.gone.has(id)) return undefined;
    const others = this.#objects.get(id)!.paths.filter((path) => path !== event.key);
    if (others.length > 0) this.#setPaths(id, others);
    else if (isMirrorsOwn(event)) this.forget(id);
    else this.markGone(event.key, mayHaveMoved(event));
    return id;
  }

  markGone(key: string, mayExist: boolean): string {
    const id = this.idOf(key);
    this.#objects.set(id, { key, paths: [] });
    this.gone.set(id, mayExist && id !== key);
    return id;
  }

  /** Before a new state is read: each object counts as gone unless that state has it. */
  doubtAll(): void {
    for (const { key } of this.#objects.values()) this.markGone(key, true);
  }

  forget(id: string): void {
    this.#objects.delete(id);
    this.gone.delete(id);
  }

  #setPaths(id: string, paths: readonly string[]): void {
    this.#objects.set(id, { key: paths[0]!, paths });
    this.gone.delete(id);
  }
}
