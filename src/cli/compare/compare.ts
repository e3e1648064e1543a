import type { Entry } from '../../client/types.ts';
import { AnnalsError } from '../../errors/index.ts';
import { type FieldDifference, missingNamespaceSentence, textAt } from '../../kinds/index.ts';
import type { InvalidRecord } from '../../store/index.ts';
import { inCluster } from '../../store/internal.ts';
import type { Invocation } from '../invocation.ts';
import { checkCoverage } from '../records/coverage.ts';
import { checkFreshness } from '../records/freshness.ts';
import { resolveAsOf } from '../records/points.ts';
import { type SelectionFlags, subjectOf } from '../records/subject.ts';
import { formatInstant } from '../terminal/time.ts';
import { type Comparable, comparableOf, isGenerated, isIncidental } from './comparable.ts';
import { fieldsBetween, hasWithheld } from './fields.ts';
import type { Side } from './sides.ts';

/** Both sides are held in memory. */
const MOST_OBJECTS = 30_000;

/** How a record differs between the sides. A `removed` one is only in the first, and an `added` one only in the second. */
interface Mismatch {
  type: 'added' | 'removed' | 'changed';
  key: string;
  /** For `changed`: its path on the second side. */
  otherKey?: string;
  fields: FieldDifference[];
}

/** The outcome of a comparison. */
export interface Comparison {
  changes: Mismatch[];
  sides: { name: string; rev: number }[];
  /** How many records are known to be the same on both sides. */
  same: number;
  /** The records of which all or a part could not be compared. */
  uncompared: { key: string; reason: string }[];
  /** For each kind, how many objects of both sides were left out because they follow from the others. */
  generated: Record<string, number>;
}

/** What was read of one side. */
interface Content {
  side: Side;
  rev: number;
  records: Map<string, Comparable>;
  invalid: InvalidRecord[];
  generated: string[];
}

async function read(cli: Invocation, side: Side, path: string, flags: SelectionFlags): Promise<Content> {
  const { reader, namespace, at } = side;
  const { signal } = cli;
  const missing = namespace === undefined ? undefined : await reader.missingNamespace(namespace, { at, signal });
  const subject = await subjectOf(reader, path, { ...flags, namespace });
  const rev = await resolveAsOf(cli, reader, { at });
  await checkFreshness(cli, reader, subject.selection, at, side.label);
  await checkCoverage(cli, reader, subject, { at }, side.label);

  const [records, generated] = [new Map<string, Comparable>(), [] as string[]];
  const scan = reader.scan(subject.selection, { ...subject.query, rev, signal });
  for await (const entry of scan as AsyncIterable<Entry>) {
    if (isIncidental(entry)) continue;
    // Someone who names a kind means its objects, whoever made them.
    if (path === '' && isGenerated(entry)) generated.push(textAt(entry.value, 'kind'));
    else records.set(side.idOf(entry.key), comparableOf(entry));
    if (records.size > MOST_OBJECTS) {
      throw new AnnalsError(
        'TOO_LARGE',
        `That is more than ${MOST_OBJECTS} objects. Take one namespace or kind at a time.`,
      );
    }
  }
  // A mistyped name must not read as a namespace that lacks everything.
  if (missing && records.size === 0)
    throw new AnnalsError('NOT_FOUND', missingNamespaceSentence(missing, formatInstant));
  return { side, records, generated, rev: scan.summary!.rev, invalid: scan.summary!.invalid };
}

/** Compares the records under `path` on two sides, leaving out what always differs. */
export async function compareSides(
  cli: Invocation,
  sides: readonly [Side, Side],
  path: string,
  flags: SelectionFlags,
): Promise<Comparison> {
  const contentOf = (side: Side): Promise<Content> =>
    side.cluster === undefined
      ? read(cli, side, path, flags)
      : inCluster(side.cluster, () => read(cli, side, path, flags));
  const both = [await contentOf(sides[0]), await contentOf(sides[1])] as const;
  const [first, second] = both;
  const result: Comparison = {
    changes: [],
    sides: both.map(({ side, rev }) => ({ name: side.label, rev })),
    same: 0,
    uncompared: both.flatMap(({ invalid }) => invalid.map(({ key, error }) => ({ key, reason: error }))),
    generated: {},
  };
  for (const kind of both.flatMap(({ generated }) => generated))
    result.generated[kind] = (result.generated[kind] ?? 0) + 1;
  const unreadable = new Set(both.flatMap(({ side, invalid }) => invalid.map(({ key }) => side.idOf(key))));
  const [from, to] = sides.map(({ namespace }) => namespace);
  const renaming = from === to ? undefined : ([from!, to!] as const);

  async function addLone({ key, kind }: Comparable, { side }: Content, { side: other }: Content): Promise<void> {
    const doubt = await other.doubtAbout(side.homeIn(other, key), kind, cli.signal);
    if (doubt) result.uncompared.push({ key, reason: doubt });
    else result.changes.push({ type: side === first.side ? 'removed' : 'added', key, fields: [] });
  }

  function addPair(ours: Comparable, theirs: Comparable): void {
    const { key } = ours;
    if (ours.value === undefined || theirs.value === undefined) {
      result.uncompared.push({ key, reason: 'you may not read the values' });
      return;
    }
    const fields = fieldsBetween(ours, theirs, renaming);
    const isWhole = !hasWithheld([ours.value, theirs.value]);
    if (fields.length > 0) result.changes.push({ type: 'changed', key, otherKey: theirs.key, fields });
    else if (isWhole) result.same++;
    if (!isWhole) result.uncompared.push({ key, reason: 'the secret values are withheld' });
  }

  for (const id of [...new Set([...first.records.keys(), ...second.records.keys()])].sort()) {
    const [ours, theirs] = [first.records.get(id), second.records.get(id)];
    if (ours && theirs) addPair(ours, theirs);
    else if (!unreadable.has(id)) await (ours ? addLone(ours, first, second) : addLone(theirs!, second, first));
  }
  return result;
}
