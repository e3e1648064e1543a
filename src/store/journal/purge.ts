import { parseEnvelope, purgedBytes, type Stored } from '../codec/envelope.ts';
import { foldRecords } from './fold.ts';
import { allSegments, type LogView, untilUnovertaken } from './log.ts';
import { encodeSegment } from './segment.ts';
import { interestIn } from './summary.ts';
import { type Editor, releaseChunks } from './trim.ts';

/** Only records of these collections move and have aliases, and they keep their namespace and name. */
const MOVABLE = /^((?:pod|deployment)\/[^/]+)\/.*(\/[^/]+)$/;

/** How the reason of a purge's gap begins. It is stored, and tells such a gap from a mirror's. */
export const PURGED = 'past values were purged';

export interface Purged {
  /** The record's path, and those of its former homes and its aliases. */
  paths: string[];
  /** How many values were taken out. */
  values: number;
}

/** Takes the values of all but a record's current version out of the sealed journal. Undefined if that never saw it. */
export async function purgeSegments(editor: Editor, path: string): Promise<Purged | undefined> {
  const { log, fence, signal } = editor;
  const purged = new Set<string>();
  return untilUnovertaken(async () => {
    const view = await log.view(signal);
    const paths = await copiesOf(editor, view, path);
    const current = await foldRecords(log, view, paths, signal);
    if (current.size === 0) return undefined;
    // From here on, nothing older is read from etcd's own history, which keeps the values until it is compacted.
    await log.edit(({ state }) => ({ state: { floor: Math.max(state.floor, view.sealed.rev) } }), fence);
    for (const summary of allSegments(view).filter(interestIn(paths))) {
      const segment = await log.open(summary, signal);
      const revisions = await segment.revisions();
      const taken: string[] = [];
      const emptied = (stored: Stored | undefined): Stored | undefined => {
        if (!stored || stored.rev === current.get(stored.path)?.rev) return stored;
        const bytes = purgedBytes(stored.bytes);
        if (!bytes.equals(stored.bytes)) taken.push(`${stored.rev} ${stored.path}`);
        return { ...stored, bytes };
      };
      for (const change of revisions.flatMap(({ changes }) => changes)) {
        if (!paths.has(change.path)) continue;
        change.record = emptied(change.record);
        change.previous = emptied(change.previous);
      }
      if (taken.length === 0) continue;
      for (const version of taken) purged.add(version);
      const add = [await encodeSegment(segment.span, revisions)];
      await log.edit(() => ({ remove: [summary], add }), fence);
      await releaseChunks(editor, [summary]);
    }
    return { paths: [...paths], values: purged.size };
  });
}

/** `path`, and every path that moves and aliases connect it with. */
async function copiesOf({ log, signal }: Editor, view: LogView, path: string): Promise<Set<string>> {
  const paths = new Set([path]);
  const [, namespace, name] = MOVABLE.exec(path) ?? [];
  if (!namespace || !name) return paths;
  const isNamesake = (other: string): boolean => other.startsWith(`${namespace}/`) && other.endsWith(name);
  const links = new Map<string, Set<string>>();
  const link = (from: string, to: string): unknown => links.set(from, (links.get(from) ?? new Set<string>()).add(to));
  const summaries = allSegments(view).filter(interestIn([namespace]));
  for await (const segment of log.each(summaries, (opened) => opened, signal)) {
    if (!segment.concerns(isNamesake)) continue;
    for (const change of (await segment.revisions(isNamesake)).flatMap(({ changes }) => changes)) {
      const metas = [change.record, change.previous].map((stored) => stored && parseEnvelope(stored.bytes)?.annals);
      for (const other of [...metas, change.stamp].flatMap((meta) => [meta?.movedFrom, meta?.movedTo, meta?.aliasOf])) {
        if (other === undefined) continue;
        link(change.path, other);
        link(other, change.path);
      }
    }
  }
  for (const known of paths) for (const other of links.get(known) ?? []) paths.add(other);
  return paths;
}
