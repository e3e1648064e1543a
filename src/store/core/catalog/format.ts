import { AnnalsError } from '../../../errors/index.ts';
import { parseJson } from '../../../text/index.ts';
import type { Etcd } from '../etcd/client.ts';
import { getRange, jsonBytes, type Kv, type Op } from '../etcd/types.ts';
import { Layout } from '../layout.ts';

/** A registry starts in format 1, which every release reads. It gets format 2 together with its first archive. */
const FIRST_FORMAT = 1;
export const ARCHIVE_FORMAT = 2;

/** The value of `importing` while a registry is being rebuilt from its archive. */
export const RECOVERING = 'archive';

/** The format of a registry. It is rewritten with each new descriptor, so its revision dates the whole catalog. */
export interface RegistryFormat {
  version: number;
  /** Added to etcd's revisions, so that imported history keeps its numbers. */
  offset: number;
  /** Records last written at or before this revision came from an import, and carry their own revisions. */
  importedThrough?: number;
  /** The cursor at which the last imported export ended. The next export to be imported must begin there. */
  importedCursor?: string;
  /** Set while an import is unfinished. Nothing else may use the prefix meanwhile. */
  importing?: string;
  /** Some record has an owner, so other writers must read a built-in record before they change it. */
  owned?: boolean;
  /** Tells this registry's archive from another's. It is chosen when an archive is first set. */
  id?: string;
}

/** Parses JSON that the registry keeps for itself. */
export function parseBookkeeping<T>(kv: Kv): T {
  try {
    return parseJson(kv.value.toString()) as T;
  } catch {
    throw new AnnalsError('CORRUPT', `The etcd key ${kv.key} is damaged. Restore it from a backup.`);
  }
}

export function parseFormat(kv: Kv): RegistryFormat {
  const format = parseBookkeeping<RegistryFormat>(kv);
  if (!(format.version <= ARCHIVE_FORMAT)) {
    throw new AnnalsError(
      'UNSUPPORTED_FORMAT',
      `This registry is stored in format ${format.version}, and this Annals knows formats up to ${ARCHIVE_FORMAT}. Upgrade Annals.`,
    );
  }
  return format;
}

/** What is written together with the format of a new registry, given the revision before. */
export type FirstKeys = (rev: number) => Op[];

/** Starts a registry under an empty prefix. If another process has just done so, does nothing. */
export async function createFormat(etcd: Etcd, layout: Layout, firstKeys: FirstKeys): Promise<void> {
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
    // A role that is limited to our prefix may not read the outer key. Such a role cannot harm it either.
    const found = await etcd.range({ get: format }).catch(() => undefined);
    if (found?.count) refuse(`it lies inside the registry ${prefix}`);
  }
  const format: RegistryFormat = { version: FIRST_FORMAT, offset: 0 };
  await etcd.txn({
    checks: [{ key: layout.format, is: 'rev', value: 0 }],
    success: [{ put: layout.format, value: jsonBytes(format) }, ...firstKeys(rev)],
  });
}
