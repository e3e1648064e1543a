import { randomUUID } from 'node:crypto';
import type { Dirent } from 'node:fs';
import { mkdir, readdir, stat, unlink } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { archiveUnavailable, type Bucket, type ByteRange, type ListedObject } from './bucket.ts';
import { type Call, Calls } from './calls.ts';
import { directoryProblem, NO_DIRECTORY, NOT_A_DIRECTORY } from './directory-errors.ts';
import { inTurn } from './disk-turns.ts';
import { ignoring, linkIfFree, MISSING, readRange, syncFolder, writeDurably } from './files.ts';
import { checkName } from './location.ts';

/** A bucket whose objects are the files under a directory. A folder stays when its last file is deleted. */
export class DirectoryBucket implements Bucket {
  readonly location: string;
  readonly #calls: Calls;

  constructor(location: string, timeoutMs: number) {
    this.location = location;
    this.#calls = new Calls({
      location,
      timeoutMs,
      whenSilent: 'Check the disk or mount that holds it.',
      explain: (error) => archiveUnavailable(location, directoryProblem(error), error),
    });
  }

  prepare(signal?: AbortSignal): Promise<void> {
    return this.#run(signal, async () => {
      const first = await mkdir(this.location, { recursive: true, mode: 0o700 });
      if (first === undefined) return;
      for (let made = this.location; made.startsWith(first); made = dirname(made)) await syncFolder(dirname(made));
    });
  }

  get(name: string, range?: ByteRange, signal?: AbortSignal): Promise<Buffer | undefined> {
    return this.#run(signal, (call) => this.#unlessMissing(readRange(this.#pathOf(name), range, call)));
  }

  create(name: string, bytes: Uint8Array, signal?: AbortSignal): Promise<boolean> {
    return this.#calls.run(signal, (call) => {
      call.allowFor(bytes.length);
      return inTurn(call.signal, async () => {
        const path = this.#pathOf(name);
        // The leading dot and the ending keep other programs from reading a half-written file as data.
        const temporary = join(dirname(path), `.${basename(path)}.${randomUUID()}.tmp`);
        const folders = await this.#makeFoldersFor(name);
        let created: boolean;
        try {
          await writeDurably(temporary, bytes, call.signal);
          call.signal.throwIfAborted();
          created = await linkIfFree(temporary, path);
        } finally {
          // A temporary file that cannot be removed shows in `list`, so it can be deleted later.
          await unlink(temporary).catch(() => {});
        }
        for (const folder of folders) await syncFolder(folder);
        return created;
      });
    });
  }

  copy(from: string, to: string, signal?: AbortSignal): Promise<boolean> {
    return this.#run(signal, async (call) => {
      const [source, target] = [this.#pathOf(from), this.#pathOf(to)];
      if (!(await this.#unlessMissing(stat(source)))?.isFile()) return false;
      const folders = await this.#makeFoldersFor(to);
      call.signal.throwIfAborted();
      if ((await this.#unlessMissing(linkIfFree(source, target))) === undefined) return false;
      for (const folder of folders) await syncFolder(folder);
      return true;
    });
  }

  delete(name: string, signal?: AbortSignal): Promise<void> {
    return this.#run(signal, async () => {
      const path = this.#pathOf(name);
      const deleted = await this.#unlessMissing(unlink(path).then(() => true));
      if (deleted) await syncFolder(dirname(path));
    });
  }

  async *list(folder: string, signal?: AbortSignal): AsyncIterable<ListedObject> {
    for (const entry of await this.#entries(folder, signal)) {
      const name = folder + entry.name;
      if (entry.isDirectory()) {
        yield* this.list(`${name}/`, signal);
      } else {
        const stats = await this.#run(signal, () => this.#unlessMissing(stat(this.#pathOf(name))));
        if (stats?.isFile()) yield { name, bytes: stats.size };
      }
    }
  }

  async folders(folder: string, signal?: AbortSignal): Promise<string[]> {
    return (await this.#entries(folder, signal)).filter((entry) => entry.isDirectory()).map((entry) => entry.name);
  }

  async beyondReach(signal?: AbortSignal): Promise<string[]> {
    signal?.throwIfAborted();
    return [];
  }

  close(): void {
    this.#calls.close();
  }

  #run<T>(signal: AbortSignal | undefined, work: (call: Call) => Promise<T>): Promise<T> {
    return this.#calls.run(signal, (call) => inTurn(call.signal, () => work(call)));
  }

  #pathOf(name: string): string {
    return join(this.location, checkName(name));
  }

  async #entries(folder: string, signal: AbortSignal | undefined): Promise<Dirent[]> {
    const read = (): Promise<Dirent[]> => readdir(this.#pathOf(folder), { withFileTypes: true });
    return (await this.#run(signal, () => this.#unlessMissing(read()))) ?? [];
  }

  /** Gives undefined for a missing file, but only if the root is there: an unmounted archive must not read as empty. */
  async #unlessMissing<T>(work: Promise<T>): Promise<T | undefined> {
    const result = await ignoring(MISSING, work);
    if (result === undefined) await this.#checkRoot();
    return result;
  }

  async #checkRoot(): Promise<void> {
    const root = await ignoring(['ENOENT'], stat(this.location));
    if (!root?.isDirectory()) throw archiveUnavailable(this.location, root ? NOT_A_DIRECTORY : NO_DIRECTORY);
  }

  /**
   * Makes an object's folders one at a time, because a recursive `mkdir` would also make a missing root. It returns
   * every folder from the root down, for syncing, as another process may have made a folder and not yet synced it.
   */
  async #makeFoldersFor(name: string): Promise<string[]> {
    await this.#checkRoot();
    let folder = this.location;
    const folders = [folder];
    for (const part of name.split('/').slice(0, -1)) {
      folder = join(folder, part);
      await ignoring(['EEXIST'], mkdir(folder));
      folders.push(folder);
    }
    return folders;
  }
}
