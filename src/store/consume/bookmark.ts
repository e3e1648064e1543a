import { randomUUID } from 'node:crypto';
import { AnnalsError } from '../../errors/index.ts';
import type { Selection } from '../../keys/index.ts';
import { formatCursor, parseCursor, type Position } from '../cursor.ts';
import type { Engine } from '../engine.ts';
import type { TransactionOptions } from '../options.ts';
import { transact, type Transaction } from '../write/transaction.ts';

/** The notes of all consumers and projections lie under this. */
export const FOLDER = 'consumer/';

/** What a consumer is stuck on. */
export interface ConsumerFailure {
  time: string;
  message: string;
  /** Tries in a row that have failed. */
  attempts: number;
  /** Of the event, if one is to blame. Seeking to `cursor` passes over it. */
  key?: string;
  rev?: number;
  cursor?: string;
}

/** `start`: all retained history. `state`: the current records as creates, then changes. `now`: only changes. */
export type StartingPoint = 'start' | 'state' | 'now' | { after: string };

/** A consumer's note: how far it has come. */
export interface Bookmark {
  kind: 'consumer' | 'projection';
  /** What it follows, for whoever reports its lag. */
  selection: { path: string; namespace?: string | undefined }[];
  cursor: string;
  /** Changes whenever the cursor is set rather than advanced. */
  generation: string;
  /** A rebuild has yet to delete the old output. */
  clearing?: true | undefined;
  failure?: ConsumerFailure | undefined;
}

/** The names of one consumer's notes. */
export function notesOf(name: string): { bookmark: string; lead: string } {
  if (typeof name === 'string' && /^[\w.:-]{1,253}$/.test(name)) {
    return { bookmark: `${FOLDER}${name}/state`, lead: `${FOLDER}${name}/lead` };
  }
  const rule = 'Use up to 253 letters, digits, ".", "_", ":" and "-"';
  throw new AnnalsError('INVALID', `${JSON.stringify(name)} is not a consumer's name. ${rule}.`);
}

export function describeSelection(selection: Selection): Bookmark['selection'] {
  return [selection]
    .flat()
    .map((part) => (typeof part === 'string' ? { path: part } : { path: part.path, namespace: part.namespace }));
}

/** A new generation, at a starting point. */
export async function placeAt(
  { journal }: Engine,
  from: StartingPoint,
  signal?: AbortSignal,
): Promise<Pick<Bookmark, 'cursor' | 'generation' | 'failure'>> {
  const place = (cursor: string): Awaited<ReturnType<typeof placeAt>> => ({
    cursor,
    generation: randomUUID(),
    failure: undefined,
  });
  if (typeof from === 'object') {
    await journal.verify(parseCursor(from.after), signal);
    return place(from.after);
  }
  const { now, state } = await journal.log.view(signal);
  const { rev, batch } = state.horizon;
  if (from === 'now') return place(formatCursor(now));
  if (from === 'state') return place(formatCursor({ ...now, listed: '' }));
  // What was trimmed away is stood in for by the records that it left.
  if (from === 'start') return place(formatCursor({ rev, batch, ...(rev > 0 && { listed: '' }) }));
  throw new AnnalsError('INVALID', "A consumer starts from 'start', 'state', 'now' or { after: CURSOR }.");
}

/** Someone else has moved the bookmark. Go on from where it is now. */
export class Moved extends Error {}

/** A bookmark that changes only from the place where this process last saw it, so no step is recorded twice. */
export class Ledger {
  bookmark: Bookmark;
  readonly #engine: Engine;
  readonly #note: string;

  constructor(engine: Engine, note: string, bookmark: Bookmark) {
    this.#engine = engine;
    this.#note = note;
    this.bookmark = bookmark;
  }

  /** The change that moves it on to `position` over no events, if that is a move. */
  stepTo(position: Position | undefined): Partial<Bookmark> | undefined {
    const { cursor, failure } = this.bookmark;
    // Coming nearer to an event that failed must not clear the failure.
    if (!position || formatCursor(position) === cursor || position.rev < (failure?.rev ?? 0)) return undefined;
    return { cursor: formatCursor(position), failure: undefined };
  }

  /** Lands `change` together with what `work` writes, or throws {@link Moved}. With no change it only checks. */
  async commit(
    change: Partial<Bookmark> | undefined,
    options: TransactionOptions,
    work?: (tx: Transaction) => Promise<void>,
  ): Promise<void> {
    const next = { ...this.bookmark, ...change };
    const { cursor, generation } = this.bookmark;
    const step = async (tx: Transaction): Promise<void> => {
      const stored = await tx.getNote<Bookmark>(this.#note);
      if (stored?.cursor !== cursor || stored.generation !== generation) throw new Moved();
      await work?.(tx);
      if (change) tx.note(this.#note, next);
    };
    await transact(this.#engine.context, this.#engine.writer, step, options);
    this.bookmark = next;
  }
}
