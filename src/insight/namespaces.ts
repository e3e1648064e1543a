import { hasCode } from '../errors/index.ts';
import type { MissingNamespace } from '../events/index.ts';
import { key } from '../keys/index.ts';
import type { Point, Registry } from '../store/index.ts';

/**
 * Explains an empty answer about a namespace, now or `at` a point. Undefined if the namespace exists, or if the registry
 * cannot know whether it does.
 */
export async function missingNamespace(
  registry: Registry,
  name: string,
  { at, signal }: { at?: Point | undefined; signal?: AbortSignal },
): Promise<MissingNamespace | undefined> {
  const record = key.namespace(name);
  const point = at instanceof Date ? { at } : { rev: at };
  const { items, invalid, stale, unrecorded, rev } = await registry.list(record, { ...point, signal });
  if (items.length + invalid.length + stale.length > 0 || unrecorded) return undefined;
  // Where no mirror has run, a user may have written other namespaces and not this one.
  if (!(await registry.internals.sourceStates({ signal })).has('namespace')) return undefined;
  try {
    for await (const event of registry.history(record, { until: rev, reverse: true, signal })) {
      if (event.type === 'delete') return { name, deleted: event.time };
    }
  } catch (error) {
    if (!hasCode(error, 'ARCHIVE_UNAVAILABLE')) throw error;
    return undefined;
  }
  return { name };
}
