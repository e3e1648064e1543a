import { join } from 'node:path';
import type { Encoder } from '../../archive/encode/encoder.ts';
import { TIMELINES } from '../../archive/files/timeline.ts';
import { registryFacts } from '../../archive/keep/ship.ts';
import type { StoredRecord } from '../../core/codec/envelope.ts';
import type { CoreParts } from '../../core/parts.ts';
import type { Revision } from '../../journal/format/revision.ts';

type Needs = Pick<CoreParts, 'settings' | 'etcd' | 'layout' | 'catalog'>;

/** How much is encoded at once. Small records cost the encoder far more memory than their bytes. */
const [PORTION_BYTES, OVERHEAD] = [24 * 2 ** 20, 600];
const FOLDER = 'local';

/** Where a reader's temporary files go, and the thread that writes them. The readers of a fleet share both. */
export interface Workspace {
  directory: string;
  encoder: Encoder;
  signal: AbortSignal;
}

function sizeOf(stored: StoredRecord | undefined): number {
  return stored ? OVERHEAD + stored.bytes.length + (stored.body?.length ?? 0) : 0;
}

/** Writes what etcd holds as temporary files with the columns of the archive's, so that a query reads both alike. */
export class LocalFiles {
  readonly #parts: Needs;
  readonly #workspace: Workspace;

  constructor(parts: Needs, workspace: Workspace) {
    this.#parts = parts;
    this.#workspace = workspace;
  }

  /** The records must come in the order of their paths. */
  ofRecords(pages: AsyncIterable<readonly StoredRecord[]> | Iterable<readonly StoredRecord[]>): Promise<string[]> {
    return this.#write('snapshot', pages, sizeOf, (records) => ({ rev: 0, records }));
  }

  ofChanges(pages: AsyncIterable<readonly Revision[]>): Promise<string[]> {
    const weigh = ({ changes }: Revision): number =>
      changes.reduce((sum, { record, previous }) => sum + Math.max(sizeOf(record), sizeOf(previous), OVERHEAD), 0);
    return this.#write('changes', pages, weigh, (revisions) => ({ revisions }));
  }

  async #write<Item>(
    job: 'snapshot' | 'changes',
    pages: AsyncIterable<readonly Item[]> | Iterable<readonly Item[]>,
    weigh: (item: Item) => number,
    inputOf: (items: Item[]) => { rev: number; records: StoredRecord[] } | { revisions: Revision[] },
  ): Promise<string[]> {
    const { directory, encoder, signal } = this.#workspace;
    const files: string[] = [];
    let [portion, bytes]: [Item[], number] = [[], 0];
    const encode = async (): Promise<void> => {
      const input = { ...inputOf(portion), registry: await registryFacts(this.#parts, { cluster: '' }, signal) };
      [portion, bytes] = [[], 0];
      const { name } = await encoder.run(job, { bucket: { location: directory }, name: FOLDER }, input, signal);
      files.push(join(directory, TIMELINES, FOLDER, name));
    };
    for await (const page of pages) {
      for (const item of page) {
        const weight = weigh(item);
        if (weight > 0) portion.push(item);
        if ((bytes += weight) >= PORTION_BYTES) await encode();
      }
    }
    if (portion.length > 0) await encode();
    return files;
  }
}
