import type { Suspect, Why } from '../events/index.ts';
import type { Key } from '../keys/index.ts';
import { worse } from '../kinds/index.ts';
import type { Registry } from '../store/index.ts';
import { againIfTrimmed } from '../store/internal.ts';
import { explain, type Explanation } from './explain/explain.ts';
import { combine, findUnwell, type Unwell } from './explain/namespace.ts';
import { likelihoodOf } from './explain/ranking.ts';
import { undoOf } from './explain/undo.ts';
import type { WhyOptions } from './options.ts';
import { HistorySource, iso } from './read/history-source.ts';
import { findSubject } from './read/subject.ts';

const MOST_LISTED = 10;
const MOST_UNLIKELY = 3;
const [MOST_EXPLAINED, MOST_UNWELL] = [5, 50];

async function explainAll(source: HistorySource, unwell: readonly Unwell[]): Promise<Explanation> {
  const parts: Explanation[] = [];
  for (const { object } of unwell.slice(0, MOST_EXPLAINED)) parts.push(await explain(source, { object }));
  const level = unwell.map(({ health }) => health.level).reduce(worse);
  return combine(parts, { level, label: `${unwell.length} ${unwell.length === 1 ? 'object' : 'objects'} unwell` });
}

function suspectsOf({ candidates }: Explanation, wentWrong: boolean, { command }: WhyOptions): Suspect[] {
  const suspects = candidates.slice(0, MOST_LISTED).map((candidate): Suspect => {
    const likelihood = likelihoodOf(candidate, candidates[0]!, wentWrong);
    const undo = undoOf(candidate, command);
    return { ...candidate.change, likelihood, reasons: candidate.reasons, ...(undo && { undo }) };
  });
  return suspects.slice(0, suspects.filter(({ likelihood }) => likelihood !== 'unlikely').length + MOST_UNLIKELY);
}

/**
 * Finds when an object turned unwell, and ranks the changes that came before, to the object and to what it depended on
 * then. The suspects are guesses, and `gaps` says what could not be looked at.
 *
 * `key` is any path that the object has had, in which a `*` may stand for what it is filed under, or `namespace/NAME`.
 * The object may have been deleted. The call fails with `NOT_FOUND` if history has no such object.
 */
export function why(registry: Registry, key: Key | string, options: WhyOptions = {}): Promise<Why> {
  return againIfTrimmed(() => examine(registry, key, options), options.signal);
}

async function examine(registry: Registry, key: Key | string, options: WhyOptions): Promise<Why> {
  const source = await HistorySource.open(registry, options);
  const subject = await findSubject(source, String(key));
  const { object, deleted } = subject;
  const unwell = object.kind === 'Namespace' && !deleted ? await findUnwell(source, object.name) : undefined;
  const found = unwell?.length ? await explainAll(source, unwell) : await explain(source, subject);
  const { health, from, since, mayBeEarlier, recovered, symptoms, later } = found;
  return {
    subject: object,
    health,
    since: since === undefined ? null : iso(since),
    ...(mayBeEarlier && { mayBeEarlier }),
    ...(recovered !== undefined && { recovered: iso(recovered) }),
    ...(deleted && { deleted: iso(deleted.time) }),
    ...(unwell && { unwell: unwell.slice(0, MOST_UNWELL) }),
    symptoms: symptoms.slice(0, MOST_LISTED),
    suspects: suspectsOf(found, since !== undefined || deleted !== undefined, options),
    later: later.toSorted((a, b) => a.rev - b.rev).slice(0, MOST_LISTED),
    gaps: await source.blindSpots(from),
    from: iso(from),
    at: iso(source.end.time),
    rev: source.end.rev,
  };
}
