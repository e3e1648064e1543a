import { isDeepStrictEqual } from 'node:util';
import { AnnalsError } from '../../errors/index.ts';
import { copyJson } from '../../text/index.ts';
import type { ResourceClient } from '../dynamic/client.ts';
import type { WriteOptions } from '../dynamic/options.ts';
import { isMissingObject } from '../errors.ts';
import { apiVersionOf, describeObject, type KubeObjectBase, type ObjectMeta, type Stored } from '../objects.ts';
import { findClash, mergePatchBetween } from './merge-patch.ts';
import { retryOnConflict } from './retry.ts';

/** What a write did. */
export type Verb = 'created' | 'patched' | 'unchanged';

/** An object after a write, and what the write did. */
export interface WriteResult<T extends KubeObjectBase> {
  object: Stored<T>;
  verb: Verb;
}

/** Changes a copy of an object, in place or by returning another. After a conflict it runs again, on a fresh copy. */
export type Transform<T> = (object: T) => T | void | Promise<T | void>;

async function transformed<T extends KubeObjectBase>(object: T, transform: Transform<T>): Promise<T> {
  const copy = structuredClone(object);
  const returned = (await transform(copy)) ?? copy;
  // An arrow function without braces returns the value that it assigned. Patching to that would empty the object.
  if (returned.kind !== object.kind) {
    const what = describeObject(object.kind, object.metadata);
    throw new AnnalsError('INVALID', `The transform of ${what} must return a whole ${object.kind}, or nothing.`);
  }
  const result = copyJson(returned);
  // A transform that builds its own metadata must not drop the version check, or write to another object.
  const { name, namespace = result.metadata?.namespace, uid, resourceVersion } = object.metadata;
  return copyJson({ ...result, metadata: { ...result.metadata, name, namespace, uid, resourceVersion } });
}

/** Reads the latest version of `known`. If another object has taken its name, the conflict is not retried. */
async function refetch<T extends KubeObjectBase>(
  resource: ResourceClient<T>,
  known: T,
  options: WriteOptions,
): Promise<Stored<T>> {
  const { name = '', uid } = known.metadata;
  const latest = await resource.at(known).get(name, options);
  if (!uid || uid === latest.metadata.uid) return latest;
  const what = describeObject(known.kind, known.metadata);
  throw new AnnalsError('CONFLICT', `${what} was deleted and created again. Read it afresh.`);
}

/** Calls `write` with `known`, and after each conflict, with the latest version. */
function fromLatest<T extends KubeObjectBase, R>(
  resource: ResourceClient<T>,
  known: T,
  options: WriteOptions,
  write: (base: Stored<T>) => Promise<R>,
): Promise<R> {
  return retryOnConflict(options, async (failures) => {
    const usable = failures === 0 && known.metadata.resourceVersion;
    return write(usable ? (copyJson(known) as Stored<T>) : await refetch(resource, known, options));
  });
}

async function sendPatch<T extends KubeObjectBase>(
  resource: ResourceClient<T>,
  base: Stored<T>,
  changes: Record<string, unknown> | undefined,
  options: WriteOptions,
): Promise<WriteResult<T>> {
  if (!changes) return { object: base, verb: 'unchanged' };
  const { name, resourceVersion } = base.metadata;
  const guarded = { ...changes, metadata: { ...(changes.metadata as object), resourceVersion } };
  const object = await resource.at(base).patch(name, guarded, { ...options, type: 'merge' });
  const same = options.dryRun ? isDeepStrictEqual(object, base) : object.metadata.resourceVersion === resourceVersion;
  return { object, verb: same ? 'unchanged' : 'patched' };
}

async function patchOnce<T extends KubeObjectBase>(
  resource: ResourceClient<T>,
  base: Stored<T>,
  transform: Transform<T>,
  options: WriteOptions,
): Promise<WriteResult<T>> {
  return sendPatch(resource, base, mergePatchBetween(base, await transformed<T>(base, transform)), options);
}

/** Sends what `transform` changes in `current` as a merge patch, if anything. No concurrent update is lost. */
export function patch<T extends KubeObjectBase>(
  resource: ResourceClient<T>,
  current: NoInfer<T>,
  transform: Transform<NoInfer<T>>,
  options: WriteOptions = {},
): Promise<WriteResult<T>> {
  return fromLatest(resource, current, options, (base) => patchOnce(resource, base, transform, options));
}

/** Sends the difference between two objects. It is a `CONFLICT` only if someone else has changed the same field. */
export function patchObject<T extends KubeObjectBase>(
  resource: ResourceClient<T>,
  current: NoInfer<T>,
  modified: NoInfer<T>,
  options: WriteOptions = {},
): Promise<WriteResult<T>> {
  return fromLatest(resource, current, options, async (base) => {
    const changes = mergePatchBetween(copyJson(current), await transformed(current, () => modified));
    const theirs = current.metadata.resourceVersion ? mergePatchBetween(copyJson(current), base) : undefined;
    const field = changes && theirs && findClash(changes, theirs);
    if (!field) return sendPatch(resource, base, changes, options);
    const what = describeObject(base.kind, base.metadata);
    throw new AnnalsError('CONFLICT', `Someone else has changed ${field} of ${what}. Read it afresh, or use patch.`);
  });
}

/** Patches the object, or creates it from a stub with its kind and all of `metadata`. Concurrent calls are safe. */
export function createOrPatch<T extends KubeObjectBase>(
  resource: ResourceClient<T>,
  metadata: ObjectMeta & { name: string },
  transform: Transform<NoInfer<T>>,
  options: WriteOptions = {},
): Promise<WriteResult<T>> {
  const home = resource.at({ metadata });
  return retryOnConflict(options, async () => {
    const current = await home.find(metadata.name, options);
    try {
      if (current) return await patchOnce(home, current, transform, options);
    } catch (error) {
      if (!isMissingObject(error)) throw error;
    }
    const mapping = await home.mapping(options);
    const fresh = { ...metadata, uid: undefined, resourceVersion: undefined };
    const stub = { apiVersion: apiVersionOf(mapping), kind: mapping.kind, metadata: fresh } as T;
    return { object: await home.create(await transformed(stub, transform), options), verb: 'created' };
  });
}

/** Gets, transforms and replaces an object, and starts again after each conflict. */
export function tryUpdate<T extends KubeObjectBase>(
  resource: ResourceClient<T>,
  metadata: { name: string; namespace?: string },
  transform: Transform<NoInfer<T>>,
  options: WriteOptions = {},
): Promise<Stored<T>> {
  const home = resource.at({ metadata });
  return retryOnConflict(options, async () => {
    const current = await home.get(metadata.name, options);
    return home.replace(await transformed<T>(current, transform), options);
  });
}

/** Transforms `object` and replaces its status. After each conflict it starts again from the latest version. */
export function updateStatus<T extends KubeObjectBase>(
  resource: ResourceClient<T>,
  object: NoInfer<T>,
  transform: Transform<NoInfer<T>>,
  options: WriteOptions = {},
): Promise<Stored<T>> {
  return fromLatest(resource, object, options, async (base) => {
    const { kind, subresources } = await resource.mapping(options);
    if (subresources?.includes('status') === false) {
      throw new AnnalsError('INVALID', `${kind} has no status subresource. Use tryUpdate or patch.`);
    }
    return resource.replace(await transformed<T>(base, transform), { ...options, subresource: 'status' });
  });
}

/** Sets these labels, removes those that are `null`, and leaves the rest. It works on any kind. */
export function applyLabels<T extends KubeObjectBase>(
  resource: ResourceClient<T>,
  name: string,
  labels: Record<string, string | null>,
  options: WriteOptions = {},
): Promise<Stored<T>> {
  return resource.patch(name, { metadata: { labels: { ...labels } } }, options);
}
