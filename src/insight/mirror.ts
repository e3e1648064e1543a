import type { MirrorSummary } from '../events/index.ts';
import { mirrorSource } from '../keys/mirror-source.ts';
import type { CallOptions, Registry } from '../store/index.ts';
import { notesOfSource } from '../store/internal.ts';

/** The note in which the mirror lists the objects that it cannot store. */
export const PROBLEMS_NOTE = 'mirroring/problems';

/** Whether a mirror has run on this prefix, what it records, and how it is doing. */
export async function mirrorSummary({ notes }: Registry, options: CallOptions = {}): Promise<MirrorSummary> {
  const [scope, lead, problems = []] = await Promise.all([
    notes.get<Pick<MirrorSummary, 'namespaces' | 'labels'>>(mirrorSource.settingsNote, options),
    notes.get<{ actor: string }>(notesOfSource(mirrorSource).lead, options),
    notes.get<MirrorSummary['problems']>(PROBLEMS_NOTE, options),
  ]);
  if (!scope) return { hasRun: false };
  return { hasRun: true, leader: lead?.actor, namespaces: scope.namespaces, labels: scope.labels, problems };
}
