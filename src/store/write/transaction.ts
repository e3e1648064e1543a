import { abortable } from '../../async/abort.ts';
import { isThenable } from '../../async/promises.ts';
import { backoff, pause } from '../../async/timing.ts';
import { AnnalsError } from '../../errors/index.ts';
import type { Key } from '../../keys/index.ts';
import { parseJson } from '../../text/index.ts';
import { parseOwn } from '../catalog/format.ts';
import { entryOf } from '../codec/codec.ts';
import type { Concealment } from '../codec/concealed.ts';
import type { Context } from '../context.ts';
import { isFault } from '../etcd/errors.ts';
import type { Entry, Gap } from '../events.ts';
import { limits } from '../limits.ts';
import type { Attribution, Conditions, StorageOptions, TransactionOptions } from '../options.ts';
import { type Current, entryFrom, readCurrent } from '../read/current.ts';
import { combine, type Intent, intentOf, type Verb } from './intent.ts';
import { noteKey, noteWrite } from './note.ts';
import type { Write } from './proposal.ts';
import type { Landed, Writer } from './writer.ts';

/** How long a transaction that is run again keeps its rivals in this process waiting. Its function may await one. */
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
class Attempt implements Transaction {
  readonly #context: Context;
  readonly #options: TransactionOptions;
  readonly #reads = new Map<string, Promise<Current>>();
  readonly #intents = new Map<string, Intent>();
  readonly #notes = new Map<string, Write>();
  readonly #gaps: Gap[] = [];
  readonly #touched = new Set<string>();
  #snapshot: Promise<number> | undefined;
  #bytes = 0;
  #over = false;

  constructor(context: Context, options: TransactionOptions) {
    this.#context = context;
    this.#options = options;
  }

  async get<T>(target: Key<T, unknown> | string): Promise<Entry<T> | undefined> {
    const found = this.#context.catalog.keyOf(target, this.#options.signal);
    const key = found instanceof Promise ? await found : found;
    const own = this.#intents.get(key.path);
    const { stored } = await this.#read(this.#context.layout.keyOf(key.path));
    if (!own) return entryFrom(this.#context, stored, key.definition) as Entry<T> | undefined;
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
    const key = noteKey(this.#context.layout, name);
    const own = this.#notes.get(key);
    if (own) return own.value && (parseJson(own.value.toString()) as T);
    const { kv } = await this.#read(key);
    return kv && parseOwn<T>(kv);
  }

  note(name: string, value: unknown): void {
    const write = noteWrite(this.#context.layout, name, value);
    this.#touch(write.key);
    this.#notes.set(write.key, write);
  }

  gap(gap: Gap): void {
    this.#touch(this.#context.layout.gap);
    this.#gaps.push({ actor: this.#options.actor ?? this.#context.settings.actor, ...gap });
  }

  /** The names of the locks that its writes take. */
  get written(): string[] {
    return [...this.#intents.keys(), ...this.#notes.keys()];
  }

  /** Undefined if something that was read has changed. */
  async commit(writer: Writer): Promise<Landed | undefined> {
    this.#over = true;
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

  #read(key: string): Promise<Current> {
    this.#touch(key);
    let read = this.#reads.get(key);
    if (!read) {
      const at = (rev?: number): Promise<Current> => readCurrent(this.#context, key, rev, this.#options.signal);
      read = this.#snapshot ? this.#snapshot.then(at) : at();
      this.#snapshot ??= read.then(({ rev }) => rev);
      this.#snapshot.catch(() => {});
      this.#reads.set(key, read);
    }
    return read;
  }

  #write(verb: Verb, target: Key | string, value: unknown, options: StepOptions = {}): void {
    const { catalog, codec, layout } = this.#context;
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
    const intent = intentOf(this.#context, verb, key, valid, { actor, reason, origin, ...options }, { serialized });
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
  context: Context,
  writer: Writer,
  work: (tx: Transaction) => R | Promise<R>,
  options: TransactionOptions,
): Promise<R> {
  const { signal, onCommit } = options;
  let attempt: Attempt;
  const run = async (): Promise<{ result: R } | undefined> => {
    signal?.throwIfAborted();
    attempt = new Attempt(context, options);
    try {
      const returned = work(attempt);
      // A function that does not wait commits in call order with the writes around it.
      const result = isThenable(returned) ? await abortable(Promise.resolve(returned), signal) : returned;
      const landed = await attempt.commit(writer);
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
  return writer.reruns.inTurn(attempt!.written, TURN_MS, signal, async () => {
    context.etcd.checkDeadline(lost);
    const started = performance.now();
    for (let tries = 0; tries < 4 || performance.now() - started < context.settings.timeout; tries++) {
      const next = await run();
      if (next) return next.result;
      await pause(backoff(tries, 2, 100), signal);
    }
    throw new AnnalsError('CONFLICT', 'What the transaction read kept changing until the time was up. Try again.');
  });
}
