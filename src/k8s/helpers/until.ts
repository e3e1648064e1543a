import type { ResourceClient } from '../dynamic/client.ts';
import type { KubeObjectBase, ObjectMeta } from '../objects.ts';
import { annotationWait, deletionWait, labelWait } from '../wait/conditions.ts';
import type { ConditionFn } from '../wait/types.ts';
import { createWaiter } from '../wait/waiter.ts';

/** Options of a wait on one object. */
export interface UntilOptions {
  /** Milliseconds to wait. If it is absent or not positive, there is no limit. */
  timeout?: number;
  signal?: AbortSignal;
}

async function until(
  resource: ResourceClient<KubeObjectBase>,
  name: string,
  condition: ConditionFn,
  options: UntilOptions & { uid?: string },
): Promise<ObjectMeta | undefined> {
  const { timeout = 0, signal, uid } = options;
  const [result] = await createWaiter(resource.dynamic).wait({
    resources: [{ type: resource.type, namespace: resource.namespace, name, uid }],
    condition,
    options: { timeout: timeout > 0 ? timeout : Infinity },
    signal,
  });
  return result?.object?.metadata;
}

/** Waits for the object to exist and have the label, with `value` if given. Resolves with the label's value. */
export async function untilHasLabel(
  resource: ResourceClient<KubeObjectBase>,
  name: string,
  key: string,
  options: UntilOptions & { value?: string } = {},
): Promise<string> {
  return (await until(resource, name, labelWait(key, options.value), options))?.labels?.[key] ?? '';
}

/** As {@link untilHasLabel}, for an annotation. */
export async function untilHasAnnotation(
  resource: ResourceClient<KubeObjectBase>,
  name: string,
  key: string,
  options: UntilOptions & { value?: string } = {},
): Promise<string> {
  return (await until(resource, name, annotationWait(key, options.value), options))?.annotations?.[key] ?? '';
}

/** Watches until the object with `uid`, or else the first one seen, is gone or replaced. It deletes nothing. */
export async function waitUntilDeleted(
  resource: ResourceClient<KubeObjectBase>,
  name: string,
  options: UntilOptions & { uid?: string } = {},
): Promise<void> {
  await until(resource, name, deletionWait(), options);
}
