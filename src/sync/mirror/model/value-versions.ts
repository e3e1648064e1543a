import { hash } from 'node:crypto';
import type { KubeObject, Stored } from '../../../k8s/index.ts';

// A Secret's withheld values all look alike. So its record gains `valueVersions`: for each value that the mirror has seen
// change, the resource version of that change. To see one, the mirror keeps digests of the values, but only in memory.

type Versions = Record<string, string>;

/** What is remembered of one Secret's values. */
export interface ValueMemory {
  digests: Map<string, string>;
  versions: Versions | undefined;
}

/** Notes which values of withheld Secrets change. */
export class ValueVersions {
  /** What earlier leaders stored, by UID. An entry is removed when its Secret is first seen. */
  readonly #inherited = new Map<string, Versions>();

  inherit(stored: Partial<KubeObject>): void {
    if (stored.valueVersions) this.#inherited.set(stored.metadata!.uid!, stored.valueVersions as Versions);
  }

  /** `earlier` describes the Secret's previous version, if the mirror has seen it. */
  track({ data, metadata: { uid, resourceVersion } }: Stored, earlier: ValueMemory | undefined): ValueMemory {
    const known = new Map(Object.entries((earlier ? earlier.versions : this.#inherited.get(uid)) ?? {}));
    this.#inherited.delete(uid);
    const digests = new Map(
      Object.entries(data ?? {}).map(([key, value]) => [key, hash('sha1', String(value), 'base64')]),
    );
    const versions = [...digests].flatMap(([key, digest]) => {
      const version = (earlier?.digests.get(key) ?? digest) === digest ? known.get(key) : resourceVersion;
      return version === undefined ? [] : [[key, version] as const];
    });
    return { digests, versions: versions.length > 0 ? Object.fromEntries(versions) : undefined };
  }
}
