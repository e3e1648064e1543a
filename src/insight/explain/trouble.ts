import { isUnwell } from '../../kinds/index.ts';
import { HOUR, MINUTE, type Moment } from '../read/history-source.ts';
import { type Scene, tracesOf } from '../read/scene.ts';
import { type Trace, type Version, versionAt } from '../read/traces.ts';

/** A time in which one object was unwell in one way. */
export interface Spell {
  trace: Trace;
  start: Version;
  /** Undefined while it lasts. */
  end: Moment | undefined;
  /** Something broke. A pod that is still starting, or a workload in mid-rollout, is unwell but has not failed. */
  isFailure: boolean;
}

/** A time without a break in which some part of the subject was unwell. */
export interface Trouble {
  /** In the order of their starts. */
  spells: Spell[];
  /** When it began: at the first failure, if there was one. */
  onset: Version;
  /** Undefined while it lasts. */
  end: Moment | undefined;
}

/** A crashing container is started again after at most five minutes, and may look well for a moment. */
export const RELAPSE_MS = 10 * MINUTE;
/** A time of poor health with no failure counts as trouble, once it is over, only if it lasted this long. */
export const SLOW_MS = 5 * MINUTE;

function spellsOf(trace: Trace, scene: Scene): Spell[] {
  const { versions, relation, object } = trace;
  const isWorkload = scene.workloads.includes(trace);
  let wasWell = false;
  return versions.flatMap((start, index): Spell[] => {
    const { facts } = start;
    const before = versions[index - 1]?.facts;
    wasWell = before !== undefined && (wasWell || before.health.level === 'ok');
    // An object that was asked to go is not unwell, unless it is the subject and is stuck.
    if (!facts || (facts.isStopping && (relation !== 'self' || !versions.at(-1)!.facts))) return [];
    // A container that is started again at once may never be seen to be down.
    const hasRestarted = before !== undefined && facts.restarts > before.restarts;
    if (!isUnwell(facts.health.level)) return hasRestarted ? [{ trace, start, end: start, isFailure: true }] : [];
    if (relation === 'service' && !wantsPods(scene, start.rev)) return [];
    // A pod that has ended stays listed for long after it was replaced.
    const isPast = relation === 'pod' && facts.hasEnded;
    if (isPast && start.isInherited) return [];
    const isBad = facts.health.level === 'bad';
    const isFailure = object.kind === 'Pod' ? isBad || wasWell : !isWorkload && relation === 'self' && isBad && wasWell;
    return [{ trace, start, end: isPast ? start : versions[index + 1], isFailure }];
  });
}

/** A Service is meant to have no endpoints while its workloads want no pods. */
function wantsPods({ workloads }: Scene, rev: number): boolean {
  const wants = (workload: Trace): boolean => (versionAt(workload, rev)?.facts?.replicas?.wanted ?? 0) > 0;
  return workloads.length === 0 || workloads.some(wants);
}

/** Groups spells that overlap, or in which the same pod fails again. */
function groupSpells(spells: readonly Spell[]): Omit<Trouble, 'onset'>[] {
  const lastOf = new Map<Trace, Spell>();
  const reach = new Map<Spell, number>();
  for (const spell of spells.filter(({ isFailure, trace }) => isFailure && trace.object.kind === 'Pod')) {
    const earlier = lastOf.get(spell.trace);
    if (earlier?.end && spell.start.time - earlier.end.time < RELAPSE_MS) reach.set(earlier, spell.start.rev);
    lastOf.set(spell.trace, spell);
  }
  const groups: (Omit<Trouble, 'onset'> & { reach: number })[] = [];
  for (const spell of spells) {
    if (spell.start.rev > (groups.at(-1)?.reach ?? -1)) groups.push({ spells: [], end: spell.start, reach: 0 });
    const group = groups.at(-1)!;
    group.spells.push(spell);
    group.reach = Math.max(group.reach, reach.get(spell) ?? 0, spell.end?.rev ?? Infinity);
    if (group.end && (spell.end?.rev ?? Infinity) > group.end.rev) group.end = spell.end;
  }
  return groups;
}

/** The first failure. In a trouble that has gone on for an hour, a failure of a new kind begins a new incident. */
function onsetOf(spells: readonly Spell[]): Version {
  const seen = new Set<string>();
  let onset: Version | undefined;
  for (const { start } of spells.filter(({ isFailure }) => isFailure)) {
    const reasons = start.facts!.problems.map(({ reason }) => reason);
    const isNew = !start.isInherited && reasons.some((reason) => !seen.has(reason));
    if (!onset || (isNew && (onset.isInherited || start.time - onset.time > HOUR))) onset = start;
    for (const reason of reasons) seen.add(reason);
  }
  return onset ?? spells[0]!.start;
}

/** Every time in which some part of the subject was unwell, oldest first. Ordinary rollouts are among them. */
export function findTroubles(scene: Scene): Trouble[] {
  const spells = tracesOf(scene).flatMap((trace) => spellsOf(trace, scene));
  spells.sort((a, b) => a.start.rev - b.start.rev);
  return groupSpells(spells).map((group) => ({ spells: group.spells, end: group.end, onset: onsetOf(group.spells) }));
}

/** Whether a trouble was more than a start or a rollout that went well. */
export function isIncident({ spells, onset, end }: Trouble): boolean {
  return !end || end.time - onset.time > SLOW_MS || spells.some(({ isFailure }) => isFailure);
}
