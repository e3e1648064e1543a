import pLimit from 'p-limit';
import { onAbort, SharedWork, Wakeup } from '../../../async/index.ts';

/** The stored size of all pages that are held at once. Decoded, they take a few times as much. */
const BUDGET_BYTES = 32 * 2 ** 20;
/** The memory that an open source is assumed to hold, since it reads ahead. */
const SOURCE_BYTES = 3 * 2 ** 20;
/** Each page counts as at least this size, which bounds how many pages there are to search. */
const SMALLEST_PAGE_BYTES = 128 * 1024;
/** While others wait for room, a page is kept this long for its readers, and a source may go on this long. */
const TURN_MS = 1000;
/** A page that nobody has taken from for this long is dropped. */
const IDLE_MS = 5000;
const LOOK_AGAIN_MS = 50;

/** A path or a revision. The places of one sequence are all of one type. */
type Place = string | number;

/** What a reader takes at a time. It holds all that lies after the portion before it, up to and including `end`. */
export interface Portion {
  end: Place;
}

/** What a source gives at a time: at least one portion, and the stored size of all that was read for them. */
export interface PortionPage<T extends Portion> {
  portions: T[];
  bytes: number;
}

/** Opens a sequence at the place that the reader has reached. */
type Open<T extends Portion> = (signal: AbortSignal) => AsyncGenerator<PortionPage<T>>;

interface PageSource {
  pages: AsyncGenerator<PortionPage<Portion>>;
  stop: AbortController;
}

/** A page in memory. It begins after the place `after`. */
interface HeldPage extends PortionPage<Portion> {
  sequence: Sequence;
  after: Place;
  end: Place;
  loadedAt: number;
  /** When the page's source last waited for its turn. */
  admittedAt: number;
  /** The source that the page came from, until it is asked for the next page. */
  source: PageSource | undefined;
  idle: NodeJS.Timeout;
}

interface Sequence {
  readers: Set<{ place: Place }>;
  pages: Set<HeldPage>;
  loads: SharedWork<void>;
}

/**
 * The pages that subscribers read to catch up, under one budget of memory. Readers of the same sequence take from the
 * same pages, so each is fetched and decoded once. A reader holds one portion and never a page, so a slow reader's page
 * can be dropped, and read again when it is wanted. Readers who find no room wait in order of arrival.
 */
export class SharedReads {
  readonly #sequences = new Map<string, Sequence>();
  /** Oldest first. */
  readonly #pages = new Set<HeldPage>();
  readonly #queue = pLimit(1);
  #bytes = 0;
  readonly #room = new Wakeup();

  /** The keys of the sequences that are being read. */
  get keys(): string[] {
    return [...this.#sequences.keys()];
  }

  /**
   * The portions after `from`, for as long as the caller asks. Readers with equal keys must get equal portions from
   * their `open`, and `open` must give a page at any place that they ask for.
   */
  async *read<T extends Portion>(key: string, from: T['end'], open: Open<T>, signal: AbortSignal): AsyncGenerator<T> {
    const sequence = this.#sequences.get(key) ?? { readers: new Set(), pages: new Set(), loads: new SharedWork() };
    const reader = { place: from as Place };
    this.#sequences.set(key, sequence);
    sequence.readers.add(reader);
    try {
      for (;;) {
        const { place } = reader;
        const portion = this.#take(sequence, reader);
        if (portion) yield portion as T;
        else await sequence.loads.join(String(place), signal, (wanted) => this.#load(sequence, place, open, wanted));
      }
    } finally {
      sequence.readers.delete(reader);
      if (sequence.readers.size === 0) this.#sequences.delete(key);
      for (const page of sequence.pages) this.#dropIfPassed(page);
    }
  }

  #take(sequence: Sequence, reader: { place: Place }): Portion | undefined {
    const page = pageAfter(sequence, reader.place);
    const portion = page?.portions.find(({ end }) => end > reader.place);
    if (!page || !portion) return undefined;
    reader.place = portion.end;
    page.idle.refresh();
    if (portion.end === page.end) for (const each of sequence.pages) this.#dropIfPassed(each);
    return portion;
  }

  /** Brings in the page that follows `place`, unless another reader does so first. */
  async #load(sequence: Sequence, place: Place, open: Open<Portion>, signal: AbortSignal): Promise<void> {
    let before = pageBefore(sequence, place);
    let admittedAt = before?.admittedAt ?? 0;
    const finished = before && !hasReaderWithin(before) ? before : undefined;
    const mustYield = this.#queue.activeCount > 0 && performance.now() - admittedAt >= TURN_MS;
    // A page that takes the place of a finished one needs no more room.
    if (finished && !mustYield) this.#bytes += SOURCE_BYTES;
    else {
      if (finished) this.#drop(finished);
      if (!(await this.#queue(() => this.#reserve(sequence, place, signal)))) return;
      [before, admittedAt] = [pageBefore(sequence, place), performance.now()];
    }
    const source = (before && this.#takeSource(before)) ?? sourceFrom(open);
    const release = onAbort(signal, () => source.stop.abort(signal.reason));
    try {
      const { done, value } = await source.pages.next();
      signal.throwIfAborted();
      // A source that another reader opened may end sooner than this reader's own source would.
      if (done) close(source);
      else this.#hold(sequence, place, value, { source, admittedAt });
    } catch (error) {
      close(source);
      throw error;
    } finally {
      release();
      this.#free(SOURCE_BYTES);
    }
  }

  /** Waits for room, and takes it. False if the page is no longer needed by then. */
  async #reserve(sequence: Sequence, place: Place, signal: AbortSignal): Promise<boolean> {
    while (!signal.aborted && !pageAfter(sequence, place)) {
      if (this.#bytes + SOURCE_BYTES <= BUDGET_BYTES) {
        this.#bytes += SOURCE_BYTES;
        return true;
      }
      const pages = [...this.#pages];
      const spare =
        pages.findLast((page) => !page.source && !hasReaderWithin(page)) ??
        pages.find((page) => performance.now() - page.loadedAt >= TURN_MS);
      if (spare) this.#drop(spare);
      else await this.#room.wait(LOOK_AGAIN_MS);
    }
    return false;
  }

  #hold(
    sequence: Sequence,
    after: Place,
    loaded: PortionPage<Portion>,
    from: Pick<HeldPage, 'source' | 'admittedAt'>,
  ): void {
    const page: HeldPage = {
      ...from,
      sequence,
      portions: loaded.portions,
      bytes: Math.max(loaded.bytes, SMALLEST_PAGE_BYTES),
      after,
      end: loaded.portions.at(-1)!.end,
      loadedAt: performance.now(),
      idle: setTimeout(() => this.#drop(page), IDLE_MS).unref(),
    };
    this.#bytes += page.bytes + SOURCE_BYTES;
    this.#pages.add(page);
    sequence.pages.add(page);
  }

  #takeSource(page: HeldPage): PageSource | undefined {
    const { source } = page;
    page.source = undefined;
    this.#bytes -= SOURCE_BYTES;
    this.#dropIfPassed(page);
    return source;
  }

  #dropIfPassed(page: HeldPage): void {
    for (const { place } of page.sequence.readers) if (place < page.end || (place === page.end && page.source)) return;
    this.#drop(page);
  }

  #drop(page: HeldPage): void {
    clearTimeout(page.idle);
    this.#pages.delete(page);
    page.sequence.pages.delete(page);
    if (page.source) close(page.source);
    this.#free(page.bytes + (page.source ? SOURCE_BYTES : 0));
  }

  #free(bytes: number): void {
    this.#bytes -= bytes;
    this.#room.wake();
  }
}

/** The page that holds what follows `place`. */
function pageAfter({ pages }: Sequence, place: Place): HeldPage | undefined {
  for (const page of pages) if (page.after <= place && place < page.end) return page;
  return undefined;
}

/** The page whose source would go on from `place`. */
function pageBefore({ pages }: Sequence, place: Place): HeldPage | undefined {
  for (const page of pages) if (page.end === place && page.source) return page;
  return undefined;
}

function hasReaderWithin({ sequence, after, end }: HeldPage): boolean {
  for (const { place } of sequence.readers) if (after <= place && place < end) return true;
  return false;
}

function sourceFrom(open: Open<Portion>): PageSource {
  const stop = new AbortController();
  return { pages: open(stop.signal), stop };
}

function close({ pages, stop }: PageSource): void {
  stop.abort();
  pages.return(undefined).catch(() => {});
}
