import { crc32 } from 'node:zlib';
import { isFault } from '../../core/etcd/errors.ts';
import { type Kv, under } from '../../core/etcd/types.ts';
import { isCarriedOver } from '../../core/layout.ts';
import type { Checkpoint } from '../files/manifest.ts';
import type { OpenArchive } from './committer.ts';
import type { ArchiveParts } from './parts.ts';

type Needs = Pick<ArchiveParts, 'etcd' | 'layout' | 'catalog' | 'journalStore'>;

/** etcd keys, without the registry's prefix, and their values in base64. */
type CopiedKeys = [key: string, value: string][];

/**
 * Copies the collections and the notes as they were at a revision, so that a projection's cursor matches its output.
 * If etcd has compacted that revision, they are copied as they are now.
 */
export async function takeCheckpoint(
  parts: Needs,
  archive: OpenArchive,
  rev: number,
  signal?: AbortSignal,
): Promise<Checkpoint> {
  const owned = parts.catalog.format?.owned === true;
  const known = archive.manifest.checkpoint;
  try {
    let digest = 0;
    for await (const kv of keysToCopy(parts, { rev, keysOnly: true }, signal))
      digest = crc32(`${kv.rev} ${kv.key}\n`, digest);
    if (known?.digest === digest) return { ...known, rev, owned };
    const copied: CopiedKeys = [];
    for await (const { key, value } of keysToCopy(parts, { rev }, signal)) {
      copied.push([parts.layout.pathOf(key), value.toString('base64')]);
    }
    return { rev, owned, digest, keys: await archive.contents.timeline.writeJson('notes', rev, copied, signal) };
  } catch (error) {
    if (!isFault(error, 'compacted')) throw error;
    return takeCheckpoint(parts, archive, (await parts.journalStore.now(signal)).rev, signal);
  }
}

/** Whether two checkpoints hold the same. */
export function isSameCheckpoint(a: Checkpoint, b: Checkpoint | undefined): boolean {
  return a.owned === b?.owned && a.keys.name === b.keys.name;
}

/** Saved versions are left out. The history has them too, and they have not passed through the credential rule. */
async function* keysToCopy(
  { etcd, layout }: Needs,
  options: { rev: number; keysOnly?: boolean },
  signal?: AbortSignal,
): AsyncGenerator<Kv> {
  const { descriptors, notes, saved } = layout;
  const ranges = [under(descriptors), { start: notes, end: saved }, { start: under(saved).end, end: under(notes).end }];
  for (const range of ranges) {
    for await (const page of etcd.pages(range, options, { signal }))
      yield* page.filter((kv) => isCarriedOver(layout, kv));
  }
}
