import type { WriteRequest } from '../../events/index.ts';
import type { Stored } from '../../k8s/index.ts';
import { mirrorRequests } from '../../keys/mirror-requests.ts';
import type { Registry } from '../../store/index.ts';

/** Files a restore's requests, so that the changes that the mirror records show who made them, and why. */
export class Credit {
  readonly #registry: Registry;
  readonly #about: Pick<WriteRequest, 'user' | 'reason'>;
  readonly #unstored: WriteRequest[] = [];

  constructor(registry: Registry, user: string, reason: string) {
    this.#registry = registry;
    this.#about = { user: { name: user }, reason };
  }

  /** Makes a request for the object of a record, and notes the version that it led to. */
  async track<T extends { object: Stored }>(
    key: string,
    verb: WriteRequest['verb'],
    request: () => Promise<T>,
  ): Promise<T> {
    const { clock } = this.#registry.internals;
    const began = Math.floor(clock.now());
    const outcome = await request();
    const { uid, resourceVersion } = outcome.object.metadata;
    const subject = mirrorRequests.subjectOf(key)!;
    const to = verb === 'delete' ? undefined : resourceVersion;
    this.#unstored.push({
      ...this.#about,
      source: 'restore',
      subject,
      began,
      ended: Math.floor(clock.now()),
      verb,
      uid,
      to,
    });
    return outcome;
  }

  /** Stores what was noted. It takes no signal, since an interrupted restore has made its changes too. */
  async store(): Promise<void> {
    if (this.#unstored.length > 0) await this.#registry.internals.requests.add(this.#unstored.splice(0));
  }
}
