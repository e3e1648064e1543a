import { AnnalsError } from '../../errors/index.ts';
import type { Selection } from '../../keys/index.ts';
import { unrecordedSentences } from '../../kinds/index.ts';
import type { Point, Registry } from '../../store/index.ts';
import { notes, type SavedScope } from '../mirror/notes.ts';
import type { Past } from './past.ts';

/** The time of a point. For a revision, it is that of the last change up to it. */
export async function timeOf(registry: Registry, point: Point, signal?: AbortSignal): Promise<Date> {
  if (point instanceof Date) return point;
  for await (const event of registry.history('', { until: point, reverse: true, signal })) {
    if (event.type !== 'gap') return new Date(event.time);
  }
  return new Date(0);
}

/** Refuses a point at which the registry may not have had the objects as the cluster had them. */
export async function refuseDoubtful(
  registry: Registry,
  selection: Selection,
  { summary, present }: Past,
  options: { at: Date; signal?: AbortSignal | undefined },
): Promise<void> {
  const refuse = (doubt: string): never => {
    throw new AnnalsError('REFUSED', `Nothing was restored. ${doubt} To restore what the registry has, pass --force.`);
  };
  const [gap] = await registry.staleness(selection, options);
  if (gap) refuse(`That point lies in a gap of ${gap.collection} that began at ${gap.since}: ${gap.reason}.`);
  // A selection also reaches users' collections, so it counts as partly recorded even before any mirror ran.
  const unknown = (summary.unrecorded ?? []).filter(({ partial }) => !partial || present.size === 0);
  if (unknown.length > 0) refuse(unrecordedSentences(unknown, (time) => String(time)).join(' '));
  const scope = await registry.notes.get<SavedScope>(notes.scope, options);
  if (scope?.hasTransform) refuse('The mirror has a transform, so the records may lack fields that the objects had.');
}
