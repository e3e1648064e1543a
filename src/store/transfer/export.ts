import { crc32 } from 'node:zlib';
import { AnnalsError } from '../../errors/index.ts';
import { recordsAt } from '../admin/records.ts';
import { STOPWATCH } from '../clock/stopwatch.ts';
import { chunkRefOf, type Stored } from '../codec/envelope.ts';
import { formatCursor, parseCursor, type Position } from '../cursor.ts';
import type { Engine } from '../engine.ts';
import { getRange, under } from '../etcd/types.ts';
import { allSegments, type LogView } from '../journal/log.ts';
import { wholeJournal } from '../journal/reader.ts';
import { isEmpty, type Revision } from '../journal/revision.ts';
import { resumeFrom } from '../read/history.ts';
import { EXPORT_FORMAT, lineText, payloadField, versionFields } from './lines.ts';
import type { ExportOptions, ExportSummary } from './types.ts';

/** Lines are handed over in pieces of about this many characters. Larger ones cost memory, and gain no speed. */
const PIECE = 32 * 1024;

/** Writes one export. */
export class Exporter {
  readonly #engine: Engine;
  readonly #options: ExportOptions;
  readonly #chunks = new Set<string>();
  readonly #warnings: string[] = [];
  readonly #counts = { records: 0, changes: 0 };

  constructor(engine: Engine, options: ExportOptions) {
    this.#engine = engine;
    this.#options = options;
  }

  async *text(): AsyncGenerator<string, ExportSummary> {
    const { context, journal } = this.#engine;
    const { signal, onProgress } = this.#options;
    const after = await this.#start();
    const view = await journal.log.view(signal);
    const { count } = await context.etcd.range(getRange(context.layout.records, { countOnly: true }), { signal });
    const wanted = view.segments.filter(({ through }) => through > (after?.rev ?? 0));
    const expected = wanted.reduce((sum, { changes }) => sum + changes, after ? 0 : count);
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
    return resumeFrom(this.#engine.journal, cursor, signal);
  }

  async *#lines(view: LogView, after: Position | undefined): AsyncGenerator<string> {
    const { context, journal } = this.#engine;
    const { layout, catalog, etcd } = context;
    const { signal } = this.#options;
    const { now: through, state } = view;
    const { horizon } = state;
    const facts = { prefix: layout.prefix, time: context.clock.iso(), owned: catalog.format?.owned === true };
    yield lineText({ type: 'annals-export', format: EXPORT_FORMAT, ...facts, through, after, horizon });
    for (const descriptor of catalog.descriptors) yield lineText({ type: 'collection', ...descriptor });
    // As of the same revision as the records, so that a projection's cursor matches its output.
    for await (const page of etcd.pages(under(layout.notes), { rev: through.rev }, { signal })) {
      for (const { key, value, lease } of page) {
        const name = key.slice(layout.notes.length);
        if (!lease && name !== 'sweep' && name !== STOPWATCH)
          yield lineText({ type: 'note', name }, payloadField(value));
      }
    }
    const base = after ? [] : allSegments(view).filter((summary) => summary.through <= horizon.rev);
    for (const source of [
      journal.log.each(base, (segment) => segment.revisions(), signal, true),
      journal.read(after ?? horizon, through.rev, { ...wholeJournal, borrows: true }, signal),
    ]) {
      for await (const revisions of source) for (const revision of revisions) yield* this.#revision(revision);
    }
    for await (const page of recordsAt(this.#engine, through, signal)) {
      for (const record of page) {
        // One with a TTL may have expired where the earlier export was imported, so it always goes along.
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
  async #chunk(stored: Stored): Promise<string | undefined> {
    const ref = chunkRefOf(stored.bytes);
    if (!ref || this.#chunks.has(ref.id)) return undefined;
    const fetched = { ...stored };
    await this.#engine.context.codec.fetchChunks([fetched], this.#options.signal);
    if (fetched.bytes !== stored.bytes) {
      // It was purged during the export, and goes out as purged.
      stored.bytes = fetched.bytes;
      return undefined;
    }
    this.#chunks.add(ref.id);
    const { path, rev, body } = fetched;
    if (body) return lineText({ type: 'chunk', id: ref.id }, payloadField(body));
    // Nothing can mend it, and it must not stand in the way of saving all the rest.
    this.#warnings.push(`The large value of ${path} at revision ${rev} is damaged or missing, and was left out.`);
    return undefined;
  }
}
