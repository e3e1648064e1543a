import type { CoreParts } from '../../core/parts.ts';
import type { ArchivedHistory } from './archived.ts';
import type { JournalStore } from './journal-store.ts';
import type { JournalReader } from './reader.ts';
import type { Undos } from './undo.ts';

/** The parts that read the journal. */
export interface ReadParts extends CoreParts {
  readonly journalStore: JournalStore;
  readonly reader: JournalReader;
  readonly undos: Undos;
  /** Loads the code that reads the archive. Most processes never need it. */
  readonly archived: () => Promise<ArchivedHistory>;
  /** Makes sure that the journal is sealed up to a revision. A reader asks for this to record what it had to deduce. */
  readonly sealThrough: (rev: number, signal?: AbortSignal) => Promise<void>;
}
