import { AnnalsError, hasCode } from '../../errors/index.ts';
import { Segmenter } from '../admin/segmenter.ts';
import type { Format } from '../catalog/format.ts';
import { chunkFolder, piecesOf } from '../codec/chunks.ts';
import { type Meta, parseEnvelope, type Stored } from '../codec/envelope.ts';
import { formatCursor } from '../cursor.ts';
import { Engine } from '../engine.ts';
import { type Check, jsonBytes } from '../etcd/types.ts';
import { allSegments, type Edit, type LogView } from '../journal/log.ts';
import type { Head, Revision } from '../journal/revision.ts';
import { type EncodedSegment, encodeSegment } from '../journal/segment.ts';
import { limits } from '../limits.ts';
import { claim } from './claim.ts';
import { openExport } from './file.ts';
import { bytesOf, type Header, type Line, type LineOf, storedOf } from './lines.ts';
import { Loader, takenOver } from './loader.ts';
import type { ImportOptions, ImportSource, TransferSummary } from './types.ts';

/** Seconds, for a record that was given its lease from outside, and so does not state a TTL. */
const UNKNOWN_TTL = 60;

export async function runImport(source: ImportSource, options: ImportOptions): Promise<TransferSummary> {
  if (options.readOnly) throw new AnnalsError('FORBIDDEN', 'A read-only connection cannot import.');
  const engine = await Engine.open({ ...options, keeper: false }, true);
  try {
    await using file = await openExport(source, options);
    let header!: Header;
    let end!: LineOf<'end'>;
    for await (const line of file.lines('checking')) {
      if (line.type === 'annals-export') header = line;
      else if (line.type === 'end') end = line;
    }
    await claim(engine, header);
    const importer = new Importer(engine, header);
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
  } finally {
    await engine.close();
  }
}

/** Writes the lines of a checked export into a claimed prefix. All of it is safe to do again. */
class Importer {
  readonly #engine: Engine;
  readonly #header: Header;
  readonly #claim: Check;
  readonly #loader: Loader;
  readonly #segmenter = new Segmenter(0);
  #view: LogView | undefined;
  #revision: Revision | undefined;
  #clock = 0;

  constructor(engine: Engine, header: Header) {
    this.#engine = engine;
    this.#header = header;
    this.#claim = engine.context.catalog.check;
    this.#loader = new Loader(engine.context.etcd, this.#claim);
  }

  /** To continue an import, cuts off what came after it: an interrupted run's segments, and expiries of its own. */
  async begin(): Promise<void> {
    const { log } = this.#engine.journal;
    const { after } = this.#header;
    if (!after) return;
    for (const summary of allSegments(await log.view()).toReversed()) {
      if (summary.through <= after.rev) break;
      const kept = (await (await log.open(summary)).revisions()).filter(({ rev }) => rev <= after.rev);
      const add =
        kept.length > 0
          ? [await encodeSegment({ after: summary.after, through: after.rev, batch: after.batch }, kept)]
          : [];
      await this.#edit({ remove: [summary], add, state: { last: add.length > 0 ? after.rev : summary.after } });
    }
    const { state, segments } = await log.view();
    this.#segmenter.after = state.last;
    this.#clock = Math.max(state.horizon.clock, segments.at(-1)?.lastClock ?? 0);
  }

  async take(line: Line): Promise<void> {
    const { layout } = this.#engine.context;
    switch (line.type) {
      case 'collection': {
        const { type: _, ...descriptor } = line;
        return this.#loader.put(layout.descriptors + line.root, jsonBytes(descriptor));
      }
      case 'note':
        return this.#loader.put(layout.notes + line.name, bytesOf(line));
      case 'chunk':
        for (const piece of piecesOf(chunkFolder(layout, line.id), bytesOf(line)))
          await this.#loader.put(piece.put, piece.value);
        return;
      case 'revision': {
        const { rev, batch, own, time, clock, gaps } = line;
        await this.#closeRevision(rev);
        // What was not sealed yet may have clocks that go back.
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
    const { layout, catalog } = this.#engine.context;
    const { through, after, horizon, owned, time } = this.#header;
    await this.#closeRevision(Infinity);
    // With the export's last batch as the head, its cursors belong to this timeline.
    if (through.batch) await this.#loader.put(layout.head, jsonBytes({ batch: through.batch, time } satisfies Head));
    await this.#loader.flush();
    const { rev } = await this.#engine.journal.log.now();
    const { version, offset } = catalog.format!;
    const format: Format = {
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

  /** Passes on the revision that has been read, given the one that comes `next`. */
  async #closeRevision(next: number): Promise<void> {
    const { after, horizon } = this.#header;
    const segmenter = this.#segmenter;
    if (this.#revision) await this.#store(await segmenter.add(this.#revision));
    this.#revision = undefined;
    const leavesBase = !after && segmenter.after < horizon.rev && next > horizon.rev;
    if (leavesBase || next === Infinity) await this.#store(await segmenter.flush());
    if (leavesBase) segmenter.after = horizon.rev;
  }

  async #store(segment: EncodedSegment | undefined): Promise<void> {
    if (segment) await this.#edit({ add: [segment], state: { last: segment.summary.through } });
  }

  async #edit(edit: Edit): Promise<void> {
    const { log } = this.#engine.journal;
    const isStored = (view: LogView): boolean =>
      edit.add?.some(({ summary }) =>
        view.segments.some(({ crc, through }) => crc === summary.crc && through === summary.through),
      ) ?? false;
    // After a lost reply the edit is planned again, and must not add its segment to the digest twice.
    this.#view = await log.edit((view) => (isStored(view) ? {} : edit), this.#claim, this.#view);
  }
}

/** A record's bytes with its own revisions added, as etcd will give it others, and its TTL. */
function imported({ bytes, rev, createRev, leased }: Stored): [bytes: Buffer, ttl: number | undefined] {
  const envelope = parseEnvelope(bytes) ?? { annals: {} as Meta, unreadable: bytes.toString('base64') };
  const { ttl } = envelope.annals;
  const seconds = typeof ttl === 'number' && ttl > 0 ? Math.min(ttl, limits.ttl) : UNKNOWN_TTL;
  const annals = { ...envelope.annals, imported: { rev, createRev } };
  return [jsonBytes({ ...envelope, annals }), leased ? seconds : undefined];
}
