import type { CallOptions, ConnectOptions } from '../../core/options.ts';

/** What `export` takes. */
export interface ExportOptions extends CallOptions {
  /** Only what has changed since this cursor, which is usually that of the export before. */
  after?: string;
  /** Counts changes and records. The total is an estimate until the end. */
  onProgress?: (progress: { done: number; total: number }) => void;
}

/** What an export holds. */
export interface TransferSummary {
  /** Where it ends. Pass it as `after` to the next export. */
  cursor: string;
  rev: number;
  records: number;
  changes: number;
}

/** What an export holds, and what it had to leave out. */
export interface ExportSummary extends TransferSummary {
  warnings: string[];
}

/** JSON Lines, in pieces of whole lines. Each iteration exports afresh. */
export interface Export extends AsyncIterable<string> {
  /** Set once the last piece has been taken. */
  readonly summary: ExportSummary | undefined;
}

/** A file's path, or a stream such as `process.stdin`, which is first copied to a temporary file. */
export type ImportSource = string | AsyncIterable<Uint8Array | string>;

/** What `importRegistry` takes. */
export interface ImportOptions extends ConnectOptions {
  /** Counts the file's bytes, once for each phase. A stream's total is unknown while it is being copied. */
  onProgress?: (progress: { phase: 'checking' | 'writing'; done: number; total?: number }) => void;
}

/** What `recoverRegistry` takes. */
export interface RecoverOptions extends ConnectOptions {
  /** One of the archive's timelines, by the name of its folder. By default, the one that was last written to. */
  timeline?: string;
  /** Recover the registry as it was at this revision. It then goes on in a new timeline. By default, the archive's end. */
  rev?: number;
  /** Counts the records that have been written. */
  onProgress?: (progress: { done: number }) => void;
}

/** What a recovery has rebuilt. */
export interface RecoveryReport {
  /** The registry is as it was at this point. `time` is that of its last change, if it had any. */
  cursor: string;
  rev: number;
  time: string | undefined;
  records: number;
  collections: number;
  /** The changes that the archive holds, which can all be read again. They are not counted for an earlier `rev`. */
  changes: number | undefined;
  timeline: string;
  warnings: string[];
}
