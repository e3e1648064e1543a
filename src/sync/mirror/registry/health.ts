import { isDeepStrictEqual } from 'node:util';
import type { Clock } from '../../../store/clock/clock.ts';
import type { StalePart } from '../../../store/events.ts';
import type { Logger, Staleness } from '../../../store/index.ts';
import { BEHIND, type MirrorState, stalenessFrom } from '../../../store/read/freshness.ts';
import { provenanceOf } from '../model/kinds.ts';
import { notes } from '../notes.ts';
import type { MirrorProblem } from '../types.ts';
import type { Step } from './pipeline.ts';

const MOST_PROBLEMS_TOLD = 100;
const LONGEST_MESSAGE = 500;
/** Every list reads the notes, so they stay small. With more stale namespaces than this, a collection is stale as a whole. */
const MOST_PARTS = 200;
const MOST_REASONS = 10;

/** Why something is not current, and since when. */
export interface Trouble {
  since: string;
  reason: string;
  /** Set if it concerns only this namespace, whose readers alone are then told. */
  namespace?: string | undefined;
}

/** Keeps the notes from which readers learn what is current. A collection is while all that report on it are. */
export class Health {
  readonly #submit: (step: Step) => void;
  readonly #clock: Clock;
  readonly #logger: Logger | undefined;
  /** For each collection, the reporters that find it stale. */
  readonly #troubles = new Map<string, Map<string, Trouble>>();
  readonly #said = new Map<string, MirrorState>();
  readonly #problems = new Map<string, MirrorProblem>();
  #problemsChanged = false;

  constructor(submit: (step: Step) => void, clock: Clock, logger: Logger | undefined) {
    this.#clock = clock;
    this.#submit = submit;
    this.#logger = logger;
  }

  get collections(): string[] {
    return [...this.#said.keys()];
  }

  get stale(): Staleness[] {
    return [...this.#said]
      .filter(([, { state }]) => state === 'stale')
      .map(([collection, { since, reason = '' }]) => ({ collection, since, reason }))
      .sort((a, b) => (a.collection < b.collection ? -1 : 1));
  }

  get problems(): MirrorProblem[] {
    const told: MirrorProblem[] = [];
    for (const problem of this.#problems.values()) if (told.push(problem) === MOST_PROBLEMS_TOLD) break;
    return told;
  }

  /** Says what one reporter finds of these collections. Readers learn it after all that was submitted before. */
  report(reporter: string, collections: readonly string[], trouble: Trouble | undefined): void {
    for (const collection of collections) {
      const troubles = this.#troubles.get(collection) ?? new Map<string, Trouble>();
      this.#troubles.set(collection, troubles);
      const since = troubles.get(reporter)?.since;
      // The latest to report gives the reason.
      troubles.delete(reporter);
      if (trouble) troubles.set(reporter, { ...trouble, since: since ?? trouble.since });
      this.#say(collection, [...troubles.values()]);
    }
  }

  /** Stops saying anything of a collection. */
  withdraw(collection: string): void {
    this.#troubles.delete(collection);
    this.#said.delete(collection);
    this.#submit({ notes: [[notes.state + collection, undefined]] });
  }

  /** Sets or clears the problem of one record. If it is `outdated`, its collection is stale. */
  setProblem(name: string, problem: MirrorProblem | undefined, outdated = false): void {
    const old = this.#problems.get(name);
    const message = problem?.message.slice(0, LONGEST_MESSAGE) ?? '';
    if (old?.key === problem?.key && (old?.message ?? '') === message) return;
    if (problem) {
      this.#problems.set(name, { key: problem.key, message });
      if (this.#problems.size <= MOST_PROBLEMS_TOLD)
        this.#logger?.warn({ key: problem.key }, `${problem.key}: ${message}`);
    } else this.#problems.delete(name);
    const { key } = (problem ?? old)!;
    const { collection, namespace } = provenanceOf(key);
    const trouble = { since: this.#clock.iso(), reason: `${key}: ${message}`, namespace };
    const ended = outdated ? undefined : this.#troubles.get(collection)?.get(`record ${name}`);
    // Whatever the object went through meanwhile was not stored, and reads as of then must still say so.
    const paths = [namespace === undefined ? collection : `${collection}/${namespace}`];
    if (ended)
      this.#submit({
        gap: {
          paths,
          from: ended.since,
          to: trouble.since,
          reason: `the mirror could not store ${key.slice(0, LONGEST_MESSAGE)}`,
        },
      });
    this.report(`record ${name}`, [collection], outdated ? trouble : undefined);
    if (this.#problemsChanged) return;
    this.#problemsChanged = true;
    queueMicrotask(() => {
      this.#problemsChanged = false;
      this.#submit({ notes: [[notes.problems, this.problems]] });
    });
  }

  #say(collection: string, troubles: Trouble[]): void {
    const said = this.#said.get(collection);
    const state = stateOf(collection, troubles, this.#clock.iso());
    if (said && said.reason === state.reason && isDeepStrictEqual(said.parts, state.parts)) return;
    this.#said.set(collection, state);
    this.#submit({ notes: [[notes.state + collection, state]] });
  }
}

/** What readers are told of a collection. Of the troubles of one path, the latest gives the reason. */
function stateOf(collection: string, troubles: Trouble[], now: string): MirrorState {
  if (troubles.length === 0) return { state: 'synced', since: now };
  const isDivided = new Set(troubles.map(({ namespace }) => namespace)).size <= MOST_PARTS;
  const byPath = new Map<string, StalePart>();
  for (const { namespace, since, reason } of troubles) {
    const path = isDivided && namespace !== undefined ? `${collection}/${namespace}` : collection;
    const earlier = byPath.get(path)?.since ?? since;
    byPath.delete(path);
    // Readers put a reason into a sentence of their own.
    byPath.set(path, { path, since: earlier < since ? earlier : since, reason: reason.replace(/\.$/, '') });
  }
  const parts = [...byPath.values()];
  for (const part of parts.slice(0, -MOST_REASONS)) part.reason = BEHIND;
  const { collection: _, ...staleness } = stalenessFrom(collection, parts);
  return { state: 'stale', ...staleness };
}
