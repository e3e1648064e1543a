import { childOf } from '../../../async/index.ts';
import { hasCode } from '../../../errors/index.ts';
import type { Position } from '../../core/cursor.ts';
import { isFault } from '../../core/etcd/errors.ts';
import { followEtcd, type SeenRevisions } from '../read/etcd-history.ts';
import { JournalChanged } from '../read/journal-store.ts';
import type { EditOptions } from './editor.ts';
import { sealCompacted } from './on-demand.ts';
import type { JournalParts } from './parts.ts';
import { Sealer } from './sealer.ts';

type Needs = Pick<
  JournalParts,
  'settings' | 'etcd' | 'layout' | 'codec' | 'clock' | 'meter' | 'closing' | 'journalStore' | 'editor' | 'ownCommits'
>;

const SEAL_AFTER_MS = 2000;
/** Where other programs write to etcd too, the journal's end is moved up this often, to stay ahead of compaction. */
const ADVANCE_EVERY_MS = 30_000;
/** How long the keeper waits to hear that the next revision is its own process's, before it asks etcd instead. */
const OWN_PATIENCE_MS = 100;

/** The keeper's main work: it seals revisions as they happen, until something fails. `onSeen` is told of each batch. */
export async function sealContinuously(
  parts: Needs,
  { fence, signal }: Required<EditOptions>,
  onSeen: (seen: SeenRevisions) => void,
): Promise<void> {
  const { journalStore, closing } = parts;
  const view = await journalStore.view(signal);
  const sealer = new Sealer(parts, view, fence);
  let advanced = performance.now();
  try {
    for await (const seen of everythingAfter(parts, view.sealed, signal)) {
      await sealer.add(seen.revisions);
      if (seen.flush || sealer.waited >= SEAL_AFTER_MS) await sealer.seal();
      else if (performance.now() - advanced >= ADVANCE_EVERY_MS) {
        advanced = performance.now();
        const { now, sealed } = await journalStore.view(signal);
        if (now.rev > sealed.rev) await sealer.seal();
      }
      onSeen(seen);
    }
  } catch (error) {
    // What was seen live is better than anything deduced later, so even a keeper that has resigned to close seals it.
    if (closing.aborted) sealer.fence = undefined;
    if (sealer.waited > 0 && !(error instanceof JournalChanged) && !hasCode(error, 'TIMELINE_ENDED'))
      await sealer.seal();
    if (!isFault(error, 'compacted')) throw error;
    // If etcd did not say how far it is compacted, it will say so to the next watch.
    if (error.compactRev !== undefined) await sealCompacted(parts, view, error.compactRev, { fence, signal });
  }
}

/** The revisions come from a watch, except while this process is the only writer and so knows them all already. */
async function* everythingAfter(parts: Needs, start: Position, signal: AbortSignal): AsyncGenerator<SeenRevisions> {
  const { ownCommits } = parts;
  ownCommits.collecting = true;
  try {
    for (let position = start; ;) {
      position = yield* watchUntilAlone(parts, position, signal);
      while (!signal.aborted) {
        const seen = await ownCommits.after(position, OWN_PATIENCE_MS);
        if (seen.revisions.length === 0) break;
        position = seen.revisions.at(-1)!;
        yield seen;
      }
    }
  } finally {
    ownCommits.collecting = false;
    ownCommits.clear();
  }
}

/** The watch ends as soon as this process is the only writer, even while etcd is still preparing an answer. */
async function* watchUntilAlone(
  parts: Needs,
  start: Position,
  signal: AbortSignal,
): AsyncGenerator<SeenRevisions, Position> {
  const { ownCommits } = parts;
  const watching = childOf(signal);
  let position = start;
  const endIfAlone = (): void => {
    if (ownCommits.isAloneAt(position.rev)) watching.abort();
  };
  ownCommits.listen(endIfAlone);
  try {
    for await (const seen of followEtcd(parts, position, { patience: 500, signal: watching.signal })) {
      position = seen.revisions.at(-1) ?? position;
      yield seen;
      endIfAlone();
    }
  } catch (error) {
    if (signal.aborted || error !== watching.signal.reason) throw error;
  } finally {
    ownCommits.listen(undefined);
    watching.abort();
  }
  return position;
}
