import { isDeepStrictEqual } from 'node:util';
import { NONE } from '../../../keys/index.ts';
import { mirrorSource } from '../../../keys/mirror-source.ts';
import type { Registry } from '../../../store/index.ts';
import type { Coverage, CoverageMark } from '../../../store/internal.ts';
import { type MirroredKind, resourceNameOf } from '../model/kinds.ts';
import { notes } from '../notes.ts';
import type { WatchTarget } from '../targets.ts';
import type { Pipeline } from './pipeline.ts';

/** A kind that starts and stops more often than this loses its oldest periods, which then read as not recorded. */
const MOST_PERIODS = 100;

/** A kind in one namespace or in all, or without a kind, the record that describes the cluster. */
export type Covered = Pick<WatchTarget, 'name' | 'namespace'> & { kind?: MirroredKind };

export const CLUSTER_RECORD: Covered = { name: 'cluster', namespace: undefined };

/** What an earlier leader left behind. */
export interface EarlierCoverage {
  stored: Map<string, Coverage>;
  /** Set if release 0.1.0 ran last. It is what that mirror's notes amount to, and `stored` is then out of date. */
  deduced: Coverage[] | undefined;
}

export async function readEarlierCoverage(
  registry: Registry,
  isInForce: boolean,
  signal: AbortSignal,
): Promise<EarlierCoverage> {
  const stored = await registry.notes.list<Coverage>(notes.coverage, { signal });
  return {
    stored,
    deduced: isInForce ? undefined : ((await registry.internals.coverage(mirrorSource, { signal })) ?? []),
  };
}

/** The notes of something covered, one for each collection that it fills, each without its periods. */
function notesOf({ name, kind, namespace }: Covered): [note: string, entry: Omit<Coverage, 'periods'>][] {
  return (kind?.collections ?? [name]).map((collection) => {
    const isClusterWide = collection.startsWith('resource/') && !kind?.mapping.namespaced;
    const path = isClusterWide ? `${collection}/${NONE}` : collection;
    return [`${notes.coverage}${collection}/${name}`, { path, kind: kind && resourceNameOf(kind), namespace }];
  });
}

/** Writes the notes that tell readers what was recorded, from when to when. */
export class CoverageNotes {
  readonly #registry: Registry;
  readonly #pipeline: Pipeline;
  readonly #labels: string | undefined;
  readonly #signal: AbortSignal;
  #entries = new Map<string, Coverage>();

  constructor(registry: Registry, pipeline: Pipeline, labels: string, signal: AbortSignal) {
    this.#registry = registry;
    this.#pipeline = pipeline;
    this.#labels = labels || undefined;
    this.#signal = signal;
  }

  /**
   * Takes over from the last leader, and ends the periods of whatever this leader does not go on with. `earlier` are
   * the targets for which that leader saved a position, each with the time up to which it was recorded.
   */
  async takeOver(
    { stored, deduced }: EarlierCoverage,
    earlier: ReadonlyMap<Covered, string>,
    kept: readonly Covered[],
  ): Promise<void> {
    this.#entries = stored;
    if (deduced) this.#adopt(deduced, [CLUSTER_RECORD, ...earlier.keys()]);
    const now = await this.now();
    const keptNotes = new Set(kept.flatMap(notesOf).map(([note]) => note));
    const lastTimes = new Map([...earlier].flatMap(([target, time]) => notesOf(target).map(([note]) => [note, time])));
    for (const [note, entry] of this.#entries) {
      const period = entry.periods.at(-1);
      if (!period || period.to || (keptNotes.has(note) && (period.labels || undefined) === this.#labels)) continue;
      this.#set(note, {
        ...entry,
        periods: entry.periods.with(-1, { ...period, to: { ...now, time: lastTimes.get(note) ?? now.time } }),
      });
    }
    // A namespace that has left the scope must not go on giving its old reason.
    for (const [note, { namespace, periods, reason: _, ...rest }] of this.#entries) {
      if (namespace && !keptNotes.has(note))
        this.#set(note, periods.length > 0 ? { ...rest, namespace, periods } : undefined);
    }
  }

  #adopt(deduced: readonly Coverage[], earlier: readonly Covered[]): void {
    for (const note of this.#entries.keys()) this.#set(note, undefined);
    for (const [note, entry] of earlier.flatMap(notesOf)) {
      const found = deduced.find(
        ({ path, namespace }) =>
          `${entry.path}/`.startsWith(`${path}/`) && [namespace, undefined].includes(entry.namespace),
      );
      if (found) this.#set(note, { ...entry, periods: found.periods });
    }
  }

  /** Whether a period of recording has begun and not ended. */
  isOpen(covered: Covered): boolean {
    const period = this.#entries.get(notesOf(covered)[0]![0])?.periods.at(-1);
    return period !== undefined && !period.to;
  }

  /** Begins a period, unless one is open. Call it once all the target's objects are stored. */
  async open(covered: Covered, from?: CoverageMark): Promise<void> {
    if (this.isOpen(covered)) return;
    const period = { from: from ?? (await this.now()), labels: this.#labels };
    for (const [note, entry] of notesOf(covered)) {
      this.#set(note, {
        ...entry,
        periods: [...(this.#entries.get(note)?.periods ?? []), period].slice(-MOST_PERIODS),
      });
    }
  }

  /** Says why something is not being recorded. It does nothing while a period is open. */
  explain(covered: Covered, { reason, isMinor }: Pick<Coverage, 'reason' | 'isMinor'>): void {
    if (this.isOpen(covered)) return;
    for (const [note, entry] of notesOf(covered)) {
      this.#set(note, { ...entry, periods: this.#entries.get(note)?.periods ?? [], reason, isMinor });
    }
  }

  #set(note: string, entry: Coverage | undefined): void {
    const stored = entry && (JSON.parse(JSON.stringify(entry)) as Coverage);
    if (isDeepStrictEqual(stored, this.#entries.get(note))) return;
    if (stored) this.#entries.set(note, stored);
    else this.#entries.delete(note);
    void this.#pipeline.submit({ notes: [[note, stored]] });
  }

  /** The present moment. */
  async now(): Promise<Required<CoverageMark>> {
    const { rev } = await this.#registry.resolve({ signal: this.#signal });
    return { rev, time: this.#registry.internals.clock.iso() };
  }
}
