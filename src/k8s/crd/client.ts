import { isDeepStrictEqual } from 'node:util';
import { after, childOf, formatWait, sleep } from '../../async/index.ts';
import { AnnalsError } from '../../errors/index.ts';
import type { ClientSet } from '../client-set.ts';
import type { ResourceClient } from '../dynamic/client.ts';
import { discover, type RestMapping } from '../dynamic/discovery.ts';
import { isMissingObject, isTransient } from '../errors.ts';
import { retryOnConflict } from '../helpers/retry.ts';
import type { Verb } from '../helpers/update.ts';
import type { Stored } from '../objects.ts';
import { readinessOf } from '../wait/readiness.ts';
import { findCondition } from '../wait/status.ts';
import { assertCRD, diffCRD, storedVersions, withDefaults } from './diff.ts';
import { BreakingChangeError, checkStoredObjects, instancesOf } from './refusal.ts';
import type { CrdChange, CustomResourceDefinition as Crd } from './types.ts';

/** How CRDs themselves are served. */
export const CRDS: RestMapping = {
  group: 'apiextensions.k8s.io',
  version: 'v1',
  kind: 'CustomResourceDefinition',
  resource: 'customresourcedefinitions',
  namespaced: false,
};

const OWNER = 'annals/owner';
/** A CRD's conditions name no generation, so just after an update, a reported name clash may be out of date. */
const CLASH_GRACE = 3000;

/** Options of `ClientSet.crd`. */
export interface CrdClientOptions {
  /** Milliseconds between checks while waiting. Default 150. */
  pollInterval?: number;
  /** The deadline of a whole call, in milliseconds. Default two minutes. */
  timeout?: number;
  /** Marks ensured CRDs as this owner's. A client with another owner, or with none, may not change them. */
  owner?: string;
}

/** What the slower calls accept. */
export interface CrdCallOptions {
  signal?: AbortSignal;
  /** Called with what the call is waiting for, whenever that changes. */
  onProgress?: (waitingFor: string) => void;
}

/** Options of `ensure`. */
export interface EnsureOptions extends CrdCallOptions {
  allowBreakingChanges?: boolean;
  /** Compare, and have the server validate, but store nothing. */
  dryRun?: boolean;
  fieldManager?: string;
}

/** What `ensure` did. */
export interface EnsureResult {
  verb: Verb;
  changes: CrdChange[];
  crd: Stored<Crd>;
}

/** A call under its deadline. */
interface Call {
  signal: AbortSignal;
  /** Waits one poll interval for the named thing. */
  pause: (waitingFor: string) => Promise<void>;
}

/** Lays `wanted` over `live`, keeping what others add: labels, annotations, finalizers and an injected CA bundle. */
function overlay(live: Stored<Crd>, wanted: Crd): Stored<Crd> {
  const spec = withDefaults(wanted.spec);
  const webhook = spec.conversion?.webhook?.clientConfig;
  const injected = live.spec.conversion?.webhook?.clientConfig?.caBundle;
  if (webhook && injected) webhook.caBundle ||= injected;
  const labels = { ...live.metadata.labels, ...wanted.metadata.labels };
  const annotations = { ...live.metadata.annotations, ...wanted.metadata.annotations };
  return { ...live, metadata: { ...live.metadata, labels, annotations }, spec };
}

/** Installs, upgrades and removes CustomResourceDefinitions. */
export class CrdClient {
  readonly #clients: ClientSet;
  readonly #crds: ResourceClient<Crd>;
  readonly #options: CrdClientOptions;

  /** @internal */
  constructor(clients: ClientSet, options: CrdClientOptions) {
    this.#clients = clients;
    this.#crds = clients.apiExtensionsV1();
    this.#options = options;
  }

  /** Rejects with `NOT_FOUND` if there is none. */
  get(name: string, options: { signal?: AbortSignal } = {}): Promise<Stored<Crd>> {
    return this.#crds.get(name, options);
  }

  /**
   * Creates or updates a CRD, and resolves when it is Established and discoverable. A breaking update rejects with a
   * {@link BreakingChangeError} before any write. The write applies only to the version that was compared, so
   * replicas may ensure at once.
   */
  async ensure(crd: Crd, options: EnsureOptions = {}): Promise<EnsureResult> {
    assertCRD(crd);
    const { name = '', labels, annotations, ownerReferences } = crd.metadata;
    const { owner } = this.#options;
    const metadata = {
      name,
      labels,
      ownerReferences,
      annotations: { ...annotations, ...(owner && { [OWNER]: owner }) },
    };
    const wanted = { apiVersion: crd.apiVersion, kind: crd.kind, metadata, spec: crd.spec };
    return this.#withDeadline(name, options, async (call) => {
      const result = await retryOnConflict({ signal: call.signal }, () => this.#write(wanted, options, call));
      return options.dryRun ? result : { ...result, crd: await this.#untilReady(name, result.verb, call) };
    });
  }

  /** What `ensure` would do, or its refusal. Nothing is stored. */
  check(crd: Crd, options: Omit<EnsureOptions, 'dryRun'> = {}): Promise<EnsureResult> {
    return this.ensure(crd, { ...options, dryRun: true });
  }

  /** Resolves when a CRD that was written some other way is Established and discoverable. It only waits. */
  waitUntilReady(name: string, options: CrdCallOptions = {}): Promise<Stored<Crd>> {
    return this.#withDeadline(name, options, (call) => this.#untilReady(name, 'unchanged', call));
  }

  /**
   * Deletes a CRD if it exists, and resolves when it is gone. Its objects would go with it, so while there are any
   * this is `REFUSED`, unless `force` is set.
   */
  delete(name: string, options: CrdCallOptions & { force?: boolean } = {}): Promise<void> {
    return this.#withDeadline(name, options, async ({ signal, pause }) => {
      const live = await this.#crds.find(name, { signal });
      if (!live) return;
      const { uid, deletionTimestamp } = live.metadata;
      this.#checkOwner(live);
      if (!options.force && !deletionTimestamp) await this.#checkUnused(live, signal);
      await this.#crds.delete(name, { preconditions: { uid }, signal }).catch((error: unknown) => {
        if (!isMissingObject(error)) throw error;
      });
      while ((await this.#crds.find(name, { signal }))?.metadata.uid === uid) await pause('its deletion to finish');
      this.#clients.restMapper().reset();
    });
  }

  async #write(
    wanted: Crd & { metadata: { name: string } },
    options: EnsureOptions,
    call: Call,
  ): Promise<EnsureResult> {
    const { signal } = call;
    const { name } = wanted.metadata;
    const write = {
      signal,
      dryRun: options.dryRun,
      fieldManager: options.fieldManager,
      fieldValidation: 'Strict',
    } as const;
    let live: Stored<Crd> | undefined;
    while ((live = await this.#crds.find(name, { signal }))?.metadata.deletionTimestamp) {
      await call.pause('an earlier deletion to finish');
    }
    if (!live) return { verb: 'created', changes: [], crd: await this.#crds.create(wanted, write) };
    this.#checkOwner(live);
    const next = overlay(live, wanted);
    const changes = diffCRD(live, next);
    const breaking = changes.filter((change) => change.breaking);
    if (breaking.length > 0 && !options.allowBreakingChanges) {
      const check = await checkStoredObjects(this.#clients.dynamic(), { live, wanted, breaking }, signal);
      throw new BreakingChangeError(name, breaking, check);
    }
    const stranded = storedVersions(live).find((version) => !next.spec.versions.some((each) => each.name === version));
    if (stranded) {
      const advice = 'Make another version the storage version, rewrite every object, and take it out of that list.';
      throw new AnnalsError(
        'REFUSED',
        `Kubernetes cannot drop ${stranded} of ${name} while it is in status.storedVersions. ${advice}`,
      );
    }
    // The specs are compared as well, so that a change which the diff ignores, such as a reordering, is still applied.
    if (changes.length === 0 && isDeepStrictEqual(withDefaults(live.spec), next.spec))
      return { verb: 'unchanged', changes, crd: live };
    const crd = await this.#crds.replace(next, write);
    const same = isDeepStrictEqual(crd.spec, live.spec) && diffCRD(live, crd).length === 0;
    return same ? { verb: 'unchanged', changes: [], crd } : { verb: 'patched', changes, crd };
  }

  async #untilReady(name: string, verb: Verb, { signal, pause }: Call): Promise<Stored<Crd>> {
    const trustClashFrom = performance.now() + (verb === 'created' ? 0 : CLASH_GRACE);
    for (;;) {
      let waitingFor = 'it to be established';
      try {
        const crd = await this.#crds.get(name, { signal });
        const { state, detail } = readinessOf(crd);
        if (state === 'failed' && performance.now() >= trustClashFrom) {
          throw new AnnalsError('CONFLICT', `The names of ${name} clash with another CRD's: ${detail}. Rename it.`);
        }
        if (state === 'met') waitingFor = 'it to appear in discovery';
        if (state === 'met' && (await this.#isDiscoverable(crd, signal))) return crd;
      } catch (error) {
        if (signal.aborted || !isTransient(error)) throw error;
        waitingFor = 'the API server to answer';
      }
      await pause(waitingFor);
    }
  }

  async #isDiscoverable({ spec }: Crd, signal: AbortSignal): Promise<boolean> {
    const { mappings } = await discover(this.#clients.httpClient(), signal);
    const listed = mappings.filter(({ group, resource }) => group === spec.group && resource === spec.names.plural);
    this.#clients.restMapper().reset();
    return spec.versions.every(({ name, served }) => served === listed.some(({ version }) => version === name));
  }

  #checkOwner({ metadata }: Crd): void {
    const owner = metadata.annotations?.[OWNER];
    if (!owner || owner === this.#options.owner) return;
    throw new AnnalsError(
      'REFUSED',
      `${metadata.name} belongs to "${owner}". Act as that owner, or remove its ${OWNER} annotation.`,
    );
  }

  async #checkUnused(crd: Crd, signal: AbortSignal): Promise<void> {
    if (!findCondition(crd, 'Established', 'True')) return;
    const version = crd.spec.versions.find(({ served }) => served)?.name;
    const pages = version ? instancesOf(this.#clients.dynamic(), crd, version).pages({ pageSize: 5, signal }) : [];
    let names = 'any that it has, which cannot be listed while no version is served';
    for await (const { items } of pages) {
      if (items.length === 0) return;
      names = `its objects, such as ${items.map(({ metadata }) => metadata.name).join(', ')}`;
      break;
    }
    throw new AnnalsError(
      'REFUSED',
      `Deleting ${crd.metadata.name} would delete ${names}. Delete them first, or use force.`,
    );
  }

  async #withDeadline<T>(name: string, options: CrdCallOptions, work: (call: Call) => Promise<T>): Promise<T> {
    const timeout = this.#options.timeout || 120_000;
    const scope = childOf(options.signal, this.#clients.httpClient().closed);
    let awaited = 'the API server to answer';
    const cancelDeadline = after(timeout, () =>
      scope.abort(new AnnalsError('TIMEOUT', `CRD ${name}: waited ${formatWait(timeout)} for ${awaited}.`)),
    );
    const pause = (waitingFor: string): Promise<void> => {
      if (waitingFor !== awaited) options.onProgress?.(waitingFor);
      awaited = waitingFor;
      return sleep(this.#options.pollInterval || 150, scope.signal);
    };
    try {
      return await work({ signal: scope.signal, pause });
    } finally {
      cancelDeadline();
      scope.abort();
    }
  }
}
