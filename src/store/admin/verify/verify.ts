import { AnnalsError } from '../../../errors/index.ts';
import { padded } from '../../core/layout.ts';
import type { RevisionRange } from '../../journal/format/revision.ts';
import { isInFuture } from '../../journal/read/dating.ts';
import { retryIfJournalChanges } from '../../journal/read/journal-store.ts';
import type { StateParts } from '../../journal/read/past-state.ts';
import { unfinishedDrop } from '../../journal/read/segment-index.ts';
import { inspectDates, redate } from '../../journal/retain/redate.ts';
import type { RecordParts } from '../../records/parts.ts';
import { inspect, type Inspection, isDamaged, type VerifyOptions } from './inspect.ts';
import type { Mismatch } from './journal-check.ts';
import { mendJournal } from './mend-journal.ts';
import { mendRecords } from './mend-records.ts';

type Needs = Pick<
  RecordParts,
  StateParts | 'settings' | 'catalog' | 'clock' | 'reader' | 'editor' | 'ownCommits' | 'journal' | 'writer' | 'upkeep'
>;

const MOST_LISTED = 1000;

/** One thing that is wrong. */
export interface VerifyProblem {
  kind: 'segment' | 'summary' | 'outbox' | 'chunk' | 'record' | 'clock' | 'archive';
  /** A record's path, a segment's number, a revision, an etcd key, or a file of the archive. */
  subject: string;
  message: string;
}

/** What `verify` found. */
export interface VerifyReport {
  /** Nothing is wrong, or after a repair, nothing is left wrong. */
  ok: boolean;
  /** The revision at which journal and state were compared. */
  rev: number;
  /** What was read from etcd, and if there is an archive, how many of its Parquet files. */
  checked: { segments: number; changes: number; records: number; archiveFiles?: number };
  /** The first thousand. After a repair, those that it could not mend. */
  problems: VerifyProblem[];
  omitted: number;
  /** What the repair did. */
  repairs: string[];
}

export async function verify(parts: Needs, options: VerifyOptions): Promise<VerifyReport> {
  const { repair, signal } = options;
  if (repair && parts.settings.readOnly) {
    throw new AnnalsError('FORBIDDEN', 'A read-only connection cannot repair.');
  }
  if ((await parts.journalStore.view(signal)).state.dropping) throw unfinishedDrop();
  let found = await inspect(parts, options);
  let repairs: string[] = [];
  if (repair && isDamaged(found)) {
    repairs = await mendJournal(parts, found, signal);
    found = await inspect(parts, options);
  }
  if (repair && !isDamaged(found) && found.check.mismatches.length > 0) {
    repairs = repairs.concat(await mendRecords(parts, found.check, signal));
    found = await inspect(parts, options);
  }
  const findMisdated = (): Promise<VerifyProblem[]> =>
    retryIfJournalChanges(async () => (isDamaged(found) ? [] : clockProblems(parts, signal)));
  let misdated = await findMisdated();
  if (repair && misdated.length > 0) {
    repairs.push(
      `Set the journal's clock right, and with it the dates of ${await redate(parts, { signal })} revisions.`,
    );
    misdated = await findMisdated();
  }
  const hasArchive = (await parts.journalStore.view(signal)).archive !== undefined;
  const archive = hasArchive ? await (await import('./archive.ts')).verifyArchive(parts, options) : undefined;
  const inArchive = (archive?.problems ?? []).map((problem): VerifyProblem => ({ kind: 'archive', ...problem }));
  const problems = problemsOf(found).concat(misdated, inArchive);
  repairs = repairs.concat(archive?.repairs ?? []);
  if (repairs.length > MOST_LISTED) repairs.splice(MOST_LISTED, Infinity, `And ${repairs.length - MOST_LISTED} more.`);
  return {
    ok: problems.length === 0,
    rev: found.view.now.rev,
    checked: { ...found.check.checked, ...(archive && { archiveFiles: archive.files }) },
    problems: problems.slice(0, MOST_LISTED),
    omitted: Math.max(0, problems.length - MOST_LISTED),
    repairs,
  };
}

async function clockProblems(parts: Needs, signal?: AbortSignal): Promise<VerifyProblem[]> {
  const { clock } = parts;
  const view = await parts.journalStore.view(signal);
  const revs = [...(await inspectDates(parts, view, signal)).keys()];
  const [first = view.state.last, last = first] = [revs[0], revs.at(-1)];
  if (revs.length === 0 && !(clock.isConfirmed && isInFuture(view.state.clock, clock))) return [];
  const message = `Revisions ${first} to ${last} are dated too late, by a keeper whose clock was ahead.`;
  return [{ kind: 'clock', subject: String(first), message }];
}

function problemsOf({ index, check, outbox, chunks }: Inspection): VerifyProblem[] {
  const ofSegment = (kind: VerifyProblem['kind'], { after, through }: RevisionRange, fault: string): VerifyProblem => ({
    kind,
    subject: padded(through),
    message: `The segment ${padded(through)} (revisions ${after + 1} to ${through}) ${fault}.`,
  });
  const ofKey = (kind: VerifyProblem['kind'], key: string): VerifyProblem => ({
    kind,
    subject: key,
    message: `${key} is damaged.`,
  });
  const problems = [
    ...index.unreadable.map((key) => ofKey('summary', key)),
    ...index.unlisted.map(({ summary }) => ofSegment('summary', summary, 'is sound, but has no summary')),
    ...index.holes.map((hole) => ofSegment('segment', hole, 'is missing')),
  ];
  if (index.mismatch && problems.length === 0) {
    problems.push({ kind: 'segment', subject: 'base', message: 'A segment of the base is missing.' });
  }
  return problems.concat(
    check.damaged.map((summary) => ofSegment('segment', summary, 'is damaged')),
    outbox.map((key) => ofKey('outbox', key)),
    chunks.map(({ path, rev }) => ({
      kind: 'chunk',
      subject: path,
      message: `The large value of ${path} at revision ${rev} is damaged or missing. Write the record again and purge it.`,
    })),
    check.mismatches.map((mismatch) => ({ kind: 'record', subject: mismatch.path, message: describe(mismatch) })),
  );
}

function describe({ path, journalled, record }: Mismatch): string {
  if (!record) return `${path} does not exist, but the journal has it at revision ${journalled}.`;
  if (journalled === record.rev)
    return `${path} has another value than the journal gives it at revision ${journalled}.`;
  const told = journalled === undefined ? 'does not have it' : `has it at revision ${journalled}`;
  return `${path} is at revision ${record.rev}, but the journal ${told}.`;
}
