import type { Stored } from '../../k8s/index.ts';
import { type CredentialRule, isKubeObject } from '../../kinds/index.ts';
import { fieldAt, isSameJson } from '../../text/index.ts';
import { digestOfWhole } from '../mirror/model/evidence.ts';
import { actionOf, type Arrival, asksForDryRun, idAt, numberAt, userOf, wordAt } from './arrival.ts';

const VERBS = new Map<unknown, Arrival['verb']>([
  ['CREATE', 'create'],
  ['UPDATE', 'update'],
  ['DELETE', 'delete'],
]);

/** A depth that is well within the call stack, and more than a record may have. */
const MOST_LEVELS = 200;

function isWithin(levels: number, value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return true;
  return levels > 0 && Object.values(value).every((part) => isWithin(levels - 1, part));
}

/**
 * What to keep of the `request` of an AdmissionReview. Undefined if it can change nothing. `rule` finds the credentials
 * that the digest must leave out. Without it there is no digest.
 */
export function arrivalOfReview(request: unknown, time: number, rule: CredentialRule | undefined): Arrival | undefined {
  const [object, old] = [fieldAt(request, 'object'), fieldAt(request, 'oldObject')];
  const verb = VERBS.get(fieldAt(request, 'operation'));
  const action = verb && actionOf(verb, wordAt(request, 'subResource'));
  const user = userOf(fieldAt(request, 'userInfo'));
  const [resource, name] = [
    wordAt(request, 'resource.resource'),
    wordAt(request, 'name') ?? wordAt(object ?? old, 'metadata.name'),
  ];
  if (!action || !user || !resource || !name) return undefined;
  const isDryRun = fieldAt(request, 'dryRun') === true || (action.part === 'eviction' && asksForDryRun(object));
  const isComparable = verb === 'update' && isWithin(MOST_LEVELS, object);
  if (isDryRun || (isComparable && isSameJson(object, old))) return undefined;

  const [group = '', version] = [wordAt(request, 'resource.group'), wordAt(request, 'resource.version')];
  const arrival: Arrival = {
    object: { group, version, resource, namespace: wordAt(request, 'namespace'), name },
    began: time,
    ended: time,
    source: 'admission',
    ...action,
    uid: idAt(action.verb === 'create' ? object : old, 'metadata.uid'),
    from: idAt(old, 'metadata.resourceVersion'),
    user,
  };
  if (verb === 'delete' && wordAt(old, 'metadata.deletionTimestamp')) arrival.effect = 'repeat';
  else if (action.part === 'scale') arrival.part = `scale ${numberAt(object, 'spec.replicas') ?? 0}`;
  else if (isComparable && rule && isKubeObject(object)) arrival.digest = digestOfWhole(object as Stored, rule);
  return arrival;
}
