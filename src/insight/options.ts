import type { CallOptions, Point } from '../store/index.ts';

/** What one caller may read. Whatever else an answer would have needed is named among its `gaps`. */
export interface ReadAccess {
  /** Whether the caller may read everything under a path. A `time`, in milliseconds, asks about the path as it was then. */
  allows(path: string, time?: number): boolean;
  /** The parts under a path that the caller may read. */
  coveredUnder(path: string, time?: number): string[];
  /** The part of a record or a change that the caller may read, if its path does not decide that alone. */
  readablePart?<T extends { key: string }>(record: T): T | undefined;
  /** Takes the place of `secrets`, if that differs from record to record. */
  seesSecretsOf?(record: { key: string }): boolean;
  /** Whether the caller may know which keys of a Secret changed. No caller is ever shown the values. */
  secrets: boolean;
}

/** What `why` and `timeline` both take. */
export interface ExamineOptions extends CallOptions {
  /** The moment to ask about. Default: now. */
  at?: Point | undefined;
  /** Examine everything from this point on. By default `why` goes back as far as it needs to, and `timeline` an hour. */
  since?: Point | undefined;
  /** Answer for a caller who may read only this. Default: everything. */
  access?: ReadAccess | undefined;
}

/** What `why` takes. */
export interface WhyOptions extends ExamineOptions {
  /** How a suspect's `undo` starts Annals, as shell text. Default `annals`. */
  command?: string | undefined;
}

/** What `timeline` takes. */
export interface TimelineOptions extends ExamineOptions {
  /** The most pods that get a lane, up to 2,000. Default 50. */
  pods?: number | undefined;
}
