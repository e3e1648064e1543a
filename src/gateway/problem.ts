import { STATUS_CODES } from 'node:http';
import type { output, ZodError } from 'zod';
import { AnnalsError, type ErrorCode } from '../errors/index.ts';
import { ConflictError, HistoryGoneError } from '../store/index.ts';
import type { shapes } from './api/shapes.ts';

const STATUSES: Record<ErrorCode, number> = {
  INVALID: 400,
  FORBIDDEN: 403,
  NOT_FOUND: 404,
  ALREADY_EXISTS: 409,
  CONFLICT: 409,
  FENCED: 409,
  REFUSED: 409,
  HISTORY_GONE: 410,
  TIMELINE_ENDED: 410,
  TOO_LARGE: 413,
  CORRUPT: 500,
  FAILED: 500,
  NO_KEY: 500,
  UNSUPPORTED_FORMAT: 500,
  CLOSED: 503,
  UNAVAILABLE: 503,
  ARCHIVE_UNAVAILABLE: 503,
  OUTCOME_UNKNOWN: 504,
  TIMEOUT: 504,
  NO_SPACE: 507,
};

interface HttpDetails {
  /** Overrides the usual status of the error's code. */
  status?: number;
  /** The parameter or header at fault. */
  field?: string;
  headers?: Record<string, string>;
}

/** An error that carries its own HTTP status, field or headers. */
export class RequestError extends AnnalsError {
  readonly http: HttpDetails;

  constructor(code: ErrorCode, message: string, http: HttpDetails, options?: ErrorOptions) {
    super(code, message, options);
    this.http = http;
  }
}

/** An error for the client, in the form of RFC 9457. The message of an unexpected error goes only to the log. */
export function problemOf(error: unknown): output<typeof shapes.Problem> {
  if (!(error instanceof AnnalsError)) return problemOf(new AnnalsError('FAILED', 'The gateway failed. See its log.'));
  const { status = STATUSES[error.code], field } = error instanceof RequestError ? error.http : {};
  const facts = error instanceof RequestError ? error.cause : error;
  return {
    title: STATUS_CODES[status] ?? 'Error',
    status,
    code: error.code,
    detail: error.message,
    field,
    ...(facts instanceof ConflictError && { expected: facts.expected, actual: facts.actual }),
    ...(facts instanceof HistoryGoneError && { oldest: facts.oldest, oldestTime: facts.oldestTime }),
  };
}

/** The response for an error. */
export function problemResponse(error: unknown): Response {
  const problem = problemOf(error);
  const headers = {
    'content-type': 'application/problem+json',
    ...(error instanceof RequestError && error.http.headers),
  };
  return new Response(JSON.stringify(problem), { status: problem.status, headers });
}

/** Refuses one part of a request. */
export function invalid(field: string, message: string): RequestError {
  return new RequestError('INVALID', `${field}: ${message}`, { field });
}

/** The first fault that zod found, as the field's name and a message. Only names are quoted, never values. */
export function firstIssue({ issues: [issue] }: ZodError): { field: string; message: string } {
  const unknown = issue?.code === 'unrecognized_keys' ? issue.keys.slice(0, 1) : [];
  const field = [...(issue?.path ?? []), ...unknown].map(String).join('.');
  return { field, message: unknown.length > 0 ? 'This name is not known here.' : (issue?.message ?? '') };
}

/** Refuses a request whose sender is not known. */
export function unauthorized(message: string): RequestError {
  const headers = { 'www-authenticate': 'Bearer realm="annals"' };
  return new RequestError('FORBIDDEN', message, { status: 401, field: 'Authorization', headers });
}

/** Refuses a request because a limit has been reached. */
export function busy(message: string, advice = 'Try again shortly, or raise the limit.'): RequestError {
  const http = { status: 429, headers: { 'retry-after': '1' } };
  return new RequestError('UNAVAILABLE', `${message} ${advice}`, http);
}
