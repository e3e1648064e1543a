import { abortable, backoff, isThenable, pause } from '../../../async/index.ts';
import { AnnalsError } from '../../../errors/index.ts';
import type { Entry, Gap } from '../../../events/index.ts';
import type { Key } from '../../../keys/index.ts';
import { parseJson } from '../../../text/index.ts';
import { parseBookkeeping } from '../../core/catalog/format.ts';
import { entryOf } from '../../core/codec/codec.ts';
import type { Concealment } from '../../core/codec/concealed.ts';
import { isFault } from '../../core/etcd/errors.ts';
import { limits } from '../../core/limits.ts';
import type { Attribution, Conditions, StorageOptions, TransactionOptions } from '../../core/options.ts';
import { areSoundGaps } from '../../journal/format/gap.ts';
import type { JournalGap } from '../../journal/format/gap.ts';
import type { RecordParts } from '../parts.ts';
import type { RecordRead } from '../read/record-reader.ts';
import { combine, type Intent, intentOf, type WriteVerb } from './intent.ts';
import { noteKey, noteWrite } from './note.ts';
import type { KeyWrite } from './proposal.ts';
import type { CommitResult } from './writer.ts';

type Needs = Pick<RecordParts, 'settings' | 'etcd' | 'layout' | 'catalog' | 'codec' | 'records' | 'writer'>;

/**
 * How long a rerun keeps other reruns in this process waiting. It is limited, as its function may await one of them.
 */
const TURN_MS = 2000;

/** What a write inside a transaction takes. */
export interface StepOptions extends Attribution, Conditions, StorageOptions {
  /** @internal The value as JSON, from a writer that has it already. */
  serialized?: Buffer | undefined;
  /** @internal Which parts of the value are secret. */
  concealed?: Concealment | undefined;
}

/**
 * Reads see one revision, and the transaction's own writes. Writes are collected, and land together when the function
 * returns, if nothing that it read has changed.
 */
export interface Transaction {
  /** The entry, or undefined. The transaction is retried if it changes before the commit. */
  get<T = unknown>(key: Key<T, unknown> | string): Promise<Entry<T> | undefined>;
  /** Writes a record that must be absent. */
  create<Input = unknown>(key: Key<unknown, Input> | string, value: NoInfer<Input>, options?: StepOptions): void;
  /** Writes a record that must exist. */
  replace<Input = unknown>(key: Key<unknown, Input> | string, value: NoInfer<Input>, options?: StepOptions): void;
  /** Writes a record, whether or not it exists. */
  put<Input = unknown>(key: Key<unknown, Input> | string, value: NoInfer<Input>, options?: StepOptions): void;
  /** Deletes one record. */
  delete(key: Key | string, options?: Attribution & Conditions): void;
  /** Reads a note. The transaction is retried if that changes. */
  getNote<T = unknown>(name: string): Promise<T | undefined>;
  /** Sets a note, or with `undefined` removes it. */
  note(name: string, value: unknown): void;
  /** Records that changes may be missing. It reaches watchers and history as a `gap` marker. */
  gap(gap: Gap): void;
}

function tooLarge(what: string): AnnalsError {
  return new AnnalsError('TOO_LARGE', `A transaction may ${what}. Split it, or use deleteAll.`);
}

function bytesOf(intent: Intent | undefined): number {
  return intent?.encoded ? intent.encoded.envelope.length - intent.encoded.bodyAt - '"value":}'.length : 0;
}

/** One run of a transaction's function. */
class TransactionRun implements Transaction {
  readonly #parts: Needs;
  readonly #options: TransactionOptions;
  readonly #reads = new Map<string, Promise<RecordRead>>();
  readonly #intents = new Map<string, Intent>();
  readonly #notes = new Map<string, KeyWrite>();
  readonly #gaps: JournalGap[] = [];
  readonly #touched = new Set<string>();
  #snapshot: Promise<number> | undefined;
  #bytes = 0;
  #over = false;

  constructor(parts: Needs, options: TransactionOptions) {
    this.#parts = parts;
    this.#options = options;
  }

  async get<T>(target: Key<T, unknown> | string): Promise<Entry<T> | undefined> {
    const found = this.#parts.catalog.keyOf(target, this.#options.signal);
    const key = found instanceof Promise ? await found : found;
    const own = this.#intents.get(key.path);
    const { stored } = await this.#read(this.#parts.layout.keyOf(key.path));
    if (!own) return this.#parts.records.entryOf(stored, key.definition) as Entry<T> | undefined;
    const place = { path: key.path, rev: stored?.rev ?? 0, createRev: stored?.createRev ?? 0 };
    return own.encoded && (entryOf(place, { ...own.encoded, meta: own.meta }) as Entry<T>);
  }

  create(key: Key | string, value: unknown, options?: StepOptions): void {
    this.#write('create', key, value, options);
  }

  replace(key: Key | string, value: unknown, options?: StepOptions): void {
    this.#write('replace', key, value, options);
  }

  put(key: Key | string, value: unknown, options?: StepOptions): void {
    this.#write('put', key, value, options);
  }

  delete(key: Key | string, options?: StepOptions): void {
    this.#write('delete', key, undefined, options);
  }

  async getNote<T>(name: string): Promise<T | undefined> {
    const key = noteKey(this.#parts.layout, name);
    const own = this.#notes.get(key);
    if (own) return own.value && (parseJson(own.value.toString()) as T);
    const { kv } = await this.#read(key);
    return kv && parseBookkeeping<T>(kv);
  }

  note(name: string, value: unknown): void {
    const write = noteWrite(this.#parts.layout, name, value);
    this.#touch(write.key);
    this.#notes.set(write.key, write);
  }

  gap(gap: Gap): void {
    if (!areSoundGaps([gap])) throw new AnnalsError('INVALID', "A gap needs a list of paths, as in paths: ['pod'].");
    this.#touch(this.#parts.layout.gap);
    this.#gaps.push({ actor: this.#options.actor ?? this.#parts.settings.actor, ...gap, kind: 'source' });
  }

  /** The names of the locks that its writes take. */
  get written(): string[] {
    return [...this.#intents.keys(), ...this.#notes.keys()];
  }

  /** Undefined if something that was read has changed. */
  async commit(): Promise<CommitResult | undefined> {
    this.#over = true;
    const { writer } = this.#parts;
    const { fence, signal } = this.#options;
    const [intents, notes, gaps] = [[...this.#intents.values()], [...this.#notes.values()], this.#gaps];
    // All reads were of one revision, so with nothing to write they are consistent as they stand.
    if (intents.length + notes.length + gaps.length === 0) return { rev: 0, entries: [] };
    const started = performance.now();
    return writer.locks.run(this.written, signal, async () => {
      const reads = this.#reads.size > 0 ? await Promise.all(this.#reads.values()) : undefined;
      return writer.commit({ intents, reads, notes, gaps, fence, signal, started });
    });
  }

  #read(key: string): Promise<RecordRead> {
    this.#touch(key);
    let read = this.#reads.get(key);
    if (!read) {
      const at = (rev?: number): Promise<RecordRead> =>
        this.#parts.records.readKey(key, { rev, signal: this.#options.signal });
      read = this.#snapshot ? this.#snapshot.then(at) : at();
      this.#snapshot ??= read.then(({ rev }) => rev);
      this.#snapshot.catch(() => {});
      this.#reads.set(key, read);
    }
    return read;
  }

  #write(verb: WriteVerb, target: Key | string, value: unknown, options: StepOptions = {}): void {
    const { catalog, codec, layout } = this.#parts;
    const key = catalog.keyOf(target);
    if (key instanceof Promise) {
      key.catch(() => {});
      throw new AnnalsError(
        'INVALID',
        `No collection is known for ${String(target)}. Pass \`await registry.key(path)\`.`,
      );
    }
    this.#touch(layout.keyOf(key.path));
    const { actor, reason, origin } = this.#options;
    const valid = verb === 'delete' ? undefined : codec.validate(key, value);
    const serialized = valid === value ? options.serialized : undefined;
    const intent = intentOf(this.#parts, verb, key, valid, { actor, reason, origin, ...options }, { serialized });
    const earlier = this.#intents.get(key.path);
    const combined = earlier ? combine(earlier, intent) : intent;
    const bytes = this.#bytes + bytesOf(intent) - bytesOf(earlier);
    if (bytes > limits.transactionBytes) throw tooLarge(`write ${limits.transactionBytes} bytes`);
    this.#bytes = bytes;
    this.#intents.set(key.path, combined);
  }

  #touch(key: string): void {
    if (this.#over) throw new AnnalsError('INVALID', 'This transaction is over. Await everything inside its function.');
    if (this.#touched.add(key).size > limits.transactionKeys) throw tooLarge(`touch ${limits.transactionKeys} keys`);
  }
}

export async function transact<R>(
  parts: Needs,
  work: (tx: Transaction) => R | Promise<R>,
  options: TransactionOptions,
): Promise<R> {
  const { signal, onCommit } = options;
  let attempt: TransactionRun;
  const run = async (): Promise<{ result: R } | undefined> => {
    signal?.throwIfAborted();
    attempt = new TransactionRun(parts, options);
    try {
      const returned = work(attempt);
      // A function that does not wait commits in call order with the writes around it.
      const result = isThenable(returned) ? await abortable(Promise.resolve(returned), signal) : returned;
      const landed = await attempt.commit();
      if (landed?.rev) onCommit?.(landed.rev);
      return landed && { result };
    } catch (error) {
      if (isFault(error, 'compacted')) return undefined;
      throw error;
    }
  };
  const first = await run();
  if (first) return first.result;

  const lost = performance.now();
  return parts.writer.reruns.inTurn(attempt!.written, TURN_MS, signal, async () => {
    parts.etcd.checkDeadline(lost);
    const started = performance.now();
    for (let tries = 0; tries < 4 || performance.now() - started < parts.settings.timeout; tries++) {
      const next = await run();
      if (next) return next.result;
      await pause(backoff(tries, 2, 100), signal);
    }
    throw new AnnalsError('CONFLICT', 'What the transaction read kept changing until the time was up. Try again.');
  });
}
