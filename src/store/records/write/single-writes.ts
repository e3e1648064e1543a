import { abortable, after, ahead, backoff, deferred, isThenable, pause } from '../../../async/index.ts';
import { AnnalsError, hasCode } from '../../../errors/index.ts';
import type { Entry } from '../../../events/index.ts';
import type { Key } from '../../../keys/index.ts';
import { parsePath } from '../../../keys/path.ts';
import { invalidError, versionRead } from '../../core/codec/codec.ts';
import { keepUnknown } from '../../core/codec/json.ts';
import { ConflictError, notFound } from '../../core/errors.ts';
import type { WriteOptions } from '../../core/options.ts';
import type { RecordParts } from '../parts.ts';
import { checkConditions, type Intent, intentOf, type WriteVerb } from './intent.ts';
import type { CommitResult } from './writer.ts';

type Needs = Pick<RecordParts, 'settings' | 'etcd' | 'layout' | 'catalog' | 'codec' | 'records' | 'writer'>;

/** Changes to one record. */
export class SingleWrites {
  readonly #parts: Needs;

  constructor(parts: Needs) {
    this.#parts = parts;
  }

  /** The result is undefined if the given `lease` has ended, or if a forced delete found nothing. */
  async write(
    verb: WriteVerb,
    target: Key | string,
    value: unknown,
    options: WriteOptions,
    lease?: string,
  ): Promise<Entry | undefined> {
    const { codec, catalog } = this.#parts;
    const started = performance.now();
    const { fence, signal } = options;
    const prepare = (key: Key): Intent => {
      const valid = verb === 'delete' ? undefined : codec.validate(key, value);
      const intent = intentOf(this.#parts, verb, key, valid, options);
      intent.lease = lease;
      return intent;
    };
    const { path, key } = this.#locate(target, signal);
    let intent: Intent | undefined;
    try {
      if (!(key instanceof Promise)) intent = prepare(key);
    } catch (error) {
      if (!(key as Key).definition.described || !hasCode(error, 'INVALID')) throw error;
    }
    // A value that a stored descriptor refused gets another try, as the collection may have a new version by now.
    const current = async (): Promise<Key> =>
      key instanceof Promise ? key : abortable(catalog.refresh(), signal).then(() => catalog.keyOf(path));
    const commit = (ready: Intent): Promise<CommitResult | undefined> =>
      this.#parts.writer.commit({ intents: [ready], fence, signal, started });
    const landed = await this.#parts.writer.locks.run([path], signal, () =>
      intent ? commit(intent) : current().then(prepare).then(commit),
    );
    return landed?.entries[0];
  }

  /** Reads, maps and writes under compare-and-set, and tries again if another writer got in between. */
  async update(
    target: Key | string,
    change: (value: unknown) => unknown,
    options: WriteOptions,
    renew = false,
  ): Promise<Entry> {
    const { settings, etcd } = this.#parts;
    checkConditions(options);
    const { path, key } = this.#locate(target, options.signal);
    const called = performance.now();
    return this.#parts.writer.locks.run([path], options.signal, async () => {
      etcd.checkDeadline(called);
      const started = performance.now();
      for (let tries = 0; ; tries++) {
        const entry = await this.#updateOnce(await key, change, options, renew);
        if (entry) return entry;
        if (performance.now() - started > settings.timeout) {
          throw new AnnalsError('CONFLICT', `${path} kept changing until the time was up. Try again.`);
        }
        await pause(backoff(tries, 2, 100), options.signal);
      }
    });
  }

  async #updateOnce(
    key: Key,
    change: (value: unknown) => unknown,
    options: WriteOptions,
    renew: boolean,
  ): Promise<Entry | undefined> {
    const { codec } = this.#parts;
    const { rev, force, fence, signal } = options;
    const read = await this.#parts.records.readKey(this.#parts.layout.keyOf(key.path), { signal });
    const { kv, stored } = read;
    if (!stored && !force) throw rev ? new ConflictError(key.path, rev, 0) : notFound(key.path);
    if (stored && rev !== undefined && rev !== stored.rev) throw new ConflictError(key.path, rev, stored.rev);
    const current = stored && codec.decode(stored, key.definition);
    if (current?.invalid) throw invalidError(current.invalid);
    if (current?.concealed) {
      const remedy = 'Change it through whatever wrote it';
      throw new AnnalsError(
        'FORBIDDEN',
        `${key.path} holds concealed values, which an update would expose or lose. ${remedy}.`,
      );
    }
    const ttl = options.ttl ?? current?.meta.ttl;
    if (renew && ttl === undefined)
      throw new AnnalsError('INVALID', `${key.path} has no TTL to extend. Pass ttl to give it one.`);

    // `change` may alter what it is given, so it gets a copy.
    const value = codec.validate(key, await this.#inTime(key, change(structuredClone(current?.value)), signal));
    const whole = current && !key.definition.verbatim ? keepUnknown(current.raw, current.value, value) : value;
    const encrypt = options.encrypt ?? (current?.encrypted || undefined);
    const version = current && versionRead(current, key.definition);
    const intent = intentOf(this.#parts, 'put', key, whole, { ...options, rev: undefined, ttl, encrypt }, { version });
    if (!renew && options.ttl === undefined) intent.lease = kv?.lease;
    const work = { intents: [intent], reads: [read], fence, signal, started: performance.now() };
    const entry = (await this.#parts.writer.commit(work))?.entries[0];
    return entry && { ...entry, value };
  }

  /**
   * Other writes to the key wait for `change`. If it awaited such a write, it would wait for ever without a timeout.
   */
  async #inTime(key: Key, result: unknown, signal: AbortSignal | undefined): Promise<unknown> {
    if (!isThenable(result)) return result;
    const { timeout } = this.#parts.settings;
    const message = `The update of ${key.path} did not return in ${timeout} ms. It must not await a write to that key.`;
    const late = deferred();
    const cancel = after(timeout, () => late.reject(new AnnalsError('TIMEOUT', message)));
    return abortable(Promise.race([result, late.promise]), signal).finally(cancel);
  }

  /** The path is known at once, so that calls keep their order even while the catalog is being read. */
  #locate(target: Key | string, signal: AbortSignal | undefined): { path: string; key: Key | Promise<Key> } {
    const key = this.#parts.catalog.keyOf(target, signal);
    if (!(key instanceof Promise)) return { path: key.path, key };
    return { path: parsePath(String(target)).join('/'), key: ahead(key) };
  }
}
