import { AnnalsError } from '../../errors/index.ts';
import type { Engine } from '../engine.ts';
import { isInFuture } from '../journal/dating.ts';
import { unfinishedDrop, untilUnovertaken } from '../journal/log.ts';
import { inspectDates, redate } from '../journal/redate.ts';
import type { Editor } from '../journal/trim.ts';
import { padded } from '../layout.ts';
import type { Stretch } from './inspect-index.ts';
import { inspect, type Inspection, isDamaged, type VerifyOptions } from './inspect.ts';
import { mendJournal } from './mend-journal.ts';
import { mendRecords } from './mend-records.ts';
import type { Mismatch } from './replay.ts';

const MOST_LISTED = 1000;

/** One thing that is wrong. */
export interface VerifyProblem {
  kind: 'segment' | 'summary' | 'outbox' | 'chunk' | 'record' | 'clock';
  /** A record's path, a segment's number, a revision, or an etcd key. */
  subject: string;
  message: string;
}

/** What `verify` found. */
export interface VerifyReport {
  /** Nothing is wrong, or after a repair, nothing is left wrong. */
  ok: boolean;
  /** The revision at which journal and state were compared. */
  rev: number;
  checked: { segments: number; changes: number; records: number };
  /** The first thousand. After a repair, those that it could not mend. */
  problems: VerifyProblem[];
  omitted: number;
  /** What the repair did. */
  repairs: string[];
}

export async function verify(engine: Engine, options: VerifyOptions): Promise<VerifyReport> {
  const { repair, signal } = options;
  if (repair && engine.context.settings.readOnly) {
    throw new AnnalsError('FORBIDDEN', 'A read-only connection cannot repair.');
  }
  if ((await engine.journal.log.view(signal)).state.dropping) throw unfinishedDrop();
  let found = await inspect(engine, options);
  let repairs: string[] = [];
  if (repair && isDamaged(found)) {
    repairs = await mendJournal(engine, found, signal);
    found = await inspect(engine, options);
  }
  if (repair && !isDamaged(found) && found.replay.mismatches.length > 0) {
    repairs = repairs.concat(await mendRecords(engine, found.replay, signal));
    found = await inspect(engine, options);
  }
  const editor = { context: engine.context, log: engine.journal.log, signal };
  const findMisdated = (): Promise<VerifyProblem[]> =>
    untilUnovertaken(async () => (isDamaged(found) ? [] : clockProblems(editor)));
  let misdated = await findMisdated();
  if (repair && misdated.length > 0) {
    repairs.push(`Set the journal's clock right, and with it the dates of ${await redate(editor)} revisions.`);
    misdated = await findMisdated();
  }
  const problems = problemsOf(found).concat(misdated);
  if (repairs.length > MOST_LISTED) repairs.splice(MOST_LISTED, Infinity, `And ${repairs.length - MOST_LISTED} more.`);
  return {
    ok: problems.length === 0,
    rev: found.view.now.rev,
    checked: found.replay.checked,
    problems: problems.slice(0, MOST_LISTED),
    omitted: Math.max(0, problems.length - MOST_LISTED),
    repairs,
  };
}

async function clockProblems(editor: Editor): Promise<VerifyProblem[]> {
  const { clock } = editor.context;
  const view = await editor.log.view(editor.signal);
  const revs = [...(await inspectDates(editor, view)).keys()];
  const [first = view.state.last, last = first] = [revs[0], revs.at(-1)];
  if (revs.length === 0 && !(clock.isConfirmed && isInFuture(view.state.clock, clock))) return [];
  const message = `Revisions ${first} to ${last} are dated too late, by a keeper whose clock was ahead.`;
  return [{ kind: 'clock', subject: String(first), message }];
}

function problemsOf({ index, replay, outbox, chunks }: Inspection): VerifyProblem[] {
  const ofSegment = (kind: VerifyProblem['kind'], { after, through }: Stretch, fault: string): VerifyProblem => ({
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
    replay.damaged.map((summary) => ofSegment('segment', summary, 'is damaged')),
    outbox.map((key) => ofKey('outbox', key)),
    chunks.map(({ path, rev }) => ({
      kind: 'chunk',
      subject: path,
      message: `The large value of ${path} at revision ${rev} is damaged or missing. Write the record again and purge it.`,
    })),
    replay.mismatches.map((mismatch) => ({ kind: 'record', subject: mismatch.path, message: describe(mismatch) })),
  );
}

function describe({ path, journalled, record }: Mismatch): string {
  if (!record) return `${path} does not exist, but the journal has it at revision ${journalled}.`;
  if (journalled === record.rev)
    return `${path} has another value than the journal gives it at revision ${journalled}.`;
  const told = journalled === undefined ? 'does not have it' : `has it at revision ${journalled}`;
  return `${path} is at revision ${record.rev}, but the journal ${told}.`;
}
