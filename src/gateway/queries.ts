import { setTimeout } from 'node:timers/promises';
import { AnnalsError, hasCode, messageOf } from '../errors/index.ts';
import type { SqlResult } from '../events/index.ts';
import type { SqlOptions } from '../sql/index.ts';
import type { Source } from '../sql/read/source.ts';
import type { Registry } from '../store/index.ts';
import type { GatewayLimits, GatewayOptions } from './options.ts';
import { busy, RequestError } from './problem.ts';

/** How often the cache is compared with each registry's last purge. etcd is asked only if the cache has anything. */
const PURGE_CHECK_MS = 3000;

/** Runs a gateway's SQL queries, a few at a time. */
export class Queries {
  readonly #limits: GatewayLimits;
  readonly #settings: SqlOptions;
  #running = 0;

  constructor(limits: GatewayLimits, { sql = {} }: GatewayOptions) {
    this.#limits = limits;
    this.#settings = { cacheDirectory: sql.cacheDirectory, limits: { ...sql.limits, timeout: limits.queryTimeout } };
  }

  /** Drops a registry's purged values from the cache soon after each purge, until `signal` aborts. It never rejects. */
  async followPurges({ internals }: Registry, logger: GatewayOptions['logger'], signal: AbortSignal): Promise<void> {
    for (let hasFailed = false; !signal.aborted;) {
      try {
        await internals.dropPurgedFromCache(this.#settings.cacheDirectory, { signal });
        hasFailed = false;
      } catch (error) {
        if (signal.aborted || hasCode(error, 'CLOSED')) return;
        if (!hasFailed) logger?.warn({ error: messageOf(error) }, "Could not check SQL's cache for purged values");
        hasFailed = true;
      }
      await setTimeout(PURGE_CHECK_MS, undefined, { signal, ref: false }).catch(() => {});
    }
  }

  async run(sources: readonly Source[], text: string, options: SqlOptions): Promise<SqlResult> {
    const { queries } = this.#limits;
    if (queries === 0) throw new RequestError('FORBIDDEN', 'This gateway has been set not to run SQL.', {});
    if (this.#running >= queries) throw busy(`The gateway has its limit of ${queries} SQL queries under way.`);
    this.#running++;
    try {
      const { runQuery } = await import('../sql/run.ts');
      return await runQuery(sources, text, { ...options, ...this.#settings });
    } catch (cause) {
      // Each source's viewer has already taken out what the caller may not be told.
      if (!(cause instanceof AnnalsError)) throw cause;
      throw new RequestError(cause.code, cause.message, cause.code === 'INVALID' ? { field: 'query' } : {}, { cause });
    } finally {
      this.#running--;
    }
  }
}
