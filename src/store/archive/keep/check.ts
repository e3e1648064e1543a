import { hasCode } from '../../../errors/index.ts';
import type { ArchiveCommit, ArchiveLink } from '../../journal/format/archive-link.ts';
import type { Bucket } from '../buckets/bucket.ts';
import { checkOwner, latestCommit } from '../files/commits.ts';
import { Contents } from '../files/contents.ts';
import { type FilterRef, readBlocks } from '../files/key-filter.ts';
import type { ChangeFile, Manifest, Page, Snapshot } from '../files/manifest.ts';
import { REQUEST_TABLE, type RequestFile } from '../files/requests.ts';
import { REVISION_TABLE } from '../files/revisions.ts';
import { ROW_TABLE } from '../files/rows.ts';
import { copiedKeysSchema } from '../files/schemas.ts';
import { Table, type TableRef, type TableShape } from '../files/table.ts';
import { Timeline } from '../files/timeline.ts';

/** The part of the archive that a bad file belongs to. Nothing can stand in for a `list` of other files. */
type DamagedPart =
  | { kind: 'changes'; file: ChangeFile }
  | { kind: 'snapshot'; snapshot: Snapshot }
  | { kind: 'filter'; page: Page }
  | { kind: 'requests'; file: RequestFile }
  | { kind: 'checkpoint' }
  | { kind: 'list' };

/** A file that is missing or fails a checksum. */
export type Damage = DamagedPart & { name: string; message: string };

/** What {@link checkFiles} takes. */
export interface CheckOptions {
  /** The files that an earlier pass found sound. Those that this pass finds sound are added. */
  sound: Set<string>;
  onProgress?: ((progress: { done: number; total: number }) => void) | undefined;
  signal?: AbortSignal | undefined;
}

/**
 * How the archive's last commit differs from etcd's, if it does. `behind` includes a last commit that cannot be read.
 * This fails if the archive is not this registry's.
 */
export async function standingOf(
  bucket: Bucket,
  link: ArchiveLink,
  signal?: AbortSignal,
): Promise<'ahead' | 'behind' | undefined> {
  const { current, pending } = link;
  await checkOwner(bucket, link, signal);
  const look = (): Promise<ArchiveCommit | undefined> =>
    latestCommit(new Timeline(bucket, current.timeline), signal).catch((error: unknown) => {
      if (!hasCode(error, 'CORRUPT')) throw error;
      return undefined;
    });
  // A listing can miss both a commit that is being added and the one before it, which is being deleted.
  const latest = (await look()) ?? (await look());
  if (!latest || latest.generation < current.generation) return 'behind';
  return latest.id === current.id || latest.id === pending?.id ? undefined : 'ahead';
}

/** Reads every byte of every file that is in use, and checks it. It remembers nothing from earlier reads. */
export async function checkFiles(bucket: Bucket, { current }: ArchiveLink, options: CheckOptions): Promise<Damage[]> {
  const { sound, onProgress, signal } = options;
  const timeline = new Timeline(bucket, current.timeline);
  const contents = new Contents(timeline);
  const found: Damage[] = [];
  async function attempt<T>(part: DamagedPart, name: string, read: () => Promise<T>): Promise<T | undefined> {
    return read().catch((error: unknown) => {
      if (!hasCode(error, 'CORRUPT')) throw error;
      found.push({ ...part, name: timeline.folder + name, message: error.message });
      return undefined;
    });
  }
  const readFilter = (filter: FilterRef): Promise<Buffer> => readBlocks(timeline, filter, [0, filter.blocks], signal);
  async function checkTable(
    part: DamagedPart,
    ref: TableRef & { filter?: FilterRef },
    shape: TableShape<unknown>,
  ): Promise<void> {
    if (sound.has(ref.name)) return;
    await attempt(part, ref.name, async () => {
      const table = await Table.open(timeline, ref, shape, signal);
      for (const group of table.groups) await table.fetch(group, signal);
      if (ref.filter) await readFilter(ref.filter);
      sound.add(ref.name);
    });
  }

  const manifest = await attempt<Manifest>({ kind: 'list' }, current.manifest.name, () =>
    contents.manifest(current.manifest, signal),
  );
  if (!manifest) return found;
  let done = 0;
  const advance = (): void => onProgress?.({ done: ++done, total: current.files + manifest.snapshots.length });
  for (const page of [...manifest.pages, undefined]) {
    if (page) await attempt({ kind: 'filter', page }, page.filter.name, () => readFilter(page.filter));
    const files = page
      ? await attempt({ kind: 'list' }, page.list.name, () => contents.filesOf(page, signal))
      : manifest.files;
    for (const file of files ?? []) {
      await checkTable({ kind: 'changes', file }, file.changes, ROW_TABLE);
      await checkTable({ kind: 'changes', file }, file.revisions, REVISION_TABLE);
      advance();
    }
  }
  for (const snapshot of manifest.snapshots) {
    const part = { kind: 'snapshot', snapshot } as const;
    const tables = await attempt(part, snapshot.list.name, () => contents.tablesOf(snapshot, signal));
    for (const table of tables ?? []) await checkTable(part, table, ROW_TABLE);
    advance();
  }
  const requestList = manifest.requests?.list.name;
  const requests =
    requestList && (await attempt({ kind: 'list' }, requestList, () => contents.requestFiles(manifest, signal)));
  for (const file of requests || []) await checkTable({ kind: 'requests', file }, file, REQUEST_TABLE);
  const keys = manifest.checkpoint?.keys;
  if (keys) await attempt({ kind: 'checkpoint' }, keys.name, () => timeline.readJson(keys, copiedKeysSchema, signal));
  return found;
}
