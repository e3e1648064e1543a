import { hasCode } from '../../errors/index.ts';
import {
  KubeApiError,
  type KubeObject,
  type ManagedFieldsEntry,
  type ResourceClient,
  type Stored,
} from '../../k8s/index.ts';
import { scrub } from '../../kinds/index.ts';
import { copyJson, type Fields, isSameJson } from '../../text/index.ts';
import type { NamedObject } from '../manifests/manifest.ts';
import { managerOfSet, ownedFieldsOf } from './attribution.ts';
import { conflictsOf } from './failures.ts';
import { descend, removeFields } from './field-sets.ts';
import { blockingDefaults, inheritedFrom, managersAfter, predecessorsOf } from './handover.ts';
import { describeObjectId } from './identity.ts';
import type { ApplyRun, ClusterRun } from './run.ts';
import type { ObjectId } from './types.ts';

/** A manifest that is ready to be sent, and the object that it meets. */
export interface Delivery {
  body: NamedObject;
  live?: Stored | undefined;
  /** The object's `managedFields` as they must be first, if the set takes over fields. */
  managers?: ManagedFieldsEntry[] | undefined;
}

/** The object that the server stored, or would store. */
interface Outcome extends Pick<Delivery, 'managers'> {
  object: Stored;
  created: boolean;
}

export function clientFor(
  { clients }: ClusterRun,
  { apiVersion, kind, namespace }: ObjectId,
): ResourceClient<KubeObject> {
  return clients.dynamic().resource({ apiVersion, kind }, namespace);
}

/** Makes a request for the set. Credentials are removed from the server's warnings and errors, which may quote them. */
async function request<T>(
  { set, rule, signal, onProgress }: ApplyRun,
  target: ObjectId,
  { body, live }: Delivery,
  make: (options: {
    fieldManager: string;
    signal: AbortSignal | undefined;
    onWarning: (warning: string) => void;
  }) => Promise<T>,
): Promise<T> {
  const onWarning = (warning: string): void =>
    onProgress?.({ type: 'warning', message: `${describeObjectId(target)}: ${scrub(warning, [body, live], rule)}` });
  try {
    return await make({ fieldManager: managerOfSet(set), signal, onWarning });
  } catch (error) {
    if (error instanceof KubeApiError) error.message = scrub(error.message, [body, live], rule);
    throw error;
  }
}

/** Applies a manifest for the set, after the handover that its plan found to be needed. */
export function send(run: ApplyRun, target: ObjectId, delivery: Delivery): Promise<Outcome> {
  const client = clientFor(run, target);
  const { live, managers: managedFields } = delivery;
  return request(run, target, delivery, async (options) => {
    let { body } = delivery;
    if (managedFields) {
      const metadata = { resourceVersion: live!.metadata.resourceVersion, managedFields };
      const { resourceVersion } = (await client.patch(target.name, { metadata }, options)).metadata;
      if (body.metadata.resourceVersion) body = { ...body, metadata: { ...body.metadata, resourceVersion } };
    }
    return client.apply(body, { ...options, force: run.forceConflicts });
  });
}

/** The manifest as a patch that also removes some fields. */
function removing(body: NamedObject, blockers: readonly string[][]): NamedObject {
  const patch = copyJson(body);
  for (const steps of blockers) {
    const holder = steps
      .slice(0, -1)
      .reduce((value: unknown, step) => descend(value, step) ?? ((value as Fields)[step.slice(2)] = {}), patch);
    (holder as Fields)[steps.at(-1)!.slice(2)] = null;
  }
  return patch;
}

/**
 * Asks the server what {@link send} would do. A dry run is one request, and cannot follow a handover. So the result of
 * that is worked out here, and the server only checks it and fills in its defaults.
 */
export function previewOf(run: ApplyRun, target: ObjectId, delivery: Delivery): Promise<Outcome> {
  const { set, forceConflicts = false } = run;
  const client = clientFor(run, target);
  const { body, live } = delivery;
  const predecessors = live && !run.isReconciling ? predecessorsOf(set, live) : [];
  const isSettledByHandover = (error: unknown): boolean =>
    hasCode(error, 'CONFLICT') &&
    predecessors.length > 0 &&
    conflictsOf(error).every((conflict) => predecessors.some(({ manager }) => manager === conflict.manager));

  return request(run, target, delivery, async (settings) => {
    const options = { ...settings, dryRun: true };
    const apply = (force: boolean): Promise<Outcome> => client.apply(body, { ...options, force });
    let blockers: string[][] = [];
    const outcome = await apply(forceConflicts)
      .catch((error: unknown) => (isSettledByHandover(error) ? apply(true) : Promise.reject(error)))
      .catch(async (error: unknown): Promise<Outcome> => {
        blockers = live ? blockingDefaults(error, body, live, forceConflicts) : [];
        if (blockers.length === 0) throw error;
        const patch = (type: 'strategic' | 'merge'): Promise<Stored> =>
          client.patch(target.name, removing(body, blockers), { ...options, type });
        const isBuiltIn = !/\..*\//.test(body.apiVersion) || body.apiVersion.includes('.k8s.io/');
        return {
          object: await patch(isBuiltIn ? 'strategic' : 'merge').catch(() => Promise.reject(error)),
          created: false,
        };
      });
    if (!live || outcome.created || predecessors.length + blockers.length === 0) return outcome;

    const own = outcome.object.metadata.managedFields?.findLast(({ manager }) => manager === managerOfSet(set));
    const managers = managersAfter(set, live, { predecessors, blockers, applied: own?.fieldsV1 });
    const inherited = inheritedFrom(predecessors);
    const others = (entries: ManagedFieldsEntry[] = []): unknown[] =>
      entries.filter(({ manager }) => manager !== managerOfSet(set)).map(({ fieldsV1 }) => fieldsV1);
    if (blockers.length === 0 && isSameJson(others(managers), others(live.metadata.managedFields))) return outcome;
    if (Object.keys(inherited).length === 0 || blockers.length > 0) return { ...outcome, managers };
    const { object } = outcome;
    removeFields(object, inherited, [ownedFieldsOf(set, object)?.fieldsV1, ...others(managers)]);
    return { object: await client.replace(object, options), created: false, managers };
  });
}
