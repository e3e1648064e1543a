import type { Entry } from '../../../events/index.ts';
import { dropChunks, stageChunks } from '../../core/codec/chunks.ts';
import { entryOf } from '../../core/codec/codec.ts';
import { chunkedBody, type ChunkRef, envelopeBytes, openingOf } from '../../core/codec/envelope.ts';
import type { Check, Kv } from '../../core/etcd/types.ts';
import type { CoreParts } from '../../core/parts.ts';
import { type Intent, checkExpectation, refuseNewer, refuseOwned } from './intent.ts';
import type { KeyWrite } from './proposal.ts';

type Needs = Pick<CoreParts, 'etcd' | 'layout' | 'catalog' | 'codec'>;

/** An etcd key as it was read. */
export interface KeyAsRead {
  key: string;
  kv: Kv | undefined;
}

export function unchanged({ key, kv }: KeyAsRead): Check {
  return { key, is: 'rev', value: kv?.rev ?? 0 };
}

/** How one intent is carried out. etcd checks its condition where it can, and otherwise the record is read first. */
export class WritePlan {
  readonly intent: Intent;
  readonly key: string;
  /** What the write depends on, and the write. {@link decide} sets both, and either may be absent. */
  check: Check | undefined;
  write: KeyWrite | undefined;
  readonly #parts: Needs;
  /** Set once the value is staged. */
  #chunks: ChunkRef | undefined;
  /** When the record was created, if it was imported. etcd knows only when it was imported, so each write passes it on. */
  #createRev: number | undefined;

  constructor(parts: Needs, intent: Intent) {
    this.#parts = parts;
    this.intent = intent;
    this.key = parts.layout.keyOf(intent.key.path);
  }

  /** Whether the record must be read first. Only a lone write's first try may guess that it is there. */
  mustRead(mayGuess: boolean): boolean {
    const { encoded, expect } = this.intent;
    // The journal assumes that every delete in a batch removed something.
    if (!encoded && expect === undefined && !mayGuess) return true;
    if (!encoded && (expect === 'absent' || expect === 0)) return true;
    return this.#isOpaque || (encoded !== undefined && this.#mayExist && this.#importedThrough > 0);
  }

  /** Throws if the record, as `read`, rules the intent out. */
  decide(read: KeyAsRead | undefined): void {
    const { key, intent } = this;
    const { encoded, meta, expect, lease } = intent;
    if (read) {
      if (read.kv && this.#mayBeOwned) refuseOwned(this.#parts.catalog, intent.key.path, read.kv.value);
      this.judge(read.kv);
      if (read.kv && this.#mayBeNewer) refuseNewer(intent, read.kv.value);
      const imported = read.kv && read.kv.createRev <= this.#importedThrough ? read.kv : undefined;
      this.#createRev = imported && this.#parts.codec.stored(imported).createRev;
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
    checkExpectation(this.intent, found ? this.#parts.codec.stored(found).rev : 0);
  }

  /** The bytes that it writes in place and could stage instead. */
  get inlineBytes(): number {
    return this.#chunks ? 0 : (this.write?.value?.length ?? 0);
  }

  /** Stores the value as chunks, and makes the write refer to them. */
  async stage(signal: AbortSignal | undefined): Promise<void> {
    const { etcd, layout } = this.#parts;
    const { encoded } = this.intent;
    const body = Buffer.concat([Buffer.from('{'), encoded!.envelope.subarray(encoded!.bodyAt)]);
    this.#chunks = await stageChunks(etcd, layout, body, { signal });
    this.write!.value = this.#envelope();
  }

  /** Deletes the staged chunks of a write that certainly did not land. If that fails, the keeper sweeps them up. */
  discard(): void {
    const { etcd, layout } = this.#parts;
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
    return this.#parts.catalog.format?.importedThrough ?? 0;
  }

  get #mayExist(): boolean {
    return this.intent.expect !== 'absent' && this.intent.expect !== 0;
  }

  get #mayBeNewer(): boolean {
    const { key, encoded, force } = this.intent;
    return encoded !== undefined && !force && this.#mayExist && this.#parts.catalog.hasNewer(key.definition);
  }

  get #mayBeOwned(): boolean {
    const { key, meta } = this.intent;
    if (!this.#parts.catalog.format?.owned || meta.owner !== undefined) return false;
    return key.definition.ownable === true;
  }
}
