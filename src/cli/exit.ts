import { constants } from 'node:os';
import { AnnalsError, type ErrorCode, messageOf } from '../errors/index.ts';
import { printError, note } from './terminal/output.ts';

/** The exit codes, by meaning. */
export const Exit = { done: 0, failed: 1, usage: 2, notFound: 3, refused: 4, unavailable: 5, historyGone: 6 } as const;

const EXIT_BY_CODE: Record<ErrorCode, number> = {
  CLOSED: Exit.failed,
  CORRUPT: Exit.failed,
  FAILED: Exit.failed,
  NO_SPACE: Exit.failed,
  INVALID: Exit.usage,
  TOO_LARGE: Exit.usage,
  NOT_FOUND: Exit.notFound,
  ALREADY_EXISTS: Exit.refused,
  CONFLICT: Exit.refused,
  FENCED: Exit.refused,
  FORBIDDEN: Exit.refused,
  NO_KEY: Exit.refused,
  REFUSED: Exit.refused,
  UNSUPPORTED_FORMAT: Exit.refused,
  OUTCOME_UNKNOWN: Exit.unavailable,
  TIMEOUT: Exit.unavailable,
  UNAVAILABLE: Exit.unavailable,
  ARCHIVE_UNAVAILABLE: Exit.unavailable,
  HISTORY_GONE: Exit.historyGone,
  TIMELINE_ENDED: Exit.historyGone,
};

/** The abort reason when the process gets a signal. `SIGPIPE` means that the reader of the output has left. */
export class Interruption extends Error {
  /** The code that shells report for this signal. A reader that leaves early, such as `head`, is not a failure. */
  readonly exitCode: number;

  constructor(signal: NodeJS.Signals) {
    super(`Interrupted by ${signal}.`);
    this.exitCode = signal === 'SIGPIPE' ? Exit.done : 128 + constants.signals[signal];
  }
}

/** The exit code that stands for an error. */
export function exitCodeOf(error: unknown): number {
  if (error instanceof Interruption) return error.exitCode;
  return error instanceof AnnalsError ? EXIT_BY_CODE[error.code] : Exit.failed;
}

/** Prints an error, with its stack only under ANNALS_DEBUG, and returns its exit code. */
export function report(error: unknown): number {
  if (!(error instanceof Interruption)) {
    printError(messageOf(error));
    if (process.env.ANNALS_DEBUG && error instanceof Error) note(error.stack ?? '');
  }
  return exitCodeOf(error);
}

/** An error for arguments that make no sense. */
export function usageError(message: string): AnnalsError {
  return new AnnalsError('INVALID', message);
}
