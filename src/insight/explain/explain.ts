import type { ObjectChange, ObjectHealth, Symptom } from '../../events/index.ts';
import { isUnwell, LEVELS } from '../../kinds/index.ts';
import { quotasIn, readDependencies, referencesIn } from '../read/dependencies.ts';
import { type Facts, NO_ENDPOINTS } from '../read/facts.ts';
import { DAY, type HistorySource, HOUR, MINUTE, type Moment } from '../read/history-source.ts';
import { Notices } from '../read/notices.ts';
import { readScene, type Scene, tracesOf } from '../read/scene.ts';
import type { Subject } from '../read/subject.ts';
import { readTraces, type Trace, versionAt, type Wanted } from '../read/traces.ts';
import { hasKnownCause } from './nature.ts';
import { type Candidate, rank } from './ranking.ts';
import { symptomsOf } from './symptoms.ts';
import { findTroubles, isIncident, type Trouble } from './trouble.ts';

/** What was found out about one object. Times are in milliseconds. */
export interface Explanation {
  health: ObjectHealth;
  from: number;
  since: number | undefined;
  mayBeEarlier: boolean;
  recovered: number | undefined;
  symptoms: Symptom[];
  /** The likeliest first. */
  candidates: Candidate[];
  later: ObjectChange[];
}

/** The first look goes back a little over an hour, so that one read covers the hour before a recent failure. */
const FIRST_LOOK_MS = 75 * MINUTE;
const FARTHEST_MS = 7 * DAY;
const MOST_LOOKS = 6;
/** Events and the status of nodes are read for this long before and after the start of a trouble. */
const NEAR_MS = 10 * MINUTE;
/** A mirror that resumes stores what it missed within about this time. */
const CATCH_UP_MS = 5000;

/** When the subject's deletion was asked for, if it is gone. */
function goneAt({ subject }: Scene, { deleted }: Subject): Moment | undefined {
  return deleted && (subject.versions.findLast(({ edit }) => edit?.change.type === 'delete') ?? deleted);
}

/** The trouble to explain: the one that lasts, or else the last incident that ended after `from`. */
function troubleOf(troubles: readonly Trouble[], from: number, gone: Moment | undefined): Trouble | undefined {
  if (gone)
    return troubles.find(
      (one) => one.onset.rev < gone.rev && (one.end?.rev ?? Infinity) >= gone.rev && isIncident(one),
    );
  return troubles.findLast((one) => (one.end?.time ?? Infinity) >= from && isIncident(one));
}

/** Reads further and further back, until the scene holds the start of the trouble and the hour before it. */
async function lookBack(
  source: HistorySource,
  subject: Subject,
): Promise<{ scene: Scene; troubles: Trouble[]; trouble: Trouble | undefined }> {
  const end = subject.deleted?.time ?? source.end.time;
  const until = subject.deleted && end + HOUR;
  let from = Math.min(source.since ?? end - FIRST_LOOK_MS, end);
  for (let looks = 1; ; looks++) {
    const scene = await readScene(source, subject.object, await source.window(from, until));
    const troubles = findTroubles(scene);
    const trouble = troubleOf(troubles, source.since ?? end - HOUR, goneAt(scene, subject));
    const onset = trouble?.onset.time ?? end;
    const beginsUnwell = trouble?.onset.isInherited && onset <= from;
    const needed = beginsUnwell ? Math.max(end - (end - from) * 8, end - FARTHEST_MS) : onset - HOUR;
    const isAllThereIs = scene.window.start.time > from || scene.window.start.rev === 0;
    if (source.since !== undefined || needed >= from || isAllThereIs || looks === MOST_LOOKS)
      return { scene, troubles, trouble };
    from = needed;
  }
}

/** The subject's own health, unless it looks well while one of its pods or Services does not. */
function healthOf({ subject }: Scene, trouble: Trouble | undefined): ObjectHealth {
  const own = subject.versions.at(-1)?.facts?.health ?? { level: 'none', label: 'Deleted' };
  const lasting = trouble?.spells.filter(({ end }) => !end).map(({ start }) => start.facts!.health) ?? [];
  const [worst] = lasting.sort((a, b) => LEVELS.indexOf(b.level) - LEVELS.indexOf(a.level));
  if (!worst || isUnwell(own.level)) return own;
  return { level: worst.level, label: worst.label === 'Running' ? 'NotReady' : worst.label };
}

/** The versions whose dependencies count: those at the pivot, and for an object that was gone by then, its last. */
function factsAt(scene: Scene, { rev }: Moment): Facts[] {
  const owners = [scene.subject, ...scene.workloads].map(
    ({ versions }) => versions.findLast((one) => one.rev <= rev && one.facts) ?? versions[0],
  );
  return [...owners, ...scene.pods.map((pod) => versionAt(pod, rev))].flatMap((version) => version?.facts ?? []);
}

/**
 * The changes before `from` that may have acted late: a week of those to ConfigMaps and Secrets, which a pod reads as
 * it starts, and a day of those that could cause one of the symptoms.
 */
async function readOlderChanges(
  source: HistorySource,
  scene: Scene,
  from: number,
  facts: readonly Facts[],
  reasons: string[],
): Promise<Trace[]> {
  const { start } = scene.window;
  // The scene may begin where the history at hand does.
  if (start.time > from || !start.rev) return [];
  const read = async (span: number, wanted: readonly Wanted[]): Promise<Trace[]> => {
    const window = await source.window(from - span, from - 1);
    return readTraces(
      source,
      window,
      wanted.map((each) => ({ ...each, ifChanged: true })),
    );
  };
  const { namespace } = (scene.workloads[0] ?? scene.subject).object;
  const named = referencesIn(facts).filter(({ relation }) =>
    ['config', 'secret', 'claim', 'service-account'].includes(relation),
  );
  const workloads = hasKnownCause(reasons) ? scene.workloads : [];
  const traces = await Promise.all([
    read(FARTHEST_MS, named),
    ...workloads.map(({ paths, relation }) => read(DAY, [{ path: [...paths].at(-1)!, relation }])),
    namespace !== undefined && reasons.includes('FailedCreate') ? read(DAY, quotasIn(namespace)) : [],
  ]);
  return traces.flat();
}

/** Puts each object's older versions in front of those that are known already. */
function withOlder(traces: readonly Trace[], older: readonly Trace[]): Trace[] {
  const idOf = ({ object }: Trace): string => `${object.kind}/${object.name}`;
  const earlier = new Map(older.map((trace) => [idOf(trace), trace]));
  const known = new Set(traces.map(idOf));
  const extended = traces.map((trace) => {
    const first = trace.versions[0]?.rev ?? Infinity;
    const versions =
      earlier
        .get(idOf(trace))
        ?.versions.filter(({ rev }) => rev < first || (rev === first && trace.versions[0]!.isInherited)) ?? [];
    return { ...trace, versions: [...versions, ...trace.versions] };
  });
  return [...extended, ...older.filter((trace) => !known.has(idOf(trace)))];
}

/** When a workload or a pod that was created within the scene first became well, if that was before the pivot. */
function setUpOf({ subject, workloads }: Scene, troubles: readonly Trouble[], pivot: Moment): Moment | undefined {
  const [birth] = (workloads.length === 1 ? workloads[0]! : subject).versions;
  const start =
    birth?.edit?.change.type === 'create' ? troubles.find(({ end }) => (end?.rev ?? Infinity) >= birth.rev) : undefined;
  return start?.end && start.end.rev < pivot.rev ? start.end : undefined;
}

/** Finds when an object turned unwell, what was wrong, and which changes may have caused that. */
export async function explain(source: HistorySource, subject: Subject): Promise<Explanation> {
  const { scene, troubles, trouble } = await lookBack(source, subject);
  const gone = goneAt(scene, subject);
  const pivot = trouble?.onset ?? gone ?? source.end;
  const from =
    source.since ?? pivot.time - (trouble?.onset.isInherited && pivot.time <= scene.window.start.time ? 0 : HOUR);

  const facts = factsAt(scene, pivot);
  const unwell = new Set(trouble?.spells.map(({ trace }) => trace));
  const isStruck = (pod: Trace): number => Number(unwell.has(pod) || pod.versions.at(-1)?.facts?.health.level !== 'ok');
  const pods = scene.pods.toSorted((a, b) => isStruck(b) - isStruck(a));
  const window = await source.window(from, pivot.time + HOUR);
  const near =
    source.since === undefined
      ? await source.window(Math.max(from, pivot.time - NEAR_MS), pivot.time + NEAR_MS)
      : window;
  const notices = new Notices(subject.object, near);
  const dependencies = await readDependencies(source, scene, window, { facts, pods, ifChanged: true }, notices);

  const symptoms = symptomsOf(trouble, tracesOf(scene), notices);
  // A Service loses its endpoints whenever all its pods fail, which says nothing against the Service.
  const havePodsFailed = trouble?.spells.some(({ trace, isFailure }) => isFailure && trace.object.kind === 'Pod');
  const reasons = symptoms.map(({ reason }) => reason).filter((reason) => reason !== NO_ENDPOINTS || !havePodsFailed);
  const older =
    trouble && source.since === undefined ? await readOlderChanges(source, scene, from, facts, reasons) : [];
  const traces = withOlder([...tracesOf(scene).filter(({ relation }) => relation !== 'pod'), ...dependencies], older);
  const outageEnd = source.outageAround(pivot.time, CATCH_UP_MS);
  const candidates = rank(traces, {
    scene,
    trouble,
    pivot,
    from,
    setUp: setUpOf(scene, troubles, pivot),
    unorderedUntil: (outageEnd ?? -Infinity) + CATCH_UP_MS,
    reasons,
    pullSecrets: new Set(
      facts.flatMap(({ references }) => references.filter((one) => one.pullsImages).map(({ path }) => path)),
    ),
    hasAutoscaler: dependencies.some(({ relation }) => relation === 'autoscaler'),
  });
  const suspected = new Set(candidates.map(({ change }) => change));
  const changes = traces.flatMap(({ versions }) => versions.flatMap(({ edit }) => edit?.change ?? []));
  return {
    health: healthOf(scene, trouble),
    from,
    since: trouble?.onset.time,
    mayBeEarlier: trouble !== undefined && (trouble.onset.isInherited === true || outageEnd !== undefined),
    recovered: gone ? undefined : trouble?.end?.time,
    symptoms,
    candidates,
    later: changes.filter((change) => change.rev > pivot.rev && change.rev <= window.end.rev && !suspected.has(change)),
  };
}
