import { abortable, ahead, retry, shareRuns } from '../../../async/index.ts';
import { AnnalsError } from '../../../errors/index.ts';
import { parseBookkeeping } from '../../core/catalog/format.ts';
import { readPieces } from '../../core/codec/chunks.ts';
import type { Position } from '../../core/cursor.ts';
import { isFault } from '../../core/etcd/errors.ts';
import { type Kv, under } from '../../core/etcd/types.ts';
import { padded } from '../../core/layout.ts';
import type { CallOptions } from '../../core/options.ts';
import type { CoreParts } from '../../core/parts.ts';
import type { ArchiveLink } from '../format/archive-link.ts';
import type { Head } from '../format/revision.ts';
import { damagedSegment, Segment } from '../format/segment.ts';
import { emptyState, type Horizon, type JournalState } from '../format/state.ts';
import { decodeSummary, digestOf, segmentFolder, type SegmentSummary } from '../format/summary.ts';
import { SegmentIndex, type SegmentQuery } from './segment-index.ts';

type Needs = Pick<CoreParts, 'etcd' | 'layout' | 'catalog'>;

const READ_AHEAD = 3;
const MOST_RESTARTS = 50;

/** The journal as it stood at one revision. */
export interface JournalView {
  /** That revision, and the last batch at or before it. */
  now: Position;
  /** The revisions of the last batch and of the last edit of the journal. Each is 0 if there was none. */
  headRev: number;
  stateRev: number;
  state: JournalState;
  /** Segments hold every change up to here. */
  sealed: Position;
  index: SegmentIndex;
  /** The link to the archive, and the revision at which it was written, which is 0 if there is none. */
  archive: ArchiveLink | undefined;
  archiveRev: number;
}

/** The oldest point that can be read. It is before the journal's own horizon if the archive reaches further back. */
export function oldestOf({ state, archive }: JournalView): Horizon {
  return archive && archive.current.horizon.rev < state.horizon.rev ? archive.current.horizon : state.horizon;
}

/** The journal's clock at the oldest point that can be read. Undefined if nothing is sealed yet. */
export function oldestClockOf(view: JournalView): number | undefined {
  const oldest = oldestOf(view);
  return oldest === view.state.horizon ? view.index.oldestClock : oldest.clock || view.archive!.current.firstClock;
}

/** The last revision that etcd may drop. It never drops history that the archive lacks. */
export function droppableThrough({ archive }: JournalView): number {
  return archive?.current.through.rev ?? Infinity;
}

/** Another process changed the journal during the work. Start again from a fresh view. */
export class JournalChanged extends AnnalsError {
  constructor() {
    super('CONFLICT', 'Another process is changing the journal. Try again.');
  }
}

/** Runs `work` again each time it fails with {@link JournalChanged}. */
export function retryIfJournalChanges<T>(work: () => Promise<T>): Promise<T> {
  const when = (error: unknown, failures: number): boolean =>
    error instanceof JournalChanged && failures < MOST_RESTARTS;
  return retry(work, { when, delays: [0, 0] });
}

/** The batch that wrote this version of the key `head`. */
export function batchOf(head: Kv | undefined): string {
  return head ? parseBookkeeping<Head>(head).batch : '';
}

/** An edit of the journal changes no record. If it came right after what is sealed, its revision is sealed too. */
export function sealedBy({ completeThrough, batch }: JournalState, stateRev: number): Position {
  return { rev: stateRev === completeThrough + 1 ? stateRev : completeThrough, batch };
}

interface ReadSegmentsOptions extends SegmentQuery, CallOptions {
  /** A segment's buffers are freed when the caller asks for the next segment. Copy any bytes that you keep. */
  reuseBuffers?: boolean | undefined;
}

/** Reads the sealed journal from etcd: its state, its index and its segments. */
export class JournalStore {
  readonly #parts: Needs;
  readonly #view = shareRuns(() => this.#readView());
  /** The summaries as last read. Most views need only the few that were added since. */
  #summaries: readonly SegmentSummary[] = [];

  constructor(parts: Needs) {
    this.#parts = parts;
  }

  /** The journal as it stands now. */
  view(signal?: AbortSignal): Promise<JournalView> {
    return abortable(this.#view(), signal);
  }

  /** The present position, which costs less than a whole view. */
  async now(signal?: AbortSignal): Promise<Position> {
    const { etcd, layout, catalog } = this.#parts;
    const reads = Promise.all([etcd.get({ get: layout.head }), etcd.get({ get: layout.format })]);
    const [head, format] = await abortable(reads, signal);
    return (await catalog.notice(format.kv)) ? this.now(signal) : { rev: head.rev, batch: batchOf(head.kv) };
  }

  /** The last batch at or before `rev`. Undefined if etcd has compacted that revision. */
  async batchAt(rev: number): Promise<string | undefined> {
    const { etcd, layout } = this.#parts;
    try {
      return batchOf((await etcd.get({ get: layout.head, rev })).kv);
    } catch (error) {
      if (isFault(error, 'compacted')) return undefined;
      throw error;
    }
  }

  /** Fails with {@link JournalChanged} if the segment has been replaced since the index named it. */
  async open(summary: SegmentSummary, signal?: AbortSignal): Promise<Segment> {
    return new Segment(await this.bytesOf(summary, signal), summary);
  }

  /** A segment as it is stored. It fails as {@link open} does. */
  async bytesOf(summary: SegmentSummary, signal?: AbortSignal): Promise<Buffer> {
    const { etcd, layout } = this.#parts;
    const bytes = await readPieces(etcd, segmentFolder(layout, summary), summary.crc, { signal });
    if (bytes) return bytes;
    throw (await this.view(signal)).index.has(summary) ? damagedSegment(summary) : new JournalChanged();
  }

  /** Opens the segments that the options choose, a few ahead of the caller, and gives what `decode` makes of each. */
  async *read<T>(
    { index }: JournalView,
    options: ReadSegmentsOptions,
    decode: (segment: Segment) => T | Promise<T>,
  ): AsyncGenerator<T> {
    const load = async (summary: SegmentSummary): Promise<[Segment, T]> => {
      const segment = await this.open(summary, options.signal);
      return [segment, await decode(segment)];
    };
    const summaries = index.find(options)[Symbol.iterator]();
    const loading: Promise<[Segment, T]>[] = [];
    // Many callers want only the first segment, so reading ahead begins with the second.
    for (let depth = 1; ; depth = READ_AHEAD) {
      for (let next; loading.length < depth && !(next = summaries.next()).done;) loading.push(ahead(load(next.value)));
      if (loading.length === 0) return;
      const [segment, result] = await loading.shift()!;
      yield result;
      if (options.reuseBuffers) segment.release();
    }
  }

  async #readView(): Promise<JournalView> {
    const { etcd, layout, catalog } = this.#parts;
    const keys = [layout.journal, layout.head, layout.format, layout.archive];
    const { rev, results } = await etcd.read(keys.map((get) => ({ get })));
    const [stored, head, format, link] = results.map(({ kvs }) => kvs[0]);
    if (await catalog.notice(format)) return this.#readView();
    const state = stored ? parseBookkeeping<JournalState>(stored) : stateWithoutKey(rev, head);
    const stateRev = stored?.rev ?? 0;
    try {
      // Sealing changes only the end of the list. After any other edit the list is read whole. If the digest differs
      // even then, the journal is damaged, and readers report that where they meet it.
      if (digestOf(this.#summaries) !== state.digest) this.#summaries = await this.#list(this.#summaries, rev);
      if (digestOf(this.#summaries) !== state.digest) this.#summaries = await this.#list([], rev);
    } catch (error) {
      if (!isFault(error, 'compacted')) throw error;
      return this.#readView();
    }
    const index = new SegmentIndex(this.#summaries, state);
    const now = { rev, batch: batchOf(head) };
    const archive = link && parseBookkeeping<ArchiveLink>(link);
    const [headRev, archiveRev] = [head?.rev ?? 0, link?.rev ?? 0];
    return { now, headRev, stateRev, state, sealed: sealedBy(state, stateRev), index, archive, archiveRev };
  }

  /** Reads the summaries from the last known one on, and joins them to the known ones before. */
  async #list(known: readonly SegmentSummary[], rev: number): Promise<SegmentSummary[]> {
    const { etcd, layout } = this.#parts;
    const range = { ...under(layout.index), start: layout.index + padded(known.at(-1)?.through ?? 0) };
    const fresh: SegmentSummary[] = [];
    for await (const page of etcd.pages(range, { rev })) {
      fresh.push(...page.flatMap(({ value }) => decodeSummary(value) ?? []));
    }
    return [...known.filter(({ through }) => through <= (fresh[0]?.after ?? Infinity)), ...fresh];
  }
}

/** Before the first write there is no journal. Afterwards only `compact` deletes its key, to say that history is gone. */
function stateWithoutKey(rev: number, head: Kv | undefined): JournalState {
  if (!head) return emptyState(rev);
  const { batch, time } = parseBookkeeping<Head>(head);
  const clock = Date.parse(time);
  return { ...emptyState(rev), batch, clock, last: rev, horizon: { rev, batch, clock }, floor: rev, dropping: true };
}
