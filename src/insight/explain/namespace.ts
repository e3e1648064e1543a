import type { ObjectHealth, ObjectName } from '../../events/index.ts';
import { ANY, encodeSegment, NONE } from '../../keys/path.ts';
import { isUnwell, LEVELS, objectNameOf } from '../../kinds/index.ts';
import { factsOf } from '../read/facts.ts';
import type { HistorySource } from '../read/history-source.ts';
import type { Explanation } from './explain.ts';

/** An object that is unwell. */
export interface Unwell {
  object: ObjectName;
  health: ObjectHealth;
}

/** The workloads, pods of no workload, claims and Services of a namespace that are unwell: the worst and newest first. */
export async function findUnwell(source: HistorySource, name: string): Promise<Unwell[]> {
  const namespace = encodeSegment(name);
  const found: (Unwell & { rev: number })[] = [];
  /** A Service is not listed if it has no endpoints because its workload is unwell, or wants no pods. */
  const excused = new Set<string>();
  const paths = [
    `deployment/${namespace}`,
    `endpoint/${namespace}`,
    `pod/${namespace}/${ANY}/${NONE}`,
    `volume/${namespace}`,
  ];
  for await (const { key, value, rev } of source.entries(paths, source.end)) {
    const { health, selector } = factsOf(key, value);
    if (selector !== undefined && health.level !== 'ok') excused.add(`service/${namespace}/${key.split('/')[2]}`);
    if (isUnwell(health.level)) found.push({ object: objectNameOf(key.replace(/^endpoint/, 'service')), health, rev });
  }
  const isService = ({ object }: Unwell): number => Number(object.kind === 'Service');
  return found
    .filter(({ object }) => !excused.has(object.key))
    .sort(
      (a, b) =>
        isService(a) - isService(b) || LEVELS.indexOf(b.health.level) - LEVELS.indexOf(a.health.level) || b.rev - a.rev,
    )
    .map(({ object, health }) => ({ object, health }));
}

/** One explanation from those of several objects. A change gains a point for each further object that suspects it. */
export function combine(parts: readonly Explanation[], health: ObjectHealth): Explanation {
  const idOf = ({ key, rev }: { key: string; rev: number }): string => `${rev} ${key}`;
  const candidates = new Map<string, Explanation['candidates'][number]>();
  for (const candidate of parts.flatMap((part) => part.candidates).sort((a, b) => b.points - a.points)) {
    const known = candidates.get(idOf(candidate.change));
    if (known) known.points++;
    else candidates.set(idOf(candidate.change), candidate);
  }
  const later = new Map(parts.flatMap((part) => part.later.map((change) => [idOf(change), change])));
  const [first] = parts.toSorted((a, b) => (a.since ?? Infinity) - (b.since ?? Infinity));
  const symptoms = parts.flatMap((part) => part.symptoms.map((symptom, place) => ({ symptom, place })));
  return {
    ...first!,
    health,
    from: Math.min(...parts.map(({ from }) => from)),
    recovered: undefined,
    symptoms: [
      ...new Map(
        symptoms
          .sort((a, b) => a.place - b.place)
          .map(({ symptom }) => [symptom.objects[0]!.key + symptom.reason, symptom]),
      ).values(),
    ],
    candidates: [...candidates.values()].sort((a, b) => b.points - a.points || b.change.rev - a.change.rev),
    later: [...later].filter(([id]) => !candidates.has(id)).map(([, change]) => change),
  };
}
