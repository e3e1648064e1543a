import type { Selection } from '../../../keys/index.ts';
import type { Transaction } from '../../records/write/transaction.ts';
import { BookmarkMoved, notesOf } from './bookmark.ts';
import type { ConsumeOptions } from './consumer.ts';
import { controlsOf, type Replica } from './controls.ts';
import { type ActiveRun, type Needs, Runner } from './runner.ts';

/** How long recording finished work may delay a stop. */
const LAST_SAVE_MS = 3000;

/** What a consumer that reads history by itself works with, while its replica is the active one. */
export interface ReaderRun {
  /** The stored cursor. */
  readonly cursor: string;
  readonly signal: AbortSignal;
  /** The consumer's own notes, in the order of their names. `removeConsumer` deletes them too. */
  readNotes(): Promise<Map<string, unknown>>;
  /** Stores a cursor together with some of those notes, if this replica is still the active one. */
  advance(cursor: string, notes: readonly [name: string, value: unknown][]): Promise<void>;
  /** Deletes a note whose work is over. With `dropped`, the work was given up for that reason, which is reported. */
  settle(note: string, dropped: string | undefined): Promise<void>;
}

/** Runs until it throws. It is then run again from the stored cursor, after a backoff. */
export type Reader = (run: ReaderRun) => Promise<never>;

function readerRun(
  { notes, clock, logger }: Needs,
  name: string,
  { bookmarks, failures, fence, signal }: ActiveRun,
): ReaderRun {
  const { own } = notesOf(name);
  return {
    cursor: bookmarks.bookmark.cursor,
    signal,
    async readNotes() {
      const found = await notes.list(own, { signal });
      return new Map([...found].map(([note, value]) => [note.slice(own.length), value]));
    },
    async advance(cursor, written) {
      // The generation changes too, so that a replica which was paused cannot settle the notes of a later step.
      const change = { cursor, generation: crypto.randomUUID(), failure: undefined };
      await bookmarks.commit(change, { fence, signal }, async (tx) =>
        written.forEach(([note, value]) => tx.note(own + note, value)),
      );
      failures.reset();
    },
    async settle(note, reason) {
      if (reason) logger.error({ consumer: name }, reason);
      const count = (bookmarks.bookmark.dropped?.count ?? 0) + 1;
      const change = { failure: undefined, ...(reason && { dropped: { count, time: clock.iso(), reason } }) };
      const remove = async (tx: Transaction): Promise<void> => tx.note(own + note, undefined);
      // This tries until it works, and needs no fence, so that neither a full etcd nor a stop makes the work repeat.
      for (;;) {
        try {
          await bookmarks.commit(change, signal.aborted ? { signal: AbortSignal.timeout(LAST_SAVE_MS) } : {}, remove);
          return failures.reset();
        } catch (error) {
          if (signal.aborted || error instanceof BookmarkMoved) throw error;
          await failures.reportAndWait(error, bookmarks, signal);
        }
      }
    },
  };
}

/** Starts a notifier's replica. It has a consumer's election, cursor, retries and status, but reads history by itself. */
export async function startReader(
  parts: Needs,
  name: string,
  selection: Selection,
  read: Reader,
  options: Pick<ConsumeOptions, 'from' | 'ttl' | 'signal'>,
): Promise<Replica> {
  const runner = new Runner(
    parts,
    name,
    selection,
    { kind: 'notifier', read: (run) => read(readerRun(parts, name, run)) },
    options,
  );
  await runner.start(options.from ?? 'now');
  return controlsOf(runner);
}
