import type { ObjectName, Symptom } from '../../events/index.ts';
import { describeObject, LEVELS, type Problem } from '../../kinds/index.ts';
import { type Facts, NO_ENDPOINTS } from '../read/facts.ts';
import { iso } from '../read/history-source.ts';
import type { Notices } from '../read/notices.ts';
import type { Trace } from '../read/traces.ts';
import { SLOW_MS, type Spell, type Trouble } from './trouble.ts';

/** One object that had one thing wrong. */
interface Sighting extends Problem, Pick<Symptom, 'source' | 'time'> {
  object: ObjectName;
}

const MOST_OBJECTS = 5;
/** A warning that ended longer than this before a trouble began is no symptom of it. */
const WARNING_LEAD_MS = 60_000;

/** What to say of an object that is unwell and gives no reason. */
function plainProblem({ health, replicas }: Facts): Problem {
  const reason = health.label === 'Running' ? 'NotReady' : health.label;
  const message =
    replicas && replicas.ready < replicas.wanted ? `${replicas.ready} of ${replicas.wanted} pods are ready.` : '';
  return { reason, message };
}

/**
 * Objects pass through many states in a rollout, so a state with no reason is not always a symptom. A pod's is if the pod
 * failed or stayed that way. Of another object's states, only the last of its worst is, from the first time that the
 * object was in that state.
 */
function tellingSpells(spells: readonly Spell[]): Set<Spell> {
  const worst = new Map<Trace, Spell>();
  const levelOf = (spell: Spell | undefined): number => LEVELS.indexOf(spell?.start.facts!.health.level ?? 'none');
  const isPod = ({ trace }: Spell): boolean => trace.object.kind === 'Pod';
  for (const spell of spells)
    if (!isPod(spell) && levelOf(spell) >= levelOf(worst.get(spell.trace))) worst.set(spell.trace, spell);
  const stayed = ({ start, end }: Spell): boolean => !end || end.time - start.time > SLOW_MS;
  const labelOf = (spell: Spell | undefined): string | undefined => spell?.start.facts!.health.label;
  const isTelling = (spell: Spell): boolean =>
    isPod(spell) ? spell.isFailure || stayed(spell) : labelOf(spell) === labelOf(worst.get(spell.trace));
  return new Set(spells.filter(isTelling));
}

function sightingsIn({ trace, start, end }: Spell, trouble: Trouble, isTelling: boolean): Sighting[] {
  const facts = start.facts!;
  const plain = end === start && !facts.hasEnded ? { reason: 'Restarted', message: '' } : plainProblem(facts);
  const problems = facts.problems.length > 0 ? facts.problems : isTelling ? [plain] : [];
  const time = iso(Math.max(start.time, trouble.onset.time));
  return problems.map((problem) => ({ ...problem, source: 'status', time, object: trace.object }));
}

function summaryOf(objects: readonly ObjectName[], reason: string): string {
  const [first] = objects as [ObjectName];
  const who = objects.length === 1 ? describeObject(first) : `${objects.length} ${first.kind.toLowerCase()}s`;
  return `${who}: ${reason === NO_ENDPOINTS ? 'no ready endpoints' : reason}`;
}

/** What was wrong in a trouble, and what the cluster warned of about `traces`. Failures come first, and Events last. */
export function symptomsOf(trouble: Trouble | undefined, traces: readonly Trace[], notices: Notices): Symptom[] {
  const spells = trouble?.spells.filter(({ end }) => (end?.rev ?? Infinity) >= trouble.onset.rev) ?? [];
  const telling = tellingSpells(spells);
  const weightOf = ({ isFailure, trace }: Spell): number => Number(isFailure) * 2 + Number(trace.object.kind === 'Pod');
  const sightings = spells
    .toSorted((a, b) => weightOf(b) - weightOf(a))
    .flatMap((spell) => sightingsIn(spell, trouble!, telling.has(spell)));
  const earliest = trouble ? trouble.onset.time - WARNING_LEAD_MS : 0;
  for (const { object } of traces) {
    const warnings = notices
      .about(object)
      .filter(({ type, last }) => type === 'Warning' && Date.parse(last) >= earliest);
    for (const { reason, message, time } of warnings)
      sightings.push({ source: 'event', reason, message, time, object });
  }
  const groups = new Map<string, { first: Sighting; objects: Map<string, ObjectName> }>();
  for (const sighting of sightings) {
    const id = `${sighting.object.kind} ${sighting.reason}`;
    const group = groups.get(id) ?? { first: sighting, objects: new Map<string, ObjectName>() };
    group.first.message ||= sighting.message;
    group.objects.set(sighting.object.key, sighting.object);
    groups.set(id, group);
  }
  return [...groups.values()].map(({ first: { object: _object, ...first }, objects }) => {
    const all = [...objects.values()];
    return { ...first, objects: all.slice(0, MOST_OBJECTS), count: all.length, summary: summaryOf(all, first.reason) };
  });
}
