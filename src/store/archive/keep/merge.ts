import { JournalChanged } from '../../journal/read/journal-store.ts';
import type { EditOptions } from '../../journal/seal/editor.ts';
import { type ChangeFile, coverageOf, type Manifest, sumOf } from '../files/manifest.ts';
import type { OpenArchive } from './committer.ts';
import { replaceFiles, writePage } from './edit.ts';
import type { ArchiveParts } from './parts.ts';

type Needs = Pick<ArchiveParts, 'encoder' | 'committer'>;

/**
 * The limits of a file. The more changes of a key it holds, the less each takes: at a third of this size, a pod's
 * change takes a third more. A reader holds a file compressed, and lists its rows.
 */
const FULL = { rawBytes: 512 * 2 ** 20, bytes: 32 * 2 ** 20, rows: 256 * 1024 };
/** The shipper merges small files once there are this many. It leaves larger ones until they fill a whole file. */
const [MERGED_TOGETHER, SMALL] = [8, 1 / 20];
/** The manifest lists the newest files itself. Older ones go into pages of this many. */
const [FILES_ON_A_PAGE, FILES_LEFT_UNPAGED] = [32, 16];

/** How much of a full file something takes. */
export function fullnessOf(size: typeof FULL): number {
  return Math.max(size.rawBytes / FULL.rawBytes, size.bytes / FULL.bytes, size.rows / FULL.rows);
}

function fullnessOfFile({ changes, revisions }: ChangeFile): number {
  return fullnessOf({ ...changes, bytes: changes.bytes + revisions.bytes });
}

/** Which files to merge next. With `isThorough`, as many are merged as is worth their rewriting. */
export function planMerge(
  all: readonly ChangeFile[],
  isThorough: boolean,
): { files: ChangeFile[]; isFull: boolean } | undefined {
  const open = all.slice(all.findLastIndex(({ isFull }) => isFull) + 1);
  let total = 0;
  const beyond = open.findIndex((file) => (total += fullnessOfFile(file)) > 1);
  if (beyond !== -1) return { files: open.slice(0, Math.max(1, beyond)), isFull: true };

  // A file is merged only with others that together are of its own order of size. So each change is rewritten only a
  // few times, and the number of files grows with the logarithm of the number of changes.
  const candidates = isThorough ? open : open.slice(open.findLastIndex((file) => fullnessOfFile(file) >= SMALL) + 1);
  const first = candidates.findIndex(
    (file, at) => fullnessOfFile(file) <= 2 * sumOf(candidates.slice(at + 1), fullnessOfFile),
  );
  const files = first === -1 ? [] : candidates.slice(first);
  return files.length >= (isThorough ? 2 : MERGED_TOGETHER) ? { files, isFull: false } : undefined;
}

/** Merges some files if that is due, and says whether it did. */
export async function mergeNext(
  { encoder, committer }: Needs,
  archive: OpenArchive,
  isThorough: boolean,
  options: EditOptions,
): Promise<boolean> {
  const { contents } = archive;
  const plan = planMerge(archive.manifest.files, isThorough);
  if (!plan) return false;
  const { files, isFull } = plan;
  const { after, through } = coverageOf(files);
  const span = { after, through, batch: files.at(-1)!.batch };
  const effort = isFull || isThorough ? 'thorough' : 'quick';
  const merged = await encoder.run('rewrite', contents.timeline, { files, span, effort }, options.signal);
  const change = { range: span, expected: files, others: [{ ...merged, isFull }] };
  await committer.commit(archive, (manifest) => replaceFiles(contents, manifest, change, options.signal), options);
  return true;
}

/** Moves the oldest files of the manifest to a page if that is due, and says whether it did. */
export async function pageNext(
  { encoder, committer }: Needs,
  archive: OpenArchive,
  options: EditOptions,
): Promise<boolean> {
  const { timeline } = archive.contents;
  if (archive.manifest.files.findLastIndex(({ isFull }) => isFull) < FILES_ON_A_PAGE + FILES_LEFT_UNPAGED) return false;
  const files = archive.manifest.files.slice(0, FILES_ON_A_PAGE);
  const filter = await encoder.run('filter', timeline, { files }, options.signal);
  const page = await writePage(timeline, files, filter, options.signal);
  const edit = (manifest: Manifest): Manifest => {
    if (files.some(({ changes }, at) => changes.name !== manifest.files[at]?.changes.name)) throw new JournalChanged();
    return { ...manifest, pages: [...manifest.pages, page], files: manifest.files.slice(files.length) };
  };
  await committer.commit(archive, edit, options);
  return true;
}
