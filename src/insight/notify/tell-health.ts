import { hasCode } from '../../errors/index.ts';
import { isNamed, type Suspect, type Why } from '../../events/index.ts';
import { creditOf, describeBlindSpot, isUnwell, objectNameOf, timingOf, verdictOf } from '../../kinds/index.ts';
import { formatDuration } from '../../query/index.ts';
import type { Registry } from '../../store/index.ts';
import type { ReadAccess } from '../options.ts';
import { iso, MINUTE } from '../read/history-source.ts';
import { why } from '../why.ts';
import type { Memory } from './memory.ts';
import type { Turn } from './troubles.ts';
import type { NotifySettings } from './types.ts';
import { counted, type Draft, formatTime, nameOf } from './wording.ts';

/** If more objects than this turn the same way together, as when a node fails, they share one message. */
const MOST_APART = 5;
const [MOST_LISTED, MOST_NAMED, MOST_SYMPTOMS] = [10, 50, 3];
/** A channel has more readers than the cluster's Secrets do, so it is not even told which of their keys changed. */
const AUDIENCE: ReadAccess = { allows: () => true, coveredUnder: (path) => [path], secrets: false };

/** A turn, with what `why` says of it. That is undefined if `why` was not asked, or cannot tell. */
interface Examined extends Turn {
  answer: Why | undefined;
}

async function examine(registry: Registry, turn: Turn, signal: AbortSignal): Promise<Examined> {
  const answer = await why(registry, turn.id, { at: new Date(turn.time), access: AUDIENCE, signal }).catch(
    (error: unknown) => {
      if (hasCode(error, 'NOT_FOUND', 'INVALID', 'HISTORY_GONE', 'ARCHIVE_UNAVAILABLE', 'CORRUPT', 'NO_KEY'))
        return undefined;
      throw error;
    },
  );
  return { ...turn, answer };
}

function suspectOf({ answer }: Examined): Omit<Suspect, 'undo'> | undefined {
  const [first] = answer?.suspects ?? [];
  if (!first || first.likelihood === 'unlikely') return undefined;
  const { undo: _, ...suspect } = first;
  return suspect;
}

function objectOf({ id, type, trouble, answer }: Examined): NonNullable<Draft['objects']>[number] {
  const object = answer?.subject ?? objectNameOf(id);
  if (type === 'recovered')
    return { object, health: answer && !isUnwell(answer.health.level) ? answer.health : { level: 'ok', label: '' } };
  return { object, health: answer && isUnwell(answer.health.level) ? answer.health : trouble.health };
}

/** The lines about the cause. Each says how sure it is. */
function causeOf(turn: Examined): string[] {
  const { answer } = turn;
  if (!answer) return ['The cause could not be looked for.'];
  const suspect = suspectOf(turn);
  const unknown = answer.gaps.filter(({ type }) => type !== 'unrecorded').slice(0, 2);
  const blind = unknown.map((gap) => describeBlindSpot(gap, formatTime));
  if (!suspect) return [verdictOf(answer, formatTime), ...blind];
  const facts = [suspect.summary, creditOf(suspect), timingOf(suspect, answer)].filter(Boolean).join(', ');
  return [`First suspect (${suspect.likelihood}, not proof): ${nameOf(suspect)}, ${facts}.`, ...blind];
}

/** The start of a trouble is that of its first failure, where it had one. */
function timeOf({ type, trouble }: Turn): number {
  return type === 'recovered' ? trouble.changedAt : (trouble.failedAt ?? trouble.since);
}

function oneMessage(turn: Examined): Draft {
  const { type, id, trouble, answer } = turn;
  const { object, health } = objectOf(turn);
  const name = nameOf({ key: id, object });
  const state = health.label && ` (${health.label})`;
  const began = answer?.since ? Date.parse(answer.since) : trouble.told === 'found' ? undefined : trouble.since;
  const lasted =
    began && `${answer?.mayBeEarlier ? 'at least ' : ''}${formatDuration(Math.max(0, timeOf(turn) - began))}`;
  const symptoms = (answer?.symptoms ?? []).slice(0, MOST_SYMPTOMS).map(({ summary }) => summary);
  return {
    type,
    identity: [id, trouble.rev, trouble.since],
    time: iso(timeOf(turn)),
    subject: object.key,
    objects: [{ object, health }],
    route: { why: id, at: iso(turn.time) },
    ...(type === 'recovered'
      ? { title: `${name} has recovered${state}`, details: lasted ? [`It was unwell for ${lasted}.`] : [] }
      : {
          title: `${name} is unwell${state}`,
          details: [...(symptoms.length > 0 ? [`Symptoms: ${symptoms.join('; ')}.`] : []), ...causeOf(turn)],
          suspect: suspectOf(turn),
        }),
  };
}

function sharedMessage(turns: readonly Examined[]): Draft {
  const first = turns[0]!;
  const objects = turns.slice(0, MOST_NAMED).map(objectOf);
  const lines = objects
    .slice(0, MOST_LISTED)
    .map(({ object, health: { label } }) => nameOf({ key: object.key, object }) + (label && ` (${label})`));
  const rest = turns.length > lines.length ? [`and ${counted(turns.length - lines.length, 'more object')}`] : [];
  const cause = first.type === 'unwell' ? causeOf(first).slice(0, 1) : [];
  return {
    type: first.type,
    identity: [first.id, first.trouble.rev, first.trouble.since, turns.length],
    time: iso(timeOf(first)),
    title: `${counted(turns.length, 'object')} ${first.type === 'unwell' ? 'are unwell' : 'have recovered'}`,
    details: [...lines, ...rest, ...cause.map((line) => `Of the first of these: ${line}`)],
    objects,
    omitted: turns.length - objects.length,
    suspect: first.type === 'unwell' ? suspectOf(first) : undefined,
    route: { why: first.id, at: iso(first.time) },
  };
}

/** Whether a turn should be told after all. It notes in the memory what is to become of one that should not. */
function isNews(turn: Examined, memory: Memory, by: string | undefined): boolean {
  const { type, id, trouble, answer } = turn;
  if (type === 'unwell') {
    const suspect = suspectOf(turn);
    if (by === undefined || isNamed(suspect?.user, by) || suspect?.manager === by) return true;
    trouble.told = 'muted';
    return false;
  }
  if (trouble.told === 'muted' || answer?.deleted) return false;
  if (trouble.told === 'found' && (!answer || by !== undefined)) return false;
  if (answer?.health.level !== 'bad') return true;
  // Something else is still wrong with the object. If people were told that it is unwell, it is looked at again later.
  const changedAt = turn.time + Math.max(MINUTE, (turn.time - trouble.since) / 4);
  if (trouble.told === 'told' && !memory.troubles.has(id)) memory.troubles.set(id, { ...trouble, changedAt });
  return false;
}

/** The messages about health that has turned, each with the first suspect of `why`. */
export async function tellHealth(
  registry: Registry,
  turns: readonly Turn[],
  memory: Memory,
  { by }: NotifySettings,
  signal: AbortSignal,
): Promise<Draft[]> {
  const messages: Draft[] = [];
  for (const type of ['unwell', 'recovered'] as const) {
    const alike = turns.filter((turn) => turn.type === type);
    const news: Examined[] = [];
    for (const turn of alike) {
      // Without `why`, nothing would check the author, or that an object which was found unwell is now well.
      const needsAnswer = type === 'unwell' ? by !== undefined : turn.trouble.told === 'found';
      const isAsked = needsAnswer || news.length < MOST_APART;
      const examined = isAsked ? await examine(registry, turn, signal) : { ...turn, answer: undefined };
      if (isNews(examined, memory, by)) news.push(examined);
    }
    messages.push(...(news.length > MOST_APART ? [sharedMessage(news)] : news.map(oneMessage)));
  }
  return messages;
}
