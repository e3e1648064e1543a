import { once, onAbort } from '../../async/index.ts';
import type { ArchivedHistory } from '../journal/read/archived.ts';
import type { JournalParts } from '../journal/seal/parts.ts';
import type { Upkeep } from './keep/upkeep.ts';

/** The archive's two parts. Each is loaded when it is first needed, since Parquet and zstd take a while to load. */
export interface ArchiveLoaders {
  archived: () => Promise<ArchivedHistory>;
  upkeep: () => Promise<Upkeep>;
}

/** `journal` gives the journal's parts, which are built after this, because their readers need the archive. */
export function archiveLoaders(journal: () => JournalParts): ArchiveLoaders {
  const buckets = once(async () => {
    const { settings, closing } = journal();
    const opened = new (await import('./files/buckets.ts')).Buckets(settings.timeout);
    onAbort(closing, () => void opened.close());
    return opened;
  });
  return {
    archived: once(
      async () => new (await import('./read/archive-reader.ts')).ArchiveReader(journal(), await buckets()),
    ),
    upkeep: once(async () => {
      const upkeep = new (await import('./keep/upkeep.ts')).Upkeep(journal(), await buckets());
      onAbort(journal().closing, () => upkeep.close());
      return upkeep;
    }),
  };
}
