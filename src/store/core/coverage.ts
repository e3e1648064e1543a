import type { Unrecorded } from '../../events/index.ts';
import { ANY, NONE } from '../../keys/path.ts';

// Coverage says what a source has recorded, from when to when. It is what tells "there was nothing" from "nobody
// looked". An outage does not end a period of coverage. It makes the records stale, and leaves a gap.

/** A moment in the registry's life. Coverage that is worked out for a registry of release 0.1.0 has no times. */
export interface CoverageMark {
  rev: number;
  time?: string;
}

/** A time for which records were kept. It has no end while it lasts. */
interface CoveragePeriod {
  from: CoverageMark;
  to?: CoverageMark;
  /** Only objects with these labels were recorded. */
  labels?: string;
}

/** When one kind was recorded, in one namespace or in all. */
export interface Coverage {
  /** The path that the kind's records lie under. Several kinds may share it. */
  path: string;
  kind?: string;
  namespace?: string | undefined;
  /** Oldest first. */
  periods: CoveragePeriod[];
  /** Why the kind is not being recorded. */
  reason?: string;
  /** Nobody would miss this kind, so only a reader who names it is told that it is not recorded. */
  isMinor?: true;
}

/** What a reader asked for within one collection. */
export interface CoverageSubject {
  /** A full-length pattern. */
  pattern: readonly string[];
  /** The namespace that the pattern fixes. */
  namespace: string | undefined;
  /** The path to report if no coverage concerns the pattern. */
  path: string;
}

/** The interval that a reader asked about, as numbers, and the function that turns a mark into such a number. */
export interface CoverageInterval {
  /** Minus infinity stands for wherever recording began. */
  start: number;
  end: number;
  place: (mark: CoverageMark) => number;
}

type Stretch = Partial<CoveragePeriod>;

const REASONS = {
  never: 'the mirror has never recorded it',
  before: 'the mirror had not begun to record it',
  between: 'the mirror had stopped recording it',
  otherNamespaces: 'the mirror is limited to other namespaces',
  someNamespaces: 'the mirror is limited to some namespaces',
};

/** The parts of the subjects that were not recorded for all of the interval. */
export function findUnrecorded(
  subjects: readonly CoverageSubject[],
  coverage: readonly Coverage[],
  interval: CoverageInterval,
): Unrecorded[] {
  const kinds = subjects.flatMap((subject) => kindsOf(subject, coverage));
  const blanks = stretchesOutside(
    kinds.flatMap(({ entries }) => entries.flatMap(({ periods }) => periods)),
    interval,
  );
  const overlaps = (a: Stretch, b: Stretch): boolean =>
    Math.max(startOf(a, interval), startOf(b, interval)) < Math.min(endOf(a, interval), endOf(b, interval));

  return kinds.flatMap(({ subject, entries, reason, isNamed, ...names }): Unrecorded[] => {
    if (!isNamed && entries.some(({ isMinor }) => isMinor)) return [];
    const periods = entries.flatMap((entry) => entry.periods);
    const missing = stretchesOutside(periods, interval).map((stretch): Unrecorded => {
      const [from, to] = [stretch.from?.time, stretch.to?.time];
      const why = stretch.to ? REASONS[stretch.from ? 'between' : 'before'] : reason;
      const isPartial = !blanks.some((blank) => overlaps(blank, stretch));
      return { ...names, ...(from && { from }), ...(to && { to }), reason: why, ...(isPartial && { partial: true }) };
    });
    const limits = limitsOf(entries, subject, interval);
    return [...missing, ...limits.map((limit): Unrecorded => ({ ...names, reason: limit, partial: true }))];
  });
}

/** One kind that a subject reaches. */
interface ReachedKind extends Pick<Unrecorded, 'path' | 'kind'> {
  subject: CoverageSubject;
  /** The kind's coverage in the subject's namespace. */
  entries: Coverage[];
  /** Why the kind is not recorded now, if it is not. */
  reason: string;
  /** The subject names this kind, rather than reaching it through a wildcard. */
  isNamed: boolean;
}

function kindsOf(subject: CoverageSubject, coverage: readonly Coverage[]): ReachedKind[] {
  const { pattern, namespace, path } = subject;
  const byKind = new Map<string, Coverage[]>();
  for (const entry of coverage) {
    if (!entry.path.split('/').every((segment, at) => [ANY, segment].includes(pattern[at]!))) continue;
    const name = `${entry.path} ${entry.kind}`;
    byKind.set(name, [...(byKind.get(name) ?? []), entry]);
  }
  // A kind that is in no namespace has nothing in the one that was asked for.
  const isElsewhere = namespace && coverage.some((entry) => entry.path === path.replace(/[^/]+$/, NONE));
  if (byKind.size === 0)
    return isElsewhere ? [] : [{ subject, path, entries: [], reason: REASONS.never, isNamed: true }];
  return [...byKind.values()].map((all) => {
    const { path: root, kind } = all[0]!;
    const entries = all.filter((entry) => !namespace || !entry.namespace || entry.namespace === namespace);
    return {
      subject,
      path: namespace && !root.endsWith(`/${namespace}`) ? `${root}/${namespace}` : root,
      ...(kind && { kind }),
      entries,
      reason: entries.findLast(({ reason }) => reason)?.reason ?? REASONS.otherNamespaces,
      isNamed: pattern[1] !== ANY,
    };
  });
}

/** In which ways a kind that was recorded during the interval was recorded only in part. */
function limitsOf(entries: readonly Coverage[], { namespace }: CoverageSubject, interval: CoverageInterval): string[] {
  const limits = new Set<string>();
  for (const entry of entries) {
    for (const { labels } of entry.periods.filter((period) => isWithin(period, interval))) {
      if (entry.namespace && !namespace) limits.add(REASONS.someNamespaces);
      if (labels) limits.add(`the mirror is limited to objects with the labels ${labels}`);
    }
  }
  return [...limits];
}

function startOf({ from }: Stretch, { place }: CoverageInterval): number {
  return from ? place(from) : -Infinity;
}

function endOf({ to }: Stretch, { place }: CoverageInterval): number {
  return to ? place(to) : Infinity;
}

function isWithin(stretch: Stretch, interval: CoverageInterval): boolean {
  return startOf(stretch, interval) <= interval.end && endOf(stretch, interval) > interval.start;
}

/** The stretches that lie in none of the periods, and that reach into the interval. */
function stretchesOutside(periods: readonly CoveragePeriod[], interval: CoverageInterval): Stretch[] {
  const { place } = interval;
  const stretches: Stretch[] = [];
  let reached: CoverageMark | undefined;
  for (const { from, to } of periods.toSorted((a, b) => place(a.from) - place(b.from))) {
    const isExpected = !reached && interval.start === -Infinity && place(from) <= interval.end;
    if (!isExpected && (!reached || place(reached) < place(from))) stretches.push({ from: reached, to: from });
    if (!to) return stretches.filter((stretch) => isWithin(stretch, interval));
    if (!reached || place(reached) < place(to)) reached = to;
  }
  return [...stretches, { from: reached }].filter((stretch) => isWithin(stretch, interval));
}
