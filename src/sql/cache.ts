import { hash, randomUUID } from 'node:crypto';
import { link, mkdir, mkdtemp, readdir, readFile, rename, rm, stat, utimes, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { AnnalsError, messageOf } from '../errors/index.ts';
import { CACHE_FOLDER, dropOutdated, RUNNING, type TableReader } from '../store/internal.ts';
import { formatBytes } from '../text/index.ts';

// The cache has a folder for each registry, and in it a file for each part. A file never changes. A query works on hard
// links in a folder of its own, so other queries, also of other processes, may drop any file at any time.
// Only a purge takes a query's own folder, and the query then starts again.

/** Raise this when parts are made in another way. Older ones are then never used again. */
const FORMAT = 3;
const UNUSED_MS = 3 * 24 * 3_600_000;
/** What stands in the cache for a part without rows. */
const NO_ROWS = 'none';
/** The share of the cache's limit that a query may add before older files are dropped. */
const STEP = 1 / 8;

function nameOf(id: unknown): string {
  return hash('sha256', JSON.stringify([FORMAT, id]), 'hex').slice(0, 32);
}

/** Gives undefined if a file is not there, as when another query has just dropped it. */
function unlessGone<T>(work: Promise<T>): Promise<T | undefined> {
  return work.catch((error: NodeJS.ErrnoException) => {
    if (error.code !== 'ENOENT') throw error;
    return undefined;
  });
}

function remove(path: string): Promise<void> {
  return rm(path, { recursive: true, force: true, maxRetries: 3 });
}

/** One query's use of the cache. */
export class Cache implements AsyncDisposable {
  /** Holds the query's parts, and nothing else. */
  readonly parts: string;
  /** For the files that parts are made from. */
  readonly scratch: string;
  readonly #root: string;
  readonly #own: string;
  readonly #limit: number;
  readonly #folders: string[] = [];
  #usedBytes = 0;
  #addedBytes = 0;

  static async open(root: string, limit: number): Promise<Cache> {
    try {
      await mkdir(join(root, RUNNING), { recursive: true, mode: 0o700 });
      const cache = new Cache(root, await mkdtemp(join(root, RUNNING, 'query-')), limit);
      await Promise.all([mkdir(cache.parts), mkdir(cache.scratch)]);
      return cache;
    } catch (cause) {
      const remedy = 'Set ANNALS_CACHE_DIR to a directory that you can write to.';
      throw new AnnalsError('FAILED', `SQL cannot keep its cache: ${messageOf(cause)}. ${remedy}`, { cause });
    }
  }

  private constructor(root: string, own: string, limit: number) {
    this.#root = root;
    this.#own = own;
    this.#limit = limit;
    this.parts = join(own, 'parts');
    this.scratch = join(own, 'scratch');
  }

  /** The folder of a registry's files. Its files from before its last purge are dropped. */
  async folderOf({ cacheStem, epoch }: TableReader): Promise<string> {
    const name = `${cacheStem}${epoch}`;
    await dropOutdated(this.#root, cacheStem, async () => epoch);
    this.#folders.push(name);
    await writeFile(join(this.#own, name), '');
    await mkdir(join(this.#root, name), { recursive: true, mode: 0o700 });
    return join(this.#root, name);
  }

  /** Whether the query's own files have been taken from it, as a purge does. */
  async wasEmptied(): Promise<boolean> {
    const names = await unlessGone(readdir(this.#own));
    return !names || this.#folders.some((name) => !names.includes(name));
  }

  /** The query's own link to a cached part, or no file if the part has no rows. Undefined if it is not cached. */
  async find(folder: string, id: unknown): Promise<string[] | undefined> {
    const [cached, own] = [join(folder, nameOf(id)), this.#newPart()];
    if (!(await unlessGone(link(cached, own).then(() => true)))) return undefined;
    await utimes(own, new Date(), new Date());
    const { size } = await stat(own);
    this.#use(size);
    return size === NO_ROWS.length ? [] : [own];
  }

  /** Makes a part, and keeps it if it has an id. `write` says whether there were any rows to write. */
  async add(folder: string, id: unknown, write: (path: string) => Promise<boolean>): Promise<string[]> {
    const own = this.#newPart();
    const hasRows = await write(own);
    if (!hasRows) await writeFile(own, NO_ROWS);
    const { size } = await stat(own);
    if (id !== undefined) {
      await link(own, join(folder, nameOf(id))).catch((error: NodeJS.ErrnoException) => {
        // Another query has made the same part, or has dropped the folder.
        if (error.code !== 'EEXIST' && error.code !== 'ENOENT') throw error;
      });
      if ((this.#addedBytes += size) > this.#limit * STEP) await this.#trim();
    }
    this.#use(size);
    return hasRows ? [own] : [];
  }

  drop(folder: string, id: unknown): Promise<void> {
    return remove(join(folder, nameOf(id)));
  }

  /** A small value that was kept beside the parts. */
  async readNote<T>(folder: string, id: unknown): Promise<T | undefined> {
    const text = await unlessGone(readFile(join(folder, nameOf(id)), 'utf8'));
    return text ? (JSON.parse(text) as T) : undefined;
  }

  async writeNote(folder: string, id: unknown, value: object): Promise<void> {
    const draft = join(this.scratch, randomUUID());
    await writeFile(draft, JSON.stringify(value), { flush: true });
    await unlessGone(rename(draft, join(folder, nameOf(id))));
  }

  /** Drops all that is kept of the registries that this query reads. */
  async clear(): Promise<void> {
    for (const name of this.#folders) await remove(join(this.#root, name));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await remove(this.#own);
    if (this.#addedBytes > 0) await this.#trim();
  }

  #newPart(): string {
    return join(this.parts, `${randomUUID()}.parquet`);
  }

  #use(bytes: number): void {
    if ((this.#usedBytes += bytes) <= this.#limit) return;
    throw new AnnalsError(
      'TOO_LARGE',
      `The query reads more than the ${formatBytes(this.#limit)} that its cache may hold. Narrow it by kind, ` +
        'namespace or time, leave out value and previous, or raise ANNALS_SQL_CACHE_BYTES.',
    );
  }

  /** Drops the files that were used longest ago, down to the limit, and what killed queries have left. */
  async #trim(): Promise<void> {
    this.#addedBytes = 0;
    const files: { path: string; bytes: number; used: number }[] = [];
    for (const folder of (await readdir(this.#root)).filter((name) => name === RUNNING || CACHE_FOLDER.test(name))) {
      for (const name of (await unlessGone(readdir(join(this.#root, folder)))) ?? []) {
        const path = join(this.#root, folder, name);
        const facts = await unlessGone(stat(path));
        if (facts && Date.now() - facts.mtimeMs > UNUSED_MS) await remove(path);
        else if (facts?.isFile()) files.push({ path, bytes: facts.size, used: facts.mtimeMs });
      }
    }
    let kept = 0;
    for (const { path, bytes } of files.sort((a, b) => b.used - a.used))
      if ((kept += bytes) > this.#limit) await remove(path);
  }
}
