import { AnnalsError } from '../../../errors/index.ts';
import { isChange, type Registry } from '../../../store/index.ts';
import type { Desired } from '../model/desired.ts';
import { idOf } from '../model/ids.ts';
import { OWNER } from '../model/plan.ts';
import { type Holdings, MIRRORED } from './holdings.ts';
import type { Pipeline } from './pipeline.ts';

/** What {@link mendOutsideEdits} works with. */
export interface Mending {
  desired: Desired;
  holdings: Holdings;
  pipeline: Pipeline;
  /** Ids that the registry has and the model says nothing of: not listed yet, kept outside the scope, or unfit. */
  undecided: readonly ReadonlySet<string>[];
  signal: AbortSignal;
}

/** Puts back what etcdctl changes, and fills a key once the user's record on it is gone. It ends only by rejecting. */
export async function mendOutsideEdits(registry: Registry, mending: Mending): Promise<never> {
  const { desired, holdings, pipeline, undecided, signal } = mending;
  const mend = async (path: string, mayBeOurs: boolean): Promise<void> => {
    if (!(await holdings.isRecord(path))) return;
    const id = idOf(path);
    const wanted = desired.get(id);
    const changes = [{ id, wanted, reason: 'restored from the cluster' }];
    if (!wanted && undecided.some((ids) => ids.has(id))) await pipeline.offer({ refresh: [path] });
    else if (wanted || mayBeOurs) await pipeline.offer({ refresh: [path], changes });
  };
  // Watching from the load on would mean reading back all that the first sync wrote.
  const { cursor: after } = await registry.resolve({ signal });
  for (const path of await holdings.suspects(signal)) {
    await mend(path, holdings.has(path) || (await holdings.isMarked(path, signal)));
  }
  for await (const event of registry.watch(MIRRORED, { after, aliases: true, signal })) {
    if (event.type === 'gap' || (isChange(event) && (event.cause === 'mirror' || event.cause === 'move'))) continue;
    await mend(event.key, isChange(event) && event.owner === OWNER);
  }
  signal.throwIfAborted();
  throw new AnnalsError('CLOSED', 'The registry was closed under the mirror. Stop the mirror first.');
}
