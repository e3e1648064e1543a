import { movesOf } from '../../core/codec/envelope.ts';
import type { Selector } from '../../core/selector.ts';
import type { Revision } from '../../journal/format/revision.ts';
import type { ChangeFilter } from '../../journal/read/archived.ts';
import { oldestOf } from '../../journal/read/journal-store.ts';
import type { ReadParts } from '../../journal/read/parts.ts';

type Needs = Pick<ReadParts, 'etcd' | 'layout' | 'journalStore' | 'reader'>;

/**
 * If the selector is of one record that has moved, gives a selector of all the paths that the record has had since
 * revision `after`, or since the journal's horizon if that is earlier. The indexes list moves, so this reads no other
 * changes.
 */
export async function withOtherHomes(
  parts: Needs,
  selector: Selector,
  after: number,
  signal: AbortSignal | undefined,
): Promise<Selector> {
  const path = selector.onlyPath;
  if (path === undefined || !selector.match(path)?.definition.filedBy) return selector;
  const view = await parts.journalStore.view(signal);
  const paths = await pathsToLatestHome(parts, path, oldestOf(view).rev, view.now.rev, signal);
  const since = Math.min(after, view.state.horizon.rev);
  for (let known = 0; known < paths.size;) {
    const filter = { ...filterOf([...paths].slice(known)), onlyMoves: true };
    known = paths.size;
    for await (const revisions of parts.reader.readBackwards(since, view.now.rev, filter, signal)) {
      for (const moved of revisions.flatMap(homesNamedIn)) paths.add(moved);
    }
  }
  return paths.size === 1 ? selector : selector.at([...paths]);
}

/** A path, and those that its record went on to. The record may have left it long before the history that is read. */
async function pathsToLatestHome(
  { etcd, layout, reader }: Needs,
  start: string,
  oldest: number,
  now: number,
  signal: AbortSignal | undefined,
): Promise<Set<string>> {
  const paths = new Set([start]);
  for (const path of paths) {
    if ((await etcd.get({ get: layout.keyOf(path), keysOnly: true })).kv) continue;
    for await (const revisions of reader.readBackwards(oldest, now, filterOf([path]), signal)) {
      const last = revisions.find(({ changes }) => changes.length > 0);
      for (const moved of last ? homesNamedIn(last) : []) paths.add(moved);
      if (last) break;
    }
  }
  return paths;
}

function filterOf(paths: readonly string[]): ChangeFilter {
  return { under: paths, wanted: (path) => paths.includes(path) };
}

/** An outside edit may have copied an envelope, so only Annals's own writes count. */
function homesNamedIn({ own, changes }: Revision): string[] {
  return own ? changes.flatMap(({ record, stamp }) => movesOf(record, stamp)) : [];
}
