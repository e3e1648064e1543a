import { childOf, pause, shareRuns, sleep } from '../../async/index.ts';
import { messageOf } from '../../errors/index.ts';
import { kindNotes, metKinds } from '../../insight/kinds.ts';
import { type CredentialOptions, credentialRule } from '../../kinds/index.ts';
import type { Leadership } from '../../store/index.ts';
import { listNames } from '../../text/index.ts';
import { KindFollower } from './cluster/follower.ts';
import { identify } from './cluster/identity.ts';
import { isClusterError } from './cluster/reader.ts';
import { ServedKinds } from './cluster/served-kinds.ts';
import { WatchSupervisor } from './cluster/supervisor.ts';
import { Concealer } from './model/concealer.ts';
import type { Contribution } from './model/kinds.ts';
import type { MirrorModel } from './model/object-tracker.ts';
import { notes, type SavedScope, type WatchPosition } from './notes.ts';
import { CLUSTER_RECORD, CoverageNotes, readEarlierCoverage } from './registry/coverage-notes.ts';
import { ExistingRecords } from './registry/existing-records.ts';
import {
  countByPlace,
  describePlaces,
  hasNewSelector,
  type Inventory,
  modelOf,
  ScopeNarrowedError,
  takeInventory,
} from './registry/inventory.ts';
import { NameNotes } from './registry/name-notes.ts';
import { repairOutsideEdits } from './registry/outside-edits.ts';
import { MirrorPause } from './registry/pause.ts';
import { Pipeline } from './registry/pipeline.ts';
import { StatusReporter } from './registry/status-reporter.ts';
import { MirrorWriter } from './registry/writer.ts';
import { credentialNames } from './scope.ts';
import { checkExclusions, planTargets, positionedTargets } from './targets.ts';
import type { MirrorProblem, MirrorReport, MirrorSetup } from './types.ts';

const HEARTBEAT_MS = 10_000;
/** The positions of quiet kinds are saved with every second heartbeat. */
const BEATS_BETWEEN_POSITIONS = 2;
const IDENTIFY_MS = 20_000;
/** Repairs begin after the first sync, or after this long if a kind keeps failing. */
const REPAIR_AFTER_MS = 30_000;
const LEFT_THE_SCOPE = "outside the mirror's scope";

/**
 * The mirror's work during one period of leadership. It starts from what the registry has and from nothing else, so
 * after any failure it is safe to discard this leader and make another.
 */
export class MirrorLeader {
  readonly #setup: MirrorSetup;
  readonly #leadership: Leadership;
  readonly #end: AbortController;
  readonly #existing: ExistingRecords;
  readonly #pipeline: Pipeline;
  readonly #status: StatusReporter;
  readonly #coverage: CoverageNotes;
  readonly #pause: MirrorPause;
  readonly #tasks = new Set<Promise<unknown>>();
  readonly #undecided: ReadonlySet<string>[] = [];
  /** Set by `#prepare`. */
  #model!: MirrorModel;
  #changes = 0;

  constructor(setup: MirrorSetup, leadership: Leadership) {
    const { registry, scope, options, signal } = setup;
    this.#setup = setup;
    this.#leadership = leadership;
    this.#end = childOf(signal, leadership.signal);
    this.#existing = new ExistingRecords(registry);
    const writer = new MirrorWriter(registry, leadership, this.#existing, {
      onWritten: (records) => (this.#changes += records),
      onStored: ({ id, content }) => this.#model.wantedRecords.release(id, content),
      onOutcome: (id, problem) => this.#status.setProblem(id, problem, problem?.refused),
    });
    this.#pipeline = new Pipeline(writer, this.#end);
    this.#status = new StatusReporter(this.#pipeline, registry.internals.clock, options.logger);
    this.#coverage = new CoverageNotes(registry, this.#pipeline, scope.labels, this.#end.signal);
    this.#pause = new MirrorPause(registry, this.#pipeline, options.logger, this.#end.signal);
  }

  #emptyModel(credentials: CredentialOptions): MirrorModel {
    const { registry, scope, options } = this.#setup;
    const concealer = new Concealer(credentialRule(credentials), registry.internals.codec.keyring, false);
    const unmirrorable = new Set<string>();
    this.#undecided.push(unmirrorable);
    return modelOf(scope, options, concealer, (key, message) => {
      if (message) unmirrorable.add(key);
      else unmirrorable.delete(key);
      this.#status.setProblem(`transform ${key}`, message ? { key, message } : undefined, message !== undefined);
    });
  }

  /** With `once`, resolves after the first sync. Otherwise it rejects with whatever ended the leadership. */
  async run(): Promise<void> {
    const { options } = this.#setup;
    const { signal } = this.#end;
    const [supervisor, follower] = await this.#prepare().catch((error: unknown) => this.#abandon(error));
    supervisor.start();
    const tasks = [this.#sendHeartbeats(), this.#pause.run()];
    if (!options.once) tasks.push(this.#keepConfirmingCluster(), this.#repair(supervisor), follower.run());
    for (const task of tasks) this.#spawn(task);
    try {
      await supervisor.settled;
      // The first round waits for all queued steps. The second waits for the notes that storing those steps queued.
      for (let round = 0; round < 2; round++) await this.#pipeline.submit({});
      const [{ stale, problems }, { objects, unrecorded }] = [this.#status, supervisor];
      this.#warnOfUnrecorded(unrecorded);
      this.#setup.onSynced({ objects, changes: this.#changes, stale, problems, unrecorded });
      if (options.once) return;
      await Promise.all(this.#tasks);
      throw signal.reason;
    } finally {
      const failed = signal.aborted && !this.#setup.signal.aborted;
      this.#end.abort();
      await Promise.all([...this.#tasks, this.#pipeline.idle()]);
      // A leader that failed may have stored nothing for some time, so it must not write a last heartbeat.
      if (!failed) await this.#sendLastHeartbeat();
    }
  }

  #spawn(task: Promise<unknown>): void {
    const tracked = task.catch((error: unknown) => this.#end.abort(error)).finally(() => this.#tasks.delete(tracked));
    this.#tasks.add(tracked);
  }

  #warnOfUnrecorded(unrecorded: MirrorReport['unrecorded']): void {
    for (const reason of new Set(unrecorded.map((one) => one.reason))) {
      const kinds = listNames(unrecorded.filter((one) => one.reason === reason).map(({ kind }) => kind));
      this.#setup.options.logger?.warn({}, `Not recorded: ${reason} (${kinds}). \`annals kinds\` lists every kind.`);
    }
  }

  /** Writes a last heartbeat, which tells readers exactly when the mirror stopped. */
  async #sendLastHeartbeat(): Promise<void> {
    const { fence, signal } = this.#leadership;
    await this.#setup.registry.notes.set(notes.alive, { time: this.#now() }, { fence, signal }).catch(() => {});
  }

  async #abandon(error: unknown): Promise<never> {
    this.#end.abort(error);
    await this.#pipeline.idle();
    throw error;
  }

  /** Reads what earlier leaders stored, and marks everything as catching up. A refusal comes before any write. */
  async #prepare(): Promise<[WatchSupervisor, KindFollower]> {
    const { registry, clients, scope, options } = this.#setup;
    const { signal } = this.#end;
    const began = this.#now();
    const served = new ServedKinds(clients, signal);
    const [saved, positions, problems = [], met, storedNames, staleness, cluster] = await Promise.all([
      registry.notes.get<SavedScope>(notes.scope, { signal }),
      registry.notes.list<WatchPosition>(notes.position, { signal }),
      registry.notes.get<MirrorProblem[]>(notes.problems, { signal }),
      metKinds(registry, { signal }),
      registry.notes.list(kindNotes.kind, { signal }),
      registry.staleness('', { signal }),
      identify(registry, clients, scope, { signal }),
      served.refresh(),
    ]);
    const earlierCoverage = await readEarlierCoverage(registry, saved?.hasCoverage === true, signal);
    const mappings = [...served.all, ...met];
    for (const name of checkExclusions(scope, mappings)) {
      options.logger?.warn(
        {},
        `The cluster has no kind or API group "${name}" to exclude. Check the spelling, unless it is yet to be installed.`,
      );
    }
    for (const group of served.silentGroups)
      options.logger?.warn({}, `The API group ${group} does not answer. The others are not held up.`);
    const plan = planTargets(scope, mappings);
    const newSelector = hasNewSelector(scope, saved);
    const credentials = credentialNames(scope, saved);
    this.#model = this.#emptyModel(credentials);
    const inventory = await takeInventory(this.#existing, this.#model, plan.targets, newSelector, signal);
    const { outOfScope = 'refuse' } = options;
    if (inventory.outside.size > 0 && outOfScope === 'refuse') throw new ScopeNarrowedError(inventory.outside);

    const staleSince = new Map(staleness.map(({ collection, since }) => [collection, since]));
    const isSameScope = String(saved?.namespaces) === String(scope.namespaces) && saved?.labels === scope.labels;
    const discoveringSince = (isSameScope && saved.discoveringSince) || (await this.#coverage.now());
    await this.#coverage.takeOver(earlierCoverage, positionedTargets(positions, mappings, staleSince), [
      CLUSTER_RECORD,
      ...plan.targets.values(),
    ]);
    const keptUnselected = newSelector && inventory.outside.size > 0 && outOfScope === 'keep';
    const saveScope = (named: SavedScope['served']): void => {
      const next: SavedScope = {
        ...scope,
        credentials,
        served: named,
        keptUnselected,
        hasCoverage: true,
        hasTransform: options.transform && true,
        discoveringSince,
      };
      void this.#pipeline.submit({ notes: [[notes.scope, next]] });
    };
    const shared = { ...this.#setup, signal, served, status: this.#status, coverage: this.#coverage };
    const names = new NameNotes(this.#pipeline, met, storedNames);
    const follower = new KindFollower(
      {
        ...shared,
        names,
        watch: (target, arrival) => supervisor.watch(target, arrival),
        onNamed: saveScope,
      },
      began,
    );
    const supervisor = new WatchSupervisor({
      ...shared,
      follower,
      model: this.#model,
      pipeline: this.#pipeline,
      pause: this.#pause,
      positions,
      mayReadmit: saved?.keptUnselected === true && saved.labels !== scope.labels,
      staleSince,
      discoveringSince,
      confirmCluster: this.#confirmCluster,
      spawn: (task) => this.#spawn(task),
      changes: () => this.#changes,
    });
    follower.publish(plan);
    for (const [target, tracker] of inventory.trackers) {
      supervisor.add(target, tracker);
      this.#undecided.push(tracker.inherited);
    }
    this.#handleOutOfScope(inventory, staleSince);
    saveScope(plan.named);

    for (const problem of problems) this.#status.recordGapOf(problem);
    const dropped = [...positions.keys()].filter((name) => !plan.targets.has(name.slice(notes.position.length)));
    void this.#pipeline.submit({ notes: [notes.problems, ...dropped].map((name) => [name, undefined]) });
    this.#storeCluster(cluster, inventory.clusters);
    const reported = new Set(this.#status.collections);
    for (const collection of staleSince.keys()) if (!reported.has(collection)) this.#status.withdraw(collection);
    await this.#pipeline.submit({});
    await this.#coverage.open(CLUSTER_RECORD);
    return [supervisor, follower];
  }

  #handleOutOfScope({ outside }: Inventory, staleSince: Map<string, string>): void {
    if (outside.size === 0) return;
    const { outOfScope, logger } = this.#setup.options;
    const places = countByPlace(outside);
    const action = outOfScope === 'delete' ? 'Deleting' : 'Keeping, marked stale,';
    logger?.warn({}, `${action} the records ${LEFT_THE_SCOPE}: ${describePlaces(outside)}.`);
    if (outOfScope === 'delete') {
      const changes = [...outside].map((id) => ({ id, wanted: undefined, reason: LEFT_THE_SCOPE }));
      return void this.#pipeline.submit({ changes });
    }
    this.#undecided.push(outside);
    for (const place of places.keys()) {
      const since = staleSince.get(place) ?? staleSince.get(place.slice(0, place.lastIndexOf('/'))) ?? this.#now();
      this.#status.report('scope', [place], { since, reason: `it holds records ${LEFT_THE_SCOPE}` });
    }
  }

  readonly #confirmCluster = shareRuns(async (): Promise<void> => {
    const { registry, clients, scope } = this.#setup;
    this.#storeCluster(await identify(registry, clients, scope, { signal: this.#end.signal }));
  });

  /** Stores the record that describes the cluster, and deletes any such records under other names. */
  #storeCluster(cluster: Contribution, others: string[] = []): void {
    const { wantedRecords } = this.#model;
    wantedRecords.set(cluster);
    const changes = [...new Set([cluster.id, ...others])].map((id) => ({
      id,
      wanted: wantedRecords.get(id),
      content: wantedRecords.contentOf(id),
    }));
    void this.#pipeline.submit({ changes });
    this.#status.report('cluster', ['cluster'], undefined);
  }

  async #keepConfirmingCluster(): Promise<void> {
    for (;;) {
      const since = this.#now();
      await sleep(IDENTIFY_MS, this.#end.signal);
      await this.#confirmCluster().catch((error: unknown) => {
        if (!isClusterError(error)) throw error;
        this.#status.report('cluster', ['cluster'], { since, reason: messageOf(error) });
      });
    }
  }

  async #repair(supervisor: WatchSupervisor): Promise<void> {
    const { signal } = this.#end;
    await Promise.race([supervisor.settled, pause(REPAIR_AFTER_MS, signal)]);
    const parts = { model: this.#model, existing: this.#existing, pipeline: this.#pipeline };
    await repairOutsideEdits(this.#setup.registry, { ...parts, undecided: this.#undecided, signal });
  }

  /** A heartbeat is queued behind the changes, so every change that came before its time is already stored. */
  async #sendHeartbeats(): Promise<void> {
    for (let beats = 0; ; beats++) {
      const positions = beats % BEATS_BETWEEN_POSITIONS === 0 ? this.#pipeline.takePostponed() : [];
      await this.#pipeline.submit({ notes: [...positions, [notes.alive, { time: this.#now() }]] });
      await sleep(HEARTBEAT_MS, this.#end.signal);
    }
  }

  #now(): string {
    return this.#setup.registry.internals.clock.iso();
  }
}
