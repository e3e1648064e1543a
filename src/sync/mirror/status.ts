import type { CallOptions, MirrorState, Registry } from '../../store/index.ts';
import { notes, type ResolvedScope, type SavedScope } from './notes.ts';
import type { MirrorProblem } from './types.ts';

/** The state of a prefix's mirror. Any reader of the prefix can get it. */
export interface MirrorStatus {
  /** The actor of the replica that leads. Absent while none runs. */
  leader?: string | undefined;
  /** When a leader was last heard from, in RFC 3339, UTC. */
  heartbeat?: string | undefined;
  scope: ResolvedScope;
  collections: (MirrorState & { collection: string })[];
  problems: MirrorProblem[];
}

/** Reads the mirror's status. Returns undefined if no mirror has ever run on this prefix. */
export async function mirrorStatus(registry: Registry, options: CallOptions = {}): Promise<MirrorStatus | undefined> {
  const [saved, lead, alive, problems = [], states] = await Promise.all([
    registry.notes.get<SavedScope>(notes.scope, options),
    registry.notes.get<{ actor: string }>(notes.lead, options),
    registry.notes.get<{ time: string }>(notes.alive, options),
    registry.notes.get<MirrorProblem[]>(notes.problems, options),
    registry.internals.sourceStates(options),
  ]);
  if (!saved) return undefined;
  const { namespaces, labels, resources, exclude, secrets, clusterName, credentials = { add: [], exempt: [] } } = saved;
  const scope = { namespaces, labels, resources, exclude, secrets, clusterName, credentials };
  const collections = [...states].map(([collection, state]) => ({ collection, ...state }));
  return { leader: lead?.actor, heartbeat: alive?.time, scope, collections, problems };
}
