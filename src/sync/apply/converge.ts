import { retry } from '../../async/index.ts';
import { hasCode } from '../../errors/index.ts';
import { assertCRD, type Stored, UnknownResourceError } from '../../k8s/index.ts';
import { InputError } from '../../text/index.ts';
import { failureOf, isOutdated } from './failures.ts';
import { isCrd, objectIdOf } from './identity.ts';
import { inStages, mapConcurrently } from './order.ts';
import { lingeringFields } from './ownership.ts';
import { type Applicable, keptNote, type ObjectPlan, planObject } from './plan.ts';
import { Prerequisites } from './prerequisites.ts';
import { clientFor, send } from './requests.ts';
import type { ApplyRun } from './run.ts';
import { isSchemaFault, schemaProblems } from './schema-faults.ts';
import { LEFT_ALONE } from './secrets.ts';
import { explainTakenAddress } from './taken-address.ts';
import type { Target } from './targets.ts';
import type { ObjectResult } from './types.ts';

/** The API server takes a moment to start validating by a CRD's new schema. These retries span a few seconds. */
const SCHEMA_RETRIES = 6;
const MOST_HANDOVERS = 8;

function isApplicable(target: Target): target is Applicable {
  return target.object !== undefined;
}

/** Explains an effect of the plan that its list of changes does not show. */
function noteOn(set: string, { live, preview, changes, managers }: ObjectPlan): string | undefined {
  if (managers && changes.length > 0) return undefined;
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
  readonly #prerequisites = new Prerequisites();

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
      this.#prerequisites.add(target, plan instanceof Error ? 'failed' : plan.action);
      onProgress?.({ type: 'planned', done: this.#plans.size, total: targets.length });
    });
    const problems = targets.flatMap((target) => {
      const plan = this.#plans.get(target);
      return isSchemaFault(plan) && !this.#prerequisites.changesKindOf(target) ? schemaProblems(target, plan) : [];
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
      const { plan, written } = await this.#carryOut(target);
      const { action, changes, live } = plan;
      const uid = written?.metadata.uid ?? live?.metadata.uid;
      const isConfigured = action === 'configured';
      const note = [isConfigured && noteOn(this.#run.set, plan), keptNote(plan, 'keep their live values')]
        .filter(Boolean)
        .join('; ');
      return { action, uid, ...(isConfigured && { changes }), ...(note && { note }) };
    } catch (error) {
      const missing = this.#run.dryRun && this.#prerequisites.missingFor(target, error);
      if (!missing) {
        const explained = await explainTakenAddress(this.#run, target, error);
        return { action: 'failed', error: failureOf(target, explained, this.#run.signal) };
      }
      const live = await clientFor(this.#run, target)
        .find(target.name, { signal: this.#run.signal })
        .catch((cause: unknown) => (hasCode(cause, 'NOT_FOUND') ? undefined : Promise.reject(cause)));
      return { action: live ? 'configured' : 'created', note: `not checked: its ${missing} is not applied yet` };
    }
  }

  /** A handover holds only for the version that was planned, so it is planned again if the object has changed. */
  async #carryOut(target: Applicable): Promise<{ plan: ObjectPlan; written: Stored | undefined }> {
    for (let attempts = 1; ; attempts++) {
      const plan = await this.#planFor(target);
      try {
        return { plan, written: await this.#write(target, plan) };
      } catch (error) {
        if (!plan.managers || !isOutdated(error) || attempts === MOST_HANDOVERS) throw error;
        this.#plans.delete(target);
      }
    }
  }

  /** Reuses the plan from the dry run, unless an earlier stage may have changed the server's answer. */
  async #planFor(target: Applicable): Promise<ObjectPlan> {
    const first = this.#plans.get(target);
    const changing = this.#prerequisites.changesKindOf(target);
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
  async #writeCrd(
    target: Applicable,
    { action, body, live, preview, managers }: ObjectPlan,
  ): Promise<Stored | undefined> {
    const { clients, dryRun, allowBreakingChanges, timeout, signal } = this.#run;
    const crds = clients.crd({ timeout });
    const crd: unknown = preview;
    assertCRD(crd);
    const checked = action === 'configured' ? await crds.check(crd, { allowBreakingChanges, signal }) : undefined;
    if (dryRun) return undefined;
    if (action !== 'unchanged') {
      const metadata = { ...body.metadata, resourceVersion: checked?.crd.metadata.resourceVersion };
      await send(this.#run, target, { body: { ...body, metadata }, live, managers });
    }
    return { ...(await crds.waitUntilReady(target.name, { signal })) };
  }
}
