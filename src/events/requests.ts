import type { User } from './users.ts';

/** What is kept of one write request to a cluster. It holds no value of the object. */
export interface WriteRequest {
  /** The path of the object's record, with `*` for each segment that changes when the record moves. */
  subject: string;
  /** When the request began and ended, in milliseconds since 1970. For a review, both are the time of its arrival. */
  began: number;
  ended: number;
  /**
   * The audit log tells of requests that succeeded. A review comes before anyone knows whether the request will. A
   * restore tells of its own requests.
   */
  source: 'audit' | 'admission' | 'restore';
  verb: 'create' | 'update' | 'delete';
  /** The part of the object that was written, as in {@link ChangeEvidence}. `collection` is a delete of unnamed objects. */
  part?: string | undefined;
  uid?: string | undefined;
  /** The object's version before the request, and after it. */
  from?: string | undefined;
  to?: string | undefined;
  /** A digest of the content that the request would leave, without its credentials. */
  digest?: string | undefined;
  /**
   * `certain`: there is proof that it was no dry run, and for an update, that it changed something. `doubtful`: such
   * proof would be expected, and is missing. `repeat`: a delete of an object that was being deleted already.
   */
  effect?: 'certain' | 'doubtful' | 'repeat' | undefined;
  user: Omit<User, 'match'>;
  /** Why a restore made the request. */
  reason?: string | undefined;
}

/** What the mirror saw of one change. It is stored with the change, and later compared with the requests. */
export interface ChangeEvidence {
  /** A delete may only begin with this change, or may have begun earlier. `hasten` shortens its grace period. */
  verb: 'create' | 'update' | 'delete' | 'hasten';
  uid?: string | undefined;
  /** The object's version before the change, and after it. */
  from?: string | undefined;
  to?: string | undefined;
  digest?: string | undefined;
  /** Set if only one part changed: `status`, `binding`, `eviction`, or `scale` followed by the new number. */
  part?: string | undefined;
  /** For a change that was recorded late: the time since which it may have happened, in milliseconds since 1970. */
  since?: number | undefined;
  /** For the end of a delete that took a while: the time at which it was seen to begin. */
  asked?: number | undefined;
}
