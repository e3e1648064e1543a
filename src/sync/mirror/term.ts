import { childOf } from '../../async/abort.ts';
import { shareRuns } from '../../async/promises.ts';
import { pause, sleep } from '../../async/timing.ts';
import { messageOf } from '../../errors/index.ts';
import type { ClientSet } from '../../k8s/index.ts';
import { type CredentialOptions, credentialRule } from '../../kinds/index.ts';
import type { Leadership, Registry } from '../../store/index.ts';
import { isClusterTrouble } from './cluster/follow.ts';
import { identify } from './cluster/identity.ts';
import { Sources } from './cluster/sources.ts';
import { Concealer } from './model/concealer.ts';
import type { Part } from './model/kinds.ts';
import type { Model } from './model/reflection.ts';
import { notes, type Position, type SavedScope, type ResolvedScope } from './notes.ts';
import { Health } from './registry/health.ts';
import { Holdings } from './registry/holdings.ts';
import {
  countByPlace,
  describePlaces,
  hasNewSelector,
  type Inventory,
  modelOf,
  ScopeNarrowedError,
  takeInventory,
} from './registry/inventory.ts';
import { mendOutsideEdits } from './registry/outside-edits.ts';
import { Pipeline } from './registry/pipeline.ts';
import { Writer } from './registry/writer.ts';
import { credentialNames, discoverAll, sourcesOf } from './scope.ts';
import type { MirrorOptions, MirrorReport } from './types.ts';

const HEARTBEAT_MS = 10_000;
const IDENTIFY_MS = 20_000;
/** Mending waits for the first sync, but not for a kind that keeps failing. */
const MEND_AFTER_MS = 30_000;
const LEFT_THE_SCOPE = "outside the mirror's scope";

/** What a replica brings to each of its terms. */
export interface Replica {
  registry: Registry;
  clients: ClientSet;
  scope: ResolvedScope;
  options: MirrorOptions;
  /** Aborts when the replica is to stop. */
  signal: AbortSignal;
  onSynced(report: MirrorReport): void;
}

/** One period of leadership. It inherits nothing but what the registry holds, so any failure may simply end it. */
export class Term {
  readonly #replica: Replica;
  readonly #leadership: Leadership;
  readonly #end: AbortController;
  readonly #holdings: Holdings;
  readonly #pipeline: Pipeline;
  readonly #health: Health;
  readonly #undecided: ReadonlySet<string>[] = [];
  /** Made as the term is prepared. */
  #model!: Model;
  #changes = 0;

  constructor(replica: Replica, leadership: Leadership) {
    const { registry, options, signal } = replica;
    this.#replica = replica;
    this.#leadership = leadership;
    this.#end = childOf(signal, leadership.signal);
    this.#holdings = new Holdings(registry);
    this.#health = new Health(
      (step) => void this.#pipeline.submit(step),
      registry.engine.context.clock,
      options.logger,
    );
    const writer = new Writer(registry, leadership, this.#holdings, {
      onWritten: (records) => (this.#changes += records),
      onOutcome: (id, trouble) => this.#health.setProblem(id, trouble, trouble?.refused),
    });
    this.#pipeline = new Pipeline(writer, this.#end);
  }

  #emptyModel(credentials: CredentialOptions): Model {
    const { registry, scope, options } = this.#replica;
    const concealer = new Concealer(credentialRule(credentials), registry.engine.context.codec.keyring, false);
    const unfit = new Set<string>();
    this.#undecided.push(unfit);
    return modelOf(scope, options, concealer, (key, message) => {
      if (message) unfit.add(key);
      else unfit.delete(key);
      this.#health.setProblem(`transform ${key}`, message ? { key, message } : undefined, message !== undefined);
    });
  }

  /** Resolves only after a single sync. Otherwise it rejects with whatever ended the term. */
  async run(): Promise<void> {
    const { options } = this.#replica;
    const { signal } = this.#end;
    const sources = await this.#prepare().catch((error: unknown) => this.#abandon(error));
    const tasks = [...sources.tasks(), this.#beat()];
    if (!options.once) tasks.push(this.#keepIdentifying(), this.#mend(sources));
    const ended = Promise.all(tasks.map((task) => task.catch((error: unknown) => this.#end.abort(error))));
    try {
      await sources.settled;
      // Behind all that was submitted, and then behind what storing that gave rise to.
      for (let round = 0; round < 2; round++) await this.#pipeline.submit({});
      const { stale, problems } = this.#health;
      this.#replica.onSynced({ objects: sources.objects, changes: this.#changes, stale, problems });
      if (options.once) return;
      await ended;
      throw signal.reason;
    } finally {
      const failed = signal.aborted && !this.#replica.signal.aborted;
      this.#end.abort();
      await Promise.all([ended, this.#pipeline.idle()]);
      // A term that failed may have been unable to store changes for some time.
      if (!failed) await this.#signOff();
    }
  }

  /** Readers take this for the moment from which the mirror was away. Without it, they take the last heartbeat. */
  async #signOff(): Promise<void> {
    const { fence, signal } = this.#leadership;
    await this.#replica.registry.notes
      .set(notes.alive, heartbeat(this.#replica.registry), { fence, signal })
      .catch(() => {});
  }

  async #abandon(error: unknown): Promise<never> {
    this.#end.abort(error);
    await this.#pipeline.idle();
    throw error;
  }

  /** Reads what earlier terms left, and says that everything is catching up. A refusal comes before any write. */
  async #prepare(): Promise<Sources> {
    const { registry, clients, scope, options } = this.#replica;
    const { signal } = this.#end;
    const [saved, positions, staleness, cluster] = await Promise.all([
      registry.notes.get<SavedScope>(notes.scope, { signal }),
      registry.notes.list<Position>(notes.position, { signal }),
      registry.staleness('', { signal }),
      identify(registry, clients, scope, { signal }),
    ]);
    const served = await discoverAll(clients, scope, saved?.served, signal);
    const all = sourcesOf(scope, served);
    const newSelector = hasNewSelector(scope, saved);
    const credentials = credentialNames(scope, saved);
    this.#model = this.#emptyModel(credentials);
    const inventory = await takeInventory(this.#holdings, this.#model, all, newSelector, signal);
    const { outOfScope = 'refuse' } = options;
    if (inventory.outside.size > 0 && outOfScope === 'refuse') throw new ScopeNarrowedError(inventory.outside);

    const staleSince = new Map(staleness.map(({ collection, since }) => [collection, since]));
    const keptUnselected = newSelector && inventory.outside.size > 0 && outOfScope === 'keep';
    const saveScope = (): void =>
      void this.#pipeline.submit({ notes: [[notes.scope, { ...scope, credentials, served, keptUnselected }]] });
    const sources = new Sources({
      ...this.#replica,
      signal,
      model: this.#model,
      pipeline: this.#pipeline,
      health: this.#health,
      positions,
      readmits: saved?.keptUnselected === true && saved.labels !== scope.labels,
      staleSince,
      confirmCluster: this.#confirmCluster,
      changes: () => this.#changes,
      onServed: (typed, mapping) => {
        served[typed] = mapping;
        saveScope();
      },
    });
    for (const [source, reflection] of inventory.reflections) {
      sources.add(source, reflection);
      this.#undecided.push(reflection.inherited);
    }
    for (const typed of scope.resources) if (!Object.hasOwn(served, typed)) sources.expect(typed);
    this.#dealWithOutside(inventory, staleSince);
    saveScope();

    const dropped = [...positions.keys()].filter((name) => !all.has(name.slice(notes.position.length)));
    void this.#pipeline.submit({ notes: [notes.problems, ...dropped].map((name) => [name, undefined]) });
    this.#storeCluster(cluster, inventory.clusters);
    const told = new Set(this.#health.collections);
    for (const collection of staleSince.keys()) if (!told.has(collection)) this.#health.withdraw(collection);
    return sources;
  }

  #dealWithOutside({ outside }: Inventory, staleSince: Map<string, string>): void {
    if (outside.size === 0) return;
    const { outOfScope, logger } = this.#replica.options;
    const places = countByPlace(outside);
    const action = outOfScope === 'delete' ? 'Deleting' : 'Keeping, marked stale,';
    logger?.warn({}, `${action} the records ${LEFT_THE_SCOPE}: ${describePlaces(outside)}.`);
    if (outOfScope === 'delete') {
      const changes = [...outside].map((id) => ({ id, wanted: undefined, reason: LEFT_THE_SCOPE }));
      return void this.#pipeline.submit({ changes });
    }
    this.#undecided.push(outside);
    for (const place of places.keys()) {
      const since =
        staleSince.get(place) ??
        staleSince.get(place.slice(0, place.lastIndexOf('/'))) ??
        heartbeat(this.#replica.registry).time;
      this.#health.report('scope', [place], { since, reason: `it holds records ${LEFT_THE_SCOPE}` });
    }
  }

  readonly #confirmCluster = shareRuns(async (): Promise<void> => {
    const { registry, clients, scope } = this.#replica;
    const cluster = await identify(registry, clients, scope, { signal: this.#end.signal });
    this.#storeCluster(cluster);
  });

  /** Stores the cluster's own record, and deletes any that it had under other names. */
  #storeCluster(cluster: Part, others: string[] = []): void {
    const { desired } = this.#model;
    desired.set(cluster);
    const changes = [...new Set([cluster.id, ...others])].map((id) => ({ id, wanted: desired.get(id) }));
    void this.#pipeline.submit({ changes });
    this.#health.report('cluster', ['cluster'], undefined);
  }

  async #keepIdentifying(): Promise<void> {
    for (;;) {
      const since = heartbeat(this.#replica.registry).time;
      await sleep(IDENTIFY_MS, this.#end.signal);
      await this.#confirmCluster().catch((error: unknown) => {
        if (!isClusterTrouble(error)) throw error;
        this.#health.report('cluster', ['cluster'], { since, reason: messageOf(error) });
      });
    }
  }

  async #mend(sources: Sources): Promise<void> {
    const { signal } = this.#end;
    await Promise.race([sources.settled, pause(MEND_AFTER_MS, signal)]);
    const parts = { desired: this.#model.desired, holdings: this.#holdings, pipeline: this.#pipeline };
    await mendOutsideEdits(this.#replica.registry, { ...parts, undecided: this.#undecided, signal });
  }

  /** A heartbeat queues behind the changes, so it never vouches for one that is not stored. */
  async #beat(): Promise<void> {
    for (;;) {
      await this.#pipeline.submit({ notes: [[notes.alive, heartbeat(this.#replica.registry)]] });
      await sleep(HEARTBEAT_MS, this.#end.signal);
    }
  }
}

function heartbeat(registry: Registry): { time: string } {
  return { time: registry.engine.context.clock.iso() };
}
