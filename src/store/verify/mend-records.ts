import { parseEnvelope, type Stored } from '../codec/envelope.ts';
import type { Engine } from '../engine.ts';
import { foldRecords } from '../journal/fold.ts';
import { type LogView, untilUnovertaken } from '../journal/log.ts';
import { progress, type Revision } from '../journal/revision.ts';
import { encodeSegment } from '../journal/segment.ts';
import type { Span } from '../journal/table.ts';
import { transact } from '../write/transaction.ts';
import type { Mismatch, Replay } from './replay.ts';

/** A gap names this many records at most, and otherwise concerns all. */
const MOST_NAMED = 100;

/** A change that the journal lacks. */
interface Missing {
  rev: number;
  path: string;
  record: Stored | undefined;
}

/**
 * Adds the inferred changes that make the journal fold to the state. A write goes in at its true revision, and a delete
 * at the first gap that can have hidden it. Where no gap explains a difference, one is recorded now, since consumers
 * have passed that revision without the change.
 */
export async function mendRecords(engine: Engine, replay: Replay, signal?: AbortSignal): Promise<string[]> {
  const { context, writer, care, journal } = engine;
  const { horizon } = (await journal.log.view(signal)).state;
  const explainedAt = ({ record, journalled = 0 }: Mismatch): number | undefined => {
    if (!record) return replay.lost.find(({ through }) => through > journalled)?.through;
    const { rev } = record;
    return rev <= horizon.rev || replay.lost.some(({ after, through }) => after < rev && rev <= through)
      ? rev
      : undefined;
  };
  const done: string[] = [];
  let gapRev = 0;
  const unexplained = replay.mismatches.filter((mismatch) => explainedAt(mismatch) === undefined);
  if (unexplained.length > 0) {
    const gap = {
      paths: unexplained.length > MOST_NAMED ? [''] : unexplained.map(({ path }) => path),
      from: (await care.status({ signal })).oldest.time ?? context.clock.iso(),
      to: context.clock.iso(),
      reason: 'the journal differed from the state, and was repaired',
    };
    await transact(context, writer, (tx) => tx.gap(gap), { signal, onCommit: (rev) => (gapRev = rev) });
    done.push(`Recorded a gap at revision ${gapRev}, as consumers may have missed changes.`);
  }
  await care.flush({ signal });

  const missing = replay.mismatches
    .map((mismatch): Missing => ({ ...mismatch, rev: mismatch.record?.rev ?? explainedAt(mismatch) ?? gapRev }))
    .sort((a, b) => a.rev - b.rev);
  for (const { path, record, rev } of missing) {
    done.push(`Recorded an inferred ${record ? 'write' : 'delete'} of ${path} at revision ${rev}.`);
  }
  while (missing.length > 0) missing.splice(0, await untilUnovertaken(() => insert(engine, missing, signal)));
  return done;
}

/** Rewrites the segment that the first of `missing` belongs in. Returns how many went into it. */
async function insert({ journal }: Engine, missing: readonly Missing[], signal?: AbortSignal): Promise<number> {
  const { log } = journal;
  const view = await log.view(signal);
  const { horizon } = view.state;
  const first = missing[0]!.rev;
  const summary = view.segments.find(({ after, through }) => after < first && first <= through);
  const { after, through, batch } = summary ?? spaceInBase(view, first);
  const inside = missing.filter(({ rev }) => rev <= through);
  const revisions = summary ? await (await log.open(summary, signal)).revisions() : [];
  const previous = await foldRecords(log, view, new Set(inside.map(({ path }) => path)), signal);
  const clock = summary?.firstClock ?? horizon.clock;
  const since = revisions.flatMap(({ gaps = [] }) => gaps).find(({ lost }) => lost)?.from;
  const byRev = new Map(revisions.map((revision) => [revision.rev, revision]));

  for (const { rev, path, record } of inside) {
    const written = record && parseEnvelope(record.bytes)?.annals.time;
    let revision = byRev.get(rev);
    if (!revision) {
      const position = rev > horizon.rev ? (await journal.resolve({ rev, signal })).position : { rev, batch };
      const time = written ?? new Date(clock).toISOString();
      revision = { ...progress(position), time, clock: revisions.findLast((other) => other.rev < rev)?.clock ?? clock };
      byRev.set(rev, revision);
    }
    // A write of ours says who made it and why.
    if (written !== undefined && revision.changes.length === 0) revision.own = true;
    const before = previous.get(path);
    const replaced = revision.changes.find((change) => change.path === path);
    const inferred = { from: written ?? since ?? new Date(clock).toISOString(), to: written ?? revision.time };
    if (replaced) Object.assign(replaced, { record, inferred });
    else revision.changes.push({ path, record, previous: before && before.rev < rev ? before : undefined, inferred });
  }
  const ordered: Revision[] = [...byRev.values()].sort((a, b) => a.rev - b.rev);
  const add = [await encodeSegment({ after, through, batch }, ordered)];
  await log.edit(() => ({ remove: summary ? [summary] : [], add }));
  return inside.length;
}

/** The base has no segment where no record outlasted a trim. */
function spaceInBase({ segments, state: { horizon } }: LogView, rev: number): Span {
  return {
    after: segments.findLast(({ through }) => through < rev)?.through ?? 0,
    through: segments.find(({ after }) => after >= rev)?.after ?? horizon.rev,
    batch: horizon.batch,
  };
}
