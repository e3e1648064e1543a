import { pause } from '../../async/index.ts';
import type { Point, Registry, Replica } from '../../store/index.ts';
import type { ReaderRun } from '../../store/internal.ts';
import { cursorAt, Feed, type Place } from './feed.ts';
import { emptyMemory, parseMemory, type StoredMemory, storedMemory } from './memory.ts';
import { resolveSettings } from './settings.ts';
import type { Notification, NotifyOptions, NotifySettings } from './types.ts';
import type { Webhook } from './webhook.ts';

/** History is read this often while nothing waits. */
const POLL_MS = 1000;
/** A cursor with no events is moved to the present this often, to stay within retention. */
const CHECKPOINT_MS = 30_000;
/** The names of a notifier's notes, within its own folder. */
const [MEMORY, OUTBOX] = ['memory', 'outbox/'];

export interface NotifierOptions extends NotifyOptions {
  webhook: Webhook;
  /** Where a name that has no stored cursor begins. Default: the present. */
  since?: Point | undefined;
  /** Seconds after the active replica's death until another takes over. */
  ttl?: number | undefined;
  signal: AbortSignal;
  /** Told of each try. After `failed` the message is tried again, and after `refused` it is not. */
  onResult?: (result: 'sent' | 'refused' | 'failed', message: Notification) => void;
}

/**
 * Tells each batch of history, and posts the messages. They are stored together with the cursor before any is posted,
 * so whichever replica goes on sends the same messages under the same ids. Nothing more is read until all have gone.
 */
class Notifier {
  readonly #registry: Registry;
  readonly #options: NotifierOptions;
  readonly #settings: NotifySettings;
  readonly #feed: Feed;
  /** The last place that was stored. Its memory may hold more than fitted in the note. */
  #stored: Place | undefined;

  constructor(registry: Registry, options: NotifierOptions, settings: NotifySettings) {
    this.#registry = registry;
    this.#options = options;
    this.#settings = settings;
    this.#feed = new Feed(registry, settings);
  }

  /** Works from the stored cursor on, until something fails. */
  async run(run: ReaderRun): Promise<never> {
    const { signal } = run;
    const notes = await run.readNotes();
    const waiting = [...notes].filter(([name]) => name.startsWith(OUTBOX)) as [string, Notification][];
    const memory = notes.has(MEMORY) ? parseMemory(notes.get(MEMORY) as StoredMemory) : emptyMemory();
    let place =
      this.#stored?.cursor === run.cursor && this.#stored.memory.clock === memory.clock
        ? this.#stored
        : { cursor: run.cursor, memory };
    await this.#post(waiting, run);

    for (let saved = -Infinity; ;) {
      const step = await this.#feed.next(place, signal);
      const outbox = step.messages.map((message, index): [string, Notification] => [
        OUTBOX + String(index).padStart(3, '0'),
        message,
      ]);
      ({ place } = step);
      if (step.hasEvents || outbox.length > 0 || performance.now() - saved > CHECKPOINT_MS) {
        await run.advance(place.cursor, [[MEMORY, storedMemory(place.memory)], ...outbox]);
        [this.#stored, saved] = [place, performance.now()];
      }
      await this.#post(outbox, run);
      if (step.idleUntil === undefined) continue;
      const left = step.idleUntil - this.#registry.internals.clock.now();
      await pause(Math.max(left, Math.min(POLL_MS, this.#settings.wait)), signal);
      signal.throwIfAborted();
    }
  }

  async #post(outbox: readonly [note: string, message: Notification][], run: ReaderRun): Promise<void> {
    const { name, webhook, onResult } = this.#options;
    for (const [note, message] of outbox) {
      await webhook.ready(run.signal);
      const refusal = await webhook.post(message, { prefix: this.#registry.prefix, name }).catch((error: unknown) => {
        onResult?.('failed', message);
        throw error;
      });
      onResult?.(refusal ? 'refused' : 'sent', message);
      await run.settle(
        note,
        refusal && `The message ${message.id} of ${message.time} was refused for good: ${refusal}.`,
      );
    }
  }
}

/** Starts one replica of a notifier. It resolves once the cursor is stored, so that every later change will be told. */
export async function startNotifier(registry: Registry, options: NotifierOptions): Promise<Replica> {
  const { name, selection, since, ttl, signal } = options;
  const notifier = new Notifier(registry, options, resolveSettings(options));
  const from = since === undefined ? 'now' : { after: await cursorAt(registry, since, signal) };
  return registry.internals.startReader(name, selection, (run) => notifier.run(run), { from, ttl, signal });
}
