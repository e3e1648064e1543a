import { AnnalsError, hasCode } from '../../../errors/index.ts';
import type { StreamEvent } from '../../../events/index.ts';
import type { Selection } from '../../../keys/index.ts';
import type { CallOptions } from '../../core/options.ts';
import { Selector } from '../../core/selector.ts';
import type { LiveParts } from '../parts.ts';
import { BookmarkMoved } from './bookmark.ts';
import { checkCallable, controlsOf, type Replica } from './controls.ts';
import { EventFailed } from './failures.ts';
import { type Fold, foldAll, type ProjectionSpec } from './fold.ts';
import { type ActiveRun, type ConsumerJob, type Needs as RunnerNeeds, type ReplicaOptions, Runner } from './runner.ts';

type Needs = RunnerNeeds & Pick<LiveParts, 'list' | 'deleteAll'>;

/** The most events that are folded in one transaction. */
const MOST_EVENTS = 100;

/** What `project` takes. */
export interface ProjectOptions<T = unknown> extends ReplicaOptions<T> {
  /** The records that it writes, and that `rebuild` deletes. Nothing else should write them. */
  into: Selection;
}

/** One replica of a named projection. */
export interface Projection extends Replica {
  /** Has the active replica delete the output and fold retained history again. `caughtUp` tells when that is done. */
  rebuild(options?: CallOptions): Promise<void>;
}

function folding(spec: ProjectionSpec): ConsumerJob['work'] {
  // The batch is halved at each failure. That finds the event to blame, and also fits a transaction's limits.
  let most = MOST_EVENTS;
  return async (waiting: readonly StreamEvent[], { bookmarks, fence, signal }: ActiveRun): Promise<number> => {
    const events = waiting.slice(0, most);
    const change = { cursor: events.at(-1)!.cursor, failure: undefined };
    try {
      await bookmarks.commit(change, { fence, signal, reason: `projection ${spec.name}` }, (tx) =>
        foldAll(tx, events, spec),
      );
    } catch (error) {
      if (signal.aborted || error instanceof BookmarkMoved || hasCode(error, 'FENCED')) throw error;
      if (events.length === 1) throw new EventFailed(events[0]!, error);
      most = events.length >> 1;
      return 0;
    }
    most = Math.min(most + 1, MOST_EVENTS);
    return events.length;
  };
}

export async function project(
  parts: Needs,
  name: string,
  selection: Selection,
  fold: Fold,
  options: ProjectOptions,
): Promise<Projection> {
  checkCallable(name, fold);
  if (!options?.into)
    throw new AnnalsError('INVALID', `The projection ${name} needs into: the records that it writes.`);
  const [source, into] = await Promise.all([
    Selector.of(parts.catalog, selection),
    Selector.of(parts.catalog, options.into),
  ]);
  if (source.overlaps(into)) {
    throw new AnnalsError(
      'INVALID',
      `The projection ${name} would read its own output. Narrow its selection, or into.`,
    );
  }
  const job: ConsumerJob = {
    kind: 'projection',
    work: folding({ name, fold, into }),
    clear: ({ fence, signal }) => parts.deleteAll(options.into, { fence, signal, reason: `rebuild of ${name}` }),
    reasonNotToStart: async (signal) => {
      const { items, invalid } = await parts.list(options.into, { limit: 1, signal });
      const found = items[0] ?? invalid[0];
      const remedy = 'Delete what is there, or project into another collection';
      return found && new AnnalsError('REFUSED', `The projection ${name} is new, yet ${found.key} exists. ${remedy}.`);
    },
  };
  const runner = new Runner(parts, name, selection, job, options);
  await runner.start('start');
  return Object.assign(controlsOf(runner), { rebuild: (call?: CallOptions) => runner.move('start', true, call) });
}
