import type { Selection } from '../keys/index.ts';
import { parseEnvelope, purgedBytes, type Stored } from './codec/envelope.ts';
import type { Context } from './context.ts';
import type { Engine } from './engine.ts';
import { PURGED, purgeSegments } from './journal/purge.ts';
import type { ChangeOptions, QueryOptions } from './options.ts';
import { checkIntended } from './query/intended.ts';
import { Selector } from './query/selector.ts';
import { compileQuery, type Predicate } from './query/where.ts';
import { readCurrent } from './read/current.ts';
import { scopeOf } from './read/snapshot.ts';
import { fenceCheck } from './write/intent.ts';
import { transact } from './write/transaction.ts';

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
  /** How many of its values stay because the query could not be put to them, as for want of a key. */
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
  /** In path order: each record that had values removed, and with a query each that it leaves something of. */
  records: PurgedRecord[];
  /** Where the values may remain. */
  beyondReach: string[];
}

const BEYOND_REACH = [
  "etcd's own history, until it is compacted and defragmented (`annals compact`)",
  "etcd's write-ahead log and snapshots, until they are rotated out",
  'backups and exports made earlier, and whatever consumers have copied',
];
const MOST_PATHS_IN_A_GAP = 100;

/** One record's versions, by revision. Sets, because a version is met again as the next one's previous value. */
interface Versions {
  taken: Set<number>;
  unreadable: Set<number>;
  /** It has a current version, which meets the query. */
  currentKept?: boolean;
  /** An earlier purge took some. It may have been cut short before it recorded its gap. */
  wasPurged?: boolean;
}

/** Decides which versions go, and remembers what it has seen of each record. */
class Judge {
  readonly records = new Map<string, Versions>();
  readonly #context: Context;
  readonly #selector: Selector;
  readonly #query: Predicate | undefined;
  readonly #signal: AbortSignal | undefined;

  constructor(context: Context, selector: Selector, query: Predicate | undefined, signal: AbortSignal | undefined) {
    this.#context = context;
    this.#selector = selector;
    this.#query = query;
    this.#signal = signal;
  }

  readonly takes = async (stored: Stored, isCurrent: boolean): Promise<boolean> => {
    const { path, rev } = stored;
    const verdict = await this.#verdictOn(stored);
    if (verdict === 'spared') return false;
    const versions: Versions = this.records.get(path) ?? { taken: new Set(), unreadable: new Set() };
    this.records.set(path, versions);
    if (verdict === 'gone') versions.wasPurged = true;
    else if (verdict === 'unreadable') versions.unreadable.add(rev);
    else if (isCurrent) versions.currentKept = true;
    else versions.taken.add(rev);
    return verdict === 'chosen';
  };

  async #verdictOn(stored: Stored): Promise<'chosen' | 'spared' | 'gone' | 'unreadable'> {
    const { codec, catalog } = this.#context;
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
  { context, saved }: Engine,
  selector: Selector,
  judge: Judge,
  options: PurgeOptions,
): Promise<void> {
  for (const ref of await saved.list('', options)) {
    if (!selector.match(ref.path)) continue;
    const version = await saved.read(ref, options);
    const { stored: current } = await readCurrent(context, context.layout.keyOf(ref.path), undefined, options.signal);
    const isCurrent = current?.rev === ref.rev;
    if ((version && !(await judge.takes(version, isCurrent))) || isCurrent || options.dryRun) continue;
    // It stays, marked as purged, so that no earlier version is taken for it.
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

async function recordGap({ context, writer, journal }: Engine, paths: string[], options: ChangeOptions): Promise<void> {
  const { reason, signal } = options;
  const { state, segments } = await journal.log.view(signal);
  const gap = {
    paths: shortened(paths),
    from: new Date(state.horizon.clock || (segments[0]?.firstClock ?? context.clock.now())).toISOString(),
    to: context.clock.iso(),
    reason: reason ? `${PURGED}: ${reason}` : PURGED,
  };
  await transact(context, writer, (tx) => tx.gap(gap), options);
}

export async function purge(engine: Engine, selection: Selection, options: PurgeOptions): Promise<PurgeReport> {
  const { context, care, journal } = engine;
  const { dryRun = false, onProgress, fence, signal } = options;
  checkIntended(selection, options);
  const query = compileQuery(options);
  const selector = await Selector.of(context, selection, { signal });
  const judge = new Judge(context, selector, query, signal);
  const editor = { context, log: journal.log, fence: fence && fenceCheck(fence), signal };
  await care.flush({ signal });
  const seen = await purgeSegments(editor, { scope: scopeOf(selector), takes: judge.takes, dryRun, onProgress });
  // History goes first, so that an apply cannot copy a value from there again.
  await purgeSaved(engine, selector, judge, options);
  if (!dryRun) {
    const lostValues = [...judge.records].filter(([, { taken, wasPurged }]) => taken.size > 0 || wasPurged);
    const paths = [...new Set([...(query ? [] : seen), ...lostValues.map(([path]) => path)])];
    if (paths.length > 0) await recordGap(engine, paths, options);
  }

  const records = Array.from(judge.records, ([key, { taken, currentKept = false, unreadable }]): PurgedRecord => {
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
    beyondReach: [...BEYOND_REACH],
  };
}
