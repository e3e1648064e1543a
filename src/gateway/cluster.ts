import { distinctUntilChanged, type Observable, Subject, type Subscription } from 'rxjs';
import { abortable, shareRuns } from '../async/index.ts';
import { AnnalsError } from '../errors/index.ts';
import type { Definition } from '../keys/index.ts';
import type { ArchiveStatus, CollectionInfo, ConnectionStatus, Registry } from '../store/index.ts';
import { CLUSTER_NAME, stalenessWithin } from '../store/internal.ts';
import { stalenessFor } from './access/freshness.ts';
import type { Grant } from './access/grant.ts';
import { Answers } from './answers.ts';
import type { Metrics } from './metrics.ts';
import type { GatewayOptions } from './options.ts';

/** Whether what a caller reads is current. */
export type Freshness = Omit<ConnectionStatus, 'since'> & { since?: string; disconnected?: true };

/** The current revision, where history begins, and how much of it is archived. */
interface HistorySpan {
  rev?: number;
  oldest?: { rev: number; time?: string };
  archive?: ArchiveStatus;
}

/** The registries that the options name, checked. */
export function registriesOf({ registry, clusters }: GatewayOptions): [string, Registry][] {
  const named = Object.entries(clusters ?? (registry ? { default: registry } : {}));
  if (named.length === 0 || (registry && clusters)) {
    throw new AnnalsError('INVALID', 'A gateway needs either `registry`, or `clusters` with at least one.');
  }
  const [bad] = named.find(([name]) => !CLUSTER_NAME.test(name)) ?? [];
  if (bad === undefined) return named;
  throw new AnnalsError(
    'INVALID',
    `The cluster name ${JSON.stringify(bad)} may hold only letters, digits, ".", "_" and "-".`,
  );
}

/** One served registry, with its latest status, which all requests share. */
export class Cluster {
  readonly name: string;
  readonly registry: Registry;
  readonly answers = new Answers(() => this.reachable);
  /** The collections as the registry knows them at this moment, even once it is closed. */
  readonly definitions: () => readonly Definition[];
  readonly #span = shareRuns(() => this.#readSpan());
  readonly #changes = new Subject<void>();
  readonly #subscription: Subscription;
  #status: Freshness = { state: 'live', stale: [] };
  readonly #recent = { rev: 0, askedAt: -Infinity };
  #collections: CollectionInfo[] = [];

  constructor(name: string, registry: Registry, metrics: Metrics) {
    this.name = name;
    this.registry = registry;
    void registry.internals.publishHealth();
    this.definitions = registry.internals.definitions;
    const update = (status: Freshness): void => {
      this.#status = status;
      metrics.live.set({ cluster: name }, Number(status.state === 'live' && status.stale.length === 0));
      this.#changes.next();
    };
    const lose = (): void =>
      update({ state: 'stale', since: new Date().toISOString(), reason: 'The registry is closed.', stale: [] });
    this.#subscription = registry.status$
      .pipe(distinctUntilChanged((a, b) => JSON.stringify(a) === JSON.stringify(b)))
      .subscribe({ next: update, error: lose, complete: lose });
  }

  /** Emits when {@link freshness} may have changed. */
  get changes(): Observable<void> {
    return this.#changes;
  }

  /** Whether etcd answers. */
  get reachable(): boolean {
    return this.#status.state === 'live';
  }

  /** The freshness of the paths that a caller may see and that `concerns` accepts. */
  freshness(grant: Grant, concerns: (path: string) => boolean = () => true): Freshness {
    const { since, reason } = this.#status;
    const stale = stalenessFor(grant, stalenessWithin(this.#status.stale, concerns));
    if (!this.reachable) return { state: 'stale', since, reason, stale, disconnected: true };
    const [first] = stale.toSorted((a, b) => a.since.localeCompare(b.since));
    if (!first) return { state: 'live', stale };
    const what = stale.length === 1 ? `${first.collection} is` : `${stale.length} collections are`;
    return { state: 'stale', since: first.since, reason: `${what} stale: ${first.reason.replace(/\.$/, '')}.`, stale };
  }

  /** The registry's collections. While etcd does not answer, these are the ones last seen. */
  async collections(): Promise<CollectionInfo[]> {
    if (this.reachable || this.#collections.length === 0) this.#collections = await this.registry.collections();
    return this.#collections;
  }

  /** The current revision and the start of history, unless etcd does not answer. */
  async span(signal: AbortSignal): Promise<HistorySpan> {
    return this.reachable ? abortable(this.#span(), signal) : {};
  }

  /** A revision that the registry has reached. It is read again, in the background, once it is `maxAgeMs` old. */
  recentRev(maxAgeMs: number): number {
    if (this.reachable && performance.now() - this.#recent.askedAt >= maxAgeMs) {
      this.#recent.askedAt = performance.now();
      // A failure can be ignored here, because it shows in the registry's status.
      this.registry.resolve().then(
        ({ rev }) => (this.#recent.rev = rev),
        () => {},
      );
    }
    return this.#recent.rev;
  }

  close(): void {
    this.#subscription.unsubscribe();
  }

  async #readSpan(): Promise<HistorySpan> {
    const { rev, oldest, archive } = await this.registry.journal.status();
    // The status must not depend on the archive, where a read from the start may begin.
    if (oldest.time !== undefined || (archive && archive.changes > 0)) return { rev, oldest, archive };
    // The journal knows its start only once something is sealed.
    for await (const first of this.registry.history('', { since: oldest.rev, limit: 1 })) {
      return { rev, oldest: { ...oldest, time: first.type === 'gap' ? first.from : first.time }, archive };
    }
    return { rev, oldest, archive };
  }
}
