import { hasCode } from '../../errors/index.ts';
import { pause } from '../abort.ts';
import type { Context } from '../context.ts';
import type { Position } from '../cursor.ts';
import { isFault } from '../etcd/errors.ts';
import type { Check } from '../etcd/types.ts';
import { feed } from './feed.ts';
import { batchOf, type Log, type LogView, Overtaken } from './log.ts';
import { recover } from './recover.ts';
import { progress, type Revision } from './revision.ts';
import { Sealer } from './sealer.ts';

/** The note that the elected keeper holds. */
export const KEEPER = 'keeper';
/** How long a keeper that was asked to seal is given, before the asker does it. */
const KEEPER_PATIENCE_MS = 3000;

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
    const known = Math.max(view.headRev, view.stateRev);
    const start = from.rev <= known ? from : { rev: known, batch: view.now.batch };
    let position = from;
    for await (const fed of feed(this.#context, start, { signal, patience: this.#context.settings.timeout })) {
      const revisions = fed.revisions.filter(({ rev }) => rev > position.rev && rev <= through);
      position = revisions.at(-1) ?? position;
      const done = (fed.revisions.at(-1)?.rev ?? 0) >= through;
      if (done && position.rev < through) revisions.push(progress({ rev: through, batch: position.batch }));
      if (revisions.length > 0) yield revisions;
      if (done) return;
      // Silence can only mean a connection that has stalled, which a fresh view will find out.
      if (fed.revisions.length === 0) throw new Overtaken();
    }
  }

  /** Makes sure that the journal is sealed up to `through`, by asking the keeper or else by doing its work. */
  async seal(through: number, signal?: AbortSignal): Promise<void> {
    const { etcd, layout } = this.#context;
    let view = await this.#log.view(signal);
    if (view.sealed.rev >= through) return;
    const checks: Check[] = [{ key: layout.notes + KEEPER, is: 'present' }];
    const asked = await etcd.txn({ checks, success: [{ put: layout.flush, value: Buffer.alloc(0) }] }, { signal });
    let deadline = asked.succeeded ? performance.now() + KEEPER_PATIENCE_MS : 0;
    for (let tries = 0; ; tries++) {
      const before = view.sealed.rev;
      view = await this.#log.view(signal);
      if (view.sealed.rev >= through) return;
      if (deadline > 0 && view.sealed.rev > before) deadline = performance.now() + KEEPER_PATIENCE_MS;
      if (performance.now() < deadline) await pause(Math.min(100, 5 * 2 ** tries), signal);
      else await this.#sealOnce(view, signal);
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

  /** The revisions after `from`, up to `through`, deduced but not recorded, for a reader that may not write. */
  async *deduce(view: LogView, from: Position, through: number, signal?: AbortSignal): AsyncGenerator<Revision[]> {
    const { revisions, uncertain } = await recover(this.#context, this.#log, view, view.now.rev, signal);
    let position = from;
    for await (const revision of revisions) {
      if (revision.rev > through) break;
      if (revision.rev <= from.rev) continue;
      position = revision;
      if (revision.rev < through || !uncertain) yield [revision];
    }
    const last =
      position !== from && position.rev === through ? (position as Revision) : progress({ ...position, rev: through });
    const reason = 'etcd was compacted while no keeper ran, and this reader may not record what it deduced';
    if (uncertain) yield [{ ...last, gaps: [...(last.gaps ?? []), { paths: [''], ...uncertain, reason }] }];
    else if (position.rev < through) yield [last];
  }

  /** The last batch at or before `rev`, if etcd still has that revision. */
  async batchAt(rev: number): Promise<string | undefined> {
    try {
      return batchOf((await this.#context.points.get({ get: this.#context.layout.head, rev })).kv);
    } catch (error) {
      if (isFault(error, 'compacted')) return undefined;
      throw error;
    }
  }

  async #sealOnce(view: LogView, signal?: AbortSignal): Promise<void> {
    const sealer = new Sealer(this.#context, this.#log, view);
    try {
      try {
        for await (const revisions of this.read(view, view.sealed, view.now.rev, signal)) await sealer.add(revisions);
        await sealer.seal();
      } catch (error) {
        if (!isFault(error, 'compacted')) throw error;
        await this.sealCompacted(view, error.compactRev, undefined, signal);
      }
    } catch (error) {
      // The caller looks again, and with etcd really gone that fails for good.
      if (
        !(error instanceof Overtaken) &&
        !isFault(error, 'compacted', 'uncertain') &&
        !hasCode(error, 'TIMELINE_ENDED')
      ) {
        throw error;
      }
    }
  }
}
