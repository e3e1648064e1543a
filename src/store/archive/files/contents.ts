import type * as z from 'zod';
import type { FileRef } from '../../journal/format/archive-link.ts';
import type { RevisionRange } from '../../journal/format/revision.ts';
import { type ChangeFile, type Manifest, overlaps, type Page, type Snapshot } from './manifest.ts';
import { REQUEST_TABLE, type RequestFacts, type RequestFile } from './requests.ts';
import { REVISION_TABLE, type RevisionFacts } from './revisions.ts';
import { ROW_TABLE, type RowFacts, type RowTable } from './rows.ts';
import { changeFilesSchema, manifestSchema, requestFilesSchema, rowTablesSchema } from './schemas.ts';
import { Table, type TableRef, type TableShape } from './table.ts';
import type { Timeline } from './timeline.ts';

/** The most lists and footers that are remembered. The largest footer takes about 2 MB once it is parsed. */
const MOST_REMEMBERED = 24;

/** Reads the lists and the footers of a timeline's files. Files never change, so it remembers the last few. */
export class Contents {
  readonly timeline: Timeline;
  readonly #remembered = new Map<string, unknown>();

  constructor(timeline: Timeline) {
    this.timeline = timeline;
  }

  manifest(ref: FileRef, signal?: AbortSignal): Promise<Manifest> {
    return this.#json(ref, manifestSchema, signal);
  }

  filesOf({ list }: Page, signal?: AbortSignal): Promise<ChangeFile[]> {
    return this.#json(list, changeFilesSchema, signal);
  }

  tablesOf({ list }: Snapshot, signal?: AbortSignal): Promise<RowTable[]> {
    return this.#json(list, rowTablesSchema, signal);
  }

  async requestFiles({ requests }: Manifest, signal?: AbortSignal): Promise<RequestFile[]> {
    return requests ? this.#json(requests.list, requestFilesSchema, signal) : [];
  }

  requests(file: RequestFile, signal?: AbortSignal): Promise<Table<RequestFacts>> {
    return this.#table(file, REQUEST_TABLE, signal);
  }

  rows(table: RowTable, signal?: AbortSignal): Promise<Table<RowFacts>> {
    return this.#table(table, ROW_TABLE, signal);
  }

  revisions({ revisions }: ChangeFile, signal?: AbortSignal): Promise<Table<RevisionFacts>> {
    return this.#table(revisions, REVISION_TABLE, signal);
  }

  /** The change files that overlap a range. The pages that `isWanted` turns down are not fetched. */
  async *files(
    { pages, files }: Manifest,
    { newestFirst, signal, ...range }: RevisionRange & { newestFirst?: boolean; signal?: AbortSignal | undefined },
    isWanted: (page: Page) => boolean | Promise<boolean> = () => true,
  ): AsyncGenerator<ChangeFile> {
    const inOrder = <T extends RevisionRange>(items: readonly T[]): T[] => {
      const found = items.filter((item) => overlaps(item, range));
      return newestFirst ? found.reverse() : found;
    };
    if (newestFirst) yield* inOrder(files);
    for (const page of inOrder(pages)) if (await isWanted(page)) yield* inOrder(await this.filesOf(page, signal));
    if (!newestFirst) yield* inOrder(files);
  }

  /** The name of every file that a manifest refers to. */
  async *names(manifest: Manifest, signal?: AbortSignal): AsyncGenerator<string> {
    for (const { list, filter } of manifest.pages) yield* [list.name, filter.name];
    for await (const { changes, revisions } of this.files(manifest, { ...ALL_REVISIONS, signal })) {
      yield* [changes.name, revisions.name];
    }
    for (const snapshot of manifest.snapshots) {
      yield snapshot.list.name;
      yield* (await this.tablesOf(snapshot, signal)).map(({ name }) => name);
    }
    if (manifest.requests) yield manifest.requests.list.name;
    yield* (await this.requestFiles(manifest, signal)).map(({ name }) => name);
    if (manifest.checkpoint) yield manifest.checkpoint.keys.name;
  }

  #json<T>(ref: FileRef, schema: z.ZodType<T>, signal?: AbortSignal): Promise<T> {
    return this.#remember(ref.name, () => this.timeline.readJson(ref, schema, signal));
  }

  #table<Facts>(ref: TableRef, shape: TableShape<Facts>, signal?: AbortSignal): Promise<Table<Facts>> {
    return this.#remember(ref.name, () => Table.open(this.timeline, ref, shape, signal));
  }

  async #remember<T>(name: string, load: () => Promise<T>): Promise<T> {
    const found = (this.#remembered.get(name) as T | undefined) ?? (await load());
    this.#remembered.delete(name);
    this.#remembered.set(name, found);
    if (this.#remembered.size > MOST_REMEMBERED) this.#remembered.delete(this.#remembered.keys().next().value!);
    return found;
  }
}

export const ALL_REVISIONS: RevisionRange = { after: 0, through: Infinity };
