import type { PatchOperation } from '../text/index.ts';
import type { Unrecorded } from './coverage.ts';
import type { Gap, InvalidRecord } from './stream.ts';
import type { User } from './users.ts';

/** How one record differs between two points. */
export interface Difference<T = unknown> {
  type: 'added' | 'removed' | 'changed';
  key: string;
  before?: T;
  after?: T;
  /** Turns `before` into `after`. */
  patch: PatchOperation[];
  /** The value is stored encrypted, on either side. */
  encrypted?: true;
  /** The users who are known to have changed the record in between, apart from its status. At most ten, latest first. */
  users?: User[];
}

/** How a selection differs between two revisions. */
export interface Diff<T = unknown> {
  from: number;
  to: number;
  /** In path order. A record that was changed and changed back is not among them. */
  changes: Difference<T>[];
  /** Records that were written in between, but cannot be read on one side, and so are not compared. */
  invalid: InvalidRecord[];
  /** Intervals in between in which changes may be missing. */
  gaps: Gap[];
  /** Set if a mirror did not record all of the selection for all of that time. */
  unrecorded?: Unrecorded[];
}
