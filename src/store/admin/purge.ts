import { messageOf } from '../../errors/index.ts';
import type { Selection } from '../../keys/index.ts';
import { checkIntended, compileQuery, type Predicate, type QueryOptions } from '../../query/index.ts';
import { parseEnvelope, purgedBytes, type StoredRecord } from '../core/codec/envelope.ts';
import { fenceCheck } from '../core/election/fence.ts';
import type { ChangeOptions } from '../core/options.ts';
import { Selector } from '../core/selector.ts';
import { oldestClockOf } from '../journal/read/journal-store.ts';
import { changeFilterOf } from '../journal/read/reader.ts';
import { purgeSegments } from '../journal/retain/purge.ts';
import type { RecordParts } from '../records/parts.ts';
import { defaultCacheDirectory, dropCached } from '../records/tables/cache-folders.ts';
import { ArchiveSide } from './purge-archive.ts';

type Needs = Pick<
  RecordParts,
  | 'settings'
  | 'catalog'
  | 'codec'
  | 'clock'
  | 'journalStore'
  | 'editor'
  | 'journal'
  | 'records'
  | 'writer'
  | 'saved'
  | 'upkeep'
>;

/** What `purge` takes. With `labels` or `where`, only the past values that meet them are removed. */
export interface PurgeOptions<T = unknown> extends ChangeOptions, QueryOptions<T> {
  /** Only say what would be removed. */
  dryRun?: boolean;
  /** Counts the parts of the journal that have been gone through. */
  onProgress?: (progress: { done: number; total: number }) => void;
}

/** What a purge found of one record. */
export interface PurgedRecord {
  key: string;
  /** How many of its past values were removed. */
  purged: number;
  /** It has a current value, which meets the query if there is one, and which stays. */
  currentKept: boolean;
  /** How many of its values stay because they could not be read for the query, as when their key is missing. */
  unreadable: number;
}

/** What a purge did, or in a dry run would do, and what it could not do. */
export interface PurgeReport {
  /** The selection's path. Several are separated by spaces. */
  key: string;
  dryRun: boolean;
  /** How many past values it removed, those under former homes and aliases and in a set's kept releases included. */
  purged: number;
  /** Some record's current value stays. Overwrite or delete the record first to purge that too. */
  currentKept: boolean;
  /**
   * The records that had values removed, in path order. With a query, also those that keep a current or unreadable
   * value.
   */
  records: PurgedRecord[];
  /** Where the values may remain. */
  beyondReach: string[];
}

const BEYOND_REACH = [
  "etcd's own history, until it is compacted and defragmented (`annals compact`)",
  "etcd's write-ahead log and snapshots, until they are rotated out",
  'backups and exports made earlier, and whatever consumers have copied',
  "SQL's caches on other machines or in other directories, until their next query (a running gateway empties its own)",
];
const MOST_PATHS_IN_A_GAP = 100;

/** The revisions of one record's versions. These are sets, since each version is met again as a previous value. */
interface PurgeTally {
  taken: Set<number>;
  unreadable: Set<number>;
  /** It has a current version, which meets the query. */
  currentKept?: boolean;
  /** An earlier purge removed some versions. That purge may have been cut short before it recorded its gap. */
  wasPurged?: boolean;
}

/** Decides which versions go, and remembers what it has seen of each record. */
class PurgeChooser {
  readonly records = new Map<string, PurgeTally>();
  readonly #parts: Needs;
  readonly #selector: Selector;
  readonly #query: Predicate | undefined;
  readonly #signal: AbortSignal | undefined;

  constructor(parts: Needs, selector: Selector, query: Predicate | undefined, signal: AbortSignal | undefined) {
    this.#parts = parts;
    this.#selector = selector;
    this.#query = query;
    this.#signal = signal;
  }

  readonly takes = async (stored: StoredRecord, isCurrent: boolean): Promise<boolean> => {
    const { path, rev } = stored;
    const verdict = await this.#verdictOn(stored);
    if (verdict === 'spared') return false;
    const versions: PurgeTally = this.records.get(path) ?? { taken: new Set(), unreadable: new Set() };
    this.records.set(path, versions);
    if (verdict === 'gone') versions.wasPurged = true;
    else if (verdict === 'unreadable') versions.unreadable.add(rev);
    else if (isCurrent) versions.currentKept = true;
    else versions.taken.add(rev);
    return verdict === 'chosen';
  };

  async #verdictOn(stored: StoredRecord): Promise<'chosen' | 'spared' | 'gone' | 'unreadable'> {
    const { codec, catalog } = this.#parts;
    if (!this.#query) return parseEnvelope(stored.bytes)?.annals.purged ? 'gone' : 'chosen';
    const definition = this.#selector.match(stored.path)?.definition ?? catalog.definitionOf(stored.path);
    const version = { ...stored };
    await codec.fetchChunks([version], this.#signal);
    const decoded = definition && codec.decode(version, definition);
    if (decoded?.meta.purged) return 'gone';
    // A value that fails its schema can still hold a password.
    const value = decoded && !decoded.invalid ? decoded.value : parseEnvelope(stored.bytes)?.value;
    if (value === undefined) return 'unreadable';
    return this.#query(value) ? 'chosen' : 'spared';
  }
}

/** Takes the chosen values out of the copies that outlive retention. */
async function purgeSaved(
  { records, saved }: Needs,
  selector: Selector,
  chooser: PurgeChooser,
  options: PurgeOptions,
): Promise<void> {
  for (const ref of await saved.list('', options)) {
    if (!selector.match(ref.path)) continue;
    const version = await saved.read(ref, options);
    const current = await records.stored(ref.path, { signal: options.signal });
    const isCurrent = current?.rev === ref.rev;
    if ((version && !(await chooser.takes(version, isCurrent))) || isCurrent || options.dryRun) continue;
    // The copy stays, marked as purged, so that no earlier version is mistaken for this one.
    await (version
      ? saved.save({ ...version, bytes: purgedBytes(version.bytes), body: undefined }, options)
      : saved.drop(ref, options));
  }
}

/** The paths. If they are too many for one gap, they are cut to their first segments until they are few enough. */
function shortened(paths: readonly string[]): string[] {
  let short = [...paths];
  for (let depth = 8; depth > 0 && short.length > MOST_PATHS_IN_A_GAP; depth--) {
    short = [...new Set(short.map((path) => path.split('/', depth).join('/')))];
  }
  return short;
}

async function recordGap(
  { clock, writer, journalStore }: Needs,
  paths: string[],
  options: ChangeOptions,
): Promise<void> {
  const from = new Date(oldestClockOf(await journalStore.view(options.signal)) ?? clock.now()).toISOString();
  const reason = options.reason ? `past values were purged: ${options.reason}` : 'past values were purged';
  await writer.recordGap({ kind: 'purge', paths: shortened(paths), from, to: clock.iso(), reason }, options);
}

/** Caches go by the journal's floor. It rose before the purge, and rises again to void what was read during the purge. */
async function raiseFloor({ journal, editor }: Needs, { fence, signal }: ChangeOptions): Promise<void> {
  await journal.flush({ signal });
  const raise: Parameters<typeof editor.edit>[0] = ({ state }) => ({
    state: { floor: Math.max(state.floor, state.completeThrough) },
  });
  await editor.edit(raise, fence && fenceCheck(fence));
}

/** Empties this machine's cache of SQL. If that fails, it gives the place that the purge could not reach. */
async function purgeCache({ settings }: Needs): Promise<string[]> {
  const directory = defaultCacheDirectory();
  return dropCached(directory, settings.prefix).then(
    () => [],
    (error: unknown) => [`SQL's cache in ${directory}, which could not be emptied: ${messageOf(error)}`],
  );
}

export async function purge(parts: Needs, selection: Selection, options: PurgeOptions): Promise<PurgeReport> {
  const { dryRun = false, onProgress, fence, signal } = options;
  checkIntended(selection, options);
  const query = compileQuery(options);
  const selector = await Selector.of(parts.catalog, selection, { signal });
  const chooser = new PurgeChooser(parts, selector, query, signal);
  await parts.journal.flush({ signal });
  const shared = { dryRun, onProgress, fence: fence && fenceCheck(fence), signal };
  const archive = new ArchiveSide(parts, shared);
  const plan = { filter: changeFilterOf(selector), takes: chooser.takes, archived: archive.linksIn };
  const seen = await purgeSegments(parts, { ...plan, ...shared });
  await archive.purge(seen, chooser.takes);
  // History was purged first, so an apply cannot copy a value from there again.
  await purgeSaved(parts, selector, chooser, options);
  const inCache: string[] = [];
  if (!dryRun) {
    const lostValues = [...chooser.records].filter(([, { taken, wasPurged }]) => taken.size > 0 || wasPurged);
    const paths = [...new Set([...(query ? [] : seen.paths), ...lostValues.map(([path]) => path)])];
    if (lostValues.length > 0) await raiseFloor(parts, options);
    if (paths.length > 0) await recordGap(parts, paths, options);
    // Even if history has none of the values any more, the cache may be older than that history.
    inCache.push(...(await purgeCache(parts)));
  }
  const inArchive = await archive.finish();

  const records = Array.from(chooser.records, ([key, { taken, currentKept = false, unreadable }]): PurgedRecord => {
    return { key, purged: taken.size, currentKept, unreadable: unreadable.size };
  });
  return {
    key: selector.onlyPath ?? [selection].flat().join(' '),
    dryRun,
    purged: records.reduce((sum, { purged }) => sum + purged, 0),
    currentKept: records.some(({ currentKept }) => currentKept),
    records: records
      .filter(({ purged, currentKept, unreadable }) => purged > 0 || (query && (currentKept || unreadable > 0)))
      .sort((a, b) => (a.key < b.key ? -1 : 1)),
    beyondReach: [...BEYOND_REACH, ...inCache, ...inArchive],
  };
}
