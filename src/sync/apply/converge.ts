import { retry } from '../../async/index.ts';
import { hasCode } from '../../errors/index.ts';
import { assertCRD, type Stored, UnknownResourceError } from '../../k8s/index.ts';
import { groupKind } from '../../k8s/objects.ts';
import { InputError } from '../../text/index.ts';
import { failureOf, lacksNamespace } from './failures.ts';
import { isCrd, isNamespace, kindDefinedBy, objectIdOf } from './identity.ts';
import { inStages, mapConcurrently } from './order.ts';
import { lingeringFields } from './ownership.ts';
import { type Applicable, clientFor, keptNote, type ObjectPlan, planObject, send } from './plan.ts';
import type { ApplyRun } from './run.ts';
import { isSchemaFault, schemaProblems } from './schema-faults.ts';
import { LEFT_ALONE } from './secrets.ts';
import type { Target } from './targets.ts';
import type { ObjectResult } from './types.ts';

/** The API server takes a moment to start validating by a CRD's new schema. These retries span a few seconds. */
const SCHEMA_RETRIES = 6;

function isApplicable(target: Target): target is Applicable {
  return target.object !== undefined;
}

/** Explains an effect of the plan that its list of changes does not show. */
function noteOn(set: string, { live, preview, changes }: ObjectPlan): string | undefined {
  const [first, ...more] = live ? lingeringFields(set, live, preview) : [];
  if (!first) return changes.length === 0 ? 'only the ownership of fields changes' : undefined;
  const others = more.length > 0 ? `; so do ${more.length} more` : '';
  return `${first.field} has left the manifest but stays, as ${JSON.stringify(first.manager)} owns it too${others}`;
}

/** Brings the cluster to a release's manifests: first a dry run of everything, then the writes, stage by stage. */
export class Convergence {
  /** The results so far, in the order in which the objects finished. */
  readonly results = new Map<Target, ObjectResult>();
  readonly #run: ApplyRun;
  readonly #targets: readonly Target[];
  readonly #release: number;
  readonly #plans = new Map<Target, ObjectPlan | Error>();
  /** Kinds whose CRD this release changes. The server cannot validate their objects until the CRD is applied. */
  readonly #changingKinds = new Set<string>();
  readonly #newNamespaces = new Set<string | undefined>();

  constructor(run: ApplyRun, targets: readonly Target[], release: number) {
    this.#run = run;
    this.#targets = targets;
    this.#release = release;
  }

  /** Plans every object in a dry run. Rejects with an `InputError` for an unknown field, or one of the wrong type. */
  async plan(): Promise<void> {
    const { onProgress, signal } = this.#run;
    const targets = this.#targets.filter(isApplicable);
    await mapConcurrently(targets, async (target) => {
      const plan = await planObject(this.#run, target, this.#release).catch((error: Error) => error);
      signal?.throwIfAborted();
      this.#plans.set(target, plan);
      const action = plan instanceof Error ? 'failed' : plan.action;
      if (isCrd(target) && action !== 'unchanged') this.#changingKinds.add(kindDefinedBy(target.object));
      if (isNamespace(target) && action === 'created') this.#newNamespaces.add(target.name);
      onProgress?.({ type: 'planned', done: this.#plans.size, total: targets.length });
    });
    const problems = targets.flatMap((target) => {
      const plan = this.#plans.get(target);
      return isSchemaFault(plan) && !this.#changingKinds.has(groupKind(target)) ? schemaProblems(target, plan) : [];
    });
    if (problems.length > 0) throw new InputError(problems);
  }

  /** Applies every object, or in a dry run says what that would do. One failure does not stop the others. */
  async apply(): Promise<void> {
    for (const stage of inStages(this.#targets)) {
      await mapConcurrently(stage, async (target) => {
        const result = { ...objectIdOf(target), ...(await this.#settle(target)) };
        this.results.set(target, result);
        this.#run.onProgress?.({ type: 'object', result });
      });
    }
  }

  async #settle(target: Target): Promise<Pick<ObjectResult, 'action' | 'uid' | 'changes' | 'note' | 'error'>> {
    if (!isApplicable(target)) return { action: 'skipped', note: LEFT_ALONE };
    try {
      const plan = await this.#planFor(target);
      const { action, changes, live } = plan;
      const uid = (await this.#write(target, plan))?.metadata.uid ?? live?.metadata.uid;
      const isConfigured = action === 'configured';
      const note = [isConfigured && noteOn(this.#run.set, plan), keptNote(plan, 'keep their live values')]
        .filter(Boolean)
        .join('; ');
      return { action, uid, ...(isConfigured && { changes }), ...(note && { note }) };
    } catch (error) {
      const missing = this.#run.dryRun && this.#missingPrerequisite(target, error);
      if (!missing) return { action: 'failed', error: failureOf(target, error, this.#run.signal) };
      const live = await clientFor(this.#run, target)
        .find(target.name, { signal: this.#run.signal })
        .catch((cause: unknown) => (hasCode(cause, 'NOT_FOUND') ? undefined : Promise.reject(cause)));
      return { action: live ? 'configured' : 'created', note: `not checked: its ${missing} is not applied yet` };
    }
  }

  /** The Namespace or CRD that a dry run needs to check this object, if the same release would apply it. */
  #missingPrerequisite(target: Target, error: unknown): 'Namespace' | 'CRD' | undefined {
    if (this.#changingKinds.has(groupKind(target)) && hasCode(error, 'NOT_FOUND', 'INVALID')) return 'CRD';
    return lacksNamespace(error) && this.#newNamespaces.has(target.namespace) ? 'Namespace' : undefined;
  }

  /** Reuses the plan from the dry run, unless an earlier stage may have changed the server's answer. */
  async #planFor(target: Applicable): Promise<ObjectPlan> {
    const first = this.#plans.get(target);
    const changing = this.#changingKinds.has(groupKind(target));
    if (first instanceof Error && this.#run.dryRun) throw first;
    if (first && !(first instanceof Error) && (!changing || this.#run.dryRun)) return first;
    const mayBeTooEarly = (error: unknown): boolean =>
      hasCode(error, 'INVALID') || error instanceof UnknownResourceError;
    return retry(() => planObject(this.#run, target, this.#release), {
      when: (error, failures) => changing && failures <= SCHEMA_RETRIES && mayBeTooEarly(error),
      delays: [100, 1600],
      signal: this.#run.signal,
    });
  }

  async #write(target: Applicable, plan: ObjectPlan): Promise<Stored | undefined> {
    if (isCrd(target)) return this.#writeCrd(target, plan);
    if (this.#run.dryRun || plan.action === 'unchanged') return undefined;
    return (await send(this.#run, target, plan)).object;
  }

  /** The CRD client checks the change and waits for the result. The write is an apply, so that the set owns the CRD. */
  async #writeCrd(target: Applicable, { action, body, live, preview }: ObjectPlan): Promise<Stored | undefined> {
    const { clients, dryRun, allowBreakingChanges, timeout, signal } = this.#run;
    const crds = clients.crd({ timeout });
    const crd: unknown = preview;
    assertCRD(crd);
    const checked = action === 'configured' ? await crds.check(crd, { allowBreakingChanges, signal }) : undefined;
    if (dryRun) return undefined;
    if (action !== 'unchanged') {
      const metadata = { ...body.metadata, resourceVersion: checked?.crd.metadata.resourceVersion };
      await send(this.#run, target, { body: { ...body, metadata }, live });
    }
    return { ...(await crds.waitUntilReady(target.name, { signal })) };
  }
}
