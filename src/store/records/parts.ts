import type { ListResult } from '../../events/index.ts';
import type { Selection } from '../../keys/index.ts';
import type { ArchiveLoaders } from '../archive/load.ts';
import type { DeleteAllOptions, ListOptions, TransactionOptions } from '../core/options.ts';
import type { Journal } from '../journal/journal.ts';
import type { JournalParts } from '../journal/seal/parts.ts';
import type { Authors } from '../requests/authors.ts';
import type { Notes } from './notes.ts';
import type { HistoryReader } from './read/history.ts';
import type { RecordReader } from './read/record-reader.ts';
import type { Snapshots } from './read/snapshot.ts';
import type { SavedVersions } from './saved-versions.ts';
import type { SingleWrites } from './write/single-writes.ts';
import type { Transaction } from './write/transaction.ts';
import type { RecordWriter } from './write/writer.ts';

/** The parts that read and write records. */
export interface RecordParts extends JournalParts {
  readonly upkeep: ArchiveLoaders['upkeep'];
  readonly journal: Journal;
  readonly snapshots: Snapshots;
  readonly records: RecordReader;
  readonly history: HistoryReader;
  readonly list: (selection: Selection, options: ListOptions) => Promise<ListResult>;
  readonly writer: RecordWriter;
  readonly writes: SingleWrites;
  readonly transact: <R>(work: (tx: Transaction) => R | Promise<R>, options: TransactionOptions) => Promise<R>;
  readonly deleteAll: (selection: Selection, options: DeleteAllOptions) => Promise<number>;
  readonly authors: Authors;
  readonly notes: Notes;
  readonly saved: SavedVersions;
}
