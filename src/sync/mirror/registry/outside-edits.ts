import { AnnalsError } from '../../../errors/index.ts';
import { isChange, type Registry } from '../../../store/index.ts';
import type { Desired } from '../model/desired.ts';
import { idOf } from '../model/ids.ts';
import { OWNER } from '../model/plan.ts';
import { MIRRORED } from './holdings.ts';
import type { Pipeline } from './pipeline.ts';

/** What {@link mendOutsideEdits} works with. */
export interface Mending {
  desired: Desired;
  pipeline: Pipeline;
  /** Ids that the registry has and the model says nothing of: not listed yet, kept outside the scope, or unfit. */
  undecided: readonly ReadonlySet<string>[];
  /** The cursor at which the holdings were read. */
  after: string;
  signal: AbortSignal;
}

/** Puts back what etcdctl changes, and fills a key once the user's record on it is gone. It ends only by rejecting. */
export async function mendOutsideEdits(registry: Registry, mending: Mending): Promise<never> {
  const { desired, pipeline, undecided, after, signal } = mending;
  for await (const event of registry.watch(MIRRORED, { after, aliases: true, signal })) {
    if (event.type === 'gap' || (isChange(event) && (event.cause === 'mirror' || event.cause === 'move'))) continue;
    // A path with the wrong number of segments is no record's.
    if (!(await registry.key(event.key).catch(() => undefined))) continue;
    const id = idOf(event.key);
    const wanted = desired.get(id);
    const refresh = [event.key];
    if (!wanted && undecided.some((ids) => ids.has(id))) await pipeline.offer({ refresh });
    else if (wanted || (isChange(event) && event.owner === OWNER)) {
      await pipeline.offer({ refresh, changes: [{ id, wanted, reason: 'restored from the cluster' }] });
    }
  }
  signal.throwIfAborted();
  throw new AnnalsError('CLOSED', 'The registry was closed under the mirror. Stop the mirror first.');
}
