import { mapAhead, mergePages } from '../../../async/index.ts';
import { AnnalsError } from '../../../errors/index.ts';
import type { StoredRecord } from '../../core/codec/envelope.ts';
import type { RevisionRange } from '../../journal/format/revision.ts';
import type { StateQuery } from '../../journal/read/archived.ts';
import type { Contents } from '../files/contents.ts';
import { mayHoldWanted } from '../files/key-filter.ts';
import { type Manifest, overlaps } from '../files/manifest.ts';
import {
  byKeyAndRev,
  groupsUnder,
  keysOf,
  recordsOf,
  type RowKeys,
  type RowTable,
  storedRecordOf,
  type Version,
} from '../files/rows.ts';

/** What a key was left with at a revision. */
interface KeyVersion {
  key: string;
  rev: number;
  record: StoredRecord | undefined;
}

/** The records at a revision: a streaming merge of the last snapshot before it, and the change files since. */
export async function* readState(
  contents: Contents,
  manifest: Manifest,
  rev: number,
  query: StateQuery,
): AsyncGenerator<StoredRecord[]> {
  const { signal } = query;
  const snapshot = manifest.snapshots.findLast((candidate) => candidate.rev <= rev);
  const since = { after: snapshot?.rev ?? 0, through: rev };
  refuseAcrossLoss(manifest, since);
  const tables = snapshot ? await contents.tablesOf(snapshot, signal) : [];
  const sources = [lastVersions(contents, tables, { after: 0, through: rev }, query)];
  if (since.after < rev) {
    for await (const { changes } of contents.files(manifest, { ...since, signal })) {
      sources.push(lastVersions(contents, [changes], since, query));
    }
  }
  // A key's versions may lie on both sides of a page's end, so the last one of each page is held back.
  let held: KeyVersion | undefined;
  for await (const page of mergePages(sources, byKeyAndRev)) {
    const records: StoredRecord[] = [];
    for (const version of page) {
      if (held?.record && held.key !== version.key) records.push(held.record);
      held = version;
    }
    if (records.length > 0) yield records;
  }
  if (held?.record) yield [held.record];
}

function refuseAcrossLoss({ lost, snapshots }: Manifest, since: RevisionRange): void {
  const loss = since.after < since.through && lost.find((range) => overlaps(range, since));
  if (!loss) return;
  const next = snapshots.find(({ rev }) => rev > since.through);
  throw new AnnalsError(
    'HISTORY_GONE',
    `The state at revision ${since.through} cannot be told: the archive lacks the history up to revision ` +
      `${loss.through}. Start at ${next ? `revision ${next.rev}` : 'a later point'}.`,
  );
}

/** For each wanted key, its last row within a range of revisions. The tables must follow each other by key. */
async function* lastVersions(
  contents: Contents,
  tables: readonly RowTable[],
  { after, through }: RevisionRange,
  { under, wanted, after: afterKey = '', signal }: StateQuery,
): AsyncGenerator<KeyVersion[]> {
  for (const ref of tables) {
    if (ref.lastKey <= afterKey || !(await mayHoldWanted(contents.timeline, ref.filter, { under }, signal))) continue;
    const table = await contents.rows(ref, signal);
    const groups = groupsUnder(table.groups, under).filter(
      ({ lastKey, lowestRev, highestRev }) => lastKey > afterKey && highestRev > after && lowestRev <= through,
    );
    for await (const fetched of mapAhead(groups, (group) => table.fetch(group, signal), 2)) {
      const keyed = await keysOf(fetched);
      const { keys, revs } = keyed;
      const isLast = (at: number): boolean => keys[at + 1] !== keys[at] || revs[at + 1]! > through;
      const indexes = [...keys.keys()].filter(
        (at) => revs[at]! > after && revs[at]! <= through && isLast(at) && keys[at]! > afterKey && wanted(keys[at]!),
      );
      if (indexes.length > 0) yield copies(indexes, keyed, await recordsOf(fetched, keyed));
    }
  }
}

function copies(
  indexes: readonly number[],
  { keys, revs }: RowKeys,
  recordAt: (index: number) => Version | undefined,
): KeyVersion[] {
  return indexes.map((at) => {
    const [key, version] = [keys[at]!, recordAt(at)];
    return { key, rev: revs[at]!, record: version && storedRecordOf(key, version) };
  });
}
