import { builtInRule, mask, maskPair } from '../kinds/index.ts';
import { shownForm } from '../store/internal.ts';
import { isFields } from '../text/index.ts';

/** The collections in which the mirror and apply store Kubernetes objects. */
const HOLDS_OBJECTS =
  /^(namespace|service|deployment|pod|config|secret|volume|route|node|ingress|network|resource|manifest\/object)\//;

/** Whether a record may hold an object's credentials, judged by its path alone. */
export function mayHoldCredentials(key: string): boolean {
  return HOLDS_OBJECTS.test(key);
}

/** Whether a value is from a cluster or a manifest, and is not marked as concealed. Release 0.1.0 marked none. */
function isUnmarked(key: string, value: unknown): boolean {
  if (!isFields(value) || !isFields(value.metadata) || shownForm(value) !== undefined) return false;
  return value.metadata.uid !== undefined || key.startsWith('manifest/');
}

/** A record's value with placeholders for its credentials. A value without credentials is returned as it is. */
export function withoutCredentials(key: string, value: unknown): unknown {
  if (!mayHoldCredentials(key)) return value;
  return isUnmarked(key, value) ? mask(value, builtInRule) : (shownForm(value) ?? value);
}

/** Hides the credentials in two versions of a record. The results differ in the same places as the originals. */
export function pairWithoutCredentials(key: string, before: unknown, after: unknown): [unknown, unknown] {
  if (mayHoldCredentials(key) && isUnmarked(key, before) && isUnmarked(key, after)) {
    return maskPair(before, after, builtInRule);
  }
  return [withoutCredentials(key, before), withoutCredentials(key, after)];
}
