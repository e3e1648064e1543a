import { hash } from 'node:crypto';
import type { ChangeEvidence } from '../../../events/index.ts';
import type { ManagedFieldsEntry, Stored } from '../../../k8s/index.ts';
import { mirrorRequests } from '../../../keys/mirror-requests.ts';
import {
  changedFields,
  conditionAt,
  type CredentialRule,
  findCredentials,
  PLACEHOLDER,
  replaceCredentials,
  textAt,
  withheld,
} from '../../../kinds/index.ts';
import { fieldAt, isSameJson, printJson } from '../../../text/index.ts';
import { contentOf } from './content.ts';

// The mirror stores with each change what it alone can know: the version that the change replaced, and whether it began
// a delete. Readers compare this evidence with the requests that the cluster received.

/** A digest only tells apart the few requests for one version, so 18 bits are plenty. They reveal little of a value. */
const DIGEST_LENGTH = 3;

/** What is remembered of an object's last version. */
export interface LastSeen {
  uid: string;
  /** Empty if the version that was seen last must not be compared with the next. */
  resourceVersion: string;
  /** Set once the object is being deleted: its grace period, and the evidence that its removal will have. */
  deletion?: { grace: number | undefined; evidence: ChangeEvidence } | undefined;
}

/** What a watch tells beside the object. Times are in milliseconds since 1970. */
export interface WatchedEvent {
  isAdded: boolean;
  now: number;
  /** Set while the mirror catches up: the event happened after this time. */
  since: number | undefined;
}

/** The evidence of an object's creation or modification, without its digest and part. */
export function evidenceOfWrite({ metadata }: Stored, old: LastSeen | undefined, event: WatchedEvent): ChangeEvidence {
  const { uid, resourceVersion: to, deletionTimestamp, deletionGracePeriodSeconds: grace } = metadata;
  const { isAdded, since } = event;
  if (!old) return { verb: isAdded ? 'create' : 'update', uid, to, since };
  const verb = !deletionTimestamp
    ? 'update'
    : !old.deletion
      ? 'delete'
      : old.deletion.grace === grace
        ? 'update'
        : 'hasten';
  return { verb, uid, from: old.resourceVersion, to, since };
}

/** What to remember of an object that is being deleted. Its removal belongs to whoever first asked for that. */
export function deletionOf(
  object: Stored,
  old: LastSeen | undefined,
  evidence: ChangeEvidence | undefined,
  event: WatchedEvent | undefined,
): LastSeen['deletion'] {
  const { uid, deletionTimestamp, deletionGracePeriodSeconds: grace } = object.metadata;
  if (!deletionTimestamp) return undefined;
  if (old?.deletion) return { ...old.deletion, grace };
  if (evidence?.verb === 'delete') return { grace, evidence: { ...evidence, part: undefined, asked: event!.now } };
  return { grace, evidence: { verb: 'delete', uid, asked: mirrorRequests.identify(object).deleted } };
}

export function evidenceOfRemoval(
  { metadata: { uid } }: Stored,
  old: LastSeen | undefined,
  { since }: WatchedEvent,
): ChangeEvidence {
  const known = old?.uid === uid ? old : undefined;
  return known?.deletion?.evidence ?? { verb: 'delete', uid, from: known?.resourceVersion || undefined, since };
}

/**
 * A digest of an object's content, which the mirror and the admission webhook both work out. `shown` must have
 * placeholders for its credentials. They all count alike, so the digest says nothing about a credential.
 */
export function digestOf(shown: { metadata: object }, managedFields: readonly ManagedFieldsEntry[] = []): string {
  const content = printJson({
    ...shown,
    valueVersions: undefined,
    metadata: { ...shown.metadata, resourceVersion: undefined },
  });
  // The managers and their times tell apart two requests that set the same content, or only a credential.
  const managers = managedFields.map(({ manager, time }) => `${manager} ${time}`).sort();
  return hash('sha1', content.replace(PLACEHOLDER, '') + managers.join(), 'base64url').slice(0, DIGEST_LENGTH);
}

/** As {@link digestOf}, for an object as the cluster has it. */
export function digestOfWhole(object: Stored, rule: CredentialRule): string {
  const content = contentOf(object, {}, rule)!;
  const shown = replaceCredentials(content, findCredentials(content, rule), () => withheld(1));
  return digestOf(shown, object.metadata.managedFields);
}

/** The subresource that would make just this change. Undefined if none would. */
export function partChanged(before: unknown, after: unknown): string | undefined {
  const isNew = (read: (value: unknown) => unknown): boolean => Boolean(read(after)) && !read(before);
  if (isNew((pod) => conditionAt(pod, 'DisruptionTarget', 'reason') === 'EvictionByEvictionAPI')) return 'eviction';
  if (textAt(after, 'kind') === 'Pod' && isNew((pod) => textAt(pod, 'spec.nodeName'))) return 'binding';
  const withoutStatus = (value: unknown): object => ({ ...(value as object), status: undefined });
  const fields = changedFields(withoutStatus(before), withoutStatus(after));
  if (fields.length === 0)
    return isSameJson(fieldAt(before, 'status'), fieldAt(after, 'status')) ? undefined : 'status';
  const { field, after: amount } = fields[0]!;
  return fields.length === 1 && field.startsWith('spec.') && typeof amount === 'number' ? `scale ${amount}` : undefined;
}
