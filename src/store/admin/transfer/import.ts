import { AnnalsError, hasCode } from '../../../errors/index.ts';
import type { WriteRequest } from '../../../events/index.ts';
import type { RegistryFormat } from '../../core/catalog/format.ts';
import { chunkFolder, piecesOf } from '../../core/codec/chunks.ts';
import { formatCursor } from '../../core/cursor.ts';
import { type Check, jsonBytes } from '../../core/etcd/types.ts';
import type { Head, Revision } from '../../journal/format/revision.ts';
import { type PackedSegment, packSegment } from '../../journal/format/segment.ts';
import { Segmenter } from '../../journal/format/segmenter.ts';
import type { JournalView } from '../../journal/read/journal-store.ts';
import type { JournalEdit } from '../../journal/seal/editor.ts';
import type { JournalParts } from '../../journal/seal/parts.ts';
import { runsFor } from '../../requests/log.ts';
import { claim } from './claim.ts';
import { openExport } from './file.ts';
import { bytesOf, type ExportHeader, type ExportLine, type LineOf, storedOf } from './lines.ts';
import { editOnce, imported, Loader, takenOver } from './loader.ts';
import type { ImportOptions, ImportSource, TransferSummary } from './types.ts';

type Needs = Pick<JournalParts, 'etcd' | 'layout' | 'catalog' | 'journalStore' | 'editor'>;

const REQUESTS_AT_ONCE = 65_536;

export async function runImport(parts: Needs, source: ImportSource, options: ImportOptions): Promise<TransferSummary> {
  try {
    await using file = await openExport(source, options);
    let header!: ExportHeader;
    let end!: LineOf<'end'>;
    for await (const line of file.lines('checking')) {
      if (line.type === 'annals-export') header = line;
      else if (line.type === 'end') end = line;
    }
    await claim(parts, header);
    const importer = new Importer(parts, header);
    await importer.begin();
    for await (const line of file.lines('writing')) {
      if (line.type === 'end' && line.crc !== end.crc) {
        throw new AnnalsError('INVALID', 'The file was replaced while it was being imported. Run the import again.');
      }
      await importer.take(line);
    }
    await importer.finish();
    const { through } = header;
    return { cursor: formatCursor(through), rev: through.rev, records: end.records, changes: end.changes };
  } catch (error) {
    throw hasCode(error, 'FENCED') ? takenOver() : error;
  }
}

/** Writes the lines of a checked export into a claimed prefix. All of it is safe to do again. */
class Importer {
  readonly #parts: Needs;
  readonly #header: ExportHeader;
  readonly #claim: Check;
  readonly #loader: Loader;
  readonly #segmenter = new Segmenter(0);
  readonly #requests: WriteRequest[] = [];
  #view: JournalView | undefined;
  #revision: Revision | undefined;
  #clock = 0;

  constructor(parts: Needs, header: ExportHeader) {
    this.#parts = parts;
    this.#header = header;
    this.#claim = parts.catalog.check;
    this.#loader = new Loader(parts.etcd, this.#claim);
  }

  /** Before an import continues an earlier one, this drops all later history: an interrupted run's, and expiries. */
  async begin(): Promise<void> {
    const { journalStore } = this.#parts;
    const { after } = this.#header;
    if (!after) return;
    for (const summary of (await journalStore.view()).index.find({ after: after.rev, newestFirst: true })) {
      const kept = (await (await journalStore.open(summary)).revisions()).filter(({ rev }) => rev <= after.rev);
      const add =
        kept.length > 0
          ? [await packSegment({ after: summary.after, through: after.rev, batch: after.batch }, kept)]
          : [];
      await this.#edit({ remove: [summary], add, state: { last: add.length > 0 ? after.rev : summary.after } });
    }
    const { state, index } = await journalStore.view();
    this.#segmenter.after = state.last;
    this.#clock = Math.max(state.horizon.clock, index.lastThrough(Infinity)?.lastClock ?? 0);
  }

  async take(line: ExportLine): Promise<void> {
    const { layout } = this.#parts;
    switch (line.type) {
      case 'collection': {
        const { type: _, ...descriptor } = line;
        return this.#loader.put(layout.descriptors + line.root, jsonBytes(descriptor));
      }
      case 'note':
        if (!line.requests) return this.#loader.put(layout.notes + line.name, bytesOf(line));
        return this.#requests.push(...line.requests) < REQUESTS_AT_ONCE ? undefined : this.#storeRequests();
      case 'chunk':
        for (const piece of piecesOf(chunkFolder(layout, line.id), bytesOf(line)))
          await this.#loader.put(piece.put, piece.value);
        return;
      case 'revision': {
        const { rev, batch, own, time, clock, gaps } = line;
        await this.#closeRevision(rev);
        // Revisions that were not sealed yet may have clocks that go back.
        this.#clock = Math.max(this.#clock, clock);
        this.#revision = { rev, batch, own, time, clock: this.#clock, gaps, changes: [] };
        return;
      }
      case 'change': {
        const { key: path, stamp, inferred } = line;
        const [record, previous] = [line.record, line.previous].map((version) => version && storedOf(path, version));
        this.#revision!.changes.push({ path, record, previous, stamp, inferred });
        return !record && this.#header.after ? this.#loader.delete(layout.keyOf(path)) : undefined;
      }
      case 'record':
        await this.#closeRevision(Infinity);
        return this.#loader.put(layout.keyOf(line.key), ...imported(storedOf(line.key, line)));
      default:
    }
  }

  /** Lifts the claim, in the one step that also seals the journal past all that the import wrote. */
  async finish(): Promise<void> {
    const { layout, catalog } = this.#parts;
    const { through, after, horizon, owned, time } = this.#header;
    await this.#closeRevision(Infinity);
    await this.#storeRequests();
    // With the export's last batch as the head, its cursors belong to this timeline.
    if (through.batch) await this.#loader.put(layout.head, jsonBytes({ batch: through.batch, time } satisfies Head));
    await this.#loader.flush();
    const { rev } = await this.#parts.journalStore.now();
    const { version, offset } = catalog.format!;
    const format: RegistryFormat = {
      version,
      offset,
      importedThrough: rev,
      importedCursor: formatCursor(through),
      ...(owned && { owned }),
    };
    const sealed = { completeThrough: rev, floor: rev, batch: through.batch, last: this.#segmenter.after };
    await this.#edit({
      state: after
        ? { ...sealed, clock: this.#clock }
        : { ...sealed, clock: Math.max(this.#clock, horizon.clock), horizon },
      also: [{ put: layout.format, value: jsonBytes(format) }],
    });
  }

  /** Stores the revision that has been read. `next` is the revision that follows it. */
  async #closeRevision(next: number): Promise<void> {
    const { after, horizon } = this.#header;
    const segmenter = this.#segmenter;
    if (this.#revision) await this.#store(await segmenter.add(this.#revision));
    this.#revision = undefined;
    const leavesBase = !after && segmenter.after < horizon.rev && next > horizon.rev;
    if (leavesBase || next === Infinity) await this.#store(await segmenter.flush());
    if (leavesBase) segmenter.after = horizon.rev;
  }

  async #storeRequests(): Promise<void> {
    const { layout } = this.#parts;
    if (this.#requests.length > 0) await this.#loader.put(layout.requestState, jsonBytes({}));
    for (const packs of runsFor(layout, this.#requests.splice(0))) {
      for (const { put, value } of packs) await this.#loader.put(put, value);
    }
  }

  async #store(segment: PackedSegment | undefined): Promise<void> {
    if (segment) await this.#edit({ add: [segment], state: { last: segment.summary.through } });
  }

  async #edit(edit: JournalEdit): Promise<void> {
    this.#view = await editOnce(this.#parts.editor, edit, this.#claim, this.#view);
  }
}
