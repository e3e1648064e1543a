import { keepRunning } from '../../../async/index.ts';
import { messageOf } from '../../../errors/index.ts';
import { isChange, type StateEvent } from '../../../events/index.ts';
import { Selector } from '../../core/selector.ts';
import { failureMessage } from '../failure-message.ts';
import type { LiveParts } from '../parts.ts';
import type { ObjectTable } from './objects.ts';
import type { WorkQueue } from './queue.ts';
import type { Related } from './types.ts';

export type Needs = Pick<LiveParts, 'catalog' | 'logger' | 'watch'>;

interface Target {
  name: string;
  table: ObjectTable;
  queue: WorkQueue;
  signal: AbortSignal;
}

/**
 * Queues the objects that the changes of a related selection affect, until the signal aborts. Whenever it cannot tell
 * which those are, it queues them all. The returned promise resolves once it is watching.
 */
export function followRelated(parts: Needs, related: Related, target: Target): Promise<void> {
  const { selection, labels, where, affects } = related;
  const { name: controller, table, queue, signal } = target;
  const queueAll = (): void => {
    for (const id of table.ids()) queue.addRoutine(id);
  };
  const queueAffected = async (key: string, value: unknown): Promise<void> => {
    const affected = [(await affects({ key, value })) ?? []].flat();
    if (affected.length === 0) return;
    const selector = await Selector.of(parts.catalog, affected, { signal });
    for (const id of table.idsIn(selector)) if (!table.gone.has(id)) queue.add(id);
  };
  const events = async (revision: readonly StateEvent[]): Promise<void> => {
    for (const event of revision.filter(isChange)) {
      try {
        if (event.previous !== undefined) await queueAffected(event.key, event.previous);
        if (event.value !== undefined) await queueAffected(event.key, event.value);
      } catch (thrown) {
        const error = failureMessage(thrown, event);
        parts.logger.error({ controller, key: event.key, error }, 'affects failed, so every object is reconciled');
        queueAll();
      }
    }
  };
  const onFailure = (error: unknown): void =>
    parts.logger.error({ controller, error: messageOf(error) }, 'Watching related records failed, and starts again');

  return new Promise((resolve) => {
    const ready = (): void => {
      queueAll();
      resolve();
    };
    const watch = (): Promise<never> => parts.watch(selection, { labels, where, signal }, { events, ready }).ended;
    void keepRunning(watch, { signal, onFailure, delays: [250, 10_000] }).then(resolve);
  });
}
