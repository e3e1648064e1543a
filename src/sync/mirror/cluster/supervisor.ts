import { abortable, backoff, deferred, type Deferred, sleep } from '../../../async/index.ts';
import type { CoverageMark } from '../../../store/internal.ts';
import { resourceNameOf } from '../model/kinds.ts';
import { type MirrorModel, ObjectTracker } from '../model/object-tracker.ts';
import { pathInNamespace, pathOf } from '../model/paths.ts';
import { notes, type WatchPosition } from '../notes.ts';
import type { CoverageNotes } from '../registry/coverage-notes.ts';
import type { MirrorPause } from '../registry/pause.ts';
import type { Pipeline } from '../registry/pipeline.ts';
import type { StatusReporter } from '../registry/status-reporter.ts';
import type { WatchTarget } from '../targets.ts';
import type { MirrorReport, MirrorSetup } from '../types.ts';
import type { Arrival, KindFollower } from './follower.ts';
import { ClusterReader, isClusterError } from './reader.ts';
import type { ServedKinds } from './served-kinds.ts';
import { ClusterWatcher, type ClusterWatcherEvents, isWorthWaitingFor } from './watcher.ts';

const HOUR_MS = 3_600_000;
const CATCHING_UP = 'the mirror is catching up';
const NOT_SERVED = { reason: 'the cluster no longer serves it', isMinor: true } as const;
/** The first and the longest wait before the mirror asks again for a kind that it has never been able to read. */
const TRIAL_DELAYS = [250, 60_000] as const;

/** What all the watchers of one leader share. */
export interface SupervisorOptions extends MirrorSetup {
  model: MirrorModel;
  pipeline: Pipeline;
  status: StatusReporter;
  coverage: CoverageNotes;
  pause: MirrorPause;
  served: ServedKinds;
  follower: KindFollower;
  /** The saved positions, by the names of their notes. */
  positions: Map<string, WatchPosition>;
  /** True if the last label selector left out records that may now be in scope again. Those are out of date. */
  mayReadmit: boolean;
  /** For each collection that was stale when this leader took over, the time since which it was stale. */
  staleSince: ReadonlyMap<string, string>;
  /** Since when mirrors of this scope have followed the cluster's kinds. */
  discoveringSince: CoverageMark;
  confirmCluster(): Promise<void>;
  /** Runs a task for as long as the leader runs. If it fails, so does the leader. */
  spawn(task: Promise<unknown>): void;
  /** The number of records written so far. */
  changes(): number;
}

interface Running {
  target: WatchTarget;
  tracker: ObjectTracker;
  /** True for a discovered kind that has never been read. Nothing is stale on its account. */
  isOnTrial: boolean;
  /** Set for a kind that appeared while this leader ran, until it has synced. */
  arrival?: Arrival | undefined;
  /** Why a kind on trial could not be read. */
  refusal?: string;
  /** Resolves when the target has first caught up, or has failed in a way that is unlikely to end soon. */
  settled: Deferred<void>;
}

/** Runs a watcher for each target, starts each after those that it depends on, and reports which are stale. */
export class WatchSupervisor {
  /** Objects listed so far. */
  objects = 0;
  readonly #shared: SupervisorOptions;
  readonly #running = new Map<string, Running>();
  /** The targets that the first sync still waits for. */
  readonly #pending = new Set<WatchTarget>();

  constructor(shared: SupervisorOptions) {
    this.#shared = shared;
    shared.pause.onChange = () => this.#reportPauses();
  }

  /** Resolves when every target has settled. Unless the mirror runs only once, a paused target is not waited for. */
  get settled(): Promise<unknown> {
    const { options, pause } = this.#shared;
    const all = [...this.#running.values()].map(({ target, settled }) =>
      options.once ? settled.promise : Promise.race([settled.promise, pause.until(target.kind, 'paused')]),
    );
    return abortable(Promise.all(all), this.#shared.signal);
  }

  /** The kinds on trial that could not be read. */
  get unrecorded(): MirrorReport['unrecorded'] {
    return [...this.#running.values()].flatMap(({ target, refusal }) =>
      refusal ? { kind: target.name, reason: refusal } : [],
    );
  }

  /** Adds a target for the first sync. */
  add(target: WatchTarget, tracker: ObjectTracker): void {
    const { coverage, served } = this.#shared;
    const isKnown = coverage.isOpen(target) || tracker.inherited.size > 0;
    if (target.isDiscovered && !isKnown && served.lacks(target.kind.mapping))
      return coverage.explain(target, NOT_SERVED);
    this.#enter(target, tracker, target.isDiscovered && !isKnown);
    this.#pending.add(target);
  }

  /** Starts every watcher. Each runs until the signal aborts, or with `once`, until its target has settled. */
  start(): void {
    for (const running of this.#running.values()) this.#shared.spawn(this.#run(running));
  }

  /** Adds and starts a target that the cluster has begun to serve. */
  watch(target: WatchTarget, arrival: Arrival): void {
    if (this.#running.has(target.name)) return;
    const tracker = new ObjectTracker(this.#shared.model, target.kind);
    const running = this.#enter(target, tracker, target.isDiscovered && !this.#shared.coverage.isOpen(target));
    running.arrival = arrival;
    this.#shared.spawn(this.#run(running));
  }

  #enter(target: WatchTarget, tracker: ObjectTracker, isOnTrial: boolean): Running {
    const running = { target, tracker, isOnTrial, settled: deferred() };
    this.#running.set(target.name, running);
    this.#shared.coverage.explain(target, { reason: 'the mirror has not read it yet' });
    if (!isOnTrial) this.#reportCatchingUp(target);
    return running;
  }

  #reportCatchingUp({ name, kind, namespace }: WatchTarget): void {
    const { registry, status, staleSince } = this.#shared;
    for (const collection of kind.collections) {
      const since = staleSince.get(collection) ?? registry.internals.clock.iso();
      status.report(name, [collection], { since, reason: CATCHING_UP, namespace });
    }
  }

  async #run(running: Running): Promise<void> {
    const { target, tracker } = running;
    const { registry, clients, served, scope, options, signal, pipeline, pause } = this.#shared;
    const { once = false, verifyInterval = HOUR_MS, silenceTimeout, pageSize } = options;
    const reader = new ClusterReader(clients, served, target, {
      labels: scope.labels,
      silenceTimeout,
      pageSize,
      signal,
    });
    const trial = running.isOnTrial ? await this.#tryOut(running, reader) : 'passed';
    if (trial !== 'passed') return trial === 'gone' ? this.#retire(running) : undefined;

    const others = target.isDiscovered ? [] : [...this.#running.values()];
    const affected = [target, ...others.map((other) => other.target).filter((other) => dependsOn(other, target))];
    const paths = [...new Set(affected.flatMap(pathsOf))];
    const events = this.#eventsOf(running, [...new Set(affected.flatMap(({ kind }) => kind.collections))]);
    const settings = { target, paths, reader, tracker, pipeline, pause, registry, once, verifyInterval, signal };
    const watcher = new ClusterWatcher({ ...settings, ...events }, this.#positionOf(target, tracker));
    const needed = others.filter((other) => dependsOn(target, other.target));
    await abortable(Promise.all(needed.map((other) => other.settled.promise)), signal);
    if ((await watcher.run()) === 'gone') this.#retire(running);
  }

  /** Asks for a kind until it can be listed and watched. With `once`, it gives up when the first sync would. */
  async #tryOut(running: Running, reader: ClusterReader): Promise<'passed' | 'refused' | 'gone'> {
    const { coverage, options, signal } = this.#shared;
    for (let failures = 0; ; await sleep(backoff(failures++, ...TRIAL_DELAYS), signal)) {
      reader.followVersion();
      const error = await reader.probe().catch((thrown: unknown) => thrown);
      if (error === undefined) break;
      signal.throwIfAborted();
      if (!isClusterError(error)) throw error;
      if (reader.isReplaced || (await reader.isGone(error).catch(() => false))) return 'gone';
      if (isWorthWaitingFor(error, failures + 1)) continue;
      running.arrival = undefined;
      running.refusal = error.code === 'FORBIDDEN' ? 'the mirror may not list and watch it' : 'its API does not answer';
      coverage.explain(running.target, { reason: running.refusal });
      this.#settle(running);
      if (options.once) return 'refused';
    }
    Object.assign(running, { isOnTrial: false, refusal: undefined });
    this.#reportCatchingUp(running.target);
    return 'passed';
  }

  /** `collections` are those that are stale while the target is. */
  #eventsOf(running: Running, collections: string[]): ClusterWatcherEvents {
    const { target } = running;
    const { status, coverage, follower, scope, options } = this.#shared;
    const { name, kind, namespace } = target;
    let lastReason: string | undefined;
    return {
      confirmCluster: () => this.#shared.confirmCluster(),
      isCovered: () => coverage.isOpen(target) && !running.arrival,
      onChanged: (object) => follower.noticeChange(kind, object),
      onObjects: (count) => {
        this.objects += count;
        this.#showProgress();
      },
      onSynced: async () => {
        if (running.arrival) this.#recordArrival(target, running.arrival);
        // A kind that the cluster did not have is known to have had no objects.
        await coverage.open(target, running.arrival?.isNew ? this.#shared.discoveringSince : undefined);
        running.arrival = undefined;
        if (lastReason) options.logger?.info({ kind: name }, `${name}: synced again`);
        lastReason = undefined;
        if (this.#pending.has(target)) this.#warnIfAbsent(target);
        status.report(name, collections, undefined);
        if (namespace === undefined || namespace === scope.namespaces[0]) await follower.describe(kind.mapping);
        this.#settle(running);
      },
      onStale: (reason, since, lasting) => {
        if (reason !== lastReason) options.logger?.warn({ kind: name }, reason);
        lastReason = reason;
        status.report(name, collections, { since, reason, namespace });
        if (lasting) this.#settle(running);
      },
      onPause: (since, reason = CATCHING_UP) => status.report(name, collections, { since, reason, namespace }),
    };
  }

  /** Objects may have come and gone between a kind's installation and its first list. */
  #recordArrival(target: WatchTarget, { after }: Arrival): void {
    const { registry, pipeline } = this.#shared;
    const reason = `the cluster began to serve ${resourceNameOf(target.kind)}, and the mirror had yet to watch it`;
    void pipeline.submit({ gap: { paths: pathsOf(target), from: after, to: registry.internals.clock.iso(), reason } });
  }

  /** Stops watching a kind that the cluster no longer serves. If it was recorded, it is now known to have no objects. */
  #retire(running: Running): void {
    const { target, isOnTrial } = running;
    const { status, coverage, follower, positions } = this.#shared;
    coverage.explain(target, NOT_SERVED);
    if (!isOnTrial) status.report(target.name, target.kind.collections, undefined);
    // If the kind returns while this leader runs, only the moment of its return needs a gap.
    positions.delete(notes.position + target.name);
    this.#running.delete(target.name);
    this.#settle(running);
    follower.noticeRetirement();
  }

  #settle({ target, settled }: Running): void {
    this.#showProgress(target);
    settled.resolve();
  }

  /** A watcher notices a pause only at its next event, but readers are told at once. */
  #reportPauses(): void {
    const { registry, status, pause } = this.#shared;
    const since = registry.internals.clock.iso();
    for (const { target, isOnTrial } of this.#running.values()) {
      if (isOnTrial) continue;
      const reason = pause.reasonFor(target.kind);
      status.report('pause', target.kind.collections, reason === undefined ? undefined : { since, reason });
    }
  }

  /** Records have no saved position if the first sync did not finish, or if it divided the namespaces differently. */
  #positionOf({ name, kind }: WatchTarget, { inherited }: ObjectTracker): WatchPosition | undefined {
    const { positions, staleSince, mayReadmit } = this.#shared;
    const saved = positions.get(notes.position + name);
    if (inherited.size === 0 || (saved && !mayReadmit)) return saved;
    // Records that were kept outside the scope have been stale for longer than the rest of their collection.
    const places = [...staleSince].filter(([place]) => `${place}/`.startsWith(`${kind.collections[0]}/`));
    const [time] = [...places.map(([, since]) => since), ...(saved ? [saved.time] : [])].sort();
    return time ? { time } : undefined;
  }

  /** Without this warning, a misspelt namespace would silently be mirrored as an empty one. */
  #warnIfAbsent({ kind, namespace }: WatchTarget): void {
    const { scope, options, model } = this.#shared;
    if (!namespace || resourceNameOf(kind) !== 'namespaces' || scope.labels || options.transform) return;
    if (model.wantedRecords.get(pathOf('namespace', namespace))) return;
    const message = `The cluster has no namespace "${namespace}". Check the spelling, unless it is yet to be created.`;
    options.logger?.warn({ namespace }, message);
  }

  #showProgress(settled?: WatchTarget): void {
    if (this.#pending.size === 0) return;
    if (settled) this.#pending.delete(settled);
    this.#shared.options.onProgress?.({
      objects: this.objects,
      changes: this.#shared.changes(),
      pending: [...new Set([...this.#pending].map(({ kind }) => resourceNameOf(kind)))],
    });
  }
}

function pathsOf({ kind, namespace }: WatchTarget): string[] {
  return kind.collections.map((collection) => pathInNamespace(collection, namespace));
}

function dependsOn(target: WatchTarget, other: WatchTarget): boolean {
  const overlap = target.namespace === undefined || target.namespace === other.namespace;
  return overlap && target.kind.after === resourceNameOf(other.kind);
}
