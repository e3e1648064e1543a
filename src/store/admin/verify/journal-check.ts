import { crc32 } from 'node:zlib';
import { hasCode } from '../../../errors/index.ts';
import { type ChunkRef, chunkRefOf, type StoredRecord } from '../../core/codec/envelope.ts';
import type { Revision, RevisionRange } from '../../journal/format/revision.ts';
import { detached } from '../../journal/format/segment.ts';
import type { SegmentSummary } from '../../journal/format/summary.ts';
import { JournalChanged, type JournalStore, type JournalView } from '../../journal/read/journal-store.ts';
import type { ReadParts } from '../../journal/read/parts.ts';
import { recordsAt, type StateParts } from '../../journal/read/past-state.ts';
import { allChanges } from '../../journal/read/reader.ts';

type Needs = Pick<ReadParts, StateParts | 'catalog' | 'reader'>;

/** A record on which the journal and the state disagree. */
export interface Mismatch {
  path: string;
  /** The record's last revision in the journal. Undefined if the journal does not have the record. */
  journalled: number | undefined;
  record: StoredRecord | undefined;
}

/** Folds the whole journal, reading past damage, and compares the result with the state. */
export class JournalCheck {
  readonly checked = { segments: 0, changes: 0, records: 0 };
  readonly damaged: SegmentSummary[] = [];
  /** The ranges that an earlier repair replaced by a gap. */
  readonly lost: RevisionRange[] = [];
  readonly mismatches: Mismatch[] = [];
  /** The large values in use, each with one version that refers to it. */
  readonly chunks = new Map<string, { ref: ChunkRef; path: string; rev: number }>();
  readonly #parts: Needs;
  readonly #signal: AbortSignal | undefined;
  readonly #fold = new Map<string, { rev: number; crc: number }>();

  constructor(parts: Needs, signal: AbortSignal | undefined) {
    this.#parts = parts;
    this.#signal = signal;
  }

  /**
   * Folds the sealed segments, and returns the view that they belong to. It goes on if a keeper merges some meanwhile.
   */
  async foldSegments(
    journalStore: JournalStore,
    onProgress?: (progress: { done: number; total: number }) => void,
  ): Promise<JournalView> {
    let view = await journalStore.view(this.#signal);
    let total = view.index.totals({}).segments;
    for (let reached = 0, summary; (summary = view.index.firstAfter(reached));) {
      try {
        const revisions = await (await journalStore.open(summary, this.#signal)).revisions();
        for (const revision of revisions) {
          if (revision.rev > reached) this.#apply(revision);
          if (revision.gaps?.some(({ lost }) => lost)) this.lost.push({ after: summary.after, through: revision.rev });
        }
      } catch (error) {
        if (error instanceof JournalChanged) {
          view = await journalStore.view(this.#signal);
          // A trim has taken what was still to be read.
          if (view.state.horizon.rev > reached) throw error;
          total = this.checked.segments + view.index.totals({ after: reached }).segments;
          continue;
        }
        if (!hasCode(error, 'CORRUPT')) throw error;
        this.damaged.push(summary);
      }
      reached = summary.through;
      this.checked.segments++;
      onProgress?.({ done: this.checked.segments, total });
    }
    return view;
  }

  /** Folds what is not sealed yet, and compares. */
  async compare({ sealed, now }: JournalView): Promise<void> {
    const { reader, catalog } = this.#parts;
    for await (const revisions of reader.read(sealed, now.rev, allChanges, this.#signal)) {
      for (const revision of revisions) this.#apply(revision);
    }
    const importedThrough = catalog.format?.importedThrough ?? 0;
    for await (const page of recordsAt(this.#parts, now, { signal: this.#signal })) {
      for (const record of page) {
        const { path, rev, bytes } = record;
        const folded = this.#fold.get(path);
        this.#fold.delete(path);
        this.#noteChunks(record);
        this.checked.records++;
        // An import adds a record's revisions to its bytes.
        if (folded?.rev === rev && (rev <= importedThrough || folded.crc === crc32(bytes))) continue;
        this.mismatches.push({ path, journalled: folded?.rev, record: detached(record) });
      }
    }
    for (const [path, { rev }] of this.#fold) this.mismatches.push({ path, journalled: rev, record: undefined });
  }

  #apply({ rev, changes }: Revision): void {
    for (const { path, record, previous } of changes) {
      if (record) this.#fold.set(path, { rev, crc: crc32(record.bytes) });
      else this.#fold.delete(path);
      this.#noteChunks(record);
      this.#noteChunks(previous);
    }
    this.checked.changes += changes.length;
  }

  #noteChunks(stored: StoredRecord | undefined): void {
    const ref = stored && chunkRefOf(stored.bytes);
    if (ref) this.chunks.set(ref.id, { ref, path: stored.path, rev: stored.rev });
  }
}
