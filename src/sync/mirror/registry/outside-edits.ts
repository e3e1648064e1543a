import type { Cause, StateEvent } from '../../../events/index.ts';
import { recordIdOf } from '../../../kinds/index.ts';
import { isChange, type Registry } from '../../../store/index.ts';
import type { MirrorModel } from '../model/object-tracker.ts';
import { OWNER } from '../model/plan.ts';
import { type ExistingRecords, MIRRORED } from './existing-records.ts';
import type { Pipeline } from './pipeline.ts';

export interface RepairOptions {
  model: MirrorModel;
  existing: ExistingRecords;
  pipeline: Pipeline;
  /** Stored ids that must not be deleted: those not listed yet, kept outside the scope, or impossible to mirror. */
  undecided: readonly ReadonlySet<string>[];
  signal: AbortSignal;
}

/** Undoes direct edits in etcd, and fills a key once a user's record on it is deleted. It never resolves. */
export async function repairOutsideEdits(registry: Registry, options: RepairOptions): Promise<never> {
  const { model, existing, pipeline, undecided, signal } = options;
  const repair = async (path: string, mayBeOurs: boolean): Promise<void> => {
    if (!(await existing.isRecord(path))) return;
    const id = recordIdOf(path);
    const wanted = model.wantedRecords.get(id);
    const changes = [{ id, wanted, content: model.wantedRecords.contentOf(id), reason: 'restored from the cluster' }];
    if (!wanted && undecided.some((ids) => ids.has(id))) await pipeline.offer({ refresh: [path] });
    else if (wanted || mayBeOurs) await pipeline.offer({ refresh: [path], changes });
  };
  // A watch from the revision of the load would read back everything that the first sync wrote.
  const { cursor: after } = await registry.resolve({ signal });
  for (const path of await existing.changedPaths(signal)) {
    await repair(path, existing.has(path) || (await existing.isMarked(path, signal)));
  }
  const events = async (events: readonly StateEvent[]): Promise<void> => {
    for (const event of events) {
      if (event.type === 'invalid') await repair(event.key, false);
      else if (isChange(event) && !isOwnWrite(event)) await repair(event.key, event.owner === OWNER);
    }
  };
  return registry.internals.watch(MIRRORED, { after, aliases: true, signal }, { events, ignores: isOwnWrite }).ended;
}

function isOwnWrite({ cause }: { cause?: Cause | undefined }): boolean {
  return cause === 'mirror' || cause === 'move';
}
