import { createHash, randomBytes } from 'node:crypto';
import { EncryptJWT, jwtDecrypt } from 'jose';
import { AnnalsError } from '../../../errors/index.ts';
import type { Registry } from '../../../store/index.ts';

// A session must end on every replica at sign-out, so it is kept in the registry, as a note. The note is encrypted with
// a key that only the cookie holds, and is named by that key's digest. Whoever reads etcd or a backup therefore gets no
// token and no cookie. Whoever writes etcd cannot make up a session, because its ID token is verified at each use.

const NOTES = 'gateway/session/';
const LOCKS = 'gateway/session-lock/';
const KEY_BYTES = 32;
/** A sign-in beyond this many of one person's ends their oldest. */
const MOST_PER_PERSON = 20;
const MOST_SESSIONS = 10_000;
/** A session's lock is waited for and held this long at most. */
const LOCK_MS = 25_000;

/** What the gateway keeps of one sign-in. Times are milliseconds since 1970. */
export interface Session {
  /** The person's name. */
  name: string;
  idToken: string;
  refreshToken: string | undefined;
  /** When the provider last vouched for the person. */
  confirmed: number;
  ends: number;
}

interface Note {
  /** A digest of the person's name. */
  owner: string;
  ends: number;
  sealed: string;
}

/** Replaces a session, or with `undefined` ends it. */
type Save = (session: Session | undefined) => Promise<void>;

function digest(data: string | Uint8Array): string {
  return createHash('sha256').update(data).digest('base64url');
}

/** The place of one session in a registry. */
export class StoredSession {
  /** The secret that finds the session and opens it. */
  readonly key: string;
  readonly #notes: Registry['notes'];
  readonly #bytes: Buffer;
  readonly #id: string;

  /** Stores a new session, and drops those that have ended. */
  static async create(registry: Registry, session: Session): Promise<StoredSession> {
    const all = [...(await registry.notes.list<Note>(NOTES))].sort(([, a], [, b]) => b.ends - a.ends);
    const surplus = all.filter(([, { owner }]) => owner === digest(session.name)).slice(MOST_PER_PERSON - 1);
    const dropped = new Set([...surplus, ...all.filter(([, { ends }]) => ends <= Date.now())]);
    await Promise.all([...dropped].map(([name]) => registry.notes.set(name, undefined)));
    if (all.length - dropped.size >= MOST_SESSIONS)
      throw new AnnalsError('UNAVAILABLE', `The gateway has its limit of ${MOST_SESSIONS} sessions. Try again later.`);
    const stored = new StoredSession(registry, randomBytes(KEY_BYTES).toString('base64url'));
    await registry.notes.set(NOTES + stored.#id, await stored.#noteOf(session));
    return stored;
  }

  constructor(registry: Registry, key: string) {
    this.key = key;
    this.#notes = registry.notes;
    this.#bytes = Buffer.from(key, 'base64url');
    this.#id = digest(this.#bytes);
  }

  /** The session, unless it has ended. */
  async read(): Promise<Session | undefined> {
    const note = await this.#notes.get<Note>(NOTES + this.#id);
    const session = note && (await jwtDecrypt<Session>(note.sealed, this.#bytes)).payload;
    return session && session.ends > Date.now() ? session : undefined;
  }

  /**
   * Runs `work` while no other replica changes the session. A provider may take each refresh token only once, and a
   * refresh must not bring back a session that has just been signed out of.
   */
  async change<T>(work: (session: Session | undefined, save: Save) => Promise<T>): Promise<T> {
    const signal = AbortSignal.timeout(LOCK_MS);
    const lock = await this.#notes.campaign(LOCKS + this.#id, { signal }).catch((cause: unknown) => {
      if (!signal.aborted) throw cause;
      throw new AnnalsError('UNAVAILABLE', 'The session cannot be reached in etcd. Try again.', { cause });
    });
    try {
      return await work(await this.read(), async (session) =>
        this.#notes.set(NOTES + this.#id, session && (await this.#noteOf(session)), { fence: lock.fence }),
      );
    } finally {
      await lock.resign();
    }
  }

  async #noteOf(session: Session): Promise<Note> {
    const header = { alg: 'dir', enc: 'A256GCM' };
    const sealed = await new EncryptJWT({ ...session }).setProtectedHeader(header).encrypt(this.#bytes);
    return { owner: digest(session.name), ends: session.ends, sealed };
  }
}
