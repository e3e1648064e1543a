import { createHash } from 'node:crypto';
import { hasCode } from '../../errors/index.ts';
import type { DynamicClient, ResourceClient } from '../dynamic/client.ts';
import { createOrPatch } from '../helpers/update.ts';
import type { CallOptions } from '../http/client.ts';
import type { KubeObjectBase } from '../objects.ts';

const LABEL = 'pool.annals/queue';
const LAPSE_SECONDS = 30;

interface Ticket extends KubeObjectBase {
  spec?: { holderIdentity: string; acquireTime: string; renewTime: string; leaseDurationSeconds: number };
}

const digest = (...parts: string[]): string =>
  createHash('sha256').update(JSON.stringify(parts)).digest('hex').slice(0, 32);
const microTime = (): string => new Date().toISOString().replace('Z', '000Z');
const hasLapsed = ({ spec }: Ticket): boolean =>
  !spec || Date.now() - Date.parse(spec.renewTime) > LAPSE_SECONDS * 1000;

/** The queue for one type and state. Each place is a Lease, so the queue is shared and outlives any process. */
export class RequestQueue {
  readonly #tickets: ResourceClient<Ticket>;
  readonly #id: string;

  constructor(dynamic: DynamicClient, namespace: string | undefined, { type, state }: { type: string; state: string }) {
    this.#tickets = dynamic.resource({ apiVersion: 'coordination.k8s.io/v1', kind: 'Lease' }, namespace);
    this.#id = digest(type, state);
  }

  /** Takes or renews a place, and returns how many requests are ahead. A request without an ID comes last. */
  async rank(requestId: string | undefined, options: CallOptions): Promise<number> {
    const labels = { [LABEL]: this.#id };
    if (requestId) {
      const renew = (ticket: Ticket): void => {
        const renewTime = microTime();
        const acquireTime = (!hasLapsed(ticket) && ticket.spec?.acquireTime) || renewTime;
        ticket.spec = { holderIdentity: requestId, acquireTime, renewTime, leaseDurationSeconds: LAPSE_SECONDS };
      };
      await createOrPatch(this.#tickets, { name: this.#nameOf(requestId), labels }, renew, options);
    }
    const { items } = await this.#tickets.list({ ...options, labelSelector: labels });
    for (const { metadata } of items.filter(hasLapsed))
      await this.#remove(metadata.name, options, metadata.resourceVersion);
    const line = items
      .flatMap((ticket) => (hasLapsed(ticket) ? [] : (ticket.spec ?? [])))
      .toSorted((a, b) => Date.parse(a.acquireTime) - Date.parse(b.acquireTime));
    const place = line.findIndex(({ holderIdentity }) => holderIdentity === requestId);
    return place < 0 ? line.length : place;
  }

  /** Gives up a place. A failure is ignored: the place lapses anyway, and the resource is already acquired. */
  async leave(requestId: string, options: CallOptions): Promise<void> {
    await this.#remove(this.#nameOf(requestId), options).catch(() => {});
  }

  #nameOf(requestId: string): string {
    return `pool-request-${digest(this.#id, requestId)}`;
  }

  async #remove(name: string, options: CallOptions, resourceVersion?: string): Promise<void> {
    await this.#tickets.delete(name, { ...options, preconditions: { resourceVersion } }).catch((error: unknown) => {
      if (!hasCode(error, 'NOT_FOUND', 'CONFLICT')) throw error;
    });
  }
}
