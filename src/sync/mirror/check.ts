import pLimit from 'p-limit';
import { sleep } from '../../async/timing.ts';
import { DEFAULT_SILENCE_TIMEOUT } from '../../k8s/dynamic/list-watch.ts';
import type { ClientSet } from '../../k8s/index.ts';
import { credentialRule } from '../../kinds/index.ts';
import type { Registry } from '../../store/index.ts';
import { isClusterTrouble } from './cluster/follow.ts';
import { identify } from './cluster/identity.ts';
import { Reader } from './cluster/reader.ts';
import { Concealer } from './model/concealer.ts';
import { inTheWay, plan, type Wanted } from './model/plan.ts';
import type { Reflection } from './model/reflection.ts';
import { notes, type SavedScope, type ResolvedScope } from './notes.ts';
import { Holdings } from './registry/holdings.ts';
import { hasNewSelector, modelOf, takeInventory } from './registry/inventory.ts';
import { credentialNames, discoverAll, scopeOf, type Source, sourceFinder, sourcesOf } from './scope.ts';
import type { MirrorContentOptions } from './types.ts';

/** How long a running mirror is given to store what a first look found missing. */
const GRACE_MS = 1000;

/** One way in which the registry differs from the cluster. */
export interface MirrorDrift {
  key: string;
  /** `extra`: the cluster has nothing for this key. `blocked`: a user's record is on it. */
  type: 'missing' | 'different' | 'extra' | 'blocked';
  /** The revision of the record that is there, or 0. */
  rev: number;
}

/** What {@link checkMirror} found. */
export interface MirrorCheckResult {
  /** How many objects were compared. */
  objects: number;
  drift: MirrorDrift[];
  /** What could not be compared, such as a forbidden kind. */
  unchecked: { name: string; reason: string }[];
}

/** What {@link checkMirror} takes. What it is not told of the scope, it takes from the last mirror. */
export interface MirrorCheckOptions extends MirrorContentOptions {
  /** Called with the number of objects read so far. */
  onProgress?: (progress: { objects: number }) => void;
}

/** Compares the registry with the cluster, and writes nothing. A change that a running mirror is about to store is no drift. */
export async function checkMirror(
  registry: Registry,
  clients: ClientSet,
  options: MirrorCheckOptions = {},
): Promise<MirrorCheckResult> {
  const { signal } = options;
  const saved = await registry.notes.get<SavedScope>(notes.scope, { signal });
  const given = Object.entries(options).filter(([, value]) => value !== undefined);
  const scope = scopeOf({ ...saved, ...Object.fromEntries(given) });
  const compare = (): Promise<MirrorCheckResult> => new Comparison(registry, clients, scope, options).run(saved);
  const first = await compare();
  if (first.drift.length === 0 || !(await registry.notes.get(notes.lead, { signal }))) return first;
  await sleep(GRACE_MS, signal);
  const second = await compare();
  const suspected = new Set(first.drift.map(({ key, rev }) => `${key} ${rev}`));
  return { ...second, drift: second.drift.filter(({ key, rev }) => suspected.has(`${key} ${rev}`)) };
}

/** One look at both sides. */
class Comparison {
  readonly #registry: Registry;
  readonly #clients: ClientSet;
  readonly #scope: ResolvedScope;
  readonly #options: MirrorCheckOptions;
  readonly #holdings: Holdings;
  readonly #result: MirrorCheckResult = { objects: 0, drift: [], unchecked: [] };

  constructor(registry: Registry, clients: ClientSet, scope: ResolvedScope, options: MirrorCheckOptions) {
    this.#registry = registry;
    this.#clients = clients;
    this.#scope = scope;
    this.#options = options;
    this.#holdings = new Holdings(registry);
  }

  async run(saved: SavedScope | undefined): Promise<MirrorCheckResult> {
    const { signal } = this.#options;
    const { unchecked, drift } = this.#result;
    const cluster = await identify(this.#registry, this.#clients, this.#scope, { checkOnly: true, signal });
    const served = await discoverAll(this.#clients, this.#scope, saved?.served, signal);
    for (const name of this.#scope.resources) {
      if (!Object.hasOwn(served, name)) unchecked.push({ name, reason: 'The cluster does not serve it.' });
    }
    const exclude = [...this.#scope.exclude];
    const { keyring } = this.#registry.engine.context.codec;
    if (this.#scope.secrets === 'encrypt' && keyring.isEmpty && !exclude.includes('secrets')) {
      exclude.push('secrets');
      unchecked.push({ name: 'secrets', reason: "They are stored encrypted. Put the mirror's key in ANNALS_KEYRING." });
    }
    const sources = sourcesOf({ ...this.#scope, exclude }, served);
    const concealer = new Concealer(credentialRule(credentialNames(this.#scope, saved)), keyring, true);
    const model = modelOf(
      this.#scope,
      this.#options,
      concealer,
      (name, reason) => reason && unchecked.push({ name, reason }),
    );
    const inventory = await takeInventory(this.#holdings, model, sources, hasNewSelector(this.#scope, saved), signal);
    model.desired.set(cluster);

    const unread = new Set<string>();
    const gone = await pLimit(8).map(inventory.reflections, ([source, reflection]) =>
      this.#read(source, reflection).catch((error: unknown) => {
        if (!isClusterTrouble(error)) throw error;
        unchecked.push({ name: source.name, reason: error.message });
        unread.add(source.name);
        return [];
      }),
    );
    const sourceOf = sourceFinder(sources);
    const ids = new Set([...model.desired.ids(), ...gone.flat(), ...inventory.clusters]);
    const differing = [...ids].filter(
      (id) => plan(model.desired.get(id), this.#holdings.of(id)).length > 0 && !unread.has(sourceOf(id)?.name ?? ''),
    );
    await pLimit(100).map(differing, (id) => this.#describe(id, model.desired.get(id)));
    drift.sort((a, b) => (a.key < b.key ? -1 : 1));
    return this.#result;
  }

  /** Lists a source into the model. Returns ids that include those of the stored records which it lacks. */
  async #read(source: Source, reflection: Reflection): Promise<string[]> {
    const { signal, onProgress } = this.#options;
    const reader = new Reader(this.#clients, source, {
      labels: this.#scope.labels,
      silenceTimeout: DEFAULT_SILENCE_TIMEOUT,
      signal,
    });
    reflection.beginList();
    try {
      for await (const { items } of reader.pages()) {
        reflection.page(items);
        this.#result.objects += items.length;
        onProgress?.({ objects: this.#result.objects });
      }
    } catch (error) {
      if (!(await reader.isGone(error))) throw error;
    }
    return reflection.endList().map(({ id }) => id);
  }

  async #describe(id: string, wanted: Wanted | undefined): Promise<void> {
    // Only the mirror's own records were loaded, so a key that looks free may hold someone else's.
    const free = wanted?.paths.filter((path) => !this.#holdings.of(id).some((held) => held.path === path)) ?? [];
    for (const path of free) await this.#holdings.refresh(path, this.#options.signal);
    const held = this.#holdings.of(id);
    for (const { path, rev } of inTheWay(wanted, held)) this.#result.drift.push({ key: path, type: 'blocked', rev });
    for (const { path, rev } of plan(wanted, held)) {
      const type = rev === 0 ? 'missing' : wanted?.paths.includes(path) ? 'different' : 'extra';
      this.#result.drift.push({ key: path, type, rev });
    }
  }
}
