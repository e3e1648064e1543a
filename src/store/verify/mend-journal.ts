import { hasCode } from '../../errors/index.ts';
import type { Context } from '../context.ts';
import type { Engine } from '../engine.ts';
import { jsonBytes } from '../etcd/types.ts';
import type { Gap } from '../events.ts';
import { digestOf, Log, type LogView } from '../journal/log.ts';
import { progress } from '../journal/revision.ts';
import { type EncodedSegment, encodeSegment } from '../journal/segment.ts';
import { padded } from '../layout.ts';
import { transact } from '../write/transaction.ts';
import type { Stretch } from './inspect-index.ts';
import type { Inspection } from './inspect.ts';

/** Makes the journal readable from end to end again, and says what that took. Each step leaves it no worse. */
export async function mendJournal(engine: Engine, found: Inspection, signal?: AbortSignal): Promise<string[]> {
  const { context } = engine;
  const { view, index, replay, outbox } = found;
  const log = new Log(context);
  const done: string[] = [];
  for (const key of index.unreadable) {
    await context.etcd.txn({ success: [{ delete: key }] }, { signal });
    done.push(`Removed the damaged summary ${key}.`);
  }
  for (const segment of index.unlisted) {
    await log.edit(() => ({ add: [segment] }));
    done.push(`Rebuilt the summary of segment ${padded(segment.summary.through)}.`);
  }
  for (const stretch of [...index.holes, ...replay.damaged]) {
    const { after, through } = stretch;
    const isBase = through <= view.state.horizon.rev;
    await log.edit(async (current) => ({
      remove: replay.damaged.filter((summary) => summary === stretch),
      add: isBase ? [] : [await gapSegment(context, log, current, stretch)],
    }));
    done.push(
      isBase
        ? `Removed the damaged base segment ${padded(through)}. It held no history.`
        : `Replaced the segment ${padded(through)} by a gap: the history of revisions ${after + 1} to ${through} is lost.`,
    );
  }
  if (index.mismatch) {
    await resetDigest(context, signal);
    done.push('Brought the list of segments up to date.');
  }
  return done.concat(outbox.length > 0 ? await mendOutbox(engine, outbox, signal) : []);
}

async function gapSegment(context: Context, log: Log, view: LogView, stretch: Stretch): Promise<EncodedSegment> {
  const { after, through } = stretch;
  const { segments, state } = view;
  const own = segments.find((summary) => summary.through === through);
  const earlier = segments.findLast((summary) => summary.through <= after);
  const start = own?.firstClock ?? Math.max(earlier?.lastClock ?? 0, state.horizon.clock);
  const clock = own?.lastClock ?? segments.find((summary) => summary.after >= through)?.firstClock ?? state.clock;
  const known = own?.batch ?? (through === state.last ? state.batch : undefined);
  // With its last batch unknown, cursors from inside the stretch are refused, as those of another timeline are.
  const batch = known ?? (through >= state.floor ? await log.batchAt(through) : undefined) ?? earlier?.batch ?? '';
  const time = new Date(clock).toISOString();
  const gap: Gap = {
    paths: [''],
    from: new Date(start).toISOString(),
    to: time,
    reason: `the journal segment of revisions ${after + 1} to ${through} was damaged`,
    actor: context.settings.actor,
    lost: true,
  };
  return encodeSegment({ after, through, batch }, [{ ...progress({ rev: through, batch }), time, clock, gaps: [gap] }]);
}

/** An edit only ever adjusts the digest, which cannot account for a summary that has vanished. */
async function resetDigest(context: Context, signal?: AbortSignal): Promise<void> {
  const { etcd, layout } = context;
  for (let landed = false; !landed;) {
    const { state, stateRev, segments } = await new Log(context).view(signal);
    const value = jsonBytes({ ...state, digest: digestOf(segments) });
    const checks = [{ key: layout.journal, is: 'rev' as const, value: stateRev }];
    landed = (await etcd.txn({ checks, success: [{ put: layout.journal, value }] }, { signal })).succeeded;
  }
}

/** While etcd's own history has a batch, sealing does not need its outbox entry. */
async function mendOutbox(engine: Engine, keys: readonly string[], signal?: AbortSignal): Promise<string[]> {
  const { context, writer, care, journal } = engine;
  const from = new Date((await journal.log.view(signal)).state.clock).toISOString();
  let sealed = true;
  await care.flush({ signal }).catch((error: unknown) => {
    if (!hasCode(error, 'CORRUPT')) throw error;
    sealed = false;
  });
  if (!sealed) {
    const gap = { paths: [''], from, to: context.clock.iso(), reason: 'an outbox entry was damaged' };
    await transact(context, writer, (tx) => tx.gap(gap), { signal });
  }
  for (const key of keys) await context.etcd.txn({ success: [{ delete: key }] }, { signal });
  await care.flush({ signal });
  const outcome = sealed ? "sealed its batch from etcd's own history" : 'recorded a gap, and inferred its changes';
  return keys.map((key) => `Removed the damaged outbox entry ${key}, and ${outcome}.`);
}
