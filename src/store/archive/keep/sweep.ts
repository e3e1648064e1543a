import pLimit from 'p-limit';
import { JournalChanged } from '../../journal/read/journal-store.ts';
import type { EditOptions } from '../../journal/seal/editor.ts';
import { generationOf } from '../files/commits.ts';
import type { Manifest } from '../files/manifest.ts';
import type { OpenArchive } from './committer.ts';
import type { ArchiveParts } from './parts.ts';

type Needs = Pick<ArchiveParts, 'committer'>;

const DELETES_AT_ONCE = 8;

/**
 * Deletes the files that are not in use: those that were replaced, and uploads that were never committed. It spares
 * those that `isDue` turns down, and returns their names.
 */
export async function sweepArchive(
  { committer }: Needs,
  archive: OpenArchive,
  isDue: (name: string) => boolean,
  options: EditOptions,
): Promise<Set<string>> {
  const { contents, link } = archive;
  const { bucket, folder } = contents.timeline;
  const { signal } = options;
  const [unused, oldCommits] = [new Set<string>(), [] as string[]];
  for await (const found of bucket.list(folder, signal)) {
    const name = found.name.slice(folder.length);
    const generation = generationOf(found.name);
    if (generation === undefined) unused.add(name);
    else if (generation < link.current.generation) oldCommits.push(name);
  }
  unused.delete(link.current.manifest.name);
  for await (const name of contents.names(archive.manifest, signal)) unused.delete(name);

  const due = [...unused].filter(isDue);
  if (due.length > 0) {
    // Some of these may be the uploads of work that is under way. Ending the epoch keeps it from committing them.
    let tries = 0;
    const unchanged = (manifest: Manifest): Manifest => {
      if (tries++ > 0) throw new JournalChanged();
      return manifest;
    };
    await committer.commit(archive, unchanged, { ...options, endsEpoch: true });
  }
  await pLimit(DELETES_AT_ONCE).map([...due, ...oldCommits], (name) => bucket.delete(folder + name, signal));
  for (const name of due) unused.delete(name);
  return unused;
}
