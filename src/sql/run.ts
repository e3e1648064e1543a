import { availableParallelism } from 'node:os';
import pLimit from 'p-limit';
import { abortable, childOf, formatWait } from '../async/index.ts';
import { AnnalsError, hasCode } from '../errors/index.ts';
import type { SqlResult } from '../events/index.ts';
import { againIfTrimmed, Encoder, inCluster } from '../store/internal.ts';
import { Cache } from './cache.ts';
import { checkClusters, checkDistinct, checkPoints } from './checks.ts';
import { EngineProcess } from './engine-process.ts';
import { cacheDirectoryOf, checkRequest, limitsOf, type SqlLimits, type SqlOptions } from './options.ts';
import { isRead, readCluster } from './read/cluster.ts';
import type { Reading, Source } from './read/source.ts';

/** Each cluster that is being read holds a portion of its records in memory. */
const CLUSTERS_AT_ONCE = 3;
const MOST_TRIES = 5;
/** How long the encoder may take to write one local file. */
const WRITE_MS = 60_000;

/** Each query is a process, so those beyond the machine's cores wait. */
const inTurn = pLimit(Math.max(2, availableParallelism()));

/** Answers a query over some clusters. The option `secrets` is not read: each source says what may be seen of it. */
export async function runQuery(sources: readonly Source[], text: string, options: SqlOptions): Promise<SqlResult> {
  checkRequest(text, sources.length, options);
  const limits = limitsOf(options);
  const stop = childOf(options.signal);
  const advice = 'What it has read is cached, so it may do better next time. Or narrow it by kind, namespace or time.';
  const late = new AnnalsError('TIMEOUT', `The query took more than ${formatWait(limits.timeout)}. ${advice}`);
  const timer = setTimeout(() => stop.abort(late), limits.timeout);
  let running: Promise<SqlResult> | undefined;
  const run = async (): Promise<SqlResult> => {
    for (let tries = 1; ; tries++) {
      stop.signal.throwIfAborted();
      try {
        return await attempt(sources, text, { ...options, limits, signal: stop.signal });
      } catch (error) {
        // The archive's files were replaced while they were being read, or the cache was purged or was damaged.
        if (!(hasCode(error, 'CONFLICT') || error instanceof DamagedCache) || tries === MOST_TRIES) throw error;
      }
    }
  };
  try {
    return await abortable(
      inTurn(() => (running = againIfTrimmed(run, stop.signal))),
      stop.signal,
    );
  } finally {
    clearTimeout(timer);
    stop.abort();
    await running?.catch(() => {});
  }
}

class DamagedCache extends AnnalsError {}

async function attempt(
  sources: readonly Source[],
  query: string,
  options: SqlOptions & { limits: SqlLimits },
): Promise<SqlResult> {
  const { limits, timeZone = 'UTC' } = options;
  const stop = childOf(options.signal);
  const { signal } = stop;
  await using cache = await Cache.open(cacheDirectoryOf(options), limits.cacheBytes);
  await using engine = new EngineProcess(limits.memoryBytes, signal);
  const encoder = new Encoder(WRITE_MS);
  try {
    const needs = await engine.call('open', { query, timeZone, directory: cache.parts, limits });
    checkClusters(sources, needs);
    checkPoints(needs, options);
    const isFleet = sources.some(({ name }) => name !== 'default');
    const about = <T>({ name, viewer }: Source, work: () => Promise<T>): Promise<T> => {
      const told = (): Promise<T> => work().catch((error: unknown) => Promise.reject(viewer?.error(error) ?? error));
      return isFleet ? inCluster(name, told) : told();
    };
    const shared = { engine, cache, options, signal, counts: { total: 0, done: 0, rows: 0 } };
    const open = async (source: Source): Promise<Reading> => {
      const tables = await source.registry.internals.openTables({ directory: cache.scratch, encoder, signal });
      return { ...source, ...shared, tables, folder: await cache.folderOf(tables) };
    };
    const wanted = sources.filter(({ name }) => Object.values(needs).some((own) => isRead(name, own)));
    const readings = await Promise.all(wanted.map((source) => about(source, () => open(source))));
    await checkDistinct(readings);
    const reads = await pLimit(CLUSTERS_AT_ONCE).map(readings, (reading) =>
      about(reading, () => readCluster(reading, needs)),
    );
    const parts = reads.flatMap((one) => one.parts);
    const { columns, rows, unreadable } = await engine.call('run', { needs, parts }).catch(async (error: unknown) => {
      if (!hasCode(error, 'CORRUPT')) throw error;
      await cache.clear();
      throw new DamagedCache(error.code, error.message);
    });
    return {
      columns,
      rows: rows.map((cells) => Object.fromEntries(columns.map(({ name }, index) => [name, cells[index]]))),
      sources: reads.map(({ source }) =>
        unreadable.includes(source.cluster) ? { ...source, unreadable: true } : source,
      ),
    };
  } catch (error) {
    if (signal.aborted || !(await cache.wasEmptied())) throw error;
    throw new AnnalsError('CONFLICT', 'Values were purged while the query ran. Try again.', { cause: error });
  } finally {
    stop.abort();
    encoder.close();
  }
}
