import { fieldAt, type Fields, isFields } from '../../text/index.ts';
import { wordAt } from './arrival.ts';

// Managed clusters wrap or rewrite their audit events. This turns each vendor's entry back into a native event.

/** Where CloudWatch, Azure Monitor and common log shippers put the native event, usually as a string. */
const WRAPPERS = ['message', '@message', 'properties', 'log', 'log_s'];
/** The columns of Azure's tables AKSAudit and AKSAuditAdmin, and the native field of each. */
const AKS_COLUMNS = {
  Level: 'level',
  Stage: 'stage',
  Verb: 'verb',
  RequestUri: 'requestURI',
  UserAgent: 'userAgent',
  RequestReceivedTime: 'requestReceivedTimestamp',
  StageReceivedTime: 'stageTimestamp',
  User: 'user',
  SourceIps: 'sourceIPs',
  ObjectRef: 'objectRef',
  ResponseStatus: 'responseStatus',
  RequestObject: 'requestObject',
  ResponseObject: 'responseObject',
  Annotations: 'annotations',
};
/** `GROUP/VERSION`, perhaps a namespace, the resource, and perhaps a name and a subresource. */
const GKE_NAME =
  /^([^/]+)\/(v\d[^/]*)(?:\/namespaces\/([^/]+)(?=\/(?!(?:status|finalize)$)))?\/([^/]+)(?:\/([^/]+))?(?:\/([^/]+))?$/;
/** GKE gives one time for a request, so the request is taken to have lasted this long. */
const GKE_DURATION_MS = 1000;

/**
 * The audit event in an entry of an export. `other` is an entry of another log that was exported with it, and undefined
 * is one that cannot be understood.
 */
export function eventIn(entry: unknown, depth = 0): Fields | 'other' | undefined {
  if (!isFields(entry) || depth > 3) return undefined;
  if (typeof entry.verb === 'string' && isFields(entry.user)) return entry;
  if (isFields(entry.protoPayload)) return fromGke(entry, entry.protoPayload);
  if (typeof entry.Verb === 'string') return fromAksTable(entry);
  if (typeof entry.logName === 'string') return 'other';
  const inner = WRAPPERS.map((name) => entry[name]).find((found) => typeof found === 'string' || isFields(found));
  if (typeof inner === 'string' && !inner.trimStart().startsWith('{')) return 'other';
  return eventIn(parsed(inner), depth + 1);
}

/** A value that may have been exported as a string of JSON. */
function parsed(value: unknown): unknown {
  try {
    return typeof value === 'string' && /^\s*[[{]/.test(value) ? JSON.parse(value) : value;
  } catch {
    return value;
  }
}

function fromAksTable(row: Fields): Fields {
  return Object.fromEntries(Object.entries(AKS_COLUMNS).map(([column, field]) => [field, parsed(row[column])]));
}

/** An entry of Cloud Logging. It lacks the request's address, so a dry run cannot be ruled out. */
function fromGke(entry: Fields, payload: Fields): Fields | 'other' {
  const match = GKE_NAME.exec(wordAt(payload, 'resourceName', 1024) ?? '');
  const ended = Date.parse(wordAt(entry, 'timestamp') ?? '');
  if (!match || (payload.serviceName ?? 'k8s.io') !== 'k8s.io') return 'other';
  const [, group, apiVersion, namespace, resource, name, subresource] = match;
  const isDryRun = isFields(entry.labels) && Object.keys(entry.labels).some((label) => /dryRun$/i.test(label));
  // A long request has an entry for its start, too.
  const isStart = fieldAt(entry, 'operation.first') === true && fieldAt(entry, 'operation.last') !== true;
  return {
    stage: isStart ? 'ResponseStarted' : 'ResponseComplete',
    verb: wordAt(payload, 'methodName')?.split('.').at(-1),
    requestURI: isDryRun ? '?dryRun=All' : undefined,
    user: { username: fieldAt(payload, 'authenticationInfo.principalEmail') },
    userAgent: fieldAt(payload, 'requestMetadata.callerSuppliedUserAgent'),
    sourceIPs: [fieldAt(payload, 'requestMetadata.callerIp')],
    objectRef: { apiGroup: group === 'core' ? '' : group, apiVersion, namespace, resource, name, subresource },
    responseStatus: { code: fieldAt(payload, 'status.code') ? 500 : 200 },
    requestObject: payload.request,
    responseObject: payload.response,
    requestReceivedTimestamp: ended > 0 ? new Date(ended - GKE_DURATION_MS).toISOString() : undefined,
    stageTimestamp: entry.timestamp,
  };
}
