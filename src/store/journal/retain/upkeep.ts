import { AnnalsError } from '../../../errors/index.ts';
import type { StoredRecord } from '../../core/codec/envelope.ts';
import type { ArchiveLink } from '../format/archive-link.ts';
import type { ChangeFilter } from '../read/archived.ts';
import type { EditOptions } from '../seal/editor.ts';

/** The history that is shipped as one file, before compression and with its previous values. */
export const SHIPMENT_BYTES = 64 * 2 ** 20;

/** How far `journal.archive` has come. While it is shipping, `done` and `total` count changes. */
export interface ArchiveProgress {
  step: 'shipping' | 'merging' | 'trimming';
  done?: number;
  total?: number;
}

/** What one round of the archive's upkeep takes. */
export interface RoundOptions extends EditOptions {
  /** Merge all that is worth merging, apply retention exactly, and delete unused files at once. */
  isAskedFor: boolean;
  onProgress?: ((progress: ArchiveProgress) => void) | undefined;
}

/** Paths, each with the other paths that its moves and aliases name. */
export type PathLinks = Map<string, Set<string>>;

/** What to purge from the archive. */
export interface ArchivePurge extends EditOptions {
  filter: ChangeFilter;
  /** Asked about each version of a wanted path, perhaps more than once. */
  takes: (stored: StoredRecord) => Promise<boolean>;
  /** The journal's floor is raised to this revision before anything is removed. */
  floor: number;
  dryRun: boolean;
  onProgress?: ((progress: { done: number; total: number }) => void) | undefined;
}

/** What the journal asks of the archive, beside reading it. */
export interface ArchiveUpkeep {
  link(location: string, signal?: AbortSignal): Promise<void>;
  unlink(signal?: AbortSignal): Promise<void>;
  /** Fails with `ARCHIVE_UNAVAILABLE` unless this process can read the archive. */
  check(link: ArchiveLink, signal?: AbortSignal): Promise<void>;
  /** Ships everything up to now, merges files, applies the archive's retention, and deletes unused files. */
  round(options: RoundOptions): Promise<void>;
  /** Ships what is sealed already, for an etcd that has too little room to seal the rest. */
  shipSealed(options: EditOptions): Promise<void>;
  /** Ships everything up to now, and drops the history up to a revision. */
  dropThrough(rev: number, options: EditOptions): Promise<void>;
  /** The wanted paths that the archive has. */
  linksIn(filter: ChangeFilter, options: EditOptions): Promise<PathLinks>;
  purge(plan: ArchivePurge): Promise<void>;
  /** Deletes the files that a purge has replaced, and names the places that it cannot reach. */
  finishPurge(dryRun: boolean, options: EditOptions): Promise<string[]>;
}

export function noArchive(): AnnalsError {
  return new AnnalsError('REFUSED', 'This registry has no archive. Set one with `annals archive set LOCATION`.');
}
