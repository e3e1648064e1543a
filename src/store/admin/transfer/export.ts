import { crc32 } from 'node:zlib';
import { AnnalsError } from '../../../errors/index.ts';
import { chunkRefOf, type StoredRecord } from '../../core/codec/envelope.ts';
import { formatCursor, parseCursor, type Position } from '../../core/cursor.ts';
import { getRange, under } from '../../core/etcd/types.ts';
import { isCarriedOver } from '../../core/layout.ts';
import { isEmpty, type Revision } from '../../journal/format/revision.ts';
import type { Segment } from '../../journal/format/segment.ts';
import { type JournalView, oldestOf } from '../../journal/read/journal-store.ts';
import type { ReadParts } from '../../journal/read/parts.ts';
import { recordsAt, type StateParts } from '../../journal/read/past-state.ts';
import { allChanges } from '../../journal/read/reader.ts';
import { EXPORT_FORMAT, lineText, payloadField, REQUESTS_NOTE, versionFields } from './lines.ts';
import { requestsAfter } from './requests.ts';
import type { ExportOptions, ExportSummary } from './types.ts';

type Needs = Pick<ReadParts, StateParts | 'catalog' | 'clock' | 'logger' | 'reader' | 'archived'>;

/** Lines are handed over in pieces of about this many characters. Larger ones cost memory, and gain no speed. */
const PIECE = 32 * 1024;

/** Writes one export. */
export class Exporter {
  readonly #parts: Needs;
  readonly #options: ExportOptions;
  readonly #chunks = new Set<string>();
  readonly #warnings: string[] = [];
  readonly #counts = { records: 0, changes: 0 };

  constructor(parts: Needs, options: ExportOptions) {
    this.#parts = parts;
    this.#options = options;
  }

  async *text(): AsyncGenerator<string, ExportSummary> {
    const { etcd, layout, journalStore } = this.#parts;
    const { signal, onProgress } = this.#options;
    const after = await this.#start();
    const view = await journalStore.view(signal);
    const { count } = await etcd.range(getRange(layout.records, { countOnly: true }), { signal });
    const archived = (after ?? oldestOf(view)).rev < view.state.horizon.rev ? view.archive!.current : undefined;
    const inEtcd = view.index.totals({ after: archived?.through.rev ?? after?.rev }).changes;
    const expected = (archived?.changes ?? 0) + inEtcd + (after ? 0 : count);
    const done = (): number => this.#counts.records + this.#counts.changes;

    let [text, crc] = ['', 0];
    for await (const line of this.#lines(view, after)) {
      text += line;
      if (text.length < PIECE) continue;
      crc = crc32(text, crc);
      yield text;
      text = '';
      signal?.throwIfAborted();
      onProgress?.({ done: done(), total: Math.max(done(), expected) });
    }
    const cursor = formatCursor(view.now);
    yield text + lineText({ type: 'end', cursor, ...this.#counts, crc: crc32(text, crc) });
    onProgress?.({ done: done(), total: done() });
    return { cursor, rev: view.now.rev, ...this.#counts, warnings: this.#warnings };
  }

  async #start(): Promise<Position | undefined> {
    const { after, signal } = this.#options;
    if (after === undefined) return undefined;
    const cursor = parseCursor(after);
    if (cursor.listed !== undefined) {
      throw new AnnalsError(
        'INVALID',
        'That cursor is inside a listing of state. Pass the cursor of an earlier export.',
      );
    }
    return this.#parts.reader.resumeFrom(cursor, signal);
  }

  async *#lines(view: JournalView, after: Position | undefined): AsyncGenerator<string> {
    const { layout, catalog, etcd, clock, journalStore, reader } = this.#parts;
    const { signal } = this.#options;
    const [through, horizon] = [view.now, oldestOf(view)];
    const facts = { prefix: layout.prefix, time: clock.iso(), owned: catalog.format?.owned === true };
    yield lineText({ type: 'annals-export', format: EXPORT_FORMAT, ...facts, through, after, horizon });
    for (const descriptor of catalog.descriptors) yield lineText({ type: 'collection', ...descriptor });
    // Notes are read at the same revision as the records, so that a projection's cursor matches its output.
    for await (const page of etcd.pages(under(layout.notes), { rev: through.rev }, { signal })) {
      for (const { key, value } of page.filter((kv) => isCarriedOver(layout, kv))) {
        yield lineText({ type: 'note', name: key.slice(layout.notes.length) }, payloadField(value));
      }
    }
    for await (const requests of requestsAfter(this.#parts, after?.rev ?? 0, signal)) {
      yield lineText({ type: 'note', name: REQUESTS_NOTE, json: true, requests });
    }
    // With an archive, etcd's base reaches past the oldest point. Its later records come with the archive's history.
    const base = { through: horizon.rev, reuseBuffers: true, signal };
    const dated = horizon !== view.state.horizon && { ...horizon, time: new Date(horizon.clock).toISOString() };
    const inBase = async (segment: Segment): Promise<Revision[]> =>
      (await segment.revisions())
        .filter(({ rev }) => rev <= horizon.rev)
        .map((one) => ({ ...one, ...dated, rev: one.rev }));
    for (const source of [
      after ? [] : journalStore.read(view, base, inBase),
      reader.read(after ?? horizon, through.rev, { ...allChanges, reuseBuffers: true }, signal),
    ]) {
      for await (const revisions of source) for (const revision of revisions) yield* this.#revision(revision);
    }
    for await (const page of recordsAt(this.#parts, through, { signal })) {
      for (const record of page) {
        // A record with a TTL may have expired where the earlier export was imported, so it is always exported.
        if (after && record.rev <= after.rev && !record.leased) continue;
        const chunk = await this.#chunk(record);
        if (chunk) yield chunk;
        this.#counts.records++;
        yield lineText({ type: 'record', key: record.path }, versionFields(record));
      }
    }
  }

  async *#revision(revision: Revision): AsyncGenerator<string> {
    if (isEmpty(revision)) return;
    const { rev, batch, own, time, clock, gaps } = revision;
    yield lineText({ type: 'revision', rev, batch, own, time, clock, gaps });
    for (const { path: key, record, previous, stamp, inferred } of revision.changes) {
      for (const stored of [record, previous]) {
        const chunk = stored && (await this.#chunk(stored));
        if (chunk) yield chunk;
      }
      this.#counts.changes++;
      yield lineText(
        { type: 'change', rev, key, stamp, inferred },
        record && `"record":{${versionFields(record)}}`,
        previous && `"previous":{${versionFields(previous)}}`,
      );
    }
  }

  /** The large value that a version refers to, unless it has been written already. */
  async #chunk(stored: StoredRecord): Promise<string | undefined> {
    const ref = chunkRefOf(stored.bytes);
    if (!ref || this.#chunks.has(ref.id)) return undefined;
    const fetched = { ...stored };
    await this.#parts.codec.fetchChunks([fetched], this.#options.signal);
    if (fetched.bytes !== stored.bytes) {
      // It was purged during the export, and goes out as purged.
      stored.bytes = fetched.bytes;
      return undefined;
    }
    this.#chunks.add(ref.id);
    const { path, rev, body } = fetched;
    if (body) return lineText({ type: 'chunk', id: ref.id }, payloadField(body));
    // Nothing can mend the value, and it must not stop the export of all the rest.
    this.#warnings.push(`The large value of ${path} at revision ${rev} is damaged or missing, and was left out.`);
    return undefined;
  }
}
