import { isDeepStrictEqual } from 'node:util';
import { mirrorSource } from '../../../keys/mirror-source.ts';
import type { Logger, MirrorState, Staleness, StalePart } from '../../../store/index.ts';
import { behindReason, type Clock, stalenessFrom } from '../../../store/internal.ts';
import { parseRecordId } from '../model/kinds.ts';
import { pathInNamespace } from '../model/paths.ts';
import { notes } from '../notes.ts';
import type { MirrorProblem } from '../types.ts';
import type { Pipeline } from './pipeline.ts';

const MOST_PROBLEMS_REPORTED = 100;
const LONGEST_MESSAGE = 500;
/** Every list reads these notes, so they must stay small. Above this many stale namespaces, all count as stale. */
const MOST_PARTS = 200;
const MOST_REASONS = 10;

/** Why a collection is stale, and since when. */
export interface StaleCause {
  since: string;
  reason: string;
  /** Set if only this namespace is stale. Readers of other namespaces are then not told. */
  namespace?: string | undefined;
}

/** Writes the notes that tell readers what is stale. A collection is stale while any of its reporters says so. */
export class StatusReporter {
  readonly #pipeline: Pipeline;
  readonly #clock: Clock;
  readonly #logger: Logger | undefined;
  /** For each collection, the reporters that find it stale. */
  readonly #causes = new Map<string, Map<string, StaleCause>>();
  readonly #published = new Map<string, MirrorState>();
  readonly #problems = new Map<string, Required<MirrorProblem>>();
  #problemsChanged = false;

  constructor(pipeline: Pipeline, clock: Clock, logger: Logger | undefined) {
    this.#clock = clock;
    this.#pipeline = pipeline;
    this.#logger = logger;
  }

  get collections(): string[] {
    return [...this.#published.keys()];
  }

  get stale(): Staleness[] {
    return [...this.#published]
      .filter(([, { state }]) => state === 'stale')
      .map(([collection, { since, reason = '' }]) => ({ collection, since, reason }))
      .sort((a, b) => (a.collection < b.collection ? -1 : 1));
  }

  get problems(): MirrorProblem[] {
    const problems: MirrorProblem[] = [];
    for (const problem of this.#problems.values()) if (problems.push(problem) === MOST_PROBLEMS_REPORTED) break;
    return problems;
  }

  /** Sets or clears one reporter's cause of staleness. The note is stored after all steps submitted earlier. */
  report(reporter: string, collections: readonly string[], cause: StaleCause | undefined): void {
    for (const collection of collections) {
      const causes = this.#causes.get(collection) ?? new Map<string, StaleCause>();
      this.#causes.set(collection, causes);
      const since = causes.get(reporter)?.since;
      // The entry moves to the end of the map, because the latest report supplies the reason.
      causes.delete(reporter);
      if (cause) causes.set(reporter, { ...cause, since: since ?? cause.since });
      this.#publish(collection, [...causes.values()]);
    }
  }

  /** Deletes a collection's note. */
  withdraw(collection: string): void {
    this.#causes.delete(collection);
    this.#published.delete(collection);
    void this.#pipeline.submit({ notes: [[notes.state + collection, undefined]] });
  }

  /** Sets or clears the problem of one record. With `outdated`, the record's collection becomes stale too. */
  setProblem(name: string, problem: MirrorProblem | undefined, outdated = false): void {
    const old = this.#problems.get(name);
    const message = problem?.message.slice(0, LONGEST_MESSAGE) ?? '';
    if (old?.key === problem?.key && (old?.message ?? '') === message) return;
    if (problem) {
      this.#problems.set(name, { key: problem.key, message, since: old?.since ?? this.#clock.iso() });
      if (this.#problems.size <= MOST_PROBLEMS_REPORTED)
        this.#logger?.warn({ key: problem.key }, `${problem.key}: ${message}`);
    } else this.#problems.delete(name);
    const { key } = (problem ?? old)!;
    const { collection, namespace } = parseRecordId(key);
    const cause = { since: this.#clock.iso(), reason: `${key}: ${message}`, namespace };
    if (old && !problem) this.recordGapOf(old);
    this.report(`record ${name}`, [collection], outdated ? cause : undefined);
    if (this.#problemsChanged) return;
    this.#problemsChanged = true;
    queueMicrotask(() => {
      this.#problemsChanged = false;
      void this.#pipeline.submit({ notes: [[notes.problems, this.problems]] });
    });
  }

  /** A problem kept a record's changes from being stored until now, so reads of that time must report a gap. */
  recordGapOf({ key, since }: MirrorProblem): void {
    if (!since) return;
    const { collection, namespace } = parseRecordId(key);
    const reason = `the mirror could not store ${key.slice(0, LONGEST_MESSAGE)}`;
    void this.#pipeline.submit({
      gap: { paths: [pathInNamespace(collection, namespace)], from: since, to: this.#clock.iso(), reason },
    });
  }

  #publish(collection: string, causes: StaleCause[]): void {
    const published = this.#published.get(collection);
    const state = stateOf(collection, causes, this.#clock.iso());
    if (published && published.reason === state.reason && isDeepStrictEqual(published.parts, state.parts)) return;
    this.#published.set(collection, state);
    void this.#pipeline.submit({ notes: [[notes.state + collection, state]] });
  }
}

/** What readers are told about a collection. If a path has several causes, the latest supplies the reason. */
function stateOf(collection: string, causes: StaleCause[], now: string): MirrorState {
  if (causes.length === 0) return { state: 'synced', since: now };
  const isDivided = new Set(causes.map(({ namespace }) => namespace)).size <= MOST_PARTS;
  const byPath = new Map<string, StalePart>();
  for (const { namespace, since, reason } of causes) {
    const path = isDivided ? pathInNamespace(collection, namespace) : collection;
    const earlier = byPath.get(path)?.since ?? since;
    byPath.delete(path);
    // The full stop is dropped, because readers put the reason into a sentence of their own.
    byPath.set(path, { path, since: earlier < since ? earlier : since, reason: reason.replace(/\.$/, '') });
  }
  const parts = [...byPath.values()];
  for (const part of parts.slice(0, -MOST_REASONS)) part.reason = behindReason(mirrorSource);
  const { collection: _, ...staleness } = stalenessFrom(collection, parts);
  return { state: 'stale', ...staleness };
}
