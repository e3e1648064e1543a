import { abortable } from '../async/abort.ts';
import { parseOwn } from './catalog/format.ts';
import type { Context } from './context.ts';
import { under } from './etcd/types.ts';
import type { CallOptions, Fence } from './options.ts';
import { campaign, type CampaignOptions, type Leadership } from './presence/election.ts';
import type { Session } from './presence/session.ts';
import { noteKey, noteWrite } from './write/note.ts';
import type { Writer } from './write/writer.ts';

/** Small JSON values for bookkeeping, such as a consumer's cursor. They have no schema, events or history. */
export class Notes {
  readonly #context: Context;
  readonly #writer: Writer;

  /** @internal */
  constructor(context: Context, writer: Writer) {
    this.#context = context;
    this.#writer = writer;
  }

  /** A note, or undefined if there is none. */
  async get<T = unknown>(name: string, { signal }: CallOptions = {}): Promise<T | undefined> {
    const { kv } = await abortable(this.#context.points.get({ get: noteKey(this.#context.layout, name) }), signal);
    return kv && parseOwn<T>(kv);
  }

  /** The notes whose names start with `prefix`, by their whole names. */
  async list<T = unknown>(prefix: string, { signal }: CallOptions = {}): Promise<Map<string, T>> {
    const { etcd, layout } = this.#context;
    const notes = new Map<string, T>();
    for await (const page of etcd.pages(under(layout.notes + prefix), {}, { signal })) {
      for (const kv of page) notes.set(kv.key.slice(layout.notes.length), parseOwn<T>(kv));
    }
    return notes;
  }

  /** Sets a note, or with `undefined` removes it. */
  async set(name: string, value: unknown, { fence, signal }: CallOptions & { fence?: Fence } = {}): Promise<void> {
    const write = noteWrite(this.#context.layout, name, value);
    const work = { intents: [], notes: [write], fence, signal, started: performance.now() };
    await this.#writer.locks.run([write.key], signal, () => this.#writer.commit(work));
  }

  /** As `registry.campaign`, but the leader holds a note, `{ actor, since }`, so its coming and going are no events. */
  async campaign(name: string, options: CampaignOptions = {}): Promise<Leadership> {
    const { layout, settings, clock } = this.#context;
    const key = noteKey(layout, name);
    const take = ({ lease }: Session): Promise<unknown> => {
      const write = { ...noteWrite(layout, name, { actor: settings.actor, since: clock.iso() }), lease };
      const reads = [{ key, kv: undefined }];
      return this.#writer.commit({ intents: [], notes: [write], reads, started: performance.now() });
    };
    return campaign(this.#context, { key, take }, options);
  }
}
