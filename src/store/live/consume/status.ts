import { AnnalsError, hasCode } from '../../../errors/index.ts';
import type { Selection } from '../../../keys/index.ts';
import { Filter } from '../../../keys/key.ts';
import { formatCursor, parseCursor } from '../../core/cursor.ts';
import type { CallOptions, HistoryOptions } from '../../core/options.ts';
import { Selector } from '../../core/selector.ts';
import type { RecordParts } from '../../records/parts.ts';
import type { Transaction } from '../../records/write/transaction.ts';
import { type Bookmark, type ConsumerFailure, type DroppedWork, FOLDER, notesOf, pathsOf } from './bookmark.ts';

type Needs = Pick<RecordParts, 'catalog' | 'clock' | 'history' | 'transact' | 'notes'>;

/** Counting a lag means reading its events, so counting stops at this many. */
const MOST_COUNTED = 1000;

/** How far a consumer is behind. */
export interface Lag {
  /** Changes in its selection that wait, whether or not its `labels` and `where` will let them through. */
  events: number;
  /** More events wait than were counted. */
  more: boolean;
  /** The age of the oldest event that waits, or 0. */
  seconds: number;
}

/** How a consumer, a projection or a notifier is doing. */
export interface ConsumerStatus {
  name: string;
  kind: 'consumer' | 'projection' | 'notifier';
  /** What it follows. */
  paths: string[];
  /** The actor of the active replica, if there is one. */
  leader?: string;
  /** How far it has come. Another consumer can begin `after` it. */
  cursor: string;
  rev: number;
  /** Undefined when history cannot be read from its cursor. `failure` then says why. */
  lag: Lag | undefined;
  failure?: ConsumerFailure;
  /** A notifier's messages that were refused for good. */
  dropped?: DroppedWork;
}

/** Whether nothing selected lies between a bookmark and the revision `until`. */
export async function hasReached(
  { history }: Needs,
  { cursor, clearing }: Bookmark,
  selection: Selection,
  options: HistoryOptions & { until: number },
): Promise<boolean> {
  if (clearing || parseCursor(cursor).listed !== undefined) return false;
  for await (const _ of history.read(selection, { ...options, after: cursor, follow: false })) return false;
  return true;
}

async function lagOf(parts: Needs, bookmark: Bookmark, signal: AbortSignal | undefined): Promise<Lag> {
  const { listed, ...cursor } = parseCursor(bookmark.cursor);
  const lag = { events: 0, more: listed !== undefined || bookmark.clearing === true, seconds: 0 };
  const selection: Filter[] = [];
  for (const { path, namespace } of bookmark.selection) {
    const part = new Filter(path, undefined, namespace);
    // A collection that nobody has written to is not known yet, and has no changes.
    await Selector.of(parts.catalog, part).then(
      () => selection.push(part),
      (error: unknown) => (hasCode(error, 'INVALID') ? undefined : Promise.reject(error)),
    );
  }
  if (selection.length === 0) return lag;
  for await (const event of parts.history.read(selection, { after: formatCursor(cursor), follow: false, signal })) {
    if (event.type === 'gap') continue;
    if (lag.events === MOST_COUNTED) return { ...lag, more: true };
    if (lag.events++ === 0) lag.seconds = Math.max(0, (parts.clock.now() - Date.parse(event.time)) / 1000);
  }
  return lag;
}

/** Every consumer and projection that has a stored cursor, by name. */
export async function consumerStatuses(parts: Needs, { signal }: CallOptions = {}): Promise<ConsumerStatus[]> {
  const notes = await parts.notes.list(FOLDER, { signal });
  const names = new Set([...notes.keys()].map((note) => note.split('/')[1]!));
  const statuses: ConsumerStatus[] = [];
  for (const name of [...names].sort()) {
    const bookmark = notes.get(notesOf(name).bookmark) as Bookmark | undefined;
    if (!bookmark) continue;
    const lead = notes.get(notesOf(name).lead) as { actor: string } | undefined;
    let { failure } = bookmark;
    const lag = await lagOf(parts, bookmark, signal).catch((error: unknown) => {
      if (!hasCode(error, 'HISTORY_GONE', 'TIMELINE_ENDED', 'CORRUPT', 'ARCHIVE_UNAVAILABLE')) throw error;
      failure = { time: new Date().toISOString(), attempts: failure?.attempts ?? 0, message: error.message };
      return undefined;
    });
    statuses.push({
      name,
      kind: bookmark.kind,
      paths: pathsOf(bookmark.selection),
      ...(lead && { leader: lead.actor }),
      cursor: bookmark.cursor,
      rev: parseCursor(bookmark.cursor).rev,
      lag,
      ...(failure && { failure }),
      ...(bookmark.dropped && { dropped: bookmark.dropped }),
    });
  }
  return statuses;
}

/** Deletes the cursor of a consumer or a projection that no longer runs. */
export async function removeConsumer({ transact, notes }: Needs, name: string, options: CallOptions): Promise<void> {
  const { bookmark, lead, own } = notesOf(name);
  const remove = async (tx: Transaction): Promise<void> => {
    const leader = await tx.getNote<{ actor: string }>(lead);
    if (leader) throw new AnnalsError('REFUSED', `${name} is being run by ${leader.actor}. Stop it first.`);
    if (!(await tx.getNote(bookmark))) throw new AnnalsError('NOT_FOUND', `No consumer is named ${name}.`);
    for (const note of [bookmark, ...(await notes.list(own, options)).keys()]) tx.note(note, undefined);
  };
  await transact(remove, options);
}
