import { AnnalsError } from '../../../errors/index.ts';

/** The bytes of an object from `start` up to, but not including, `end`. */
export interface ByteRange {
  start: number;
  end: number;
}

/** One object of a listing. */
export interface ListedObject {
  name: string;
  bytes: number;
}

/**
 * The place where an archive's files lie. Names are relative to the location, with `/` between folders. An object never
 * changes once it is there. Every call has a time limit, and fails with `ARCHIVE_UNAVAILABLE` if it cannot be done.
 */
export interface Bucket {
  /** An absolute directory, or `s3://BUCKET/PATH`. */
  readonly location: string;
  /** Makes the location ready for a new archive. Nothing else creates a missing directory, as it may be unmounted. */
  prepare(signal?: AbortSignal): Promise<void>;
  /** An object, or a range of it, which is short if the object is. Undefined if there is no such object. */
  get(name: string, range?: ByteRange, signal?: AbortSignal): Promise<Buffer | undefined>;
  /** Stores an object durably, and whole or not at all. If the name is taken, it changes nothing and returns false. */
  create(name: string, bytes: Uint8Array, signal?: AbortSignal): Promise<boolean>;
  /** Gives an object a second name, without downloading it. It returns false if `from` is missing. `to` may exist. */
  copy(from: string, to: string, signal?: AbortSignal): Promise<boolean>;
  /** Deletes an object. It is no error if there is none. */
  delete(name: string, signal?: AbortSignal): Promise<void>;
  /** The objects at any depth under a folder, whose name ends in `/`. This includes what a killed `create` has left. */
  list(folder: string, signal?: AbortSignal): AsyncIterable<ListedObject>;
  /** The names of the folders directly inside a folder, without any `/`. */
  folders(folder: string, signal?: AbortSignal): Promise<string[]>;
  /** Where deleted objects may live on, such as in a versioned bucket. Each is a phrase for a purge's report. */
  beyondReach(signal?: AbortSignal): Promise<string[]>;
  /** Lets go of any connections. */
  close(): void;
}

/** `problem` completes a sentence that begins "The archive at LOCATION". */
export function archiveUnavailable(location: string, problem: string, cause?: unknown): AnnalsError {
  return new AnnalsError('ARCHIVE_UNAVAILABLE', `The archive at ${location} ${problem}`, { cause });
}
