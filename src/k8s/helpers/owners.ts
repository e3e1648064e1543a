import pLimit from 'p-limit';
import { AnnalsError, messageOf } from '../../errors/index.ts';
import type { ResourceClient } from '../dynamic/client.ts';
import type { WriteOptions } from '../dynamic/options.ts';
import { formatSelector, type LabelSelector } from '../dynamic/selector.ts';
import { isMissingObject } from '../errors.ts';
import { describeObject, type KubeObjectBase, type OwnerReference } from '../objects.ts';
import { patch } from './update.ts';

const CONCURRENCY = 8;

/** An owner: a reference to it, or the object itself. */
export type Owner = OwnerReference | KubeObjectBase;

/** Some objects could not be changed; the others were. The error's code is that of the first failure. */
export class PartialFailureError extends AnnalsError {
  readonly failures: { name: string; error: unknown }[];

  constructor(failures: PartialFailureError['failures']) {
    const cause = failures[0]?.error;
    const lines = failures.map(({ name, error }) => `\n  ${name}: ${messageOf(error)}`).join('');
    super(cause instanceof AnnalsError ? cause.code : 'FAILED', `Could not change every object:${lines}`, { cause });
    this.failures = failures;
  }
}

/** A reference to `owner`, which must have come from the server. */
export function ownerReferenceTo(
  owner: KubeObjectBase,
  flags: Pick<OwnerReference, 'controller' | 'blockOwnerDeletion'> = {},
): OwnerReference {
  const { name, uid } = owner.metadata;
  if (!name || !uid) throw new AnnalsError('INVALID', 'An owner needs a name and a UID. Create or get it first.');
  return { apiVersion: owner.apiVersion, kind: owner.kind, name, uid, ...flags };
}

const referenceTo = (owner: Owner): OwnerReference => ('metadata' in owner ? ownerReferenceTo(owner) : owner);

type Edit = (object: KubeObjectBase) => void | Promise<void>;

/** The garbage collector deletes an object whose owner it cannot find in that object's namespace. */
async function ownerIsIn(
  resource: ResourceClient<KubeObjectBase>,
  owner: Owner,
  namespace: string | undefined,
  options: WriteOptions,
): Promise<boolean> {
  if ('metadata' in owner) return !owner.metadata.namespace || owner.metadata.namespace === namespace;
  const owners = resource.dynamic.resource({ apiVersion: owner.apiVersion, kind: owner.kind }, namespace);
  if ((await owners.mapping(options)).namespaced && !namespace) return false;
  return (await owners.find(owner.name, { signal: options.signal }))?.metadata.uid === owner.uid;
}

function adding(resource: ResourceClient<KubeObjectBase>, owner: Owner, options: WriteOptions): Edit {
  const reference = referenceTo(owner);
  const checks = new Map<string | undefined, Promise<boolean>>();
  return async ({ metadata }) => {
    const { namespace, ownerReferences: references = [] } = metadata;
    if (!checks.has(namespace)) checks.set(namespace, ownerIsIn(resource, owner, namespace, options));
    if (!(await checks.get(namespace))) {
      const place = namespace ? `in namespace ${namespace}` : 'at cluster scope';
      const problem = `Its owner ${reference.kind} ${reference.name} (UID ${reference.uid}) is not ${place}`;
      throw new AnnalsError('REFUSED', `${problem}, so the reference would dangle.`);
    }
    const rival = reference.controller && references.find(({ controller, uid }) => controller && uid !== reference.uid);
    if (rival) throw new AnnalsError('CONFLICT', `It is already controlled by ${rival.kind} ${rival.name}.`);
    const index = references.findIndex(({ uid }) => uid === reference.uid);
    // An owner that is given as an object has no flags, so an existing reference keeps its own.
    if (index >= 0 && 'metadata' in owner) return;
    metadata.ownerReferences = index < 0 ? [...references, reference] : references.with(index, reference);
  };
}

function removing(owner: Owner): Edit {
  const { uid } = referenceTo(owner);
  return ({ metadata }) => {
    metadata.ownerReferences &&= metadata.ownerReferences.filter((reference) => reference.uid !== uid);
  };
}

/** Edits each object, given by name or whole, going on past failures and skipping those that are absent. */
async function editEach(
  resource: ResourceClient<KubeObjectBase>,
  items: Iterable<string | KubeObjectBase>,
  edit: Edit,
  options: WriteOptions,
): Promise<void> {
  const failures: PartialFailureError['failures'] = [];
  await pLimit(CONCURRENCY).map(items, async (item) => {
    try {
      await patch(resource, typeof item === 'string' ? await resource.get(item, options) : item, edit, options);
    } catch (error) {
      const name = typeof item === 'string' ? item : describeObject(item.kind, item.metadata);
      if (!isMissingObject(error)) failures.push({ name, error });
    }
  });
  options.signal?.throwIfAborted();
  if (failures.length > 0) throw new PartialFailureError(failures);
}

async function select(
  resource: ResourceClient<KubeObjectBase>,
  labelSelector: LabelSelector,
  options: WriteOptions,
): Promise<KubeObjectBase[]> {
  if (formatSelector(labelSelector)) return (await resource.list({ ...options, labelSelector })).items;
  throw new AnnalsError('INVALID', 'An empty selector would match every object. Name at least one label.');
}

/** Adds the owner to the named objects, or updates its reference. Without an owner it does nothing. */
export async function ensureOwnerReferenceForItems(
  resource: ResourceClient<KubeObjectBase>,
  names: Iterable<string>,
  owner: Owner | undefined,
  options: WriteOptions = {},
): Promise<void> {
  if (owner) await editEach(resource, names, adding(resource, owner, options), options);
}

/** As {@link ensureOwnerReferenceForItems}, for the objects that a selector matches. An empty one is refused. */
export async function ensureOwnerReferenceForSelector(
  resource: ResourceClient<KubeObjectBase>,
  selector: LabelSelector,
  owner: Owner | undefined,
  options: WriteOptions = {},
): Promise<void> {
  if (!owner) return;
  await editEach(resource, await select(resource, selector, options), adding(resource, owner, options), options);
}

/** Removes the owner, by UID, from the named objects. */
export async function removeOwnerReferenceForItems(
  resource: ResourceClient<KubeObjectBase>,
  names: Iterable<string>,
  owner: Owner,
  options: WriteOptions = {},
): Promise<void> {
  await editEach(resource, names, removing(owner), options);
}

/** As {@link removeOwnerReferenceForItems}, for the objects that a selector matches. An empty one is refused. */
export async function removeOwnerReferenceForSelector(
  resource: ResourceClient<KubeObjectBase>,
  selector: LabelSelector,
  owner: Owner,
  options: WriteOptions = {},
): Promise<void> {
  await editEach(resource, await select(resource, selector, options), removing(owner), options);
}
