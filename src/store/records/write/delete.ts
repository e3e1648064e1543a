import { AnnalsError, hasCode } from '../../../errors/index.ts';
import type { Entry } from '../../../events/index.ts';
import type { Key, Selection } from '../../../keys/index.ts';
import { keyAt } from '../../../keys/key.ts';
import { compileQuery, refuseQuery } from '../../../query/index.ts';
import type { Catalog } from '../../core/catalog/catalog.ts';
import type { StoredRecord } from '../../core/codec/envelope.ts';
import { ConflictError, notFound } from '../../core/errors.ts';
import type { DeleteAllOptions, DeleteOptions } from '../../core/options.ts';
import { Selector } from '../../core/selector.ts';
import type { RecordParts } from '../parts.ts';
import { checkConditions, type Intent, intentOf, refuseOwned } from './intent.ts';

type Needs = Pick<RecordParts, 'settings' | 'catalog' | 'codec' | 'snapshots' | 'records' | 'writer' | 'writes'>;

/** Records that are deleted in one revision. */
const GROUP = 100;

/** What a cascading delete of `key` removes before the key itself. */
function dependantsOf(catalog: Catalog, { path, definition, segments }: Key): Selection {
  if (definition.dependants) return definition.dependants(segments);
  const roots = catalog.definitions.filter(({ dependants }) => dependants).map(({ root }) => root);
  const choices = `${roots.slice(0, -1).join(', ')} or ${roots.at(-1)}`;
  throw new AnnalsError('INVALID', `Nothing is under ${path}: cascade is for a ${choices}.`);
}

/** `purge` and `restore` take `dryRun`, so a caller may well try it here, and must not lose records by that. */
function refuseDryRun(options: object): void {
  if ('dryRun' in options && options.dryRun) {
    throw new AnnalsError('INVALID', 'A delete has no dry run. Use get or list to see what it would remove.');
  }
}

/** With `cascade`, the record goes last, so that a delete that was cut short can be run again. */
export async function deleteOne(
  parts: Needs,
  target: Key | string,
  options: DeleteOptions,
): Promise<Entry | undefined> {
  const { cascade, rev, force, signal, origin } = options;
  refuseQuery('delete', options);
  refuseDryRun(options);
  if (cascade) {
    checkConditions(options);
    const key = await parts.catalog.keyOf(target, signal);
    const dependants = dependantsOf(parts.catalog, key);
    const stored = await parts.records.stored(key.path, { signal });
    if (rev !== undefined && rev !== stored?.rev) throw new ConflictError(key.path, rev, stored?.rev ?? 0);
    if (!stored && !force) throw notFound(key.path);
    if (stored && !origin?.owner) refuseOwned(parts.catalog, key.path, stored.bytes);
    await deleteAll(parts, dependants, options, key.path);
  }
  return parts.writes.write('delete', target, undefined, options);
}

/** Deletes the records that the selection holds when it is called, but for `spare`. Returns how many. */
export async function deleteAll(
  parts: Needs,
  selection: Selection,
  options: DeleteAllOptions,
  spare?: string,
): Promise<number> {
  const { codec, catalog, settings, writer, snapshots, records } = parts;
  const { signal, actor, reason, origin, onProgress } = options;
  refuseDryRun(options);
  const selector = await Selector.of(parts.catalog, selection, { signal });
  const query = compileQuery(options);
  const snapshot = await snapshots.open(selector, { signal });
  const isChosen = (stored: StoredRecord): boolean => {
    if (!query) return stored.path !== spare;
    const { value, invalid } = codec.decode(stored, selector.match(stored.path)!.definition);
    return !invalid && query(value);
  };
  if (catalog.format?.owned && !origin?.owner) {
    for await (const page of snapshot.pages())
      for (const { path, bytes } of page.filter(isChosen)) refuseOwned(parts.catalog, path, bytes);
  }

  const intentFor = ({ path, rev }: StoredRecord): Intent => {
    const key = keyAt(path, selector.match(path)!.definition);
    // A record that was chosen for its value is deleted only while it has that value.
    return intentOf(parts, 'delete', key, undefined, {
      actor,
      reason,
      origin,
      ...(query ? { rev } : { force: true }),
    });
  };
  let deleted = 0;
  const remove = async (group: StoredRecord[], started = performance.now()): Promise<void> => {
    try {
      const landed = await writer.commitInOrder(group.map(intentFor), options);
      deleted += landed!.entries.filter(Boolean).length;
    } catch (error) {
      if (hasCode(error, 'TOO_LARGE') && group.length > 1) {
        await remove(group.slice(0, group.length >> 1));
        return remove(group.slice(group.length >> 1));
      }
      if (!(error instanceof ConflictError)) throw error;
      await remove(group.filter(({ path }) => path !== error.key));
      // The record changed after it was chosen, and may no longer meet the query.
      const stored = await records.stored(error.key, { signal });
      if (!stored || !isChosen(stored)) return;
      if (group.length > 1) return remove([stored]);
      if (performance.now() - started > settings.timeout) throw error;
      await remove([stored], started);
    }
  };
  let waiting: StoredRecord[] = [];
  for await (const page of snapshot.pages()) {
    waiting = waiting.concat(page.filter(isChosen));
    while (waiting.length >= GROUP) await remove(waiting.splice(0, GROUP));
    onProgress?.({ done: deleted });
  }
  if (waiting.length > 0) await remove(waiting);
  onProgress?.({ done: deleted });
  return deleted;
}
