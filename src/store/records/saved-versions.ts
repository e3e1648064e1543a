import { AnnalsError } from '../../errors/index.ts';
import { parseBookkeeping } from '../core/catalog/format.ts';
import type { StoredRecord } from '../core/codec/envelope.ts';
import { fenceCheck } from '../core/election/fence.ts';
import { getRange, jsonBytes, type Op, under } from '../core/etcd/types.ts';
import { padded } from '../core/layout.ts';
import type { ChangeOptions } from '../core/options.ts';
import type { CoreParts } from '../core/parts.ts';
import { compress, decompress, frame, unframe } from '../journal/format/frame.ts';

type Needs = Pick<CoreParts, 'etcd' | 'layout'>;

/** In base64, a piece stays within the 128 KiB of a note. */
const PIECE_BYTES = 90 * 1024;
const PIECE_NAME = /^(.+)\/(\d{16})\/(\d{4})$/;

type Options = Pick<ChangeOptions, 'fence' | 'signal'>;

/** Names one saved version. */
export interface SavedRef {
  path: string;
  rev: number;
  /** False if saving it was cut short. */
  isWhole: boolean;
}

/** One note. A version's first piece is written last, so a version that has it is whole. */
interface Piece {
  createRev: number;
  data: string;
}

/**
 * Copies of records' past versions that outlive retention. They are the stored bytes, so what is encrypted stays so.
 * They lie in notes, which make no events and which every release carries through an export.
 */
export class SavedVersions {
  readonly #parts: Needs;
  readonly #root: string;

  constructor(parts: Needs) {
    this.#parts = parts;
    this.#root = parts.layout.saved;
  }

  /** The versions of the records at or under `path`, by path and then oldest first. */
  async list(path: string, { signal }: Options = {}): Promise<SavedRef[]> {
    const found = new Map<string, SavedRef>();
    const range = under(path === '' ? this.#root : `${this.#root}${path}/`);
    for await (const page of this.#parts.etcd.pages(range, { keysOnly: true }, { signal })) {
      for (const { key } of page) {
        const [, of, rev, piece] = PIECE_NAME.exec(key.slice(this.#root.length)) ?? [];
        if (of === undefined || found.has(`${of}/${rev}`)) continue;
        found.set(`${of}/${rev}`, { path: of, rev: Number(rev), isWhole: Number(piece) === 0 });
      }
    }
    return [...found.values()];
  }

  /** Undefined if it is not saved. */
  async read(
    { path, rev }: Pick<SavedRef, 'path' | 'rev'>,
    { signal }: Options = {},
  ): Promise<StoredRecord | undefined> {
    const { kvs } = await this.#parts.etcd.range(getRange(under(this.#folder(path, rev))), { signal });
    if (kvs[0]?.key !== this.#pieceKey(path, rev, 0)) return undefined;
    const pieces = kvs.map((kv) => parseBookkeeping<Piece>(kv));
    const [bytes, body] = unframe(
      await decompress(Buffer.concat(pieces.map(({ data }) => Buffer.from(data, 'base64')))),
    );
    return {
      path,
      rev,
      createRev: pieces[0]!.createRev,
      leased: false,
      bytes,
      body: body.length > 0 ? body : undefined,
    };
  }

  /** Saves a version whose chunks have been fetched, in place of any copy of it that is there. */
  async save({ path, rev, createRev, bytes, body = Buffer.alloc(0) }: StoredRecord, options: Options): Promise<void> {
    const packed = await compress(frame(bytes, body));
    const count = Math.ceil(packed.length / PIECE_BYTES);
    const surplus = { delete: this.#pieceKey(path, rev, count), end: under(this.#folder(path, rev)).end };
    for (let index = count - 1; index >= 0; index--) {
      const data = packed.toString('base64', index * PIECE_BYTES, (index + 1) * PIECE_BYTES);
      const put = { put: this.#pieceKey(path, rev, index), value: jsonBytes({ createRev, data } satisfies Piece) };
      await this.#send(index === 0 ? [put, surplus] : [put], options);
    }
  }

  async drop({ path, rev }: Pick<SavedRef, 'path' | 'rev'>, options: Options): Promise<void> {
    const { start, end } = under(this.#folder(path, rev));
    await this.#send([{ delete: start, end }], options);
  }

  async #send(success: Op[], { fence, signal }: Options): Promise<void> {
    const reply = await this.#parts.etcd.txn({ checks: fence ? [fenceCheck(fence)] : [], success }, { signal });
    if (!reply.succeeded)
      throw new AnnalsError('FENCED', 'Nothing was saved: the lock that it was asked under has ended.');
  }

  #folder(path: string, rev: number): string {
    return `${this.#root}${path}/${padded(rev)}/`;
  }

  #pieceKey(path: string, rev: number, index: number): string {
    return this.#folder(path, rev) + String(index).padStart(4, '0');
  }
}
