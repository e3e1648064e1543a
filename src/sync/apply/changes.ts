import type { KubeObject } from '../../k8s/index.ts';
import { differences } from '../manifests/differences.ts';
import { isSecret } from '../manifests/validate.ts';
import { STAMP_PREFIX } from './attribution.ts';
import { LAST_APPLIED, masked } from './secrets.ts';
import type { FieldChange } from './types.ts';

function content({ metadata, status, ...rest }: KubeObject, withStatus: boolean): object {
  const { managedFields: _fields, resourceVersion: _version, generation: _generation, ...described } = metadata;
  const annotations = Object.entries(metadata.annotations ?? {}).filter(
    ([name]) => name !== LAST_APPLIED && !name.startsWith(STAMP_PREFIX),
  );
  return {
    ...rest,
    metadata: { ...described, annotations: Object.fromEntries(annotations) },
    ...(withStatus && { status }),
  };
}

/** The fields in which two states of an object differ, leaving out the server's bookkeeping and our own. */
export function changesBetween(before: KubeObject, after: KubeObject, withStatus: boolean): FieldChange[] {
  const changes = differences(content(before, withStatus), content(after, withStatus));
  return isSecret(after) ? changes.map(masked) : changes;
}
