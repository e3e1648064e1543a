import { AnnalsError } from '../errors/index.ts';

/** A write's `rev` no longer holds. Read again and retry, or use `update`. */
export class ConflictError extends AnnalsError {
  readonly key: string;
  /** 0 stands for absent, in both. */
  readonly expected: number;
  readonly actual: number;

  constructor(key: string, expected: number, actual: number) {
    const at = (rev: number): string => (rev === 0 ? 'absent' : `at revision ${rev}`);
    super('CONFLICT', `${key} is ${at(actual)}, not ${at(expected)}. Read it again and retry.`);
    this.key = key;
    this.expected = expected;
    this.actual = actual;
  }
}

/** A point in the past is beyond retention. */
export class HistoryGoneError extends AnnalsError {
  /** The oldest revision that can be read, and its time. */
  readonly oldest: number;
  readonly oldestTime: string;

  constructor(wanted: number | Date, oldest: number, oldestTime: string) {
    const point = typeof wanted === 'number' ? `Revision ${wanted}` : wanted.toISOString();
    super(
      'HISTORY_GONE',
      `${point} is past retention. The oldest point available is revision ${oldest} (${oldestTime}): ` +
        'start there, or from the current state.',
    );
    this.oldest = oldest;
    this.oldestTime = oldestTime;
  }
}

export function timelineEnded(rev: number): AnnalsError {
  return new AnnalsError(
    'TIMELINE_ENDED',
    `The cursor at revision ${rev} is not from this registry's history: etcd was wiped or restored from a backup, ` +
      'or the cursor is from another prefix. Start again from the current state.',
  );
}

export function notFound(path: string): AnnalsError {
  return new AnnalsError('NOT_FOUND', `${path} does not exist.`);
}

export function alreadyExists(path: string): AnnalsError {
  return new AnnalsError('ALREADY_EXISTS', `${path} already exists. Use put or replace to overwrite it.`);
}

export function closed(): AnnalsError {
  return new AnnalsError('CLOSED', 'The registry is closed. Connect again to use it.');
}

/** Refuses anything but a whole number from `least`. */
export function checkWhole(name: string, value: number | undefined, least = 0): void {
  if (value !== undefined && !(Number.isSafeInteger(value) && value >= least)) {
    throw new AnnalsError('INVALID', `${name} must be a whole number from ${least}, not ${String(value)}.`);
  }
}
