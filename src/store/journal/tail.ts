import { backoff, pause } from '../../async/timing.ts';
import { hasCode } from '../../errors/index.ts';
import type { Context } from '../context.ts';
import type { Position } from '../cursor.ts';
import { timelineEnded } from '../errors.ts';
import { isFault, isTransient, unavailable } from '../etcd/errors.ts';
import type { Check } from '../etcd/types.ts';
import { askKeeperToSeal } from './ask-keeper.ts';
import { feed } from './feed.ts';
import { type Log, type LogView, Overtaken } from './log.ts';
import { recover } from './recover.ts';
import { progress, type Revision } from './revision.ts';
import { Sealer } from './sealer.ts';

/** How long a keeper that was asked to seal is given, before the asker does it. */
const KEEPER_PATIENCE_MS = 3000;
/** Tries at sealing that may fail in a row while the journal gets no further. */
const MOST_FAILURES = 20;
const UNRECORDED = 'etcd was compacted past the sealed journal, and this reader may not record what it deduced';

/** The last revision at which the keeper's range is known to have changed. */
function lastKnown({ headRev, stateRev }: LogView): number {
  return Math.max(headRev, stateRev);
}

/** The revisions that are not sealed yet: reading them, and sealing them on demand. */
export class Tail {
  readonly #context: Context;
  readonly #log: Log;

  constructor(context: Context, log: Log) {
    this.#context = context;
    this.#log = log;
  }

  /** The revisions after `from`, up to and ending with `through`, from etcd's own history. May fail as `compacted`. */
  async *read(view: LogView, from: Position, through: number, signal?: AbortSignal): AsyncGenerator<Revision[]> {
    // etcd says how far a watch has come only along with an event, so the watch must start at or before a known one.
    const known = lastKnown(view);
    const start = from.rev <= known ? from : { rev: known, batch: view.now.batch };
    let position = from;
    for await (const fed of feed(this.#context, start, { signal, patience: this.#context.settings.timeout })) {
      const revisions = fed.revisions.filter(({ rev }) => rev > position.rev && rev <= through);
      position = revisions.at(-1) ?? position;
      const done = (fed.revisions.at(-1)?.rev ?? 0) >= through;
      if (done && position.rev < through) revisions.push(progress({ rev: through, batch: position.batch }));
      if (revisions.length > 0) yield revisions;
      if (done) return;
      if (fed.revisions.length > 0) continue;
      throw unavailable('uncertain', this.#context.etcd.connection.endpoint, 'a watch of its history went silent');
    }
  }

  /** Makes sure that the journal is sealed up to `through`, by asking the keeper or else by doing its work. */
  async seal(through: number, signal?: AbortSignal): Promise<void> {
    let view = await this.#log.view(signal);
    if (view.sealed.rev >= through) return;
    const hasKeeper = await askKeeperToSeal(this.#context, signal);
    view = hasKeeper ? await this.#awaitKeeper(view, through, signal) : await this.#log.view(signal);
    for (let failures = 0; view.sealed.rev < through;) {
      const before = view.sealed.rev;
      await this.#sealOnce(view, signal).catch(async (error: unknown) => {
        const passing = error instanceof Overtaken || isTransient(error) || isFault(error, 'compacted');
        if (!(passing || hasCode(error, 'TIMELINE_ENDED')) || ++failures > MOST_FAILURES) throw error;
        await pause(backoff(failures, 2, 200), signal);
      });
      view = await this.#log.view(signal);
      if (view.now.rev < through) throw timelineEnded(through);
      if (view.sealed.rev > before) failures = 0;
    }
  }

  /** Seals what etcd has compacted, given the error that says so. */
  async sealCompacted(
    view: LogView,
    compactRev: number | undefined,
    fence?: Check,
    signal?: AbortSignal,
  ): Promise<void> {
    // Without the revision, the next watch from the journal's end will be told it.
    if (compactRev === undefined) return;
    const current = await this.#log.view(signal);
    if (current.sealed.rev !== view.sealed.rev || compactRev <= current.sealed.rev) return;
    const sealer = new Sealer(this.#context, this.#log, current, fence);
    await sealer.add((await recover(this.#context, this.#log, current, compactRev, signal)).revisions);
    await sealer.seal();
  }

  /**
   * Revisions after `from`, up to `through` at most, deduced but not recorded, for a reader that may not write. It stops
   * at `compactRev` if {@link read} can go on from there. A gap ends what is uncertain.
   */
  async *deduce(
    view: LogView,
    from: Position,
    through: number,
    compactRev = 0,
    signal?: AbortSignal,
  ): AsyncGenerator<Revision[]> {
    const deduceTo = from.rev < compactRev && compactRev <= lastKnown(view) ? compactRev : view.now.rev;
    const { revisions, uncertain } = await recover(this.#context, this.#log, view, deduceTo, signal);
    const end = Math.min(through, deduceTo);
    let last = progress({ rev: end, batch: from.batch });
    for await (const revision of revisions) {
      if (revision.rev > end) break;
      if (revision.rev <= from.rev) continue;
      last = revision.rev === end ? revision : progress({ rev: end, batch: revision.batch });
      if (revision.rev < end) yield [revision];
    }
    if (uncertain) last.gaps = [...(last.gaps ?? []), { paths: [''], ...uncertain, reason: UNRECORDED }];
    yield [last];
  }

  /** Waits until the journal is sealed up to `through`, or the keeper has made no headway for a while. */
  async #awaitKeeper(start: LogView, through: number, signal?: AbortSignal): Promise<LogView> {
    let { rev } = start.sealed;
    for (let delay = 2, since = performance.now(); ; delay = Math.min(100, delay * 1.2)) {
      await pause(delay, signal);
      const view = await this.#log.view(signal);
      if (view.sealed.rev > rev) [rev, since] = [view.sealed.rev, performance.now()];
      if (rev >= through || performance.now() - since > KEEPER_PATIENCE_MS) return view;
    }
  }

  async #sealOnce(view: LogView, signal?: AbortSignal): Promise<void> {
    const sealer = new Sealer(this.#context, this.#log, view);
    try {
      for await (const revisions of this.read(view, view.sealed, view.now.rev, signal)) await sealer.add(revisions);
      await sealer.seal();
    } catch (error) {
      if (!isFault(error, 'compacted') || error.compactRev === undefined) throw error;
      await this.sealCompacted(view, error.compactRev, undefined, signal);
    }
  }
}
