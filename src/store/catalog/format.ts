import { AnnalsError } from '../../errors/index.ts';
import { parseJson } from '../../text/index.ts';
import type { Etcd } from '../etcd/client.ts';
import { getRange, jsonBytes, type Kv } from '../etcd/types.ts';
import { emptyState } from '../journal/state.ts';
import { Layout } from '../layout.ts';

const FORMAT_VERSION = 1;

/** What a prefix says of itself. It is rewritten with each new descriptor, so its revision dates the whole catalog. */
export interface Format {
  version: number;
  /** Added to etcd's revisions, so that imported history keeps its numbers. */
  offset: number;
  /** Records last written at or before this revision came from an import, and carry their own revisions. */
  importedThrough?: number;
  /** The cursor at which the last imported export ended, and so the next one must begin. */
  importedCursor?: string;
  /** Set while an import is unfinished. Nothing else may use the prefix meanwhile. */
  importing?: string;
  /** Some record has an owner, so others' writes to built-in collections must look first. */
  owned?: boolean;
}

/** Parses JSON that the registry keeps for itself. */
export function parseOwn<T>(kv: Kv): T {
  try {
    return parseJson(kv.value.toString()) as T;
  } catch {
    throw new AnnalsError('CORRUPT', `The etcd key ${kv.key} is damaged. Restore it from a backup.`);
  }
}

export function parseFormat(kv: Kv): Format {
  const format = parseOwn<Format>(kv);
  if (!(format.version <= FORMAT_VERSION)) {
    throw new AnnalsError(
      'UNSUPPORTED_FORMAT',
      `This registry is stored in format ${format.version}, and this Annals knows formats up to ${FORMAT_VERSION}. Upgrade Annals.`,
    );
  }
  return format;
}

/** Starts a registry under an empty prefix. If another process has just done so, does nothing. */
export async function createFormat(etcd: Etcd, layout: Layout): Promise<void> {
  const outer = [...layout.prefix.matchAll(/(?<!^)\//g)].map(({ index }) => new Layout(layout.prefix.slice(0, index)));
  const { rev, results } = await etcd.read([
    { get: layout.format },
    getRange(layout.all, { limit: 1, keysOnly: true }),
  ]);
  if (results[0]!.count > 0) return;
  const refuse = (why: string): never => {
    throw new AnnalsError('REFUSED', `Cannot start a registry under ${layout.prefix}: ${why}. Choose another prefix.`);
  };
  const stranger = results[1]!.kvs[0];
  if (stranger) refuse(`it holds other keys, such as ${JSON.stringify(stranger.key)}`);
  for (const { format, prefix } of outer) {
    // A role that is limited to our prefix cannot look, and cannot harm the outer registry's own keys either.
    const found = await etcd.range({ get: format }).catch(() => undefined);
    if (found?.count) refuse(`it lies inside the registry ${prefix}`);
  }
  const format: Format = { version: FORMAT_VERSION, offset: 0 };
  await etcd.txn({
    checks: [{ key: layout.format, is: 'rev', value: 0 }],
    success: [
      { put: layout.format, value: jsonBytes(format) },
      { put: layout.journal, value: jsonBytes(emptyState(rev)) },
    ],
  });
}
