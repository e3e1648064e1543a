import { AnnalsError, type ErrorCode, hasCode } from '../errors/index.ts';

/** One reason behind a refusal, such as an invalid field or the owner of a conflicting one. */
export interface StatusCause {
  reason?: string;
  message?: string;
  field?: string;
}

/** The `Status` object with which the API server explains a failure. */
export interface ApiStatus {
  code: number;
  reason?: string;
  message?: string;
  details?: { name?: string; kind?: string; causes?: StatusCause[]; retryAfterSeconds?: number };
}

const CODES: Record<number, ErrorCode> = {
  400: 'INVALID',
  401: 'FORBIDDEN',
  403: 'FORBIDDEN',
  404: 'NOT_FOUND',
  405: 'INVALID',
  409: 'CONFLICT',
  410: 'HISTORY_GONE',
  413: 'TOO_LARGE',
  415: 'INVALID',
  422: 'INVALID',
  429: 'UNAVAILABLE',
};

function codeOf({ code, reason, message = '' }: ApiStatus): ErrorCode {
  if (reason === 'AlreadyExists') return 'ALREADY_EXISTS';
  // The server answers these with status 500, although no retry can help.
  if (/failed to create typed patch object|unable to convert unstructured object/.test(message)) return 'INVALID';
  if (/request is too large|larger than max/.test(message)) return 'TOO_LARGE';
  if (code > 500 || reason === 'ServerTimeout') return 'UNAVAILABLE';
  return CODES[code] ?? 'FAILED';
}

function explain({ code, message }: ApiStatus): string {
  if (code === 401) return 'The Kubernetes API server rejected the credentials. Log in again, or check the kubeconfig.';
  return message || `The Kubernetes API server answered with status ${code}.`;
}

/** The API server answered with a failure. */
export class KubeApiError extends AnnalsError {
  readonly statusCode: number;
  /** The server's own word for it, such as `Conflict` or `Expired`. */
  readonly reason: string | undefined;
  readonly causes: StatusCause[];
  readonly details: ApiStatus['details'];

  constructor(status: ApiStatus) {
    super(codeOf(status), explain(status));
    this.statusCode = status.code;
    this.reason = status.reason;
    this.causes = status.details?.causes ?? [];
    this.details = status.details;
  }
}

/** The cluster serves no such kind or resource. */
export class UnknownResourceError extends AnnalsError {
  constructor(what: string, advice = 'Check the spelling, or install its CustomResourceDefinition.') {
    super('NOT_FOUND', `The cluster does not serve ${what}. ${advice}`);
  }
}

/** Whether `error` says that an object is absent, as opposed to its whole kind. */
export function isMissingObject(error: unknown): boolean {
  return error instanceof KubeApiError && error.statusCode === 404 && Boolean(error.details?.name);
}

/** Whether the same request may well succeed later, with nothing else changed. */
export function isTransient(error: unknown): boolean {
  return hasCode(error, 'UNAVAILABLE', 'TIMEOUT') || (error instanceof KubeApiError && error.code === 'FAILED');
}

/** How many milliseconds the server asked the client to wait before it tries again, or 0. */
export function retryAfterOf(error: unknown): number {
  return error instanceof KubeApiError ? (error.details?.retryAfterSeconds ?? 0) * 1000 : 0;
}
