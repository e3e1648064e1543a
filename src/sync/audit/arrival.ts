import type { WriteRequest } from '../../events/index.ts';
import { fieldAt } from '../../text/index.ts';

// Audit events and reviews come from outside, so no field of theirs is trusted to have a type or a length.

/** The object that a request is about, as Kubernetes names it. */
export interface ObjectName {
  group: string;
  version: string | undefined;
  resource: string;
  namespace: string | undefined;
  /** Absent if the request is for all objects of the kind, or for some that it does not name. */
  name: string | undefined;
}

/** A write request that is yet to be filed under its object's record. */
export interface Arrival extends Omit<WriteRequest, 'subject'> {
  object: ObjectName;
}

const LONGEST = { text: 320, agent: 200, group: 128, version: 64 };
const MOST_GROUPS = 16;
/** Subresources through which a request writes the whole object, or its status. */
const WRITES_OBJECT = new Set(['ephemeralcontainers', 'resize', 'approval', 'finalize']);

/** The text at a dotted path. Undefined if there is none, or if it is too long to be true. */
export function wordAt(value: unknown, path: string, longest = LONGEST.text): string | undefined {
  const found = fieldAt(value, path);
  return typeof found === 'string' && found !== '' && found.length <= longest ? found : undefined;
}

/** The number at a dotted path, which an export may have written as text. Undefined if there is none. */
export function numberAt(value: unknown, path: string): number | undefined {
  const found = fieldAt(value, path);
  return typeof found === 'number' || typeof found === 'string' ? Number(found) : undefined;
}

/** The name in a `UserInfo`. One that is too long is cut, since dropping it could leave another user as the author. */
export function nameIn(info: unknown): string | undefined {
  const name = wordAt(info, 'username', Infinity);
  return name && name.length > LONGEST.text ? `${name.slice(0, LONGEST.text - 1)}…` : name;
}

/** A UID or a resource version at a dotted path. */
export function idAt(value: unknown, path: string): string | undefined {
  return wordAt(value, path, LONGEST.version);
}

/** The user in a `UserInfo`, with what else is known of the client. Undefined if it has no name. */
export function userOf(
  info: unknown,
  client: { impersonatedBy?: string | undefined; agent?: unknown; address?: string | undefined } = {},
): WriteRequest['user'] | undefined {
  const [name, listed] = [nameIn(info), fieldAt(info, 'groups')];
  if (name === undefined) return undefined;
  const { impersonatedBy, agent, address } = client;
  const groups = (Array.isArray(listed) ? listed.slice(0, MOST_GROUPS) : []).filter(
    (group): group is string => typeof group === 'string' && group.length <= LONGEST.group,
  );
  return {
    name,
    ...(groups.length > 0 && { groups }),
    ...(impersonatedBy && { impersonatedBy }),
    ...(typeof agent === 'string' && agent && { agent: agent.slice(0, LONGEST.agent) }),
    ...(address && { address }),
  };
}

/** What a request for a subresource does to its object. Undefined if it leaves the object alone, as `exec` does. */
export function actionOf(
  verb: WriteRequest['verb'],
  subresource: string | undefined,
): Pick<WriteRequest, 'verb' | 'part'> | undefined {
  if (subresource === undefined) return { verb };
  if (subresource === 'eviction') return { verb: 'delete', part: subresource };
  if (['status', 'scale', 'binding'].includes(subresource)) return { verb: 'update', part: subresource };
  return WRITES_OBJECT.has(subresource) ? { verb: 'update' } : undefined;
}

/** Whether the body of a delete or an eviction asks for a dry run. */
export function asksForDryRun(body: unknown): boolean {
  return ['dryRun', 'deleteOptions.dryRun'].some((path) => {
    const modes = fieldAt(body, path);
    return Array.isArray(modes) && modes.length > 0;
  });
}

/** A request, and if it deletes a CRD, one for all objects of that kind. They go without requests of their own. */
export function withConsequence(arrival: Arrival): Arrival[] {
  const { object, verb, began, ended, source, user, effect } = arrival;
  if (verb !== 'delete' || effect === 'repeat' || object.resource !== 'customresourcedefinitions') return [arrival];
  const [resource = '', ...group] = object.name?.split('.') ?? [];
  const all = { group: group.join('.'), resource, version: undefined, namespace: undefined, name: undefined };
  return [arrival, { object: all, began, ended, source, verb, part: 'collection', user }];
}
