import type { ReadParts } from '../read/parts.ts';
import type { JournalEditor } from './editor.ts';
import type { OwnCommits } from './own-commits.ts';

/** The parts that read and change the journal. */
export interface JournalParts extends ReadParts {
  readonly editor: JournalEditor;
  readonly ownCommits: OwnCommits;
}
