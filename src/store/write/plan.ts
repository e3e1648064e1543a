import { isBuiltIn } from '../catalog/catalog.ts';
import { dropChunks, stageChunks } from '../codec/chunks.ts';
import { entryOf } from '../codec/codec.ts';
import { chunkedBody, type ChunkRef, envelopeBytes, openingOf } from '../codec/envelope.ts';
import type { Context } from '../context.ts';
import type { Check, Kv } from '../etcd/types.ts';
import type { Entry } from '../events.ts';
import { type Intent, judge, refuseNewer, refuseOwned } from './intent.ts';
import type { Write } from './proposal.ts';

/** An etcd key as it was read. */
export interface Read {
  key: string;
  kv: Kv | undefined;
}

export function unchanged({ key, kv }: Read): Check {
  return { key, is: 'rev', value: kv?.rev ?? 0 };
}

/** How one intent is carried out. Its condition is left to etcd where etcd can judge it, and else judged on a read. */
export class Plan {
  readonly intent: Intent;
  readonly key: string;
  /** What the write depends on, and the write. {@link decide} sets both, and either may be absent. */
  check: Check | undefined;
  write: Write | undefined;
  readonly #context: Context;
  /** Set once the value is staged. */
  #chunks: ChunkRef | undefined;
  /** When the record was created, if it was imported. etcd knows only when it was imported, so each write passes it on. */
  #createRev: number | undefined;

  constructor(context: Context, intent: Intent) {
    this.#context = context;
    this.intent = intent;
    this.key = context.layout.keyOf(intent.key.path);
  }

  /** Whether etcd's own comparisons are not enough. Only a lone write's first try can afford to guess. */
  mustRead(mayGuess: boolean): boolean {
    const { encoded, expect } = this.intent;
    // The journal takes every delete in a batch to have removed something.
    if (!encoded && expect === undefined && !mayGuess) return true;
    if (!encoded && (expect === 'absent' || expect === 0)) return true;
    return this.#isOpaque || (encoded !== undefined && this.#mayExist && this.#importedThrough > 0);
  }

  /** Throws if the record, as `read`, rules the intent out. */
  decide(read: Read | undefined): void {
    const { key, intent } = this;
    const { encoded, meta, expect, lease } = intent;
    if (read) {
      if (read.kv && this.#mayBeOwned) refuseOwned(intent.key.path, read.kv.value);
      this.judge(read.kv);
      if (read.kv && this.#mayBeNewer) refuseNewer(intent, read.kv.value);
      const imported = read.kv && read.kv.createRev <= this.#importedThrough ? read.kv : undefined;
      this.#createRev = imported && this.#context.codec.stored(imported).createRev;
    }
    if (read && (this.#isOpaque || !read.kv)) this.check = unchanged(read);
    else if (expect === 'absent' || typeof expect === 'number') {
      this.check = { key, is: 'rev', value: expect === 'absent' ? 0 : expect };
    } else this.check = expect === 'present' || !encoded ? { key, is: 'present' } : undefined;

    const { path } = intent.key;
    const absent = this.check?.value === 0;
    if (!encoded) this.write = absent ? undefined : { key, path, value: undefined, stamp: meta };
    else {
      const value = this.#envelope();
      this.write = { key, path, value, lease, ttl: lease === undefined ? meta.ttl : undefined, fresh: absent };
    }
  }

  /** Throws if the record as found is not what the intent expects. */
  judge(found: Kv | undefined): void {
    judge(this.intent, found ? this.#context.codec.stored(found).rev : 0);
  }

  /** The bytes that it writes in place and could stage instead. */
  get inlineBytes(): number {
    return this.#chunks ? 0 : (this.write?.value?.length ?? 0);
  }

  /** Stores the value as chunks, and makes the write refer to them. */
  async stage(signal: AbortSignal | undefined): Promise<void> {
    const { etcd, layout } = this.#context;
    const { encoded } = this.intent;
    const body = Buffer.concat([Buffer.from('{'), encoded!.envelope.subarray(encoded!.bodyAt)]);
    this.#chunks = await stageChunks(etcd, layout, body, { signal });
    this.write!.value = this.#envelope();
  }

  /** After a write that certainly did not land. What this misses, the keeper sweeps up. */
  discard(): void {
    const { etcd, layout } = this.#context;
    if (this.#chunks) dropChunks(etcd, layout, this.#chunks.id).catch(() => {});
  }

  entry(rev: number, createRev: number, time: string): Entry {
    const { key, encoded, meta } = this.intent;
    const content = { value: encoded?.value, meta, encrypted: encoded?.encrypted ?? false };
    const created = createRev <= this.#importedThrough ? (this.#createRev ?? createRev) : createRev;
    const entry = entryOf({ path: key.path, rev, createRev: created }, content);
    entry.time = time;
    return entry;
  }

  #envelope(): Buffer {
    const { envelope, bodyAt } = this.intent.encoded!;
    if (!this.#chunks && this.#createRev === undefined) return envelope;
    const opening = openingOf({ ...this.intent.meta, createRev: this.#createRev });
    return envelopeBytes(opening, this.#chunks ? chunkedBody(this.#chunks) : envelope.subarray(bodyAt, -1));
  }

  /** The decision rests on the record's content: its owner, its version, or the revision that it was imported with. */
  get #isOpaque(): boolean {
    const { expect } = this.intent;
    const mayBeImported = typeof expect === 'number' && expect > 0 && expect <= this.#importedThrough;
    return mayBeImported || this.#mayBeOwned || this.#mayBeNewer;
  }

  get #importedThrough(): number {
    return this.#context.catalog.format?.importedThrough ?? 0;
  }

  get #mayExist(): boolean {
    return this.intent.expect !== 'absent' && this.intent.expect !== 0;
  }

  get #mayBeNewer(): boolean {
    const { key, encoded, force } = this.intent;
    return encoded !== undefined && !force && this.#mayExist && this.#context.catalog.hasNewer(key.definition);
  }

  get #mayBeOwned(): boolean {
    const { key, meta } = this.intent;
    if (!this.#context.catalog.format?.owned || meta.owner !== undefined) return false;
    return isBuiltIn(key.definition) && key.definition.root !== 'test';
  }
}
