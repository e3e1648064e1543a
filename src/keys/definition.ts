import type { ZodType } from 'zod';
import type { Selection } from './key.ts';

/** Turns a value of the version before into a value of this one. Its result is validated. */
// oxlint-disable-next-line typescript/no-explicit-any -- the old shape is known only to the function's author
export type Upgrade = (old: any) => unknown;

/** Everything that the registry needs to know about a collection. */
export interface Definition {
  /** The path's fixed start, such as `pod` or `node/info`. */
  readonly root: string;
  /** The names of the segments after the root. */
  readonly segments: readonly string[];
  readonly schema: ZodType;
  readonly version: number;
  readonly upgrades: Readonly<Record<number, Upgrade>>;
  readonly encrypted: boolean;
  /** @internal The schema only checks: values are stored and returned exactly as given. */
  readonly verbatim?: boolean;
  /** @internal Built from a stored descriptor, whose schema says nothing of older versions. */
  readonly described?: boolean;
  /** @internal The definition that `withSchema` narrowed. Written values must fit it as well. */
  readonly narrows?: Definition;
  /**
   * @internal The segments that say where a record is filed, rather than which record it is. They follow one another.
   * A record moves when one of them changes, and its aliases differ from it in the first.
   */
  readonly filedBy?: readonly string[];
  /** @internal What a cascading delete removes before the record that has these segments. */
  readonly dependants?: (segments: readonly string[]) => Selection;
  /** @internal The process that copies these records from another system. While it is behind, they are stale. */
  readonly source?: RecordSource;
  /** @internal A writer may own its records, so every other writer must look at a record before changing it. */
  readonly ownable?: boolean;
}

/** A process that copies records from another system, and owns them. */
export interface RecordSource {
  /** The owner that its records name. The notes in which it reports its health begin with this name too. */
  readonly name: string;
  /** The note that holds its settings. They also say which parts of its older records must not be archived in the clear. */
  readonly settingsNote: string;
  /** The start of the names of the notes that say what it has recorded, from when to when. */
  readonly coverageNotes: string;
  /** How its records are matched with the requests that changed them. */
  readonly requests: RequestRules;
  /** Tells someone who tried to write one of its records what to do instead. */
  readonly howToChange: string;
  /** Completes the sentence "This record is …" for a refused restore, and says what to do instead. */
  readonly whyNoRestore: string;
}

/** An object whose deletion would take another along. */
export interface Lead {
  subject: string;
  uid?: string;
  /** When the other object was created. */
  created: number;
  /** It owns the other's owner, so it counts only if a controller deleted that one too. */
  isIndirect?: true;
}

/** What the store must know of a source's objects to find who changed them. */
export interface RequestRules {
  /** The subject under which the requests for a record are filed. Undefined if no request writes such a record. */
  subjectOf(path: string): string | undefined;
  /** The subjects of the requests that may delete this one among others, the narrowest first. */
  groupsOf(subject: string): string[];
  /** What a value says of itself. `deleted` is the time at which its deletion was asked for, in milliseconds. */
  identify(value: unknown): { uid?: string | undefined; version?: string | undefined; deleted?: number | undefined };
  /** Whether a user is the system's own, such as a controller. */
  isSystem(name: string): boolean;
  /** The objects whose deletion would take this one along, the most distant first, and when this one was created. */
  ownersOf(path: string, value: unknown): Lead[];
}
