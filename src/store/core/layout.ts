import { type Kv, type Range, under } from './etcd/types.ts';

/** The note that the elected keeper holds. */
export const KEEPER = 'keeper';

/** The note that the elected shipper holds. */
export const SHIPPER = 'shipper';
/** The note that says why shipping fails, for as long as it does. */
export const SHIPPING_FAILURE = 'shipping-failure';
/** The notes of the keeper's last sweep and of the stopwatch. */
export const [SWEEP, STOPWATCH] = ['sweep', 'stopwatch'];

/** A number as text that sorts in the same order. */
export function padded(count: number): string {
  return String(count).padStart(16, '0');
}

/**
 * Where everything lies in etcd. A record is at `PREFIX/PATH`. All else is under `PREFIX/~/`, which sorts after
 * every path.
 */
export class Layout {
  readonly prefix: string;
  readonly format: string;
  /** Where the archive lies, and how far it reaches. Absent if there is none. */
  readonly archive: string;
  /** Overwritten by every batch that changes a record. */
  readonly head: string;
  /** Overwritten by every batch that records a gap. */
  readonly gap: string;
  /** Written to ask the keeper to seal now. */
  readonly flush: string;
  /** How far the journal is sealed and trimmed. */
  readonly journal: string;
  readonly descriptors: string;
  readonly lanes: string;
  readonly notes: string;
  /** The notes that hold copies of records. */
  readonly saved: string;
  readonly outbox: string;
  /** The packs of requests, and the key that says which requests are shipped or dropped. */
  readonly requests: string;
  readonly requestState: string;
  readonly segments: string;
  readonly index: string;
  readonly chunks: string;
  readonly all: Range;
  readonly records: Range;
  /** The records and the small keys from `archive` to `journal`: what the keeper watches. */
  readonly journalled: Range;

  constructor(prefix: string) {
    const own = `${prefix}/~/`;
    this.prefix = prefix;
    this.archive = `${own}archive`;
    this.descriptors = `${own}collection/`;
    this.flush = `${own}flush`;
    this.format = `${own}format`;
    this.gap = `${own}gap`;
    this.head = `${own}head`;
    this.journal = `${own}journal`;
    this.lanes = `${own}lane/`;
    this.notes = `${own}note/`;
    this.saved = `${own}note/saved/`;
    this.outbox = `${own}outbox/`;
    this.requests = `${own}request/`;
    this.requestState = `${own}requests`;
    this.segments = `${own}segment/`;
    this.index = `${own}summary/`;
    this.chunks = `${own}value/`;
    this.all = under(`${prefix}/`);
    this.records = { start: `${prefix}/`, end: `${prefix}/~` };
    this.journalled = { start: `${prefix}/`, end: `${own}k` };
  }

  keyOf(path: string): string {
    return `${this.prefix}/${path}`;
  }

  pathOf(key: string): string {
    return key.slice(this.prefix.length + 1);
  }

  isRecord(key: string): boolean {
    return key < this.records.end;
  }
}

/** Whether a bookkeeping key belongs in an export or an archive. The others mean something only in this etcd. */
export function isCarriedOver({ notes }: Layout, { key, lease }: Kv): boolean {
  return !lease && ![SWEEP, STOPWATCH, SHIPPING_FAILURE].some((name) => key === notes + name);
}
