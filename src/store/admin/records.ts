import type { Stored } from '../codec/envelope.ts';
import type { Position } from '../cursor.ts';
import type { Engine } from '../engine.ts';
import { isFault } from '../etcd/errors.ts';
import { everything } from '../journal/summary.ts';

/** Its readers do much with each record. A larger page would live long enough to wait for a full garbage collection. */
const PAGE_BYTES = 256 * 1024;

/**
 * Every record at `position`, as stored and in no set order. Unlike a listing, it includes keys that lie in no
 * collection. If etcd compacts that revision, even midway, later changes are undone instead.
 */
export async function* recordsAt(engine: Engine, position: Position, signal?: AbortSignal): AsyncGenerator<Stored[]> {
  const { context, journal } = engine;
  const { etcd, layout, codec } = context;
  let { rev } = position;
  let inEtcd = rev >= (await journal.log.view(signal)).state.floor;
  for (let after = ''; ; inEtcd = false) {
    let undone = new Map<string, Stored | undefined>();
    if (!inEtcd) {
      ({ rev } = await journal.log.now(signal));
      undone = await journal.undo(position, rev, { interest: everything, wanted: (path) => path > after }, { signal });
    }
    const earlier = [...undone.values()].filter((stored) => stored !== undefined);
    try {
      const range = { start: `${layout.keyOf(after)}${after && '\0'}`, end: layout.records.end };
      for await (const kvs of etcd.pages(range, { rev, pageBytes: PAGE_BYTES }, { signal })) {
        const page = kvs.map((kv) => codec.stored(kv));
        after = page.at(-1)?.path ?? after;
        yield page.filter(({ path }) => !undone.has(path));
      }
      yield earlier;
      return;
    } catch (error) {
      if (!isFault(error, 'compacted')) throw error;
      yield earlier.filter(({ path }) => path <= after);
    }
  }
}
