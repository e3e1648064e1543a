import { sleep } from '../../async/timing.ts';
import { hasCode } from '../../errors/index.ts';
import { assertCRD, type Stored, UnknownResourceError } from '../../k8s/index.ts';
import { groupKind } from '../../k8s/objects.ts';
import { InputError } from '../../text/index.ts';
import { failureOf, lacksNamespace } from './failures.ts';
import { idOf, isCrd, isNamespace, kindDefinedBy } from './identity.ts';
import { inStages, mapConcurrently } from './order.ts';
import { lingeringFields } from './ownership.ts';
import { type Applicable, clientFor, keptNote, type Plan, planObject, send } from './plan.ts';
import type { Run } from './run.ts';
import { isSchemaFault, schemaProblems } from './schema-faults.ts';
import { LEFT_ALONE } from './secrets.ts';
import type { Target } from './targets.ts';
import type { ObjectResult } from './types.ts';

/** The API server takes a moment to validate by a CRD's new schema. */
const SCHEMA_DELAYS = [50, 100, 200, 400, 800, 1600];

function isApplicable(target: Target): target is Applicable {
  return target.object !== undefined;
}

/** What a plan's changes leave unsaid. */
function noteOn(set: string, { live, preview, changes }: Plan): string | undefined {
  const [first, ...more] = live ? lingeringFields(set, live, preview) : [];
  if (!first) return changes.length === 0 ? 'only the ownership of fields changes' : undefined;
  const others = more.length > 0 ? `; so do ${more.length} more` : '';
  return `${first.field} has left the manifest but stays, as ${JSON.stringify(first.manager)} owns it too${others}`;
}

/** Brings the cluster to a release's manifests: first a dry run of everything, then the writes, stage by stage. */
export class Convergence {
  /** What is known so far, in the order in which it happened. */
  readonly results = new Map<Target, ObjectResult>();
  readonly #run: Run;
  readonly #targets: readonly Target[];
  readonly #release: number;
  readonly #plans = new Map<Target, Plan | Error>();
  /** Kinds whose CRD this release changes, so that the server cannot judge their objects beforehand. */
  readonly #changingKinds = new Set<string>();
  readonly #newNamespaces = new Set<string | undefined>();

  constructor(run: Run, targets: readonly Target[], release: number) {
    this.#run = run;
    this.#targets = targets;
    this.#release = release;
  }

  /** Writes nothing. Rejects with an `InputError` if the input has a field that its kind lacks, or of the wrong type. */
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
        const result = { ...idOf(target), ...(await this.#settle(target)) };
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
      const missing = this.#run.dryRun && this.#yetToCome(target, error);
      if (!missing) return { action: 'failed', error: failureOf(target, error, this.#run.signal) };
      const live = await clientFor(this.#run, target)
        .find(target.name, { signal: this.#run.signal })
        .catch((cause: unknown) => (hasCode(cause, 'NOT_FOUND') ? undefined : Promise.reject(cause)));
      return { action: live ? 'configured' : 'created', note: `not checked: its ${missing} is not applied yet` };
    }
  }

  /** What a dry run lacks to judge this object, because the same release would bring it. */
  #yetToCome(target: Target, error: unknown): 'Namespace' | 'CRD' | undefined {
    if (this.#changingKinds.has(groupKind(target)) && hasCode(error, 'NOT_FOUND', 'INVALID')) return 'CRD';
    return lacksNamespace(error) && this.#newNamespaces.has(target.namespace) ? 'Namespace' : undefined;
  }

  /** The first plan, unless an earlier stage may have changed the answer. */
  async #planFor(target: Applicable): Promise<Plan> {
    const first = this.#plans.get(target);
    const changing = this.#changingKinds.has(groupKind(target));
    if (first instanceof Error && this.#run.dryRun) throw first;
    if (first && !(first instanceof Error) && (!changing || this.#run.dryRun)) return first;
    for (const delay of changing ? SCHEMA_DELAYS : []) {
      try {
        return await planObject(this.#run, target, this.#release);
      } catch (error) {
        if (!hasCode(error, 'INVALID') && !(error instanceof UnknownResourceError)) throw error;
        await sleep(delay, this.#run.signal);
      }
    }
    return planObject(this.#run, target, this.#release);
  }

  async #write(target: Applicable, plan: Plan): Promise<Stored | undefined> {
    if (isCrd(target)) return this.#writeCrd(target, plan);
    if (this.#run.dryRun || plan.action === 'unchanged') return undefined;
    return (await send(this.#run, target, plan)).object;
  }

  /** The ensurer vets the change and awaits the result. The write between is an apply, so that the set owns it. */
  async #writeCrd(target: Applicable, { action, body, live, preview }: Plan): Promise<Stored | undefined> {
    const { clients, dryRun, allowBreakingChanges, timeout, signal } = this.#run;
    const ensurer = clients.crd({ timeout });
    const crd: unknown = preview;
    assertCRD(crd);
    const vetted = action === 'configured' ? await ensurer.check(crd, { allowBreakingChanges, signal }) : undefined;
    if (dryRun) return undefined;
    if (action !== 'unchanged') {
      const metadata = { ...body.metadata, resourceVersion: vetted?.crd.metadata.resourceVersion };
      await send(this.#run, target, { body: { ...body, metadata }, live });
    }
    return { ...(await ensurer.waitUntilReady(target.name, { signal })) };
  }
}
