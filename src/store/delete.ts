import { AnnalsError, hasCode } from '../errors/index.ts';
import { collection, filter, type Key, type Selection } from '../keys/index.ts';
import { Key as KeyOfPath } from '../keys/key.ts';
import type { Stored } from './codec/envelope.ts';
import type { Engine } from './engine.ts';
import { ConflictError, notFound } from './errors.ts';
import type { Entry } from './events.ts';
import type { DeleteAllOptions, DeleteOptions } from './options.ts';
import { refuseQuery } from './query/intended.ts';
import { Selector } from './query/selector.ts';
import { compileQuery } from './query/where.ts';
import { readCurrent } from './read/current.ts';
import { checkConditions, type Intent, intentOf, refuseOwned } from './write/intent.ts';

/** Records that are deleted in one revision. */
const GROUP = 100;

/** What a cascading delete of `key` removes before the key itself. */
function dependantsOf({ path, definition, segments }: Key): Selection {
  const [namespace = '', service = '', name = ''] = segments;
  switch (definition.root) {
    case 'namespace':
      return filter.inNamespace(namespace);
    case 'service':
      return [collection.endpoint, collection.deployment, collection.pod].map((from) =>
        from.filter(namespace, service),
      );
    case 'deployment':
      return collection.pod.filter(namespace, service, name);
    default:
      throw new AnnalsError('INVALID', `Nothing is under ${path}: cascade is for a namespace, service or deployment.`);
  }
}

/** With `cascade`, the record goes last, so that a delete that was cut short can be run again. */
export async function deleteOne(
  engine: Engine,
  target: Key | string,
  options: DeleteOptions,
): Promise<Entry | undefined> {
  const { context, changes } = engine;
  const { cascade, rev, force, signal, origin } = options;
  refuseQuery('delete', options);
  if (cascade) {
    checkConditions(options);
    const key = await context.catalog.keyOf(target, signal);
    const dependants = dependantsOf(key);
    const { stored } = await readCurrent(context, context.layout.keyOf(key.path), undefined, signal);
    if (rev !== undefined && rev !== stored?.rev) throw new ConflictError(key.path, rev, stored?.rev ?? 0);
    if (!stored && !force) throw notFound(key.path);
    if (stored && !origin?.owner) refuseOwned(key.path, stored.bytes);
    await deleteAll(engine, dependants, options, key.path);
  }
  return changes.write('delete', target, undefined, options);
}

/** Deletes the records that the selection holds when it is called, but for `spare`. Returns how many. */
export async function deleteAll(
  { context, writer, snapshots }: Engine,
  selection: Selection,
  options: DeleteAllOptions,
  spare?: string,
): Promise<number> {
  const { codec, catalog, layout, settings } = context;
  const { fence, signal, actor, reason, origin, onProgress } = options;
  const selector = await Selector.of(context, selection, { signal });
  const query = compileQuery(options);
  const snapshot = await snapshots.open(selector, { signal });
  const isChosen = (stored: Stored): boolean => {
    if (!query) return stored.path !== spare;
    const { value, invalid } = codec.decode(stored, selector.match(stored.path)!.definition);
    return !invalid && query(value);
  };
  if (catalog.format?.owned && !origin?.owner) {
    for await (const page of snapshot.pages())
      for (const { path, bytes } of page.filter(isChosen)) refuseOwned(path, bytes);
  }

  const intentFor = ({ path, rev }: Stored): Intent => {
    // The stored path is kept as it is: an outside edit may have made one that no key would.
    const key = Object.assign(new KeyOfPath(selector.match(path)!.definition, ['-']), { path });
    // A record that was chosen for its value is deleted only while it has that value.
    return intentOf(context, 'delete', key, undefined, {
      actor,
      reason,
      origin,
      ...(query ? { rev } : { force: true }),
    });
  };
  let deleted = 0;
  const remove = async (group: Stored[], started = performance.now()): Promise<void> => {
    try {
      const landed = await writer.locks.run(
        group.map(({ path }) => path),
        signal,
        () => writer.commit({ intents: group.map(intentFor), fence, signal, started: performance.now() }),
      );
      deleted += landed!.entries.filter(Boolean).length;
    } catch (error) {
      if (hasCode(error, 'TOO_LARGE') && group.length > 1) {
        await remove(group.slice(0, group.length >> 1));
        return remove(group.slice(group.length >> 1));
      }
      if (!(error instanceof ConflictError)) throw error;
      await remove(group.filter(({ path }) => path !== error.key));
      // It changed after it was chosen, and may or may not still meet the query.
      const { stored } = await readCurrent(context, layout.keyOf(error.key), undefined, signal);
      if (!stored || !isChosen(stored)) return;
      if (group.length > 1) return remove([stored]);
      if (performance.now() - started > settings.timeout) throw error;
      await remove([stored], started);
    }
  };
  let waiting: Stored[] = [];
  for await (const page of snapshot.pages()) {
    waiting = waiting.concat(page.filter(isChosen));
    while (waiting.length >= GROUP) await remove(waiting.splice(0, GROUP));
    onProgress?.({ done: deleted });
  }
  if (waiting.length > 0) await remove(waiting);
  onProgress?.({ done: deleted });
  return deleted;
}
