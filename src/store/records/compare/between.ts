import { setImmediate } from 'node:timers/promises';
import { AnnalsError } from '../../../errors/index.ts';
import type { Gap, User } from '../../../events/index.ts';
import type { Point } from '../../../query/index.ts';
import type { Decoded } from '../../core/codec/codec.ts';
import { chunkRefOf, metaOf, type StoredRecord } from '../../core/codec/envelope.ts';
import type { Position } from '../../core/cursor.ts';
import type { CallOptions } from '../../core/options.ts';
import type { Selector } from '../../core/selector.ts';
import { gapsWithin } from '../../journal/format/gap.ts';
import { type RecordChange, refuseLost } from '../../journal/format/revision.ts';
import { detached } from '../../journal/format/segment.ts';
import type { ReadParts } from '../../journal/read/parts.ts';
import { changeFilterOf } from '../../journal/read/reader.ts';
import type { Authors } from '../../requests/authors.ts';

type Needs = Pick<ReadParts, 'codec' | 'reader'> & { authors: Authors };

/** The stored bytes that one pass over the journal may hold. */
const PASS_BYTES = 128 * 2 ** 20;
/** What holding a record costs beside its bytes. */
const OVERHEAD = 512;
const MOST_USERS = 10;

/** A record as it stood at one point. */
export type DecodedVersion = Decoded & { rev: number };

/** A record that was written between two points, as the selection sees it at each. */
export interface TouchedRecord {
  path: string;
  before: DecodedVersion | undefined;
  after: DecodedVersion | undefined;
  /** Those who are known to have changed more than its status, latest first. */
  users?: User[] | undefined;
}

/** A record as stored at the earlier point and at the later. */
interface FirstAndLast {
  first: StoredRecord | undefined;
  last: StoredRecord | undefined;
  users: User[] | undefined;
}

/** A record's users after one more change. */
function withUsersOf({ authorship, record }: RecordChange, users: User[] | undefined): User[] | undefined {
  if (!authorship || (record && metaOf(record.bytes).evidence?.part === 'status')) return users;
  const all = [authorship.user!, users ?? []].flat();
  return all.filter(({ name }, at) => all.findIndex((user) => user.name === name) === at).slice(0, MOST_USERS);
}

function sizeOf({ first, last }: FirstAndLast): number {
  const size = (stored: StoredRecord | undefined): number =>
    stored ? stored.path.length + (chunkRefOf(stored.bytes)?.bytes ?? stored.bytes.length) : 0;
  return size(first) + size(last);
}

/** The position of `point`, or else of the present. */
export async function positionOf(parts: Needs, point: Point | undefined, signal?: AbortSignal): Promise<Position> {
  const options = point instanceof Date ? { at: point } : { rev: point };
  return (await parts.reader.resolve({ ...options, signal })).position;
}

interface BetweenOptions extends CallOptions {
  /** Fail with `TOO_LARGE` as soon as the records take more than this in all, as stored. */
  maxBytes?: number;
  /** How many bytes of records are held in memory at a time. */
  passBytes?: number;
  withUsers?: boolean;
}

/** The records that were written between two points. Each iteration reads afresh. */
interface TouchedRecords extends AsyncIterable<TouchedRecord> {
  /** Complete once an iteration has ended. */
  gaps: Gap[];
}

/** The records of one range of paths, collected in one pass over the journal. */
class Pass {
  readonly ends = new Map<string, FirstAndLast>();
  bytes = 0;
  /** The first path that is left to the next pass. */
  next: string | undefined;
  readonly #start: string;

  constructor(start: string) {
    this.#start = start;
  }

  covers(path: string): boolean {
    return path >= this.#start && (this.next === undefined || path < this.next);
  }

  add(change: RecordChange): void {
    const { path, record, previous } = change;
    const known = this.ends.get(path);
    const latest = {
      first: known ? known.first : detached(previous),
      last: detached(record),
      users: withUsersOf(change, known?.users),
    };
    this.bytes += sizeOf(latest) - (known ? sizeOf(known) : 0);
    // Records that were created and deleted in between would otherwise pile up.
    if (latest.first || latest.last) this.ends.set(path, latest);
    else this.ends.delete(path);
  }

  /** If it holds more than `most` bytes, it leaves its last paths to the next pass. One path always stays. */
  shrinkTo(most: number): void {
    const held = (): number => this.bytes + this.ends.size * OVERHEAD;
    if (held() <= most) return;
    const paths = [...this.ends.keys()].sort();
    while (paths.length > 1 && held() > most * 0.9) {
      this.next = paths.pop()!;
      this.bytes -= sizeOf(this.ends.get(this.next)!);
      this.ends.delete(this.next);
    }
  }
}

/**
 * The selected records that were written between two positions, in path order. `from` may be the later one. Only the
 * journal is read, so the cost follows the changes and not the size of the selection. The journal is in the order of
 * revisions, so if the records do not fit in memory together it is read again for each range of paths that does.
 */
export function between(
  parts: Needs,
  selector: Selector,
  [from, to]: [Position, Position],
  { maxBytes = Infinity, passBytes = PASS_BYTES, withUsers, signal }: BetweenOptions,
): TouchedRecords {
  const forwards = from.rev <= to.rev;
  const [early, late] = forwards ? [from, to] : [to, from];
  const { under, wanted } = changeFilterOf(selector);
  const interval = { gaps: [] as Gap[], [Symbol.asyncIterator]: touched };

  async function fill(pass: Pass, bytesLeft: number): Promise<void> {
    interval.gaps = [];
    const scope = { under, wanted: (path: string): boolean => pass.covers(path) && wanted(path), reuseBuffers: true };
    const requests = withUsers && parts.authors.search({ isLong: true, signal });
    for await (const revisions of parts.reader.read(early, late.rev, scope, signal)) {
      if (requests) await parts.authors.name(revisions, requests);
      for (const revision of revisions) {
        refuseLost(revision);
        interval.gaps.push(...gapsWithin(revision.gaps ?? [], (path) => selector.touches(path)));
        for (const change of revision.changes) if (pass.covers(change.path)) pass.add(change);
        if (pass.bytes > bytesLeft) {
          throw new AnnalsError(
            'TOO_LARGE',
            `The records that changed take over ${maxBytes} bytes. Narrow the path or the interval.`,
          );
        }
        pass.shrinkTo(passBytes);
      }
    }
  }

  async function versionOf(stored: StoredRecord | undefined): Promise<DecodedVersion | undefined> {
    if (!stored) return undefined;
    const { definition, aliases } = selector.match(stored.path)!;
    await parts.codec.fetchChunks([stored], signal);
    const decoded = parts.codec.decode(stored, definition);
    return aliases || decoded.meta.aliasOf === undefined ? { ...decoded, rev: stored.rev } : undefined;
  }

  async function* touched(): AsyncGenerator<TouchedRecord> {
    let bytesLeft = maxBytes;
    for (let start: string | undefined = ''; start !== undefined;) {
      const pass: Pass = new Pass(start);
      await fill(pass, bytesLeft);
      for (const [index, path] of [...pass.ends.keys()].sort().entries()) {
        // Comparing awaits no I/O, and would otherwise hold up timers, signals and other requests for seconds.
        if (index % 100 === 99) await setImmediate();
        signal?.throwIfAborted();
        const ends = pass.ends.get(path)!;
        pass.ends.delete(path);
        const [first, last] = [await versionOf(ends.first), await versionOf(ends.last)];
        const [before, after] = forwards ? [first, last] : [last, first];
        yield { path, before, after, users: ends.users };
      }
      bytesLeft -= pass.bytes;
      start = pass.next;
    }
  }
  return interval;
}
