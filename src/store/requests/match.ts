import type { ChangeEvidence, User, WriteRequest } from '../../events/index.ts';

// Decides which request made a change. Naming the wrong person is worse than naming nobody, so wherever two users fit,
// there is no answer. docs/who.md gives the rules in words.

/** How long before a change was recorded its request is looked for. This is far more than a mirror lags. */
export const LOOK_BACK_MS = 60_000;
/** The same, for a request that fits only by its time. */
const NEAR_MS = 5000;
/** How far the cluster's clock may be ahead of the registry's: for any request, and for one that surely wrote. */
const SKEW_MS = 250;
export const LONGEST_SKEW_MS = 60_000;

/** A change whose author is wanted. */
export interface Sighting extends ChangeEvidence {
  subject: string;
  /** When it was recorded, or for the end of a delete, when that began. In milliseconds since 1970. */
  time: number;
  /** It was deduced from two lists, and may stand for several changes. */
  isDeduced: boolean;
}

/** The requests that may be the author. With `isProven`, the first one is, if it is alone. */
interface Suspects {
  requests: WriteRequest[];
  isProven: boolean;
}

/** The request that made a change, and how sure that is. */
export interface Author {
  request: WriteRequest;
  match: User['match'];
}

/** Finds who made a change. `requests` are those for its subject, from about its time. */
export function authorAmong(requests: readonly WriteRequest[], change: Sighting): Author | undefined {
  const told = change.verb === 'delete' ? authorBeside(requests, change) : authorByCluster(requests, change);
  const own = requests.find((request) => request.source === 'restore' && isOutcomeOf(request, change));
  if (!own) return told;
  return { request: told?.match === 'exact' ? { ...told.request, reason: own.reason } : own, match: 'exact' };
}

/** A restore knows the version that each of its requests made. */
function isOutcomeOf({ verb, uid, to }: WriteRequest, change: Sighting): boolean {
  return uid === change.uid && (verb === 'delete' ? change.verb === 'delete' : to === change.to);
}

/** A delete of a whole collection, or of a CRD, does not say which objects it took. It rivals all but proof. */
function authorBeside(all: readonly WriteRequest[], change: Sighting): Author | undefined {
  const isRival = (request: WriteRequest): boolean =>
    isFirstDelete(request) && beganInTime(request, change) && isNear(request, change);
  const requests = all.filter(({ part }) => part !== 'collection');
  const author = authorByCluster(requests, change);
  const sweeps = all.filter((request) => request.part === 'collection' && isRival(request));
  if (sweeps.length === 0 || (author?.match === 'exact' && author.request.source === 'audit')) return author;
  const names = new Set(
    [...sweeps, ...(author ? [author.request] : requests.filter(isRival))].map(({ user }) => user.name),
  );
  return names.size > 1 ? undefined : (author ?? { request: sweeps[0]!, match: 'probable' });
}

function authorByCluster(requests: readonly WriteRequest[], change: Sighting): Author | undefined {
  const possible = requests.filter(({ uid }) => uid === undefined || change.uid === undefined || uid === change.uid);
  if (possible.length === 0) return undefined;
  const logged = suspectsFrom('audit', possible, change);
  const fromLog = ofOneUser(logged.requests);
  if (fromLog && logged.isProven) return { request: fromLog, match: 'exact' };
  const reviewed = suspectsFrom('admission', possible, change);
  const fromReview = ofOneUser(reviewed.requests);
  if (fromReview && reviewed.isProven) {
    // Only the log tells the client and the impersonator.
    const same = ofOneUser(logged.requests.filter(({ user }) => user.name === fromReview.user.name));
    return { request: same ?? fromReview, match: 'exact' };
  }
  if (logged.requests.length === 0) return fromReview && { request: fromReview, match: 'probable' };
  const agrees = ({ user }: WriteRequest): boolean => user.name === fromLog?.user.name;
  const isContradicted = reviewed.requests.length > 0 && !reviewed.requests.some(agrees);
  return fromLog && !isContradicted ? { request: fromLog, match: 'probable' } : undefined;
}

/** The first of these requests, if they all have the same user. */
function ofOneUser(requests: readonly WriteRequest[]): WriteRequest | undefined {
  const [first] = requests;
  const isSame = ({ user }: WriteRequest): boolean =>
    user.name === first!.user.name && user.impersonatedBy === first!.user.impersonatedBy;
  return requests.every(isSame) ? first : undefined;
}

function suspectsFrom(source: WriteRequest['source'], all: readonly WriteRequest[], change: Sighting): Suspects {
  const requests = all.filter((request) => request.source === source && beganInTime(request, change));
  if (requests.length === 0) return { requests, isProven: false };
  if (change.verb === 'delete')
    return source === 'audit' ? loggedDeleters(requests, change) : deleters(requests, change);
  // Each attempt to create an object gets a UID of its own.
  const creates = requests.filter(({ verb, uid }) => verb === 'create' && uid !== undefined && uid === change.uid);
  if (change.verb === 'create' && creates.length > 0) return { requests: creates, isProven: true };
  const proven = change.isDeduced ? [] : requests.filter((request) => proves(request, change));
  // A request that changes nothing answers with the version that it found, so the first to answer so is the author.
  if (proven.length > 0) return { requests: source === 'audit' ? earliest(proven) : proven, isProven: true };
  // The delete that came first began the grace period, so it is not the one that shortens it.
  const first = change.verb === 'hasten' ? earliest(requests.filter(isFirstDelete))[0] : undefined;
  return { requests: requests.filter((request) => request !== first && fitsInTime(request, change)), isProven: false };
}

function isFirstDelete({ verb, effect }: WriteRequest): boolean {
  return verb === 'delete' && effect !== 'repeat';
}

/** A request cannot have made a change that was recorded before it began. */
function beganInTime({ began, verb, effect, uid }: WriteRequest, { time }: Sighting): boolean {
  const surelyWrote = verb === 'create' ? uid !== undefined : verb === 'update' && effect === 'certain';
  return began <= time + (surelyWrote ? LONGEST_SKEW_MS : effect === 'doubtful' ? 0 : SKEW_MS);
}

/** The request that ended first, and all that began before it had ended. */
function earliest(requests: readonly WriteRequest[]): WriteRequest[] {
  const firstEnd = requests.reduce((least, { ended }) => Math.min(least, ended), Infinity);
  return requests.filter(({ began }) => began <= firstEnd).sort((a, b) => a.began - b.began);
}

function proves(request: WriteRequest, change: Sighting): boolean {
  // A repeated delete answers with whatever version the object has by then.
  if (request.verb === 'delete' && change.verb !== 'hasten' && change.from !== undefined) return false;
  if (request.source === 'audit') return request.to !== undefined && request.to === change.to;
  if (request.from === undefined || request.from !== change.from || request.uid !== change.uid) return false;
  if (change.verb === 'hasten') return request.verb === 'delete';
  if (request.part?.startsWith('scale')) return request.part === change.part;
  return request.digest !== undefined && request.digest === change.digest;
}

function isNear({ ended }: WriteRequest, { since, time }: Sighting): boolean {
  return ended >= (since ?? time) - NEAR_MS;
}

/** Whether a request came just before a change, and nothing that is known of it says that it did something else. */
function fitsInTime(request: WriteRequest, change: Sighting): boolean {
  const verb = change.verb === 'hasten' ? 'delete' : change.verb;
  if (!isNear(request, change) || (request.part === 'eviction' ? change.part !== 'eviction' : request.verb !== verb))
    return false;
  if (change.isDeduced) return request.part !== 'status' || change.part === 'status';
  const differs = (field: 'from' | 'to' | 'digest'): boolean =>
    request[field] !== undefined && change[field] !== undefined && request[field] !== change[field];
  if (differs('from') || differs('to') || differs('digest')) return false;
  if (request.part !== undefined) return `${change.part} `.startsWith(`${request.part} `);
  return change.part === undefined || change.part.startsWith('scale');
}

/** Of several deletes that succeeded, the first one did the deed. But one whose body is unknown may be a dry run. */
function loggedDeleters(requests: readonly WriteRequest[], change: Sighting): Suspects {
  const isSure = ({ effect, uid }: WriteRequest): boolean => effect === 'certain' && uid !== undefined;
  const deletes = requests.filter((request) => isFirstDelete(request) && (isSure(request) || isNear(request, change)));
  const first = earliest(deletes);
  if (first.some(({ effect }) => effect !== 'certain')) return { requests: deletes, isProven: false };
  return { requests: first, isProven: change.uid !== undefined && first.length > 0 && first.every(isSure) };
}

/** A review of a delete names the object's last version. A review of an eviction names none. */
function deleters(requests: readonly WriteRequest[], change: Sighting): Suspects {
  const deletes = requests.filter(isFirstDelete);
  const proven = deletes.filter(({ from }) => from !== undefined && from === change.from);
  if (proven.length > 0) return { requests: proven, isProven: true };
  const fits = (request: WriteRequest): boolean =>
    isNear(request, change) && (request.from === undefined || change.from === undefined);
  return { requests: deletes.filter(fits), isProven: false };
}
