import type { Key } from '../../keys/index.ts';
import type { Stored } from '../codec/envelope.ts';
import type { Context } from '../context.ts';
import type { Entry } from '../events.ts';
import type { ReadOptions } from '../options.ts';
import { Selector } from '../query/selector.ts';
import { entryFrom, readCurrent } from './current.ts';
import type { Snapshots } from './snapshot.ts';

function isPresent({ rev, at }: ReadOptions): boolean {
  return rev === undefined && at === undefined;
}

/** One record, now or as of a point in the past. */
export async function get(
  context: Context,
  snapshots: Snapshots,
  target: Key | string,
  options: ReadOptions,
): Promise<Entry | undefined> {
  const found = context.catalog.keyOf(target, options.signal);
  const key = found instanceof Promise ? await found : found;
  // The present is read directly: one more turn of promises would cost a get a few percent.
  const stored = isPresent(options)
    ? (await readCurrent(context, context.layout.keyOf(key.path), undefined, options.signal)).stored
    : await getStored(context, snapshots, key, options);
  return entryFrom(context, stored, key.definition);
}

/** The same, as it is stored. */
export async function getStored(
  context: Context,
  snapshots: Snapshots,
  key: Key,
  options: ReadOptions,
): Promise<Stored | undefined> {
  if (isPresent(options)) {
    return (await readCurrent(context, context.layout.keyOf(key.path), undefined, options.signal)).stored;
  }
  const snapshot = await snapshots.open(await Selector.of(context, key), options);
  for await (const [stored] of snapshot.pages()) if (stored) return stored;
  return undefined;
}
