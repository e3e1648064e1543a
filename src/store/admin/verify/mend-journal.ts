import { hasCode } from '../../../errors/index.ts';
import { jsonBytes } from '../../core/etcd/types.ts';
import { padded } from '../../core/layout.ts';
import type { JournalGap } from '../../journal/format/gap.ts';
import { emptyRevision, type RevisionRange } from '../../journal/format/revision.ts';
import { type PackedSegment, packSegment } from '../../journal/format/segment.ts';
import { JournalStore, type JournalView } from '../../journal/read/journal-store.ts';
import { JournalEditor } from '../../journal/seal/editor.ts';
import type { RecordParts } from '../../records/parts.ts';
import type { Inspection } from './inspect.ts';

type Needs = Pick<
  RecordParts,
  'settings' | 'etcd' | 'layout' | 'catalog' | 'clock' | 'journalStore' | 'ownCommits' | 'journal' | 'writer'
>;

/** Makes the journal readable from end to end again, and says what that took. Each step leaves it no worse. */
export async function mendJournal(parts: Needs, found: Inspection, signal?: AbortSignal): Promise<string[]> {
  const { view, index, check, outbox } = found;
  // The connection's own store remembers summaries, and so would not notice that one has since been damaged.
  const editor = new JournalEditor({ ...parts, journalStore: new JournalStore(parts) });
  const done: string[] = [];
  for (const key of index.unreadable) {
    await parts.etcd.txn({ success: [{ delete: key }] }, { signal });
    done.push(`Removed the damaged summary ${key}.`);
  }
  for (const segment of index.unlisted) {
    await editor.edit(() => ({ add: [segment] }));
    done.push(`Rebuilt the summary of segment ${padded(segment.summary.through)}.`);
  }
  for (const range of [...index.holes, ...check.damaged]) {
    const { after, through } = range;
    const isBase = through <= view.state.horizon.rev;
    await editor.edit(async (current) => ({
      remove: check.damaged.filter((summary) => summary === range),
      add: isBase ? [] : [await gapSegment(parts, current, range)],
    }));
    done.push(
      isBase
        ? `Removed the damaged base segment ${padded(through)}. It held no history.`
        : `Replaced the segment ${padded(through)} by a gap: the history of revisions ${after + 1} to ${through} is lost.`,
    );
  }
  if (index.mismatch) {
    await resetDigest(parts, signal);
    done.push('Brought the list of segments up to date.');
  }
  return done.concat(outbox.length > 0 ? await mendOutbox(parts, outbox, signal) : []);
}

async function gapSegment(parts: Needs, view: JournalView, range: RevisionRange): Promise<PackedSegment> {
  const { after, through } = range;
  const { index, state } = view;
  const own = index.at(through);
  const earlier = index.lastThrough(after);
  const start = own?.firstClock ?? Math.max(earlier?.lastClock ?? 0, state.horizon.clock);
  const clock = own?.lastClock ?? index.firstAfter(through)?.firstClock ?? state.clock;
  const known = own?.batch ?? (through === state.last ? state.batch : undefined);
  // If the last batch is unknown, cursors from inside the range are refused as if they were from another timeline.
  const batch =
    known ?? (through >= state.floor ? await parts.journalStore.batchAt(through) : undefined) ?? earlier?.batch ?? '';
  const time = new Date(clock).toISOString();
  const gap: JournalGap = {
    kind: 'damage',
    paths: [''],
    from: new Date(start).toISOString(),
    to: time,
    reason: `the journal segment of revisions ${after + 1} to ${through} was damaged`,
    actor: parts.settings.actor,
    lost: true,
  };
  return packSegment({ after, through, batch }, [
    { ...emptyRevision({ rev: through, batch }), time, clock, gaps: [gap] },
  ]);
}

/** Sets the digest anew. An edit only adjusts the digest, which cannot make up for a summary that has vanished. */
async function resetDigest(parts: Needs, signal?: AbortSignal): Promise<void> {
  const { etcd, layout } = parts;
  for (let landed = false; !landed;) {
    const { state, stateRev, index } = await new JournalStore(parts).view(signal);
    const value = jsonBytes({ ...state, digest: index.digest });
    const checks = [{ key: layout.journal, is: 'rev' as const, value: stateRev }];
    landed = (await etcd.txn({ checks, success: [{ put: layout.journal, value }] }, { signal })).succeeded;
  }
}

/** Removes damaged outbox entries. While etcd's own history has a batch, sealing does not need the batch's entry. */
async function mendOutbox(parts: Needs, keys: readonly string[], signal?: AbortSignal): Promise<string[]> {
  const { etcd, clock, writer, journal, journalStore } = parts;
  const from = new Date((await journalStore.view(signal)).state.clock).toISOString();
  let sealed = true;
  await journal.flush({ signal }).catch((error: unknown) => {
    if (!hasCode(error, 'CORRUPT')) throw error;
    sealed = false;
  });
  if (!sealed) {
    const gap = { paths: [''], from, to: clock.iso(), reason: 'an outbox entry was damaged' };
    await writer.recordGap({ kind: 'damage', ...gap }, { signal });
  }
  for (const key of keys) await etcd.txn({ success: [{ delete: key }] }, { signal });
  await journal.flush({ signal });
  const outcome = sealed ? "sealed its batch from etcd's own history" : 'recorded a gap, and inferred its changes';
  return keys.map((key) => `Removed the damaged outbox entry ${key}, and ${outcome}.`);
}
