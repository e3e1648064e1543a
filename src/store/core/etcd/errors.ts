import { status } from '@grpc/grpc-js';
import { AnnalsError, type ErrorCode } from '../../../errors/index.ts';

/**
 * What a failed request means for the caller. `unsent`: it never reached etcd's log. `uncertain`: it may have been
 * applied, or may yet be. Every other kind is etcd's definite refusal.
 */
export type EtcdFault = 'unsent' | 'uncertain' | 'compacted' | 'future' | 'lease' | 'token' | 'refused';

export class EtcdError extends AnnalsError {
  readonly fault: EtcdFault;
  /** The revision that etcd is compacted to, where it said so. */
  compactRev: number | undefined;

  constructor(fault: EtcdFault, code: ErrorCode, message: string, options?: ErrorOptions) {
    super(code, message, options);
    this.fault = fault;
  }
}

export function isFault(error: unknown, ...faults: EtcdFault[]): error is EtcdError {
  return error instanceof EtcdError && faults.includes(error.fault);
}

/** Whether another try, perhaps on another member, may succeed. */
export function isTransientFault(error: unknown): error is EtcdError {
  return isFault(error, 'unsent', 'uncertain');
}

export function compacted(compactRev?: number): EtcdError {
  const error = new EtcdError('compacted', 'HISTORY_GONE', 'etcd has compacted that revision.');
  error.compactRev = compactRev;
  return error;
}

const NO_SPACE =
  'etcd is full and refuses writes; reads go on. Run `annals compact` to compact, defragment and clear the alarm. ' +
  'It keeps all history. `annals status` then says what lets etcd fill.';

/** The refusal of a full etcd, for a registry that has an archive. */
export function fullWithArchive(location: string, cause: unknown): EtcdError {
  const message =
    `etcd is full and refuses writes; reads go on. It keeps all history that the archive at ${location} lacks. ` +
    'Make sure that the archive can be reached, and run `annals compact`. If the archive is lost for good, run ' +
    '`annals archive abandon` first.';
  return new EtcdError('refused', 'NO_SPACE', message, { cause });
}

const CREDENTIALS = 'Check the user name and password (ANNALS_USERNAME, ANNALS_PASSWORD).';

const REFUSALS: [RegExp, EtcdFault, ErrorCode, string][] = [
  [/revision has been compacted/, 'compacted', 'HISTORY_GONE', 'etcd has compacted that revision.'],
  [/is a future revision/, 'future', 'INVALID', 'That revision is in the future.'],
  [/lease not found/, 'lease', 'FAILED', "The write's lease has ended."],
  [/database space exceeded/, 'refused', 'NO_SPACE', NO_SPACE],
  [
    /request is too large|larger than max|too many operations/,
    'refused',
    'TOO_LARGE',
    "etcd refused the request's size. Write fewer notes and long keys at once, and check that etcd's " +
      '--max-request-bytes and --max-txn-ops are at their defaults or more.',
  ],
  [/invalid auth token|auth store is old/, 'token', 'FORBIDDEN', `etcd refused the session's token. ${CREDENTIALS}`],
  [/user name is empty/, 'token', 'FORBIDDEN', `etcd requires a user. ${CREDENTIALS}`],
  [/authentication failed/, 'refused', 'FORBIDDEN', `etcd refused the login. ${CREDENTIALS}`],
  [/permission denied/, 'refused', 'FORBIDDEN', "etcd denied access. Grant the user's role the registry's prefix."],
];

/** Reads the refusal that etcd's message states, if it is one that we know. */
export function refusalOf(details: string, cause?: unknown): EtcdError | undefined {
  const known = REFUSALS.find(([pattern]) => pattern.test(details));
  return known && new EtcdError(known[1], known[2], known[3], { cause });
}

/** A learner copies the cluster's data, but has no vote and serves almost no calls. */
export class LearnerError extends EtcdError {
  constructor(endpoint: string, options?: ErrorOptions) {
    const message = `etcd at ${endpoint} is a learner, which serves no clients. Put the voting members in the endpoints.`;
    super('unsent', 'UNAVAILABLE', message, options);
  }
}

const DEFINITE = new Set([status.INVALID_ARGUMENT, status.FAILED_PRECONDITION, status.UNIMPLEMENTED]);
const UNSENT = /No connection established|Name resolution failed|etcdserver: (no leader|not capable|too many requests)/;

export function unavailable(fault: 'unsent' | 'uncertain', endpoint: string, why: string, cause?: unknown): EtcdError {
  const tls = 'the TLS settings (ANNALS_CA_FILE, ANNALS_CERT_FILE, ANNALS_KEY_FILE)';
  let remedy = 'Check that it is running and that the endpoints are right';
  if (/certificate|SSL|TLS/.test(why)) remedy = `Check that it serves TLS, and ${tls}`;
  // These errors are all that a client sees when etcd will not accept its scheme or its certificate.
  else if (/Failed to connect|ECONNRESET|EPIPE|Protocol error/.test(why))
    remedy += `. If it serves TLS, check https:// and ${tls}`;
  return new EtcdError(fault, 'UNAVAILABLE', `etcd at ${endpoint} is unavailable: ${why}. ${remedy}.`, { cause });
}

/** Takes gRPC's ServiceError, spelt out so that users' programs compile without gRPC's declarations. */
export function translate(error: Error & { code: number; details?: string }, endpoint: string): EtcdError {
  const details = error.details ?? error.message;
  const refusal = refusalOf(details, error);
  if (refusal) return refusal;
  // A member that cannot serve is known by its words, as etcd 3.6 changed the status to FAILED_PRECONDITION.
  if (details.includes('rpc not supported for learner')) return new LearnerError(endpoint, { cause: error });
  const isUnsent = UNSENT.test(details);
  if (DEFINITE.has(error.code) && !isUnsent)
    return new EtcdError('refused', 'FAILED', `etcd refused: ${details}`, { cause: error });
  const why =
    error.code === status.DEADLINE_EXCEEDED
      ? 'it did not answer in time'
      : details
          .replace(/^No connection established\. Last error: (Error: )?|\.? ?Resolution note:.*$/gs, '')
          .replace(/\s*\(\d{4}-[\dT:.-]+Z\)/, '')
          .trim();
  return unavailable(isUnsent ? 'unsent' : 'uncertain', endpoint, why, error);
}
