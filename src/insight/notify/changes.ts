import { type Event, type InvalidMarker, isMirrorsOwn } from '../../events/index.ts';
import { excerpt } from '../../kinds/excerpts.ts';
import {
  builtInRule,
  isCluster,
  isEventPath,
  isPerson,
  listAt,
  mask,
  maskPair,
  objectNameOf,
  startsRollout,
} from '../../kinds/index.ts';
import { labelsOfPath } from '../../kinds/names.ts';
import { fieldAt } from '../../text/index.ts';
import { editOf } from '../read/edits.ts';
import type { NotifiedChange } from './types.ts';

/** Records that only report: statuses, what the mirror works out by itself, and the presence of processes. */
const REPORTS = /^(endpoint|node\/status|ingress\/status|system)\//;
const WORKED_OUT = /^(cluster|subnet)\//;
/** Kubernetes gives each namespace this account, and does not say that it did. */
const DEFAULT_ACCOUNT = /^resource\/ServiceAccount\/[^/]+\/default$/;
const MOST_FIELDS = 10;
const TEXT_LENGTH = 400;

/** Whether an event is only about where or whether the registry keeps a mirrored object, and not about the object. */
export function isFiling(event: Event): boolean {
  const { type, cause, owner, movedFrom, movedTo } = event;
  const isHalfOfMove = type !== 'update' && (movedFrom ?? movedTo) !== undefined;
  return isHalfOfMove || cause === 'move' || (cause === 'outside' && owner === 'mirror') || isMirrorsOwn(event);
}

/** The registry keeps a service's own records as they are given. A message goes further, so their passwords are masked. */
function masked(event: Event): Event {
  const { type, owner, key } = event;
  let { previous, value } = event;
  if (type !== 'update' || owner === 'mirror' || previous === undefined) return event;
  // A string or a list has only its path to say what it is, as in `api-token/stripe`. Any segment may say so.
  for (const name of key.split('/')) {
    const [before, after] = maskPair({ [name]: previous }, { [name]: value }, builtInRule);
    [previous, value] = [before[name], after[name]];
  }
  return { ...event, previous, value };
}

/** The reason that a writer gave, cut short and without any credential that it quotes. */
export function shownReason(reason: string): string {
  return excerpt(mask({ reason }, builtInRule).reason, TEXT_LENGTH);
}

function objectOf(key: string): Pick<NotifiedChange, 'object'> {
  return labelsOfPath(key, undefined).kind ? { object: objectNameOf(key) } : {};
}

/** The change that an event stands for. Undefined if it changed only status or bookkeeping. */
export function changeOf(event: Event): NotifiedChange | undefined {
  const { key, owner, cause, reason, encrypted } = event;
  if (REPORTS.test(key) || isEventPath(key) || (owner === 'mirror' && WORKED_OUT.test(key)) || isFiling(event))
    return undefined;
  const edit = editOf(encrypted ? event : masked(event), 'self', false);
  if (!edit) return undefined;
  const { object: _, relation: __, changes, omittedChanges = 0, summary, ...change } = edit.change;
  const omitted = omittedChanges + Math.max(0, changes.length - MOST_FIELDS);
  return {
    ...change,
    ...objectOf(key),
    summary: cause === 'expiry' ? 'expired' : excerpt(summary, TEXT_LENGTH),
    changes: changes.slice(0, MOST_FIELDS).map((field) => ({ ...field, field: excerpt(field.field, TEXT_LENGTH) })),
    ...(omitted > 0 && { omittedChanges: omitted }),
    ...(reason && { reason: shownReason(reason) }),
    ...(cause === 'expiry' && { expired: true }),
    ...(startsRollout(event) && { rollout: true }),
  };
}

/** A write whose value cannot be read, such as one that is encrypted with a key that this process lacks. */
export function unreadableChange({ key, rev, time, actor }: InvalidMarker): NotifiedChange {
  const object = objectOf(key);
  const summary = 'written, but the value cannot be read';
  // The actor of a Kubernetes object's record is the mirror, which is not its author.
  return { key, rev, time, type: 'update', ...object, ...(!object.object && { author: actor }), summary, changes: [] };
}

/**
 * Whether a change to a mirrored object only follows from another: a controller of Kubernetes made it, or the object
 * belongs to a controller and no person is known to have touched it.
 */
export function isConsequence(event: Event): boolean {
  const { key, type, owner, value, previous, release } = event;
  if (owner !== 'mirror' || release !== undefined) return false;
  if (isCluster(event)) return true;
  if (isPerson(event)) return false;
  const owners = listAt(value ?? previous, 'metadata.ownerReferences');
  const isOwned = key.startsWith('pod/') ? owners.length > 0 : owners.some((each) => fieldAt(each, 'controller'));
  return isOwned || (type === 'create' && DEFAULT_ACCOUNT.test(key));
}
