import { mergePages } from '../../../async/index.ts';
import { hasCode } from '../../../errors/index.ts';
import { checkFiles, type Damage, standingOf } from '../../archive/keep/check.ts';
import { repairFile, restoreCommit, snapshotAtEnd } from '../../archive/keep/repair.ts';
import { byPath, type StoredRecord } from '../../core/codec/envelope.ts';
import type { ArchiveLink } from '../../journal/format/archive-link.ts';
import { JournalChanged, retryIfJournalChanges } from '../../journal/read/journal-store.ts';
import { recordsAt, type StateParts } from '../../journal/read/past-state.ts';
import { allChanges } from '../../journal/read/reader.ts';
import type { RecordParts } from '../../records/parts.ts';
import type { VerifyOptions } from './inspect.ts';

type Needs = Pick<RecordParts, StateParts | 'upkeep' | 'journal'>;

/** What is wrong with the archive, and what a repair did about it. */
export interface ArchiveFindings {
  files: number;
  problems: { subject: string; message: string }[];
  repairs: string[];
}

interface ArchiveInspection {
  link: ArchiveLink;
  /** Set if the archive's last commit is not etcd's. Nothing else is checked then. */
  disagreement?: 'ahead' | 'behind';
  damage: Damage[];
  /** A record on which the archive's last state differs from etcd's state at that revision. */
  differing?: string | undefined;
}

/** Checks every file of the archive, and compares the state that it ends with to etcd's. */
export async function verifyArchive(parts: Needs, options: VerifyOptions): Promise<ArchiveFindings | undefined> {
  const sound = new Set<string>();
  const repairs: string[] = [];
  try {
    let found = await inspectArchive(parts, sound, options);
    for (const repair of options.repair ? [mendDisagreement, mendFiles] : []) {
      if (found && (await repair(parts, found, repairs, options))) found = await inspectArchive(parts, sound, options);
    }
    return found && { files: sound.size, problems: problemsOf(found), repairs };
  } catch (error) {
    // What was found in etcd is still worth reporting.
    if (!hasCode(error, 'ARCHIVE_UNAVAILABLE', 'CORRUPT')) throw error;
    const subject = (await parts.journalStore.view(options.signal)).archive?.location ?? 'archive';
    return { files: sound.size, problems: [{ subject, message: error.message }], repairs };
  }
}

/** Makes etcd and the archive agree on the last commit. It adds to `repairs`, and says whether it changed anything. */
async function mendDisagreement(
  parts: Needs,
  { link, disagreement }: ArchiveInspection,
  repairs: string[],
  { signal }: VerifyOptions,
): Promise<boolean> {
  if (!disagreement) return false;
  const { buckets, committer } = (await parts.upkeep()).parts;
  if (disagreement === 'ahead') {
    await committer.run({ signal }, async () => {});
    await parts.journal.archive({ signal });
    repairs.push('Started a new timeline in the archive.');
    return true;
  }
  // An old copy must not be taken for the archive, so the commit is written only if every file that it names is sound.
  const bucket = await buckets.open(link.location);
  if ((await checkFiles(bucket, link, { sound: new Set(), signal })).length > 0) return false;
  await restoreCommit(bucket, link, signal);
  repairs.push("Wrote the archive's last commit again.");
  return true;
}

/** Replaces or removes the bad files. It adds to `repairs`, and says whether it changed anything. */
async function mendFiles(
  parts: Needs,
  { disagreement, damage, differing }: ArchiveInspection,
  repairs: string[],
  { signal }: VerifyOptions,
): Promise<boolean> {
  // Without one of the lists, nothing tells which files are in use.
  if (disagreement || damage.some(({ kind }) => kind === 'list')) return false;
  if (damage.length === 0 && differing === undefined) return false;
  const { parts: archiveParts } = await parts.upkeep();
  // A page's filter is rebuilt from its files, so those are repaired first.
  for (const bad of damage.toSorted((a, b) => Number(a.kind === 'filter') - Number(b.kind === 'filter'))) {
    const done = await repairFile(archiveParts, bad, { signal });
    if (done) repairs.push(done);
  }
  if (differing !== undefined) {
    await snapshotAtEnd(archiveParts, { signal });
    repairs.push("Archived a snapshot of etcd's state.");
  }
  await parts.journal.archive({ signal });
  return true;
}

function inspectArchive(
  parts: Needs,
  sound: Set<string>,
  { onProgress, signal }: VerifyOptions,
): Promise<ArchiveInspection | undefined> {
  const linkNow = async (): Promise<ArchiveLink | undefined> => (await parts.journalStore.view(signal)).archive;
  return retryIfJournalChanges(async () => {
    const link = await linkNow();
    if (!link) return undefined;
    const bucket = await (await parts.upkeep()).parts.buckets.open(link.location);
    const disagreement = await standingOf(bucket, link, signal);
    const damage = disagreement ? [] : await checkFiles(bucket, link, { sound, onProgress, signal });
    // A shipper may have moved on, and deleted files that it had replaced.
    if ((disagreement ?? damage.length > 0) && JSON.stringify(await linkNow()) !== JSON.stringify(link))
      throw new JournalChanged();
    const differing = disagreement || damage.length > 0 ? undefined : await firstDifference(parts, link, signal);
    return { link, ...(disagreement && { disagreement }), damage, differing };
  });
}

/** Compares paths and revisions only, because the archive conceals credentials that etcd may hold in the clear. */
async function firstDifference(parts: Needs, link: ArchiveLink, signal?: AbortSignal): Promise<string | undefined> {
  const { through } = link.current;
  const archived = (await parts.archived()).recordsAt(link, through.rev, { ...allChanges, signal });
  let unmatched: StoredRecord | undefined;
  try {
    for await (const page of mergePages([archived, recordsAt(parts, through, { signal })], byPath)) {
      for (const record of page) {
        if (unmatched && (unmatched.path !== record.path || unmatched.rev !== record.rev)) return unmatched.path;
        unmatched = unmatched ? undefined : record;
      }
    }
  } catch (error) {
    // There is nothing to compare where an earlier repair has left a gap, or where etcd's own journal is damaged.
    if (!hasCode(error, 'HISTORY_GONE', 'CORRUPT')) throw error;
    return undefined;
  }
  return unmatched?.path;
}

function problemsOf({ link, disagreement, damage, differing }: ArchiveInspection): ArchiveFindings['problems'] {
  const archive = `The archive at ${link.location}`;
  const messages = [
    disagreement === 'ahead' &&
      `${archive} is ahead of etcd, as after a restore from a backup. Run \`annals archive flush\` to go on in a new timeline.`,
    disagreement === 'behind' && `${archive} lacks its newest files, as an old or partial copy would.`,
    differing !== undefined && `${archive} and etcd disagree on ${differing} at revision ${link.current.through.rev}.`,
  ];
  return [
    ...messages.filter((message) => message !== false).map((message) => ({ subject: link.location, message })),
    ...damage.map(({ name, message }) => ({ subject: name, message })),
  ];
}
