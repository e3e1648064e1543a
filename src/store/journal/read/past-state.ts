import { mergePages } from '../../../async/index.ts';
import { byPath, type StoredRecord } from '../../core/codec/envelope.ts';
import type { Position } from '../../core/cursor.ts';
import { isFault } from '../../core/etcd/errors.ts';
import type { PageOptions } from '../../core/etcd/pages.ts';
import type { CallOptions } from '../../core/options.ts';
import type { Selector } from '../../core/selector.ts';
import { pastRetention } from '../format/state.ts';
import { JournalChanged, oldestOf } from './journal-store.ts';
import type { ReadParts } from './parts.ts';
import { allChanges, changeFilterOf } from './reader.ts';

/** The parts that working out a past state needs. */
export type StateParts = 'etcd' | 'layout' | 'codec' | 'journalStore' | 'undos' | 'archived';
type Needs = Pick<ReadParts, StateParts>;

/** How many tries in a row may find that what they were reading has been replaced. */
const MOST_FAILURES = 50;

/** What {@link recordsAt} takes. */
export interface StateOptions extends CallOptions, Pick<PageOptions, 'limit'> {
  /** Without a selector, every key is read, even one that lies in no collection. */
  selector?: Selector;
  /** Begin after this path. */
  after?: string | undefined;
  /** The journal's floor, if the caller knows it. etcd's own history is not read below that revision. */
  floor?: number;
}

/**
 * The records as they were at a position, in path order. This is the one way in which a past state is worked out. It
 * is read from etcd while etcd has that revision. Otherwise, even midway, it is the current state with all later
 * changes undone, or before the journal's horizon, the archive's snapshot with the changes since applied.
 */
export async function* recordsAt(
  parts: Needs,
  position: Position,
  options: StateOptions,
): AsyncGenerator<StoredRecord[]> {
  // Revision 0 is before everything, and etcd cannot be asked for it.
  if (position.rev === 0) return;
  const floor = options.floor ?? (await parts.journalStore.view(options.signal)).state.floor;
  let { after } = options;
  for (let [isInEtcd, failures] = [position.rev >= floor, 0]; ; isInEtcd = false) {
    const rest = { ...options, after };
    try {
      for await (const page of isInEtcd ? fromEtcd(parts, position.rev, rest) : fromHistory(parts, position, rest)) {
        if (page.length > 0) [after, failures] = [page.at(-1)!.path, 0];
        yield page;
      }
      return;
    } catch (error) {
      if (!(isFault(error, 'compacted') || error instanceof JournalChanged) || ++failures > MOST_FAILURES) throw error;
    }
  }
}

async function* fromEtcd(
  { etcd, layout, codec }: Needs,
  rev: number,
  options: StateOptions,
): AsyncGenerator<StoredRecord[]> {
  const { selector, after, limit, signal } = options;
  const first = after ? `${layout.keyOf(after)}\0` : '';
  for (const { start, end } of selector?.ranges ?? [layout.records]) {
    if (end <= first) continue;
    const range = { start: start > first ? start : first, end };
    for await (const kvs of etcd.pages(range, { rev, limit }, { signal })) {
      yield kvs.map((kv) => codec.stored(kv)).filter(({ path }) => !selector || selector.match(path));
    }
  }
}

async function* fromHistory(parts: Needs, position: Position, options: StateOptions): AsyncGenerator<StoredRecord[]> {
  const { selector, after, signal } = options;
  const view = await parts.journalStore.view(signal);
  if (position.rev < oldestOf(view).rev) throw pastRetention(position.rev, oldestOf(view));
  if (position.rev < view.state.horizon.rev) {
    const filter = selector ? changeFilterOf(selector) : allChanges;
    return yield* (await parts.archived()).recordsAt(view.archive!, position.rev, { ...filter, after, signal });
  }
  const undo = await parts.undos.of(view, position, selector, signal);
  const sources = [fromEtcd(parts, undo.through, options), undo.earlier.sorted(({ path }) => !after || path > after)];
  try {
    // Newer records are dropped only after the merge. It would otherwise read far ahead to find an unchanged one.
    for await (const page of mergePages<StoredRecord>(sources, byPath)) {
      yield page.filter(({ rev }) => rev <= position.rev);
    }
  } catch (error) {
    if (isFault(error, 'compacted')) undo.forget();
    throw error;
  }
}
