import type { CallOptions, Registry } from '../../store/index.ts';
import { type MirrorState, mirrorStates } from '../../store/read/freshness.ts';
import { notes, type SavedScope, type ResolvedScope } from './notes.ts';
import type { MirrorProblem } from './types.ts';

/** How the mirror of a prefix is doing, as any reader can tell. */
export interface MirrorStatus {
  /** The actor of the replica that leads. Absent while none runs. */
  leader?: string | undefined;
  /** When a leader was last heard from, in RFC 3339, UTC. */
  heartbeat?: string | undefined;
  scope: ResolvedScope;
  collections: (MirrorState & { collection: string })[];
  problems: MirrorProblem[];
}

/** Undefined if no mirror has ever run on this prefix. */
export async function mirrorStatus(registry: Registry, options: CallOptions = {}): Promise<MirrorStatus | undefined> {
  const [saved, lead, alive, problems = [], states] = await Promise.all([
    registry.notes.get<SavedScope>(notes.scope, options),
    registry.notes.get<{ actor: string }>(notes.lead, options),
    registry.notes.get<{ time: string }>(notes.alive, options),
    registry.notes.get<MirrorProblem[]>(notes.problems, options),
    mirrorStates(registry.engine.context, options),
  ]);
  if (!saved) return undefined;
  const { served: _served, keptUnselected: _kept, credentials = { add: [], exempt: [] }, ...rest } = saved;
  const scope = { ...rest, credentials };
  const collections = [...states].map(([collection, state]) => ({ collection, ...state }));
  return { leader: lead?.actor, heartbeat: alive?.time, scope, collections, problems };
}
