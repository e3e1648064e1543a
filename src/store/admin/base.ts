import { hasCode } from '../../errors/index.ts';
import type { Stored } from '../codec/envelope.ts';
import type { Engine } from '../engine.ts';
import type { LogView } from '../journal/log.ts';
import { wholeJournal } from '../journal/reader.ts';
import { progress, type Revision } from '../journal/revision.ts';
import { detached, type EncodedSegment } from '../journal/segment.ts';
import type { JournalState } from '../journal/state.ts';
import { recordsAt } from './records.ts';
import { Segmenter } from './segmenter.ts';

type Horizon = JournalState['horizon'];

/** The segments that stand for dropped history: the records at the horizon, each as the change that made it. */
export interface Base {
  segments: EncodedSegment[];
  /** It may lack records whose only later change was still unsealed. */
  isUncertain: boolean;
}

export async function baseAt(engine: Engine, view: LogView, horizon: Horizon, signal?: AbortSignal): Promise<Base> {
  try {
    return { segments: await segmentsOf(recordsAt(engine, horizon, signal), horizon), isUncertain: false };
  } catch (error) {
    // Once etcd is compacted, undoing the unsealed changes takes the old segments, which an earlier run has deleted.
    if (!hasCode(error, 'CORRUPT') || horizon.rev > view.sealed.rev) throw error;
    return { segments: await segmentsOf(knownRecordsAt(engine, view, horizon, signal), horizon), isUncertain: true };
  }
}

/** The records at the horizon that have not changed since, or whose next change is sealed. */
async function* knownRecordsAt(
  engine: Engine,
  view: LogView,
  horizon: Horizon,
  signal?: AbortSignal,
): AsyncGenerator<Stored[]> {
  const before = await engine.journal.undo(horizon, view.sealed.rev, wholeJournal, { signal });
  yield [...before.values()].filter((stored) => stored !== undefined);
  const { etcd, layout, codec } = engine.context;
  for await (const page of etcd.pages(layout.records, {}, { signal })) {
    yield page.map((kv) => codec.stored(kv)).filter(({ path, rev }) => rev <= horizon.rev && !before.has(path));
  }
}

async function segmentsOf(pages: AsyncIterable<Stored[]>, horizon: Horizon): Promise<EncodedSegment[]> {
  const revisions = new Map<number, Revision>();
  const time = new Date(horizon.clock).toISOString();
  for await (const page of pages) {
    for (const record of page) {
      const { path, rev } = record;
      if (!revisions.has(rev)) revisions.set(rev, { ...progress({ ...horizon, rev }), time, clock: horizon.clock });
      revisions.get(rev)!.changes.push({ path, record: detached(record), previous: undefined });
    }
  }
  const segmenter = new Segmenter(0);
  const segments: (EncodedSegment | undefined)[] = [];
  for (const revision of [...revisions.values()].sort((a, b) => a.rev - b.rev))
    segments.push(await segmenter.add(revision));
  return [...segments, await segmenter.flush()].filter((segment) => segment !== undefined);
}
