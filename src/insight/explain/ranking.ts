import type { ObjectChange, Suspect } from '../../events/index.ts';
import { NONE } from '../../keys/path.ts';
import { describeObject, isCluster, isPerson } from '../../kinds/index.ts';
import type { Edit } from '../read/edits.ts';
import { NO_ENDPOINTS } from '../read/facts.ts';
import { HOUR, MINUTE, type Moment } from '../read/history-source.ts';
import type { Scene } from '../read/scene.ts';
import { allFactsOf, type Trace, type Version, versionAt } from '../read/traces.ts';
import { actsAtStart, isCosmetic, isScaling, onlyStartsPods, symptomFitting, takesAway } from './nature.ts';
import type { Trouble } from './trouble.ts';

// docs/why.md has these rules and their points as a table. Keep the two alike.

/** What the changes are judged against. */
export interface Circumstances {
  scene: Scene;
  trouble: Trouble | undefined;
  /** The start of the trouble, or else the subject's deletion, or else the moment that was asked about. */
  pivot: Moment;
  /** Changes before this time, in milliseconds, count only if they act late or fit a symptom. */
  from: number;
  /** When a subject that was created within the scene first became well. Changes up to then only set it up. */
  setUp: Moment | undefined;
  /** Up to this time, the order in which changes were recorded says nothing, because the mirror was catching up. */
  unorderedUntil: number;
  /** The reasons of the symptoms. */
  reasons: string[];
  pullSecrets: Set<string>;
  hasAutoscaler: boolean;
}

/** A change that is under suspicion. */
export interface Candidate extends Edit, Pick<Suspect, 'reasons'> {
  trace: Trace;
  points: number;
  /** A controller made it, and would make it again if it were undone. */
  isConsequence: boolean;
}

const POINTS = {
  changesBehaviour: 2,
  cosmetic: -3,
  takesAway: 3,
  fitsSymptom: 4,
  firstRun: 2,
  withinMinutes: 2,
  withinHour: 1,
  ranWell: -3,
  undone: -5,
  byCluster: -3,
  recordedAfter: -1,
};
const [LIKELY, POSSIBLE] = [6, 2];
/** A suspect is not called likely if another has more than this many points over it. */
const LEAD = 2;
const SOON_MS = 5 * MINUTE;
const PROVEN_MS = 10 * MINUTE;
/** Changes to different kinds may be recorded out of order by this much. */
const DISORDER_MS = 2000;

/** The versions at which a pod was created, or a container of it was started again. */
function startsOf({ versions }: Trace): Version[] {
  return versions.filter(({ facts, isInherited }, index) => {
    const before = versions[index - 1]?.facts;
    return facts && !isInherited && (!before || facts.restarts > before.restarts);
  });
}

/** Whether a pod that started after a time had run well for a good while when the trouble began. */
function ranWellSince(time: number, { scene, pivot }: Circumstances): boolean {
  return scene.pods.some(({ versions }) =>
    versions.some(({ facts }, index) => {
      const until = Math.min(versions[index + 1]?.time ?? Infinity, pivot.time);
      return facts?.health.level === 'ok' && facts.startedAt > time && until - facts.startedAt >= PROVEN_MS;
    }),
  );
}

/** When the first of the unwell pods started with a change. Undefined if none did. */
function firstRunOf({ rev }: ObjectChange, { trouble }: Circumstances): number | undefined {
  const pods = new Set(trouble?.spells.map(({ trace }) => trace).filter(({ object }) => object.kind === 'Pod'));
  const starts = [...pods].flatMap(startsOf).filter((start) => start.rev >= rev);
  return starts.length > 0 ? starts.reduce((first, { time }) => Math.min(first, time), Infinity) : undefined;
}

/** Whether any pod was on a node when the node changed, and whether one of those then failed or was stopped. */
function podsOnNode(
  { object, rev, time: when }: ObjectChange,
  { scene }: Circumstances,
): 'none' | 'unharmed' | 'harmed' {
  const time = Date.parse(when);
  const isOnNode = ({ facts }: Version): boolean => facts?.references.some(({ path }) => path === object.key) ?? false;
  const wasThere = (pod: Trace): boolean =>
    pod.versions.some(
      (version, index) =>
        version.rev <= rev && isOnNode(version) && (pod.versions[index + 1]?.time ?? Infinity) >= time - DISORDER_MS,
    );
  const pods = scene.pods.filter(wasThere);
  const isHarm = (version: Version): boolean =>
    version.time >= time - DISORDER_MS && !version.isInherited && version.facts?.health.level !== 'ok';
  if (pods.length === 0) return 'none';
  return pods.some(({ versions }) => versions.some(isHarm)) ? 'harmed' : 'unharmed';
}

/** Whether all that a change did was changed again before the trouble. */
function isUndone({ rev, key, type, changes }: ObjectChange, trace: Trace, pivot: Moment): boolean {
  const later = trace.versions.flatMap(({ edit }) =>
    edit && edit.change.rev > rev && edit.change.rev <= pivot.rev ? edit.change : [],
  );
  if (key.startsWith('node/status/'))
    return rev <= pivot.rev && versionAt(trace, pivot.rev)?.facts?.problems.length === 0;
  if (later.some((change) => change.type !== 'update')) return true;
  const fields = new Set(later.flatMap((change) => change.changes.map(({ field }) => field)));
  return type === 'update' && changes.length > 0 && changes.every(({ field }) => fields.has(field));
}

/** Gives a change its points. Undefined if the change cannot be the cause. */
function judge(edit: Edit, trace: Trace, given: Circumstances): Candidate | undefined {
  const { change } = edit;
  const { trouble, pivot, setUp } = given;
  const time = Date.parse(change.time);
  const onNode = change.relation === 'node' ? podsOnNode(change, given) : undefined;
  const symptom = symptomFitting(change, given.reasons, given.pullSecrets);
  const harmsPods = trouble !== undefined && onNode === 'harmed' && takesAway(change);
  const fits = symptom !== undefined || harmsPods;
  const isLate = change.rev > pivot.rev;
  const isUnordered = time <= given.unorderedUntil || (fits && time - pivot.time <= DISORDER_MS);
  if (onNode === 'none' || (isLate && !isUnordered) || (setUp && change.rev <= setUp.rev && !fits)) return undefined;

  const isNew = change.type === 'create' && trace.versions[0]!.edit === edit;
  const hasRunWell = actsAtStart(change) && !fits && ranWellSince(time, given);
  const isReverted = isUndone(change, trace, pivot);
  const firstRun = actsAtStart(change) && !hasRunWell && !isNew && !isReverted ? firstRunOf(change, given) : undefined;
  if (time < given.from && (isReverted || (!fits && firstRun === undefined))) return undefined;
  const isAutoscaled = given.hasAutoscaler && isScaling(change) && !isPerson(change) && !change.release;
  const isConsequence = isAutoscaled || (isCluster(change) && !change.key.startsWith('node/status/'));
  // The cluster labels and annotates objects as it works, and makes the objects that others own.
  if (isConsequence && (isCosmetic(change) || isNew)) return undefined;
  if (isNew && change.key.startsWith('pod/') && change.key.split('/')[3] !== NONE) return undefined;

  const candidate: Candidate = { ...edit, trace, points: 0, reasons: [], isConsequence };
  const apply = (applies: boolean, rule: keyof typeof POINTS, reason?: string): void => {
    if (!applies) return;
    candidate.points += POINTS[rule];
    if (reason) candidate.reasons.push(reason);
  };
  const onlyAdds = isNew && !takesAway(change) && !['self', 'workload', 'owner'].includes(change.relation);
  const isTrigger = onlyStartsPods(change) || isAutoscaled;
  const lead = pivot.time - Math.min(firstRun ?? time, pivot.time);
  const isClose = lead <= SOON_MS || pivot.time - time <= SOON_MS;
  apply(
    symptom !== undefined,
    'fitsSymptom',
    `A change of this kind can cause ${symptom === NO_ENDPOINTS ? 'a loss of endpoints' : symptom}.`,
  );
  apply(harmsPods && symptom === undefined, 'fitsSymptom', 'Pods on this node then failed or were stopped.');
  apply(
    takesAway(change) && !isAutoscaled,
    'takesAway',
    fits ? undefined : 'It removes, lowers or restricts something.',
  );
  apply(firstRun !== undefined, 'firstRun', 'The unwell pods started or restarted with it in place.');
  apply(isCosmetic(change), 'cosmetic', 'It changes only labels or annotations.');
  apply(onlyAdds, 'cosmetic', 'It only adds something new.');
  apply(!isCosmetic(change) && !onlyAdds && !isTrigger, 'changesBehaviour');
  if (onlyStartsPods(change))
    candidate.reasons.push('It only starts more pods, which may bring out an earlier change.');
  apply(isClose, 'withinMinutes');
  apply(!isClose && lead <= HOUR, 'withinHour');
  apply(hasRunWell, 'ranWell', 'Pods ran well with it for ten minutes or more.');
  apply(isReverted, 'undone', 'It was changed again afterwards.');
  apply(isConsequence, 'byCluster', 'A controller made it.');
  apply(isLate, 'recordedAfter', 'It was recorded just after the trouble began, but may have come before.');
  return candidate;
}

/** Whether a controller probably made one change because of another. */
function followsFrom({ change, trace }: Candidate, { change: cause }: Candidate): boolean {
  const delay = Date.parse(change.time) - Date.parse(cause.time);
  if (change === cause || delay < -DISORDER_MS || delay > SOON_MS || isCosmetic(cause)) return false;
  if (change.manager?.startsWith('kubectl') || (isPerson(change) && change.user?.name !== cause.user?.name))
    return false;
  if (cause.relation === 'autoscaler') return isScaling(change) && !isPerson(change);
  if (cause.relation === 'node')
    return change.object.key === cause.object.key && isCluster(change) && change.key.startsWith('node/info/');
  const { kind, name } = cause.object;
  return allFactsOf([trace]).some(({ owners }) => owners.some((owner) => owner.kind === kind && owner.name === name));
}

/** The changes to these objects that may be the cause, the likeliest first. */
export function rank(traces: readonly Trace[], given: Circumstances): Candidate[] {
  const candidates = traces.flatMap((trace) =>
    trace.versions.flatMap(({ edit }) => (edit && judge(edit, trace, given)) ?? []),
  );
  const newestFirst = candidates.sort((a, b) => b.change.rev - a.change.rev);
  // Newer changes are lifted first, so the points of a consequence pass up a whole chain of owners.
  for (const effect of newestFirst) {
    const cause = newestFirst.find((other) => followsFrom(effect, other));
    if (!cause) continue;
    cause.points = Math.max(cause.points, effect.points + 1);
    cause.reasons = [
      ...new Set([`A controller then changed ${describeObject(effect.change.object)}.`, ...cause.reasons]),
    ];
    effect.reasons.push(`It probably follows from the change to ${describeObject(cause.change.object)}.`);
    effect.isConsequence = true;
  }
  return newestFirst.toSorted((a, b) => b.points - a.points);
}

/** How likely a candidate is, beside the best one. Nothing is likely unless something went wrong. */
export function likelihoodOf({ points }: Candidate, best: Candidate, wentWrong: boolean): Suspect['likelihood'] {
  if (points < POSSIBLE) return 'unlikely';
  return wentWrong && points >= LIKELY && best.points - points <= LEAD ? 'likely' : 'possible';
}
