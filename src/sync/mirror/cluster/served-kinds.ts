import pLimit from 'p-limit';
import { pause, shareRuns } from '../../../async/index.ts';
import { AnnalsError, hasCode, messageOf } from '../../../errors/index.ts';
import { discover } from '../../../k8s/dynamic/discovery.ts';
import type { ClientSet, RestMapping } from '../../../k8s/index.ts';
import { parseApiVersion } from '../../../k8s/objects.ts';
import { fullNameOf } from '../../../query/index.ts';

/** How many discovered kinds may have a request under way. Hundreds at once would be turned away by the API server. */
const KINDS_AT_ONCE = 8;
/** A request gives up its turn after this long, so that an API which never answers holds up no other. */
const LONGEST_TURN_MS = 1000;

/** Discovery failed, so the connections of watches that have been quiet may be dead too. */
export class LostContactError extends AnnalsError {}

/** The kinds that the cluster serves, as of the last time that it was asked. */
export class ServedKinds {
  /** Every kind in every version, the preferred ones first. */
  all: readonly RestMapping[] = [];
  readonly #clients: ClientSet;
  readonly #signal: AbortSignal | undefined;
  readonly #turns = pLimit(KINDS_AT_ONCE);
  #preferred = new Map<string, RestMapping>();
  /** The groups whose kinds are unknown, because they do not answer. Undefined if that holds for all groups. */
  #silent: Set<string> | undefined;
  readonly #onceSilent = new Set<string>();
  #wasForbidden = false;
  #contact = new AbortController();

  constructor(clients: ClientSet, signal: AbortSignal | undefined) {
    this.#clients = clients;
    this.#signal = signal;
  }

  /** Asks the cluster again. A cluster that forbids discovery serves only the kinds that need none. */
  readonly refresh = shareRuns(async (): Promise<void> => {
    const found = await discover(this.#clients.httpClient(), this.#signal).catch((error: unknown) => {
      if (hasCode(error, 'FORBIDDEN')) return;
      this.#contact.abort(new LostContactError('UNAVAILABLE', messageOf(error)));
      this.#contact = new AbortController();
      throw error;
    });
    this.#wasForbidden ||= !found;
    if (!found) return;
    this.all = found.mappings;
    this.#preferred = new Map(found.mappings.toReversed().map((mapping) => [fullNameOf(mapping), mapping]));
    this.#silent = new Set(found.unavailable.map((apiVersion) => parseApiVersion(apiVersion).group));
    for (const group of this.#silent) this.#onceSilent.add(group);
  });

  /** Aborts with a {@link LostContactError} the next time that the cluster does not answer. */
  get contact(): AbortSignal {
    return this.#contact.signal;
  }

  /** Whether every discovery so far has told all the kinds of a group. */
  hasAlwaysAnswered(group: string): boolean {
    return !this.#wasForbidden && !this.#onceSilent.has(group);
  }

  /** The API groups that are registered but do not answer. */
  get silentGroups(): string[] {
    return [...(this.#silent ?? [])];
  }

  /** The preferred version of a kind. Undefined if it is not served, or if another kind has taken its name. */
  preferred(kind: RestMapping): RestMapping | undefined {
    const found = this.#preferred.get(fullNameOf(kind));
    return found?.kind === kind.kind && found.namespaced === kind.namespaced ? found : undefined;
  }

  /** Whether the cluster certainly does not serve a kind. A group that does not answer may still have it. */
  lacks(kind: RestMapping): boolean {
    return this.#silent !== undefined && !this.#silent.has(kind.group) && !this.preferred(kind);
  }

  /** Makes a request for a discovered kind once it is that kind's turn. */
  inTurn<T>(request: () => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      void this.#turns(() => {
        const over = new AbortController();
        void request()
          .then(resolve, reject)
          .finally(() => over.abort());
        return pause(LONGEST_TURN_MS, over.signal);
      });
    });
  }
}
