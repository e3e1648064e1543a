import { AnnalsError, hasCode } from '../../errors/index.ts';
import type { Selection } from '../../keys/index.ts';
import { deleteAll } from '../delete.ts';
import type { Engine } from '../engine.ts';
import type { StreamEvent } from '../events.ts';
import type { CallOptions } from '../options.ts';
import { Selector } from '../query/selector.ts';
import { list } from '../read/list.ts';
import { Moved } from './bookmark.ts';
import { checkCallable, controlsOf, type Replica } from './controls.ts';
import { type Fold, foldAll, type Folder } from './fold.ts';
import { type Job, Runner, type ReplicaOptions, type Turn } from './runner.ts';
import { EventFailed } from './setbacks.ts';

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

function folding(folder: Folder): Job['work'] {
  // Halved at each failure, which both finds the event to blame and fits a transaction's limits.
  let most = MOST_EVENTS;
  return async (waiting: readonly StreamEvent[], { ledger, fence, signal }: Turn): Promise<number> => {
    const events = waiting.slice(0, most);
    const change = { cursor: events.at(-1)!.cursor, failure: undefined };
    try {
      await ledger.commit(change, { fence, signal, reason: `projection ${folder.name}` }, (tx) =>
        foldAll(tx, events, folder),
      );
    } catch (error) {
      if (signal.aborted || error instanceof Moved || hasCode(error, 'FENCED')) throw error;
      if (events.length === 1) throw new EventFailed(events[0]!, error);
      most = events.length >> 1;
      return 0;
    }
    most = Math.min(most + 1, MOST_EVENTS);
    return events.length;
  };
}

export async function project(
  engine: Engine,
  name: string,
  selection: Selection,
  fold: Fold,
  options: ProjectOptions,
): Promise<Projection> {
  const { context } = engine;
  checkCallable(name, fold);
  if (!options?.into)
    throw new AnnalsError('INVALID', `The projection ${name} needs into: the records that it writes.`);
  const [source, into] = await Promise.all([Selector.of(context, selection), Selector.of(context, options.into)]);
  if (source.overlaps(into)) {
    throw new AnnalsError(
      'INVALID',
      `The projection ${name} would read its own output. Narrow its selection, or into.`,
    );
  }
  const job: Job = {
    kind: 'projection',
    work: folding({ name, fold, into }),
    clear: ({ fence, signal }) => deleteAll(engine, options.into, { fence, signal, reason: `rebuild of ${name}` }),
    objection: async (signal) => {
      const { items, invalid } = await list(engine, options.into, { limit: 1, signal });
      const found = items[0] ?? invalid[0];
      const remedy = 'Delete what is there, or project into another collection';
      return found && new AnnalsError('REFUSED', `The projection ${name} is new, yet ${found.key} exists. ${remedy}.`);
    },
  };
  const runner = new Runner(engine, name, selection, job, options);
  await runner.start('start');
  return Object.assign(controlsOf(runner), { rebuild: (call?: CallOptions) => runner.move('start', true, call) });
}
