import { ahead, mergePages } from '../../../async/index.ts';
import type { StoredRecord } from '../../core/codec/envelope.ts';
import { emptyRevision } from '../format/revision.ts';
import { detached, type PackedSegment, packSegment, Segment } from '../format/segment.ts';

/** The records that are held as they are. Any more are sorted, and compressed in blocks. */
const RUN_BYTES = 8 * 2 ** 20;
const BLOCK_BYTES = 256 * 1024;
/** Roughly what holding a record costs beside its bytes. */
const OVERHEAD = 200;

/** What records are sorted by. */
export type SortKey = Pick<StoredRecord, 'path' | 'rev'>;

/** A few sorted records, packed as a segment of one revision. */
interface Block extends PackedSegment {
  last: SortKey;
}

/** Sorts records in about the memory that they take in the journal, which for pods is a tenth of their size. */
export class RecordSorter {
  readonly #compare: (a: SortKey, b: SortKey) => number;
  readonly #runs: Promise<Block[]>[] = [];
  #pending: StoredRecord[] = [];
  #bytes = 0;

  constructor(compare: (a: SortKey, b: SortKey) => number) {
    this.#compare = compare;
  }

  get isLarge(): boolean {
    return this.#runs.length > 0;
  }

  /** Keeps copies of the records, without the content of their large values. */
  async add(records: readonly StoredRecord[]): Promise<void> {
    for (const record of records) {
      this.#pending.push({ ...detached(record)!, body: undefined });
      if ((this.#bytes += sizeOf(record)) < RUN_BYTES) continue;
      // Runs are compressed off the main thread, one at a time, while the next is collected.
      await this.#runs.at(-1);
      this.#runs.push(ahead(packRun(this.#pending.sort(this.#compare))));
      [this.#pending, this.#bytes] = [[], 0];
    }
  }

  /** The records in order, from the first that `isWanted`. All later ones must be wanted too. It can be called often. */
  sorted(isWanted: (key: SortKey) => boolean = () => true): AsyncGenerator<StoredRecord[]> {
    const pending = this.#pending.sort(this.#compare);
    async function* unpacked(): AsyncGenerator<StoredRecord[]> {
      // A reader may attach a large value to its record, so it gets a copy.
      yield pending.filter(isWanted).map((record) => ({ ...record }));
    }
    async function* packed(run: Promise<Block[]>): AsyncGenerator<StoredRecord[]> {
      for (const { bytes, summary, last } of await run) {
        if (!isWanted(last)) continue;
        const [revision] = await new Segment(bytes, summary).revisions();
        yield revision!.changes.map(({ record }) => record!).filter(isWanted);
      }
    }
    return mergePages<StoredRecord>([unpacked(), ...this.#runs.map(packed)], this.#compare);
  }
}

function packRun(records: readonly StoredRecord[]): Promise<Block[]> {
  const blocks: Promise<Block>[] = [];
  let [first, bytes] = [0, 0];
  for (const [index, record] of records.entries()) {
    if ((bytes += sizeOf(record)) < BLOCK_BYTES && index < records.length - 1) continue;
    blocks.push(packBlock(records.slice(first, index + 1)));
    [first, bytes] = [index + 1, 0];
  }
  return Promise.all(blocks);
}

function sizeOf({ path, bytes }: StoredRecord): number {
  return OVERHEAD + path.length + bytes.length;
}

async function packBlock(records: readonly StoredRecord[]): Promise<Block> {
  const changes = records.map((record) => ({ path: record.path, record, previous: undefined }));
  const { path, rev } = records.at(-1)!;
  const revision = { ...emptyRevision({ rev: 1, batch: '' }), changes };
  return { ...(await packSegment({ after: 0, through: 1, batch: '' }, [revision])), last: { path, rev } };
}
