import { addAbortSignal, type Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import {
  CopyObjectCommand,
  DeleteObjectCommand,
  GetBucketVersioningCommand,
  GetObjectCommand,
  HeadObjectCommand,
  ListObjectsV2Command,
  type ListObjectsV2CommandOutput,
  PutObjectCommand,
  type S3Client,
} from '@aws-sdk/client-s3';
import { sleep } from '../../../async/index.ts';
import { hasCode } from '../../../errors/index.ts';
import { archiveUnavailable, type Bucket, type ByteRange, type ListedObject } from './bucket.ts';
import { type Call, Calls } from './calls.ts';
import { checkName, S3_SCHEME } from './location.ts';
import { makeClient } from './s3-client.ts';
import { CHECK_SERVER, explainS3, failureOf } from './s3-errors.ts';

const CONFLICT_PAUSE_MS = 100;

/** A bucket whose objects lie under a path of an S3 bucket. The server must honour `If-None-Match` on writes. */
export class S3Bucket implements Bucket {
  readonly location: string;
  readonly #client: S3Client;
  readonly #calls: Calls;
  readonly #bucket: string;
  /** What every key begins with. It is empty, or ends in `/`. */
  readonly #prefix: string;

  /** `location` must be in the form that `parseLocation` gives. */
  static async open(location: string, timeoutMs: number): Promise<S3Bucket> {
    const calls = new Calls({
      location,
      timeoutMs,
      whenSilent: CHECK_SERVER,
      explain: (error) => explainS3(location, error),
    });
    return new S3Bucket(location, await calls.run(undefined, makeClient), calls);
  }

  private constructor(location: string, client: S3Client, calls: Calls) {
    const [bucket = '', ...folders] = location.slice(S3_SCHEME.length).split('/');
    this.location = location;
    this.#client = client;
    this.#calls = calls;
    this.#bucket = bucket;
    this.#prefix = folders.map((folder) => `${folder}/`).join('');
  }

  /** A path in S3 needs no making, and Annals never creates a bucket, so this only checks that the bucket is there. */
  prepare(signal?: AbortSignal): Promise<void> {
    return this.#calls.run(signal, (call) => this.#checkBucket(call));
  }

  get(name: string, range?: ByteRange, signal?: AbortSignal): Promise<Buffer | undefined> {
    return this.#calls.run(signal, async (call) => {
      if (!range || range.end > range.start) return this.#download(name, range, call);
      // HTTP cannot ask for an empty range.
      return (await this.#sizeOf(name, call)) === undefined ? undefined : Buffer.alloc(0);
    });
  }

  create(name: string, bytes: Uint8Array, signal?: AbortSignal): Promise<boolean> {
    return this.#calls.run(signal, async (call) => {
      call.allowFor(bytes.length);
      let mayBeOurs = false;
      for (;;) {
        try {
          const put = new PutObjectCommand({ ...this.#address(name), Body: bytes, IfNoneMatch: '*' });
          await this.#client.send(put, { abortSignal: call.signal });
          return true;
        } catch (error) {
          const failure = failureOf(error);
          // If the SDK sent the request again, its first try may have stored the object and lost only the answer.
          mayBeOurs ||= failure.attempts > 1;
          if (failure.status === 412) {
            return mayBeOurs && (await this.#download(name, undefined, call))?.equals(bytes) === true;
          }
          // This conflict means that another write to the name was under way. Only a new try shows whether it won.
          if (failure.name !== 'ConditionalRequestConflict') throw error;
          await sleep(CONFLICT_PAUSE_MS, call.signal);
        }
      }
    });
  }

  copy(from: string, to: string, signal?: AbortSignal): Promise<boolean> {
    return this.#calls.run(signal, async (call) => {
      const size = await this.#sizeOf(from, call);
      if (size === undefined) return false;
      // S3 would replace an existing object, but an object must never change.
      if ((await this.#head(to, call)) !== undefined) return true;
      call.allowFor(size);
      const CopySource = [this.#bucket, ...this.#keyOf(from).split('/')].map(encodeURIComponent).join('/');
      try {
        const copy = new CopyObjectCommand({ ...this.#address(to), CopySource });
        await this.#client.send(copy, { abortSignal: call.signal });
        return true;
      } catch (error) {
        if (failureOf(error).name === 'NoSuchKey') return false;
        throw error;
      }
    });
  }

  delete(name: string, signal?: AbortSignal): Promise<void> {
    return this.#calls.run(signal, async (call) => {
      try {
        await this.#client.send(new DeleteObjectCommand(this.#address(name)), { abortSignal: call.signal });
      } catch (error) {
        if (failureOf(error).name !== 'NoSuchKey') throw error;
      }
    });
  }

  async *list(folder: string, signal?: AbortSignal): AsyncIterable<ListedObject> {
    for await (const page of this.#pages(folder, undefined, signal)) {
      for (const { Key, Size = 0 } of page.Contents ?? []) {
        signal?.throwIfAborted();
        // Some tools mark a folder with an empty object whose key ends in a slash.
        if (Key && !Key.endsWith('/')) yield { name: Key.slice(this.#prefix.length), bytes: Size };
      }
    }
  }

  async folders(folder: string, signal?: AbortSignal): Promise<string[]> {
    const names: string[] = [];
    for await (const page of this.#pages(folder, '/', signal)) {
      for (const { Prefix } of page.CommonPrefixes ?? []) {
        if (Prefix) names.push(Prefix.slice(this.#keyOf(folder).length, -1));
      }
    }
    return names;
  }

  async beyondReach(signal?: AbortSignal): Promise<string[]> {
    const versions = `earlier versions of the archive's files in the bucket ${this.#bucket}`;
    try {
      const { Status } = await this.#calls.run(signal, (call) =>
        this.#client.send(new GetBucketVersioningCommand({ Bucket: this.#bucket }), { abortSignal: call.signal }),
      );
      // A bucket whose versioning is suspended still holds the versions from before.
      return Status ? [`${versions}, which is versioned`] : [];
    } catch (error) {
      signal?.throwIfAborted();
      if (!hasCode(error, 'ARCHIVE_UNAVAILABLE')) throw error;
      return [`any ${versions} (Annals could not tell whether the bucket is versioned)`];
    }
  }

  close(): void {
    this.#calls.close();
    this.#client.destroy();
  }

  #keyOf(name: string): string {
    return this.#prefix + checkName(name);
  }

  #address(name: string): { Bucket: string; Key: string } {
    return { Bucket: this.#bucket, Key: this.#keyOf(name) };
  }

  async #checkBucket(call: Call): Promise<void> {
    const list = new ListObjectsV2Command({ Bucket: this.#bucket, Prefix: this.#prefix, MaxKeys: 1 });
    await this.#client.send(list, { abortSignal: call.signal });
  }

  /** An object's size, or undefined if either the object or the whole bucket is missing. */
  async #head(name: string, call: Call): Promise<number | undefined> {
    try {
      const head = await this.#client.send(new HeadObjectCommand(this.#address(name)), { abortSignal: call.signal });
      return head.ContentLength ?? 0;
    } catch (error) {
      if (failureOf(error).status === 404) return undefined;
      throw error;
    }
  }

  /** An object's size, or undefined if the object is missing. A missing bucket is an error. */
  async #sizeOf(name: string, call: Call): Promise<number | undefined> {
    const size = await this.#head(name, call);
    if (size === undefined) await this.#checkBucket(call);
    return size;
  }

  async #download(name: string, range: ByteRange | undefined, call: Call): Promise<Buffer | undefined> {
    const get = new GetObjectCommand({
      ...this.#address(name),
      Range: range && `bytes=${range.start}-${Math.min(range.end, Number.MAX_SAFE_INTEGER) - 1}`,
    });
    try {
      const { Body, ContentLength = 0, ContentRange } = await this.#client.send(get, { abortSignal: call.signal });
      call.allowFor(ContentLength);
      const bytes = await buffer(addAbortSignal(call.signal, Body as Readable));
      // HTTP lets a server ignore the range and send the whole object.
      return range && ContentRange === undefined ? bytes.subarray(range.start, range.end) : bytes;
    } catch (error) {
      const failure = failureOf(error);
      if (failure.name === 'NoSuchKey') return undefined;
      // Status 416 means that the range begins past the object's end.
      if (failure.status === 416) return Buffer.alloc(0);
      throw error;
    }
  }

  /** Each page has its own time limit, so the time that the caller spends between pages does not count. */
  async *#pages(
    folder: string,
    Delimiter: string | undefined,
    signal: AbortSignal | undefined,
  ): AsyncIterable<ListObjectsV2CommandOutput> {
    const query = { Bucket: this.#bucket, Prefix: this.#keyOf(folder), Delimiter };
    let ContinuationToken: string | undefined;
    do {
      const list = new ListObjectsV2Command({ ...query, ContinuationToken });
      const page = await this.#calls.run(signal, (call) => this.#client.send(list, { abortSignal: call.signal }));
      if (page.IsTruncated && !page.NextContinuationToken) {
        throw archiveUnavailable(this.location, 'gave only part of a listing. Use a server that has ListObjectsV2.');
      }
      yield page;
      ContinuationToken = page.IsTruncated ? page.NextContinuationToken : undefined;
    } while (ContinuationToken);
  }
}
