import type { Horizon } from './state.ts';
import type { TimeBounds } from './times.ts';

/** Names a file of the archive, relative to the folder of its timeline, and gives its size and checksum. */
export interface FileRef {
  name: string;
  bytes: number;
  crc: number;
}

/** One state of the archive. etcd holds the latest, and the archive holds a copy. */
export interface ArchiveCommit {
  /** The folder that holds the files. A new timeline begins when etcd is restored from an older backup. */
  timeline: string;
  /** Counts the commits of a timeline. `id` tells apart two commits that two copies of a registry gave one number. */
  generation: number;
  id: string;
  time: string;
  /**
   * Rises before files are purged or deleted. Work that began in an earlier epoch may not be committed, because it
   * may hold a purged value, or its own uploads may be gone.
   */
  epoch: number;
  manifest: FileRef;
  /** The archive holds the history after `horizon`, up to `through`. */
  horizon: Horizon;
  through: Horizon;
  /** The journal's clock at the oldest change, or 0 if there is none. */
  firstClock: number;
  /** The bounds of the times in all change files. Undefined if a file has not noted its own. */
  times?: TimeBounds | undefined;
  /** The number of change files, the changes in them, and the size of all files in use. */
  files: number;
  changes: number;
  bytes: number;
}

/** All that etcd knows of the archive. It has a key of its own, because a full etcd can still delete a key. */
export interface ArchiveLink {
  location: string;
  /** The id of the registry, which the archive must name too. */
  registry: string;
  current: ArchiveCommit;
  /** A commit that is decided, but may not be in the archive yet. Whoever finds it completes it. */
  pending?: ArchiveCommit | undefined;
  /** Set while the history is being copied to this new timeline. */
  nextTimeline?: string | undefined;
}
