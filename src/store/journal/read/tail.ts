import type { Position } from '../../core/cursor.ts';
import { unavailable } from '../../core/etcd/errors.ts';
import { emptyRevision, type Revision } from '../format/revision.ts';
import { followEtcd } from './etcd-history.ts';
import type { JournalView } from './journal-store.ts';
import type { ReadParts } from './parts.ts';
import { recover } from './recover.ts';

// The tail is the revisions that are not sealed yet.

type Needs = Pick<ReadParts, 'settings' | 'etcd' | 'layout' | 'codec' | 'clock' | 'journalStore'>;

const UNRECORDED = 'etcd was compacted past the sealed journal, and this reader may not record what it deduced';

/** The last revision that is known to have changed a key which the keeper watches. */
function lastKnown({ headRev, stateRev }: JournalView): number {
  return Math.max(headRev, stateRev);
}

/** The revisions after `from`, up to and ending with `through`, from etcd's own history. It may fail as `compacted`. */
export async function* readTail(
  parts: Needs,
  view: JournalView,
  from: Position,
  through: number,
  signal?: AbortSignal,
): AsyncGenerator<Revision[]> {
  // etcd says how far a watch has come only along with an event, so the watch must start at or before a known event.
  const known = lastKnown(view);
  const start = from.rev <= known ? from : { rev: known, batch: view.now.batch };
  let position = from;
  for await (const arrived of followEtcd(parts, start, { signal, patience: parts.settings.timeout })) {
    const revisions = arrived.revisions.filter(({ rev }) => rev > position.rev && rev <= through);
    position = revisions.at(-1) ?? position;
    const done = (arrived.revisions.at(-1)?.rev ?? 0) >= through;
    if (done && position.rev < through) revisions.push(emptyRevision({ rev: through, batch: position.batch }));
    if (revisions.length > 0) yield revisions;
    if (done) return;
    if (arrived.revisions.length > 0) continue;
    throw unavailable('uncertain', parts.etcd.connection.endpoint, 'a watch of its history went silent');
  }
}

/**
 * Deduces revisions after `from` that etcd has compacted, for a reader that may not seal them. It ends at `through`, or
 * at `compactRev` if {@link readTail} can go on from there. If some changes may have been missed, it ends with a gap.
 */
export async function* deduceTail(
  parts: Needs,
  view: JournalView,
  from: Position,
  through: number,
  compactRev: number,
  signal?: AbortSignal,
): AsyncGenerator<Revision[]> {
  // A delete is placed as late as it can be, so deducing further than needed could place it beyond this read.
  const deduceTo = from.rev < compactRev && compactRev <= lastKnown(view) ? compactRev : Math.max(through, compactRev);
  const { revisions, uncertain } = await recover(parts, view, deduceTo, signal);
  const end = Math.min(through, deduceTo);
  let last = emptyRevision({ rev: end, batch: from.batch });
  for await (const revision of revisions) {
    if (revision.rev > end) break;
    if (revision.rev <= from.rev) continue;
    last = revision.rev === end ? revision : emptyRevision({ rev: end, batch: revision.batch });
    if (revision.rev < end) yield [revision];
  }
  if (uncertain)
    last.gaps = [...(last.gaps ?? []), { kind: 'unrecorded', paths: [''], ...uncertain, reason: UNRECORDED }];
  yield [last];
}
