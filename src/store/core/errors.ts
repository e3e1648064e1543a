import { AnnalsError } from '../../errors/index.ts';

/** A write's `rev` no longer holds. Read again and retry, or use `update`. */
export class ConflictError extends AnnalsError {
  readonly key: string;
  /** The revision that the write asked for, and the one that it found. In both, 0 means that the record is absent. */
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

/** A file of the archive is missing, or fails its checksum. The message names the archive's location. */
export class DamagedArchiveError extends AnnalsError {
  /** The message without its advice. */
  readonly problem: string;
  /** It is a Parquet file. The archive can do without one of those, but not without a list of its files. */
  readonly isTable: boolean;

  constructor(problem: string, isTable: boolean) {
    const repair = isTable ? ', or run `annals verify --repair` to go on without it' : '';
    super('CORRUPT', `${problem} Put it back from a backup${repair}.`);
    this.problem = problem;
    this.isTable = isTable;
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

/** A restore met records that only their owner may change. */
export class OwnedRecordError extends AnnalsError {
  readonly owner: string;

  constructor(message: string, owner: string) {
    super('REFUSED', message);
    this.owner = owner;
  }
}
