import { parseEnvelope, type StoredRecord } from '../../core/codec/envelope.ts';
import { emptyRevision, type Revision } from '../../journal/format/revision.ts';
import { packSegment } from '../../journal/format/segment.ts';
import type { SegmentSpan } from '../../journal/format/table.ts';
import { foldRecords } from '../../journal/read/fold.ts';
import { type JournalView, retryIfJournalChanges } from '../../journal/read/journal-store.ts';
import type { RecordParts } from '../../records/parts.ts';
import type { JournalCheck, Mismatch } from './journal-check.ts';

type Needs = Pick<RecordParts, 'clock' | 'journalStore' | 'reader' | 'editor' | 'journal' | 'writer'>;

/** A gap names at most this many records. With more, it concerns all records. */
const MOST_NAMED = 100;

/** A change that the journal lacks. */
interface Missing {
  rev: number;
  path: string;
  record: StoredRecord | undefined;
}

/**
 * Adds the inferred changes that make the journal fold to the state. A write goes in at its true revision, and a delete
 * at the first gap that can have hidden it. Where no gap explains a difference, one is recorded now, since consumers
 * have passed that revision without the change.
 */
export async function mendRecords(parts: Needs, check: JournalCheck, signal?: AbortSignal): Promise<string[]> {
  const { clock, writer, journal, journalStore } = parts;
  const { horizon } = (await journalStore.view(signal)).state;
  const explainedAt = ({ record, journalled = 0 }: Mismatch): number | undefined => {
    if (!record) return check.lost.find(({ through }) => through > journalled)?.through;
    const { rev } = record;
    return rev <= horizon.rev || check.lost.some(({ after, through }) => after < rev && rev <= through)
      ? rev
      : undefined;
  };
  const done: string[] = [];
  let gapRev = 0;
  const unexplained = check.mismatches.filter((mismatch) => explainedAt(mismatch) === undefined);
  if (unexplained.length > 0) {
    const gap = {
      paths: unexplained.length > MOST_NAMED ? [''] : unexplained.map(({ path }) => path),
      from: (await journal.status({ signal })).oldest.time ?? clock.iso(),
      to: clock.iso(),
      reason: 'the journal differed from the state, and was repaired',
    };
    gapRev = await writer.recordGap({ kind: 'damage', ...gap }, { signal });
    done.push(`Recorded a gap at revision ${gapRev}, as consumers may have missed changes.`);
  }
  await journal.flush({ signal });

  const missing = check.mismatches
    .map((mismatch): Missing => ({ ...mismatch, rev: mismatch.record?.rev ?? explainedAt(mismatch) ?? gapRev }))
    .sort((a, b) => a.rev - b.rev);
  for (const { path, record, rev } of missing) {
    done.push(`Recorded an inferred ${record ? 'write' : 'delete'} of ${path} at revision ${rev}.`);
  }
  while (missing.length > 0) missing.splice(0, await retryIfJournalChanges(() => insert(parts, missing, signal)));
  return done;
}

/** Rewrites the segment that the first of `missing` belongs in. Returns how many went into it. */
async function insert(parts: Needs, missing: readonly Missing[], signal?: AbortSignal): Promise<number> {
  const { journalStore, reader, editor } = parts;
  const view = await journalStore.view(signal);
  const { horizon } = view.state;
  const first = missing[0]!.rev;
  const summary = view.index.at(first);
  const { after, through, batch } = summary ?? spaceInBase(view, first);
  const inside = missing.filter(({ rev }) => rev <= through);
  const revisions = summary ? await (await journalStore.open(summary, signal)).revisions() : [];
  const previous = await foldRecords(parts, view, new Set(inside.map(({ path }) => path)), signal);
  const clock = summary?.firstClock ?? horizon.clock;
  const since = revisions.flatMap(({ gaps = [] }) => gaps).find(({ lost }) => lost)?.from;
  const byRev = new Map(revisions.map((revision) => [revision.rev, revision]));

  for (const { rev, path, record } of inside) {
    const written = record && parseEnvelope(record.bytes)?.annals.time;
    let revision = byRev.get(rev);
    if (!revision) {
      const position = rev > horizon.rev ? (await reader.resolve({ rev, signal })).position : { rev, batch };
      const time = written ?? new Date(clock).toISOString();
      revision = {
        ...emptyRevision(position),
        time,
        clock: revisions.findLast((other) => other.rev < rev)?.clock ?? clock,
      };
      byRev.set(rev, revision);
    }
    // A write through Annals says who made it and why.
    if (written !== undefined && revision.changes.length === 0) revision.own = true;
    const before = previous.get(path);
    const replaced = revision.changes.find((change) => change.path === path);
    const inferred = { from: written ?? since ?? new Date(clock).toISOString(), to: written ?? revision.time };
    if (replaced) Object.assign(replaced, { record, inferred });
    else revision.changes.push({ path, record, previous: before && before.rev < rev ? before : undefined, inferred });
  }
  const ordered: Revision[] = [...byRev.values()].sort((a, b) => a.rev - b.rev);
  const add = [await packSegment({ after, through, batch }, ordered)];
  await editor.edit(() => ({ remove: summary ? [summary] : [], add }));
  return inside.length;
}

/** A range for a new segment of the base, which has holes where no record outlasted a trim. */
function spaceInBase({ index, state: { horizon } }: JournalView, rev: number): SegmentSpan {
  return {
    after: index.lastThrough(rev)?.through ?? 0,
    through: index.firstAfter(rev)?.after ?? horizon.rev,
    batch: horizon.batch,
  };
}
