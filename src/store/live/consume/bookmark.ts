import { randomUUID } from 'node:crypto';
import { AnnalsError } from '../../../errors/index.ts';
import type { Selection } from '../../../keys/index.ts';
import { formatCursor, parseCursor, type Position } from '../../core/cursor.ts';
import type { TransactionOptions } from '../../core/options.ts';
import { oldestOf } from '../../journal/read/journal-store.ts';
import type { RecordParts } from '../../records/parts.ts';
import type { Transaction } from '../../records/write/transaction.ts';

type Needs = Pick<RecordParts, 'journalStore' | 'reader' | 'sealThrough' | 'transact'>;

/** The names of the notes of all consumers and projections begin with this. */
export const FOLDER = 'consumer/';

/** What a consumer is stuck on. */
export interface ConsumerFailure {
  time: string;
  message: string;
  /** Tries in a row that have failed. */
  attempts: number;
  /** The event that failed, if one is to blame. Seek to `cursor` to pass over it. */
  key?: string;
  rev?: number;
  cursor?: string;
}

/** Work that was given up for good. */
export interface DroppedWork {
  count: number;
  /** When the last was given up, and why. */
  time: string;
  reason: string;
}

/** `start`: all retained history. `state`: the current records as creates, then changes. `now`: only changes. */
export type StartingPoint = 'start' | 'state' | 'now' | { after: string };

/** A consumer's note: how far it has come. */
export interface Bookmark {
  kind: 'consumer' | 'projection' | 'notifier';
  /** What the consumer follows. Status reports need it to work out the lag. */
  selection: { path: string; namespace?: string | undefined }[];
  cursor: string;
  /** Changes whenever the cursor is set rather than advanced. */
  generation: string;
  /** A rebuild has yet to delete the old output. */
  clearing?: true | undefined;
  failure?: ConsumerFailure | undefined;
  dropped?: DroppedWork;
}

export function checkName(name: string, what: 'consumer' | 'controller'): void {
  if (typeof name === 'string' && /^[\w.:-]{1,253}$/.test(name)) return;
  const rule = 'Use up to 253 letters, digits, ".", "_", ":" and "-"';
  throw new AnnalsError('INVALID', `${JSON.stringify(name)} is not a ${what}'s name. ${rule}.`);
}

/** The names of one consumer's notes. Any further notes that it keeps begin with `own`. */
export function notesOf(name: string): { bookmark: string; lead: string; own: string } {
  checkName(name, 'consumer');
  return { bookmark: `${FOLDER}${name}/state`, lead: `${FOLDER}${name}/lead`, own: `${FOLDER}${name}/own/` };
}

export function describeSelection(selection: Selection): Bookmark['selection'] {
  return [selection]
    .flat()
    .map((part) => (typeof part === 'string' ? { path: part } : { path: part.path, namespace: part.namespace }));
}

/** A stored selection, for people. */
export function pathsOf(selection: Bookmark['selection']): string[] {
  return selection.map(({ path, namespace }) => (namespace ? `${path || '*'} in ${namespace}` : path));
}

/** A bookmark of a new generation, placed at a starting point. */
export async function startingBookmark(
  { reader, journalStore, sealThrough }: Needs,
  from: StartingPoint,
  signal?: AbortSignal,
): Promise<Pick<Bookmark, 'cursor' | 'generation' | 'failure'>> {
  const place = (cursor: string): Awaited<ReturnType<typeof startingBookmark>> => ({
    cursor,
    generation: randomUUID(),
    failure: undefined,
  });
  if (typeof from === 'object') {
    await reader.verify(parseCursor(from.after), signal);
    return place(from.after);
  }
  // A record that the state lacks, because it has expired, must not be inferred to expire after that state.
  if (from === 'state') await sealThrough((await journalStore.now(signal)).rev, signal);
  const view = await journalStore.view(signal);
  const [{ now, sealed }, { rev, batch }] = [view, oldestOf(view)];
  if (from === 'now') return place(formatCursor(now));
  if (from === 'state') return place(formatCursor({ ...sealed, listed: '' }));
  // If history was trimmed, the records at the horizon take its place.
  if (from === 'start') return place(formatCursor({ rev, batch, ...(rev > 0 && { listed: '' }) }));
  throw new AnnalsError('INVALID', "A consumer starts from 'start', 'state', 'now' or { after: CURSOR }.");
}

/** Someone else has moved the bookmark. Go on from where it is now. */
export class BookmarkMoved extends Error {}

/** Changes a bookmark, but only from where this process last saw it, so that no step is recorded twice. */
export class BookmarkWriter {
  bookmark: Bookmark;
  readonly #parts: Needs;
  readonly #note: string;

  constructor(parts: Needs, note: string, bookmark: Bookmark) {
    this.#parts = parts;
    this.#note = note;
    this.bookmark = bookmark;
  }

  /** The change that moves the bookmark past revisions with no events. Undefined if there is no need to move. */
  stepTo(position: Position | undefined): Partial<Bookmark> | undefined {
    const { cursor, failure } = this.bookmark;
    // Coming nearer to an event that failed must not clear the failure.
    if (!position || formatCursor(position) === cursor || position.rev < (failure?.rev ?? 0)) return undefined;
    return { cursor: formatCursor(position), failure: undefined };
  }

  /** Lands `change` together with what `work` writes, or throws {@link BookmarkMoved}. With no change it only checks. */
  async commit(
    change: Partial<Bookmark> | undefined,
    options: TransactionOptions,
    work?: (tx: Transaction) => Promise<void>,
  ): Promise<void> {
    const next = { ...this.bookmark, ...change };
    const { cursor, generation } = this.bookmark;
    const step = async (tx: Transaction): Promise<void> => {
      const stored = await tx.getNote<Bookmark>(this.#note);
      if (stored?.cursor !== cursor || stored.generation !== generation) throw new BookmarkMoved();
      await work?.(tx);
      if (change) tx.note(this.#note, next);
    };
    await this.#parts.transact(step, options);
    this.bookmark = next;
  }
}
