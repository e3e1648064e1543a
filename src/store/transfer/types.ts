import type { CallOptions, ConnectOptions } from '../options.ts';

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
