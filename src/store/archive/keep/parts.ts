import type { JournalParts } from '../../journal/seal/parts.ts';
import type { Encoder } from '../encode/encoder.ts';
import type { Buckets } from '../files/buckets.ts';
import type { Committer } from './committer.ts';

/** The parts that change the archive. */
export interface ArchiveParts extends JournalParts {
  readonly buckets: Buckets;
  readonly encoder: Encoder;
  readonly committer: Committer;
}
