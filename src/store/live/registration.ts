import { BehaviorSubject, type Observable } from 'rxjs';
import { abortable, childOf, pause } from '../../async/index.ts';
import { hasCode, messageOf } from '../../errors/index.ts';
import type { Key } from '../../keys/index.ts';
import { LEAVE_MS, Session, sessionTtl } from '../core/election/session.ts';
import type { Attribution, CallOptions } from '../core/options.ts';
import type { RecordParts } from '../records/parts.ts';
import { GuardedObservable } from './guarded.ts';

type Needs = Pick<RecordParts, 'etcd' | 'layout' | 'codec' | 'background' | 'logger' | 'closing' | 'writes'>;

/** What `register` takes. Aborting the signal deregisters. */
export interface RegisterOptions extends CallOptions, Attribution {
  /** Seconds that the record outlives the process. Default 10, at least 2. */
  ttl?: number;
}

/** `uncertain`: the TTL may have run out. `superseded`: another writer has the key, which is taken again once free. */
export type RegistrationState = 'registered' | 'uncertain' | 'superseded' | 'closed';

/** A record that stays, with no events, for as long as this process does. */
export interface Registration<Input = unknown> extends AsyncDisposable {
  readonly state: RegistrationState;
  /** The current state, and then each change. */
  readonly state$: Observable<RegistrationState>;
  /** Changes the value. While another writer has the key, the value is only kept for when the key is free again. */
  update(value: Input): Promise<void>;
  /** Deletes the record, unless another writer has the key by now. */
  close(): Promise<void>;
}

export class LiveRegistration implements Registration {
  readonly state$: Observable<RegistrationState>;
  readonly #parts: Needs;
  readonly #key: Key;
  readonly #writing: Attribution & { ttl: number };
  readonly #state = new BehaviorSubject<RegistrationState>('registered');
  readonly #life: AbortController;
  #value: unknown;
  #session!: Session;
  #ended: Promise<void> | undefined;

  static async start(parts: Needs, key: Key, value: unknown, options: RegisterOptions): Promise<Registration> {
    const registration = new LiveRegistration(parts, key, value, options);
    try {
      do await registration.#openSession();
      while (!(await registration.#write('put')));
    } catch (error) {
      registration.#life.abort();
      await registration.#session?.revoke();
      throw error;
    }
    registration.#ended = parts.background.track(registration.#keepAlive());
    return registration;
  }

  private constructor(parts: Needs, key: Key, value: unknown, options: RegisterOptions) {
    const { actor, reason, ttl, signal } = options;
    this.#parts = parts;
    this.#key = key;
    this.#value = this.#checked(value);
    this.#writing = { actor, reason, ttl: sessionTtl(ttl) };
    this.#life = childOf(parts.closing, signal);
    this.state$ = new GuardedObservable(parts.logger, (subscriber) => this.#state.subscribe(subscriber));
  }

  get state(): RegistrationState {
    return this.#state.value;
  }

  async update(value: unknown): Promise<void> {
    this.#life.signal.throwIfAborted();
    this.#value = this.#checked(value);
    await this.#write('put', true).catch((error: unknown) => {
      if (!hasCode(error, 'FENCED')) throw error;
    });
  }

  async close(): Promise<void> {
    this.#life.abort();
    await this.#ended;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #checked(value: unknown): unknown {
    const { codec } = this.#parts;
    const valid = codec.validate(this.#key, value);
    // Encoding checks the size and the keyring. A value that cannot be written must not be kept for later.
    codec.encode(this.#key.path, valid, {}, this.#key.definition.encrypted);
    return structuredClone(valid);
  }

  async #openSession(): Promise<void> {
    this.#session?.abandon();
    const onDoubt = (reason: Error): void => this.#become('uncertain', reason);
    this.#session = await Session.open(this.#parts.etcd, this.#writing.ttl, onDoubt, this.#life.signal);
  }

  /** Gives undefined if the lease has ended. With `ifOurs`, it fails unless the record is still under our lease. */
  #write(verb: 'put' | 'create' | 'delete', ifOurs = false, signal = this.#life.signal): Promise<unknown> {
    const { lease } = this.#session;
    const fence = ifOurs ? { token: 0, key: this.#parts.layout.keyOf(this.#key.path), lease } : undefined;
    return this.#parts.writes.write(verb, this.#key, this.#value, { ...this.#writing, fence, signal }, lease);
  }

  async #keepAlive(): Promise<void> {
    const { signal } = this.#life;
    for (let delay = this.#session.interval; !signal.aborted;) {
      await pause(delay, signal);
      if (signal.aborted) break;
      const settled = await abortable(this.#renew(), signal).catch((error: unknown) => {
        this.#parts.logger.debug({ key: this.#key.path, error: messageOf(error) }, 'A registration was not renewed');
      });
      delay = settled ? this.#session.interval : 250;
    }
    await this.#write('delete', true, AbortSignal.timeout(LEAVE_MS)).catch(() => {});
    await this.#session.revoke();
    this.#become('closed');
    this.#state.complete();
  }

  async #renew(): Promise<boolean> {
    const { etcd, layout } = this.#parts;
    if (!(await this.#session.renew())) {
      if (this.state === 'registered') this.#become('uncertain');
      await this.#openSession();
    }
    const { kv } = await etcd.get({ get: layout.keyOf(this.#key.path) });
    // The record is created and never put, so that a newer owner is not overwritten.
    if (!kv && !(await this.#write('create'))) return false;
    if (!this.#session.isCertain) return false;
    this.#become(!kv || kv.lease === this.#session.lease ? 'registered' : 'superseded');
    return true;
  }

  #become(state: RegistrationState, reason?: Error): void {
    if (state === this.state || this.state === 'closed') return;
    const level = state === 'uncertain' || state === 'superseded' ? 'warn' : 'info';
    this.#parts.logger[level]({ key: this.#key.path, error: reason?.message }, `A registration is ${state}`);
    this.#state.next(state);
  }
}
