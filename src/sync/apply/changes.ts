import type { KubeObject } from '../../k8s/index.ts';
import { type CredentialRule, differences, maskPair } from '../../kinds/index.ts';
import { looksLikeSecret } from '../manifests/validate.ts';
import { ownAnnotations } from './attribution.ts';
import { masked } from './secrets.ts';
import type { FieldChange } from './types.ts';

function content({ metadata, status, ...rest }: KubeObject, withStatus: boolean): object {
  const { managedFields: _fields, resourceVersion: _version, generation: _generation, ...described } = metadata;
  const annotations = Object.fromEntries(ownAnnotations(metadata));
  return { ...rest, metadata: { ...described, annotations }, ...(withStatus && { status }) };
}

/** The fields in which two states of an object differ, leaving out the server's bookkeeping and our own. */
export function changesBetween(
  before: KubeObject,
  after: KubeObject,
  withStatus: boolean,
  rule: CredentialRule,
): FieldChange[] {
  const [old, current] = [content(before, withStatus), content(after, withStatus)];
  const changes = differences(old, current);
  if (looksLikeSecret(after) || changes.length === 0) return changes.map(masked);
  return differences(...maskPair(old, current, rule));
}
