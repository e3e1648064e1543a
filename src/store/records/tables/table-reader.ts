import { hasCode } from '../../../errors/index.ts';
import type { Gap } from '../../../events/index.ts';
import type { Selection } from '../../../keys/index.ts';
import type { Point } from '../../../query/index.ts';
import { byPath, type StoredRecord } from '../../core/codec/envelope.ts';
import type { Position } from '../../core/cursor.ts';
import { Selector } from '../../core/selector.ts';
import { gapsWithin, kindOfGap } from '../../journal/format/gap.ts';
import type { RevisionRange } from '../../journal/format/revision.ts';
import { trimmedGap } from '../../journal/format/state.ts';
import type { ChangeFilter, RowLabels } from '../../journal/read/archived.ts';
import { type JournalView, oldestOf } from '../../journal/read/journal-store.ts';
import { changeFilterOf } from '../../journal/read/reader.ts';
import type { RecordParts } from '../parts.ts';
import { inPortions } from '../read/event-maker.ts';
import { gapsOpenAt } from '../read/outages.ts';
import { cacheStemOf } from './cache-folders.ts';
import { type ChangeSource, changeSources, revisionsIn } from './change-sources.ts';
import { LocalFiles, type Workspace } from './local-files.ts';
import { type NamedChange, SourceAuthors } from './source-authors.ts';
import { type TableEvent, tableEventsOf } from './table-events.ts';
import { rangesOfTimes, type TimeQuery } from './time-range.ts';

type Needs = Pick<
  RecordParts,
  | 'settings'
  | 'etcd'
  | 'layout'
  | 'catalog'
  | 'codec'
  | 'clock'
  | 'logger'
  | 'journalStore'
  | 'reader'
  | 'archived'
  | 'snapshots'
  | 'authors'
>;

/** Past this many bytes of changed records, reading the state afresh is the better way. */
const MOST_CHANGED_BYTES = 96 * 2 ** 20;

/** How the records at one position differ from those at an earlier one. */
export interface StateChange {
  /** The paths that were written or deleted. */
  keys: string[];
  /** Files of the records that those paths now have. */
  files: string[];
}

/** Reads a registry as Parquet files with the archive's columns, for one query. Its present does not move. */
export class TableReader {
  /** How the names of the registry's folders in a cache begin. */
  readonly cacheStem: string;
  /** It changes with each purge, after which nothing that was read earlier may be kept. */
  readonly epoch: number;
  readonly now: Position;
  /** History begins after this revision. */
  readonly oldest: number;
  readonly keyring: readonly string[];
  readonly #parts: Needs & { files: LocalFiles; workspace: Workspace };
  readonly #view: JournalView;
  /** The registry's prefix, and the revision at which it was created. Few registries share both. */
  readonly #origin: string;
  readonly #authors: SourceAuthors;
  readonly #signal: AbortSignal;

  static async open(parts: Needs, workspace: Workspace): Promise<TableReader> {
    const view = await parts.journalStore.view(workspace.signal);
    // A collection that had a record by then is in the catalog now.
    await parts.catalog.refresh();
    const { kv } = await parts.etcd.get({ get: parts.layout.format, keysOnly: true });
    return new TableReader(parts, workspace, view, `${kv?.createRev} ${parts.settings.prefix}`);
  }

  private constructor(parts: Needs, workspace: Workspace, view: JournalView, origin: string) {
    this.cacheStem = cacheStemOf(parts.settings);
    this.epoch = view.state.floor;
    this.now = view.now;
    this.oldest = oldestOf(view).rev;
    this.keyring = parts.settings.keyring;
    this.#parts = { ...parts, files: new LocalFiles(parts, workspace), workspace };
    this.#view = view;
    this.#origin = origin;
    this.#signal = workspace.signal;
    this.#authors = new SourceAuthors(parts, workspace.signal);
  }

  /** Whether another reader reads the same registry, as when one etcd has two addresses. A batch's id is random. */
  async isSameAs(other: TableReader): Promise<boolean> {
    if (this.#origin !== other.#origin || this.now.batch === '') return false;
    const [earlier, later] = this.now.rev <= other.now.rev ? [this, other] : [other, this];
    return later.#parts.reader.verify(earlier.now, this.#signal).then(
      () => true,
      () => false,
    );
  }

  /** The position of a revision or a time, but no later than this reader's present. */
  async resolve(point: Point): Promise<Position> {
    const wanted = typeof point === 'number' ? { rev: point } : { at: point };
    const { position } = await this.#parts.reader.resolve({ ...wanted, signal: this.#signal });
    return position.rev < this.now.rev ? position : this.now;
  }

  /** Files of the selected records at a position, and how many records they hold. */
  async state(selection: Selection, position: Position): Promise<{ files: string[]; count: number }> {
    const snapshot = await this.#parts.snapshots.open(
      await this.#select(selection),
      { signal: this.#signal },
      position,
    );
    let count = 0;
    async function* copies(): AsyncGenerator<StoredRecord[]> {
      for await (const page of snapshot.pages()) {
        count += page.length;
        // A snapshot lets go of a large value once its page has been read.
        yield page.map((stored) => ({ ...stored }));
      }
    }
    return { files: await this.#parts.files.ofRecords(copies()), count };
  }

  /** What has changed between two positions. Undefined if that is not known, or takes more than `most` changes. */
  async changeOfState(
    selection: Selection,
    from: Position,
    to: Position,
    most: number,
  ): Promise<StateChange | undefined> {
    if (from.rev > to.rev || (from.rev < to.rev && from.rev < this.#view.state.horizon.rev)) return undefined;
    const { reader, files } = this.#parts;
    const filter = changeFilterOf(await this.#select(selection));
    const latest = new Map<string, StoredRecord | undefined>();
    let [count, bytes] = [0, 0];
    try {
      await reader.verify(from, this.#signal);
      const pages = inPortions(this.#parts, reader.read(from, to.rev, filter, this.#signal), this.#signal);
      for await (const revisions of pages) {
        if (revisions.some(({ gaps }) => gaps?.some((gap) => kindOfGap(gap) !== 'source'))) return undefined;
        for (const { path, record } of revisions.flatMap(({ changes }) => changes)) {
          // The copy keeps the rest of the record's segment out of memory.
          latest.set(path, record && { ...record, bytes: Buffer.from(record.bytes) });
          bytes += record ? record.bytes.length + (record.body?.length ?? 0) : 0;
          if (++count > most || bytes > MOST_CHANGED_BYTES) return undefined;
        }
      }
    } catch (error) {
      if (hasCode(error, 'HISTORY_GONE', 'TIMELINE_ENDED', 'CORRUPT')) return undefined;
      throw error;
    }
    const records = [...latest.values()].filter((record) => record !== undefined).sort(byPath);
    return { keys: [...latest.keys()], files: await files.ofRecords([records]) };
  }

  /** See {@link rangesOfTimes}. */
  rangesOfTimes(query: TimeQuery): Promise<RevisionRange[]> {
    return rangesOfTimes(this.#parts, this.#view, query, this.#signal);
  }

  /** The selected changes of a range, a revision at a time. With `withUsers`, their users are looked up. */
  async *events(selection: Selection, range: RevisionRange, withUsers: boolean): AsyncGenerator<TableEvent[]> {
    const selector = await this.#select(selection);
    const eventsOf = tableEventsOf(this.#parts, selector);
    const source = revisionsIn(this.#parts, range, { ...changeFilterOf(selector), reuseBuffers: true }, this.#signal);
    for await (const revisions of inPortions(this.#parts, source, this.#signal)) {
      if (withUsers) await this.#authors.name(revisions);
      for (const revision of revisions) yield eventsOf(revision);
    }
  }

  /** The sources of a range's changes. `labels` must choose the same rows as the selection, or fewer. */
  async changes(selection: Selection, labels: RowLabels, range: RevisionRange): Promise<ChangeSource[]> {
    return changeSources(this.#parts, this.#view, { ...range, labels, filter: await this.#filterOf(selection) });
  }

  /** See {@link SourceAuthors.versionOf}. */
  versionOfAuthors(source: ChangeSource): Promise<number> {
    return this.#authors.versionOf(source);
  }

  /** Those of a source's selected changes whose user is known. */
  async *authors(source: ChangeSource, selection: Selection): AsyncGenerator<NamedChange[]> {
    yield* this.#authors.read(source, await this.#filterOf(selection));
  }

  /** The selection's gaps that a range has a record of, and those that are open now, or were at the time `until`. */
  async gaps(selection: Selection, range: RevisionRange, until: Date | undefined): Promise<Gap[]> {
    const selector = await this.#select(selection);
    const gaps = range.after > 0 && range.after === this.oldest ? [trimmedGap(oldestOf(this.#view))] : [];
    for await (const revisions of revisionsIn(this.#parts, range, { under: [], wanted: () => false }, this.#signal)) {
      for (const revision of revisions) gaps.push(...(revision.gaps ?? []));
    }
    const open = await gapsOpenAt(this.#parts, selector, { at: until, signal: this.#signal });
    return [...gapsWithin(gaps, (path) => selector.touches(path)), ...open];
  }

  #select(selection: Selection): Promise<Selector> {
    return Selector.of(this.#parts.catalog, selection, { signal: this.#signal });
  }

  async #filterOf(selection: Selection): Promise<ChangeFilter> {
    return changeFilterOf(await this.#select(selection));
  }
}
