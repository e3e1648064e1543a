import type { Stored } from '../../k8s/index.ts';
import { type CredentialRule, isKubeObject } from '../../kinds/index.ts';
import { fieldAt, isSameJson } from '../../text/index.ts';
import { digestOfWhole } from '../mirror/model/evidence.ts';
import { actionOf, type Arrival, asksForDryRun, idAt, userOf, wordAt } from './arrival.ts';

const VERBS = new Map<unknown, Arrival['verb']>([
  ['CREATE', 'create'],
  ['UPDATE', 'update'],
  ['DELETE', 'delete'],
]);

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
  if (isDryRun || (verb === 'update' && isSameJson(object, old))) return undefined;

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
  else if (action.part === 'scale') arrival.part = `scale ${Number(fieldAt(object, 'spec.replicas') ?? 0)}`;
  else if (verb === 'update' && rule && isKubeObject(object)) arrival.digest = digestOfWhole(object as Stored, rule);
  return arrival;
}
