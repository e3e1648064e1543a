/** Stable identifiers of what went wrong. Programs branch on these; messages may change. */
export type ErrorCode =
  | 'ALREADY_EXISTS'
  | 'ARCHIVE_UNAVAILABLE'
  | 'CLOSED'
  | 'CONFLICT'
  | 'CORRUPT'
  | 'FAILED'
  | 'FENCED'
  | 'FORBIDDEN'
  | 'HISTORY_GONE'
  | 'INVALID'
  | 'NOT_FOUND'
  | 'NO_KEY'
  | 'NO_SPACE'
  | 'OUTCOME_UNKNOWN'
  | 'REFUSED'
  | 'TIMELINE_ENDED'
  | 'TIMEOUT'
  | 'TOO_LARGE'
  | 'UNAVAILABLE'
  | 'UNSUPPORTED_FORMAT';

/** The base of every error that Annals raises. An aborted call rejects with its signal's reason instead. */
export class AnnalsError extends Error {
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.name = new.target.name;
    this.code = code;
  }
}

/** Whether `error` is an {@link AnnalsError} with one of `codes`. */
export function hasCode(error: unknown, ...codes: ErrorCode[]): error is AnnalsError {
  return error instanceof AnnalsError && codes.includes(error.code);
}

/** The message of anything thrown. */
export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Refuses anything but a whole number from `least`. */
export function checkWhole(name: string, value: number | undefined, least = 0): void {
  if (value !== undefined && !(Number.isSafeInteger(value) && value >= least)) {
    throw new AnnalsError('INVALID', `${name} must be a whole number from ${least}, not ${String(value)}.`);
  }
}

/** For `catch`: takes a refusal for no answer, where the answer would only have added detail. */
export function unlessForbidden(error: unknown): undefined {
  if (hasCode(error, 'FORBIDDEN')) return undefined;
  throw error;
}
