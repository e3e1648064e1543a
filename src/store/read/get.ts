import type { Key } from '../../keys/index.ts';
import type { Context } from '../context.ts';
import type { Entry } from '../events.ts';
import type { ReadOptions } from '../options.ts';
import { Selector } from '../query/selector.ts';
import { entryFrom, readCurrent } from './current.ts';
import type { Snapshots } from './snapshot.ts';

/** One record, now or as of a point in the past. */
export async function get(
  context: Context,
  snapshots: Snapshots,
  target: Key | string,
  options: ReadOptions,
): Promise<Entry | undefined> {
  const found = context.catalog.keyOf(target, options.signal);
  const key = found instanceof Promise ? await found : found;
  if (options.rev === undefined && options.at === undefined) {
    const { stored } = await readCurrent(context, context.layout.keyOf(key.path), undefined, options.signal);
    return entryFrom(context, stored, key.definition);
  }
  const snapshot = await snapshots.open(await Selector.of(context, key), options);
  for await (const [stored] of snapshot.pages()) if (stored) return entryFrom(context, stored, key.definition);
  return undefined;
}
