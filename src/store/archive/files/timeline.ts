import { randomBytes } from 'node:crypto';
import { crc32 } from 'node:zlib';
import type * as z from 'zod';
import { DamagedArchiveError } from '../../core/errors.ts';
import { padded } from '../../core/layout.ts';
import type { FileRef } from '../../journal/format/archive-link.ts';
import type { Bucket, ByteRange } from '../buckets/bucket.ts';
import { valueIn } from './schemas.ts';

/** The folder of the archive that holds a folder for each timeline. */
export const TIMELINES = 'timelines/';

/** A name that no other upload has, and that sorts by revision. */
export function newFileName(folder: string, rev: number, extension: string): string {
  return `${folder}/${padded(rev)}-${randomBytes(6).toString('hex')}.${extension}`;
}

/** A new name for a file that takes the place of another. */
export function successorOf(name: string): string {
  return name.replace(/-\w+(?=\.\w+$)/, `-${randomBytes(6).toString('hex')}`);
}

/** The files of one timeline. A file that is missing or fails its checksum is reported as `CORRUPT`. */
export class Timeline {
  readonly bucket: Bucket;
  readonly name: string;
  /** Its folder within the bucket. */
  readonly folder: string;

  constructor(bucket: Bucket, name: string) {
    this.bucket = bucket;
    this.name = name;
    this.folder = `${TIMELINES}${name}/`;
  }

  /** A range of a file. `crc` is the checksum of that range, if it has one. */
  async read(name: string, range: ByteRange, crc: number | undefined, signal?: AbortSignal): Promise<Buffer> {
    if (range.end < range.start) throw this.badFile(name, 'damaged');
    const bytes = await this.bucket.get(this.folder + name, range, signal);
    if (!bytes) throw this.badFile(name, 'missing');
    const isSound = bytes.length === range.end - range.start && (crc === undefined || crc32(bytes) === crc);
    if (!isSound) throw this.badFile(name, 'damaged');
    return bytes;
  }

  async readJson<T>({ name, bytes, crc }: FileRef, schema: z.ZodType<T>, signal?: AbortSignal): Promise<T> {
    const value = valueIn(await this.read(name, { start: 0, end: bytes }, crc, signal), schema);
    if (value === undefined) throw this.badFile(name, 'damaged');
    return value;
  }

  /** Stores a file under a name from {@link newFileName}. */
  async write(name: string, bytes: Uint8Array, signal?: AbortSignal): Promise<FileRef> {
    await this.bucket.create(this.folder + name, bytes, signal);
    return { name, bytes: bytes.length, crc: crc32(bytes) };
  }

  writeJson(folder: string, rev: number, value: object, signal?: AbortSignal): Promise<FileRef> {
    return this.write(newFileName(folder, rev, 'json'), Buffer.from(JSON.stringify(value)), signal);
  }

  /** Runs work that decodes what was read from a file. If the work throws, the file is reported as damaged. */
  checked<T>(name: string, work: () => T): T {
    try {
      return work();
    } catch {
      // The error is not kept as the cause, because that of a parser may quote a value.
      throw this.badFile(name, 'damaged');
    }
  }

  badFile(name: string, fault: 'missing' | 'damaged'): DamagedArchiveError {
    const file = `The file ${this.folder}${name} of the archive at ${this.bucket.location}`;
    return new DamagedArchiveError(`${file} is ${fault}.`, name.endsWith('.parquet'));
  }
}
