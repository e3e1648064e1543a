import { purgedBytes, type Stored } from '../codec/envelope.ts';
import { foldRecords } from './fold.ts';
import { allSegments } from './log.ts';
import { encodeSegment } from './segment.ts';
import { interestIn } from './summary.ts';
import { type Editor, releaseChunks } from './trim.ts';

/** Takes the values of all but a record's current version out of the sealed journal. Returns how many it took. */
export async function purgeSegments(editor: Editor, path: string): Promise<number> {
  const { log, signal } = editor;
  const view = await log.view(signal);
  // From here on, nothing older is read from etcd's own history, which keeps the values until it is compacted.
  await log.edit(({ state }) => ({ state: { floor: Math.max(state.floor, view.sealed.rev) } }));
  const current = (await foldRecords(log, view, new Set([path]), signal)).get(path)?.rev ?? Infinity;
  const purged = new Set<number>();
  const emptied = (stored: Stored | undefined): Stored | undefined => {
    if (!stored || stored.rev >= current) return stored;
    const bytes = purgedBytes(stored.bytes);
    if (!bytes.equals(stored.bytes)) purged.add(stored.rev);
    return { ...stored, bytes };
  };
  for (const summary of allSegments(view).filter(interestIn([path]))) {
    const segment = await log.open(summary, signal);
    const revisions = await segment.revisions();
    const changes = revisions.flatMap((revision) => revision.changes).filter((change) => change.path === path);
    if (changes.length === 0) continue;
    for (const change of changes)
      Object.assign(change, { record: emptied(change.record), previous: emptied(change.previous) });
    const add = [await encodeSegment(segment.span, revisions)];
    await log.edit(() => ({ remove: [summary], add }));
    await releaseChunks(editor, [summary]);
  }
  return purged.size;
}
