import { abortable } from '../../async/index.ts';
import { parseBookkeeping } from '../core/catalog/format.ts';
import { campaign, type CampaignOptions, type Leadership } from '../core/election/election.ts';
import type { Session } from '../core/election/session.ts';
import { under } from '../core/etcd/types.ts';
import type { CallOptions, Fence } from '../core/options.ts';
import type { RecordParts } from './parts.ts';
import { noteKey, noteWrite } from './write/note.ts';

type Needs = Pick<RecordParts, 'settings' | 'etcd' | 'layout' | 'clock' | 'background' | 'closing' | 'writer'>;

/** Small JSON values for bookkeeping, such as a consumer's cursor. They have no schema, events or history. */
export class Notes {
  readonly #parts: Needs;

  /** @internal */
  constructor(parts: Needs) {
    this.#parts = parts;
  }

  /** A note, or undefined if there is none. */
  async get<T = unknown>(name: string, { signal }: CallOptions = {}): Promise<T | undefined> {
    const { kv } = await abortable(this.#parts.etcd.get({ get: noteKey(this.#parts.layout, name) }), signal);
    return kv && parseBookkeeping<T>(kv);
  }

  /** The notes whose names start with `prefix`, by their whole names. */
  async list<T = unknown>(prefix: string, { signal }: CallOptions = {}): Promise<Map<string, T>> {
    const { etcd, layout } = this.#parts;
    const notes = new Map<string, T>();
    for await (const page of etcd.pages(under(layout.notes + prefix), {}, { signal })) {
      for (const kv of page) notes.set(kv.key.slice(layout.notes.length), parseBookkeeping<T>(kv));
    }
    return notes;
  }

  /** Sets a note, or with `undefined` removes it. */
  async set(name: string, value: unknown, { fence, signal }: CallOptions & { fence?: Fence } = {}): Promise<void> {
    const write = noteWrite(this.#parts.layout, name, value);
    const work = { intents: [], notes: [write], fence, signal, started: performance.now() };
    await this.#parts.writer.locks.run([write.key], signal, () => this.#parts.writer.commit(work));
  }

  /** Like `registry.campaign`, but the leader holds the note `{ actor, since }`, so elections make no events. */
  async campaign(name: string, options: CampaignOptions = {}): Promise<Leadership> {
    const { layout, settings, clock } = this.#parts;
    const key = noteKey(layout, name);
    const take = ({ lease }: Session): Promise<unknown> => {
      const write = { ...noteWrite(layout, name, { actor: settings.actor, since: clock.iso() }), lease };
      const reads = [{ key, kv: undefined }];
      return this.#parts.writer.commit({ intents: [], notes: [write], reads, started: performance.now() });
    };
    return campaign(this.#parts, { key, take }, options);
  }
}
