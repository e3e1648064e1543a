import type { Horizon } from '../../journal/format/state.ts';
import { ALL_REVISIONS, type Contents } from '../files/contents.ts';
import type { Manifest } from '../files/manifest.ts';
import { revisionRowsOf } from '../files/revisions.ts';

/** The position at the end of a revision, and the journal's clock there. */
export async function pointAt(
  contents: Contents,
  manifest: Manifest,
  rev: number,
  signal?: AbortSignal,
): Promise<Horizon> {
  const { horizon, through } = manifest;
  const last = manifest.files.at(-1) ?? manifest.pages.at(-1);
  if (!last || rev > last.through) return { ...through, rev };
  for await (const file of contents.files(manifest, { after: 0, through: rev, newestFirst: true, signal })) {
    if (file.through <= rev) return { rev, batch: file.batch, clock: file.lastClock };
    const table = await contents.revisions(file, signal);
    const group = table.groups.findLast(({ firstRev }) => firstRev <= rev);
    const found = group && (await revisionRowsOf(await table.fetch(group, signal), (other) => other <= rev)).at(-1);
    if (found) return { rev, batch: found.batch, clock: found.clock };
  }
  return { ...horizon, rev };
}

/** The first revision whose clock is past a time. */
export async function firstPast(
  contents: Contents,
  manifest: Manifest,
  time: number,
  signal?: AbortSignal,
): Promise<number | undefined> {
  const isLater = ({ lastClock }: { lastClock: number }): boolean => lastClock > time;
  for await (const file of contents.files(manifest, { ...ALL_REVISIONS, signal }, isLater)) {
    if (!isLater(file)) continue;
    const table = await contents.revisions(file, signal);
    const group = table.groups.find(isLater);
    const rows = group && (await revisionRowsOf(await table.fetch(group, signal)));
    if (rows) return table.checked(() => rows.find(({ clock }) => clock > time)!.rev);
  }
  return undefined;
}
