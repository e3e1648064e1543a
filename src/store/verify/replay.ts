import { crc32 } from 'node:zlib';
import { hasCode } from '../../errors/index.ts';
import { recordsAt } from '../admin/records.ts';
import { type ChunkRef, chunkRefOf, type Stored } from '../codec/envelope.ts';
import type { Engine } from '../engine.ts';
import { type Log, type LogView, Overtaken } from '../journal/log.ts';
import { wholeJournal } from '../journal/reader.ts';
import type { Revision } from '../journal/revision.ts';
import { detached } from '../journal/segment.ts';
import type { Summary } from '../journal/summary.ts';
import type { Stretch } from './inspect-index.ts';

/** A record on which the journal and the state disagree. */
export interface Mismatch {
  path: string;
  /** The revision at which the journal last has it, unless it does not. */
  journalled: number | undefined;
  record: Stored | undefined;
}

/** Folds the whole journal, reading past damage, and compares the result with the state. */
export class Replay {
  readonly checked = { segments: 0, changes: 0, records: 0 };
  readonly damaged: Summary[] = [];
  /** The stretches that an earlier repair replaced by a gap. */
  readonly lost: Stretch[] = [];
  readonly mismatches: Mismatch[] = [];
  /** The large values that are referred to, each with a version that does. */
  readonly chunks = new Map<string, { ref: ChunkRef; path: string; rev: number }>();
  readonly #engine: Engine;
  readonly #signal: AbortSignal | undefined;
  readonly #fold = new Map<string, { rev: number; crc: number }>();

  constructor(engine: Engine, signal: AbortSignal | undefined) {
    this.#engine = engine;
    this.#signal = signal;
  }

  /** Returns the view whose segments it has folded. A keeper that merges segments meanwhile costs no fresh start. */
  async foldSegments(log: Log, onProgress?: (progress: { done: number; total: number }) => void): Promise<LogView> {
    let view = await log.view(this.#signal);
    for (let reached = 0, index = 0; index < view.segments.length; index++) {
      const summary = view.segments[index]!;
      if (summary.through <= reached) continue;
      try {
        const revisions = await (await log.open(summary, this.#signal)).revisions();
        for (const revision of revisions) {
          if (revision.rev > reached) this.#apply(revision);
          if (revision.gaps?.some(({ lost }) => lost)) this.lost.push({ after: summary.after, through: revision.rev });
        }
      } catch (error) {
        if (error instanceof Overtaken) {
          view = await log.view(this.#signal);
          // A trim has taken what was still to be read.
          if (view.state.horizon.rev > reached) throw error;
          index = -1;
          continue;
        }
        if (!hasCode(error, 'CORRUPT')) throw error;
        this.damaged.push(summary);
      }
      reached = summary.through;
      this.checked.segments++;
      onProgress?.({ done: index + 1, total: view.segments.length });
    }
    return view;
  }

  /** Folds what is not sealed yet, and compares. */
  async compare({ sealed, now }: LogView): Promise<void> {
    const { journal, context } = this.#engine;
    for await (const revisions of journal.read(sealed, now.rev, wholeJournal, this.#signal)) {
      for (const revision of revisions) this.#apply(revision);
    }
    const importedThrough = context.catalog.format?.importedThrough ?? 0;
    for await (const page of recordsAt(this.#engine, now, this.#signal)) {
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

  #noteChunks(stored: Stored | undefined): void {
    const ref = stored && chunkRefOf(stored.bytes);
    if (ref) this.chunks.set(ref.id, { ref, path: stored.path, rev: stored.rev });
  }
}
