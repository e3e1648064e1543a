import { fieldAt, type Fields, isFields } from '../../text/index.ts';
import {
  actionOf,
  type Arrival,
  asksForDryRun,
  idAt,
  nameIn,
  numberAt,
  userOf,
  withConsequence,
  wordAt,
} from './arrival.ts';

const VERBS = new Map<unknown, Arrival['verb']>([
  ['create', 'create'],
  ['update', 'update'],
  ['patch', 'update'],
  ['delete', 'delete'],
  ['deletecollection', 'delete'],
]);
const DRY_RUN = /[?&]dryRun=[^&]/;
const CREATED = 201;
/** The first moment of the year 2200. A later time is a mistake. */
const LATEST_TIME = 7_258_118_400_000;

/** When an audit event's request began and ended, in milliseconds. Undefined if it does not say. */
export function timesOf(event: Fields): Pick<Arrival, 'began' | 'ended'> | undefined {
  const [first, last] = ['requestReceivedTimestamp', 'stageTimestamp'].map((name) =>
    Date.parse(wordAt(event, name) ?? ''),
  );
  const ended = last || first!;
  return ended > 0 && ended < LATEST_TIME ? { began: first! > 0 ? Math.min(first!, ended) : ended, ended } : undefined;
}

/** What to keep of an audit event: nothing if it changed nothing, and for a collection, one request for each object. */
export function arrivalsOfEvent(event: Fields): Arrival[] {
  const { stage = 'ResponseComplete', objectRef: ref, requestObject: body, responseObject: response } = event;
  const code = numberAt(event, 'responseStatus.code') ?? 0;
  const verb = event.verb === 'create' || code !== CREATED ? VERBS.get(event.verb) : 'create';
  if (!verb || stage !== 'ResponseComplete' || !(code >= 200 && code < 300)) return [];
  const action = actionOf(verb, wordAt(ref, 'subresource'));
  const [times, user, resource] = [timesOf(event), userOfEvent(event), wordAt(ref, 'resource')];
  if (!action || !times || !user || !resource) return [];
  const address = wordAt(event, 'requestURI', Infinity) ?? '';
  if (DRY_RUN.test(address) || (action.verb === 'delete' && asksForDryRun(body))) return [];

  const common = { ...times, source: 'audit', ...action, user } as const;
  const [group = '', version] = [wordAt(ref, 'apiGroup'), wordAt(ref, 'apiVersion')];
  const about = (value: unknown, name: string | undefined, facts: Partial<Arrival>): Arrival[] => {
    const namespace = wordAt(ref, 'namespace') ?? wordAt(value, 'metadata.namespace');
    const object = name && { group, version, resource, namespace, name };
    return object ? withConsequence({ object, ...common, uid: idAt(value, 'metadata.uid'), ...facts }) : [];
  };
  if (event.verb === 'deletecollection') {
    const items = fieldAt(response, 'items');
    if (items === undefined) {
      const object = { group, version, resource, namespace: wordAt(ref, 'namespace'), name: undefined };
      return [{ object, ...common, part: 'collection' }];
    }
    return (Array.isArray(items) ? items : []).flatMap((item: unknown) => {
      const effect = wordAt(item, 'metadata.deletionTimestamp') ? 'repeat' : effectOfDelete(event);
      return about(item, wordAt(item, 'metadata.name'), { effect });
    });
  }
  const facts = action.verb === 'delete' ? factsOfDelete(event) : factsOfWrite(event, action, times.began);
  return facts ? about(response, wordAt(ref, 'name') ?? wordAt(response, 'metadata.name'), facts) : [];
}

function userOfEvent({ user, impersonatedUser, userAgent, sourceIPs }: Fields): Arrival['user'] | undefined {
  // The client can choose every address but the last, which is that of the connection.
  const address = Array.isArray(sourceIPs) ? idAt(sourceIPs.slice(-1), '0') : undefined;
  const isImpersonated = nameIn(impersonatedUser) !== undefined;
  const impersonatedBy = isImpersonated ? nameIn(user) : undefined;
  return userOf(isImpersonated ? impersonatedUser : user, { impersonatedBy, agent: userAgent, address });
}

/** A dry run may be asked for in the address or in the body, so it is ruled out only if both were logged. */
function effectOfDelete({ level, annotations, requestURI, requestObject, user }: Fields): Arrival['effect'] {
  // A kubelet only finishes a delete that someone else has asked for.
  if (wordAt(user, 'username')?.startsWith('system:node:')) return 'repeat';
  const isCut = typeof requestObject === 'string' || (isFields(annotations) && 'audit.k8s.io/truncated' in annotations);
  const hasBody = (level === 'Request' || level === 'RequestResponse') && !isCut;
  return hasBody && typeof requestURI === 'string' ? 'certain' : undefined;
}

function factsOfDelete(event: Fields): Partial<Arrival> {
  const { responseObject: response } = event;
  const uid =
    idAt(response, 'metadata.uid') ?? idAt(response, 'details.uid') ?? idAt(event, 'responseStatus.details.uid');
  // If the object is gone, the version in the answer is one that no record has.
  const to = isGone(response) ? undefined : idAt(response, 'metadata.resourceVersion');
  return { uid, to, effect: effectOfDelete(event) };
}

function isGone(object: unknown): boolean {
  const [finalizers, grace] = [
    fieldAt(object, 'metadata.finalizers'),
    fieldAt(object, 'metadata.deletionGracePeriodSeconds'),
  ];
  return grace === 0 && !(Array.isArray(finalizers) && finalizers.length > 0);
}

/** Undefined if the answer shows that no new version was made. */
function factsOfWrite(
  event: Fields,
  { verb, part }: Pick<Arrival, 'verb' | 'part'>,
  began: number,
): Partial<Arrival> | undefined {
  const { objectRef: ref, responseObject: response } = event;
  const to = idAt(response, 'metadata.resourceVersion');
  if (verb === 'create' || part === 'binding') return { to };
  const from = event.verb === 'update' ? idAt(ref, 'resourceVersion') : undefined;
  // Removing the last finalizer deletes the object, and answers with the version before.
  if ((to !== undefined && to === from) || (part === undefined && isGone(response) && !hasOwnFinalizers(response)))
    return undefined;
  return { from, to, effect: effectOfUpdate(event, began) };
}

/** A namespace keeps its finalizers in its spec. */
function hasOwnFinalizers(object: unknown): boolean {
  return fieldAt(object, 'spec.finalizers') !== undefined;
}

/** A write that sets any field stamps its manager with the time, in whole seconds. One that only removes does not. */
function effectOfUpdate({ responseObject, requestURI, userAgent }: Fields, began: number): Arrival['effect'] {
  const entries = fieldAt(responseObject, 'metadata.managedFields');
  if (!Array.isArray(entries) || typeof requestURI !== 'string') return undefined;
  const program = typeof userAgent === 'string' ? userAgent.split('/')[0] : '';
  const manager = new URLSearchParams(requestURI.split('?')[1]).get('fieldManager') ?? program;
  const isFresh = (entry: unknown): boolean =>
    wordAt(entry, 'manager') === manager && Date.parse(wordAt(entry, 'time') ?? '') > began - 1000;
  return entries.some(isFresh) ? 'certain' : 'doubtful';
}
