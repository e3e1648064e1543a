import { type Range, under } from './etcd/types.ts';

/** The note that the elected keeper holds. */
export const KEEPER = 'keeper';

/** Sorts as its number does. */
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
  readonly outbox: string;
  readonly segments: string;
  readonly index: string;
  readonly chunks: string;
  readonly all: Range;
  readonly records: Range;
  /** The records and the small keys from `format` to `journal`: what the keeper watches. */
  readonly journalled: Range;

  constructor(prefix: string) {
    const own = `${prefix}/~/`;
    this.prefix = prefix;
    this.descriptors = `${own}collection/`;
    this.flush = `${own}flush`;
    this.format = `${own}format`;
    this.gap = `${own}gap`;
    this.head = `${own}head`;
    this.journal = `${own}journal`;
    this.lanes = `${own}lane/`;
    this.notes = `${own}note/`;
    this.outbox = `${own}outbox/`;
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
