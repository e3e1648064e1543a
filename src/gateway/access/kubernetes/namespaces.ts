import type { Namespace } from 'kubernetes-types/core/v1.d.ts';
import { hasCode } from '../../../errors/index.ts';
import { isChange } from '../../../events/index.ts';
import { nameOf } from '../../../keys/path.ts';
import { textAt } from '../../../kinds/index.ts';
import type { Registry } from '../../../store/index.ts';
import type { Beginning } from '../earlier.ts';

const uidOf = (value: unknown): string => textAt(value, 'metadata.uid');

/** Finds in a registry's history where each namespace's earlier namesakes ended. It reads each revision only once. */
export class NamespaceHistory {
  readonly #registry: Registry;
  /** For each name, the last revision at which a namespace was deleted or replaced. */
  readonly #ends = new Map<string, number>();
  #readThrough: number | undefined;

  constructor(registry: Registry) {
    this.#registry = registry;
  }

  /** When each of the cluster's present namespaces began. */
  async beginningsOf(present: readonly Namespace[], signal: AbortSignal): Promise<Map<string, Beginning>> {
    const { items, rev } = await this.#registry.list('namespace', { signal });
    await this.#readEnds(rev, signal);
    const recorded = new Map(items.map(({ key, value }) => [nameOf(key), uidOf(value)]));
    return new Map(
      present.map(({ metadata: { name = '', uid, creationTimestamp = '' } = {} }) => {
        const isBehind = (recorded.get(name) || uid) !== uid;
        return [name, { time: Date.parse(creationTimestamp), rev: isBehind ? Infinity : (this.#ends.get(name) ?? 0) }];
      }),
    );
  }

  async #readEnds(until: number, signal: AbortSignal): Promise<void> {
    // etcd has been restored from a backup if its revision went back.
    if (until < (this.#readThrough ?? 0)) this.#forget();
    try {
      const options = { since: this.#readThrough, until, reverse: true, signal };
      for await (const event of this.#registry.history('namespace', options)) {
        if (!isChange(event) || event.type === 'create') continue;
        const isReplaced = event.previous !== undefined && uidOf(event.previous) !== uidOf(event.value);
        if (event.type === 'delete' || isReplaced)
          this.#ends.set(event.name, Math.max(event.rev, this.#ends.get(event.name) ?? 0));
      }
      this.#readThrough = until;
    } catch (error) {
      // The ends that etcd holds are known by now. Nobody can read the rest either, and the next call tries again.
      if (hasCode(error, 'ARCHIVE_UNAVAILABLE')) return;
      if (!hasCode(error, 'HISTORY_GONE') || this.#readThrough === undefined) throw error;
      this.#readThrough = undefined;
      await this.#readEnds(until, signal);
    }
  }

  #forget(): void {
    this.#ends.clear();
    this.#readThrough = undefined;
  }
}
