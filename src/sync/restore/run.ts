import type { ClusterRun } from '../apply/run.ts';
import type { RestoreObjectsOptions } from './types.ts';

/** What every step of one restore works with. */
export interface RestoreRun extends ClusterRun, Pick<RestoreObjectsOptions, 'selection' | 'prune' | 'force'> {
  /** The conditions that narrow the selection. */
  where: string[];
  /** The revision to return to, and its time. */
  rev: number;
  at: Date;
  /** The objects that this restore creates, by identity, with their UIDs once they have them. */
  created: Map<string, string | undefined>;
}
