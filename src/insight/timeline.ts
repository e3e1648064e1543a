import { AnnalsError, checkWhole } from '../errors/index.ts';
import type { HealthSpan, Lane, ObjectChange, Timeline } from '../events/index.ts';
import type { Key } from '../keys/index.ts';
import { LEVELS, worse } from '../kinds/index.ts';
import type { Registry } from '../store/index.ts';
import { againIfTrimmed } from '../store/internal.ts';
import type { TimelineOptions } from './options.ts';
import { readDependencies } from './read/dependencies.ts';
import { HistorySource, HOUR, iso } from './read/history-source.ts';
import { Notices } from './read/notices.ts';
import { readScene, tracesOf } from './read/scene.ts';
import { findSubject } from './read/subject.ts';
import { allFactsOf, type Trace } from './read/traces.ts';

const [DEFAULT_PODS, MOST_PODS, MOST_OTHERS] = [50, 2000, 60];
/** One lane has at most this many spans, changes and Events. */
const [SPANS_ON_A_LANE, MARKS_ON_A_LANE] = [200, 50];
/** All lanes together have about this many spans and Events at most, and this many changes. */
const [MOST_SPANS, MOST_EVENTS, MOST_CHANGES] = [20_000, 4000, 500];

function changesOf({ versions }: Trace): ObjectChange[] {
  return versions.flatMap(({ edit }) => edit?.change ?? []);
}

/** How much an object has to tell. A pod that is being stopped often ends with an error, which is no failure. */
function interestOf(trace: Trace): number {
  const levels = allFactsOf([trace]).flatMap(({ health, isStopping }) => (isStopping ? [] : health.level));
  const last = trace.versions.at(-1)?.facts?.health.level ?? 'none';
  const [worst, now] = [levels.reduce(worse, 'ok'), worse(last, 'ok')].map((level) => LEVELS.indexOf(level));
  return worst! * 8 + now! * 2 + Number(trace.versions.length > 1 || changesOf(trace).length > 0);
}

function mostTellingFirst(traces: readonly Trace[]): Trace[] {
  const interest = new Map(traces.map((trace) => [trace, interestOf(trace)]));
  return traces.toSorted((a, b) => interest.get(b)! - interest.get(a)!);
}

function spansOf({ versions }: Trace, end: number): HealthSpan[] {
  const spans: HealthSpan[] = [];
  for (const [index, { facts, time }] of versions.entries()) {
    const [from, to] = [iso(Math.min(time, end)), iso(Math.min(Math.max(versions[index + 1]?.time ?? end, time), end))];
    const last = spans.at(-1);
    if (!facts) continue;
    if (last?.to === from && last.level === facts.health.level && last.label === facts.health.label) last.to = to;
    else spans.push({ from, to, ...facts.health });
  }
  return spans;
}

/** Joins neighbours until there are at most `most` spans. The last span stays, since it tells the present health. */
function coarsened(spans: readonly HealthSpan[], most: number): HealthSpan[] {
  const size = Math.ceil((spans.length - 1) / (most - 1));
  const joined: HealthSpan[] = [];
  for (let start = 0; start < spans.length - 1; start += size) {
    const group = spans.slice(start, Math.min(start + size, spans.length - 1));
    const worst = group.reduce((a, b) => (worse(a.level, b.level) === b.level ? b : a));
    joined.push({ ...worst, from: group[0]!.from, to: group.at(-1)!.to });
  }
  return [...joined, spans.at(-1)!];
}

function lanesOf(traces: readonly Trace[], notices: Notices, end: number): Lane[] {
  const share = (total: number, most: number): number => Math.min(most, Math.ceil(total / traces.length));
  const newest = traces.flatMap((trace) => changesOf(trace).slice(-MARKS_ON_A_LANE)).sort((a, b) => b.rev - a.rev);
  const kept = new Set(newest.slice(0, MOST_CHANGES));
  return traces.map((trace): Lane => {
    const { object, relation } = trace;
    const mostSpans = relation === 'pod' ? share(MOST_SPANS, SPANS_ON_A_LANE) : SPANS_ON_A_LANE;
    const mostEvents = relation === 'pod' ? share(MOST_EVENTS, MARKS_ON_A_LANE) : MARKS_ON_A_LANE;
    const [spans, allChanges, allEvents] = [spansOf(trace, end), changesOf(trace), notices.about(object)];
    const [changes, events] = [allChanges.filter((change) => kept.has(change)), allEvents.slice(-mostEvents)];
    const omittedMarks = allChanges.length - changes.length + allEvents.length - events.length;
    return {
      object,
      relation,
      ...(spans.length > mostSpans ? { spans: coarsened(spans, mostSpans), coarse: true } : { spans }),
      changes,
      events,
      ...(omittedMarks > 0 && { omittedMarks }),
    };
  });
}

function releasesOf(traces: readonly Trace[]): Timeline['releases'] {
  const first = new Map<string, string>();
  for (const { release, time } of traces.flatMap(changesOf).sort((a, b) => a.rev - b.rev)) {
    if (release && !first.has(release)) first.set(release, time);
  }
  return [...first].map(([release, time]) => ({ release, time })).slice(-MOST_CHANGES);
}

/**
 * The health and the changes of an object, its pods and all that it depended on, over time. The answer is bounded in
 * size, and says what it left out. `key` is as for `why`.
 */
export function timeline(registry: Registry, key: Key | string, options: TimelineOptions = {}): Promise<Timeline> {
  return againIfTrimmed(() => readTimeline(registry, key, options), options.signal);
}

async function readTimeline(registry: Registry, key: Key | string, options: TimelineOptions): Promise<Timeline> {
  const { pods: mostPods = DEFAULT_PODS } = options;
  checkWhole('pods', mostPods);
  if (mostPods > MOST_PODS) throw new AnnalsError('INVALID', `pods may be ${MOST_PODS} at most.`);
  const source = await HistorySource.open(registry, options);
  const { object, deleted } = await findSubject(source, String(key));
  const from = source.since ?? (deleted ?? source.end).time - HOUR;
  const window = await source.window(from);
  const scene = await readScene(source, object, window);
  const pods = mostTellingFirst(scene.pods);
  const notices = new Notices(object, window);
  const needs = { facts: allFactsOf(tracesOf(scene)), pods, ifChanged: false };
  const dependencies = await readDependencies(source, scene, window, needs, notices);

  const others = [...scene.workloads, ...scene.services, ...dependencies].filter((trace) => trace !== scene.subject);
  const telling = new Set(mostTellingFirst(others).slice(0, MOST_OTHERS));
  const ownPods = pods.filter((pod) => pod !== scene.subject);
  const shown = [scene.subject, ...others.filter((trace) => telling.has(trace)), ...ownPods.slice(0, mostPods)];
  return {
    subject: object,
    from: iso(from),
    at: iso(source.end.time),
    rev: source.end.rev,
    lanes: lanesOf(shown, notices, source.end.time),
    omitted: { pods: Math.max(0, ownPods.length - mostPods), others: others.length - telling.size },
    releases: releasesOf([scene.subject, ...others]),
    gaps: await source.blindSpots(from),
  };
}
