import { listKinds } from '../../insight/kinds.ts';
import { mirrorSource } from '../../keys/mirror-source.ts';
import { NONE } from '../../keys/path.ts';
import { type CredentialRule, credentialRule, workloadSegment } from '../../kinds/index.ts';
import { fullNameOf } from '../../query/index.ts';
import type { KindStatus, Registry, WriteRequest } from '../../store/index.ts';
import { pathOf } from '../mirror/model/paths.ts';
import { notes, type SavedScope } from '../mirror/notes.ts';
import type { Arrival, ObjectName } from './arrival.ts';

/** A kind, and the namespaces in which it was ever recorded. `undefined` among them stands for all. */
interface RecordedKind extends KindStatus {
  namespaces: Set<string | undefined>;
}

/** What the registry's mirror records, as of one moment. It says under which record a request is filed. */
export class RecordedKinds {
  /** The rule by which the mirror finds credentials. Undefined if no digest of an object may be stored. */
  readonly rule: CredentialRule | undefined;
  readonly #kinds: Map<string, RecordedKind>;

  static async read(registry: Registry, signal: AbortSignal | undefined): Promise<RecordedKinds> {
    const [kinds, coverage = [], scope] = await Promise.all([
      listKinds(registry, { signal }),
      registry.internals.coverage(mirrorSource, { signal }),
      registry.notes.get<SavedScope>(notes.scope, { signal }),
    ]);
    const recorded = kinds.map((kind) => {
      const own = coverage.filter((entry) => (entry.kind ? entry.kind === kind.name : entry.path === kind.path));
      const namespaces = new Set(own.flatMap(({ periods, namespace }) => periods.map(() => namespace)));
      return { ...kind, namespaces };
    });
    return new RecordedKinds(recorded, scope);
  }

  private constructor(kinds: readonly RecordedKind[], scope: SavedScope | undefined) {
    this.#kinds = new Map(kinds.map((kind) => [kind.name, kind]));
    this.rule = scope?.credentials && !scope.hasTransform ? credentialRule(scope.credentials) : undefined;
  }

  get isEmpty(): boolean {
    return this.#kinds.size === 0;
  }

  /** The request as it is stored. Undefined if its object is not recorded. */
  file({ object, ...request }: Arrival): WriteRequest | undefined {
    const kind = this.#kinds.get(fullNameOf(object));
    const namespace = kind?.path === 'namespace' ? object.name : object.namespace;
    const isEverywhere = object.name === undefined && namespace === undefined && Boolean(kind?.namespaces.size);
    if (!kind || !(isEverywhere || kind.namespaces.has(undefined) || kind.namespaces.has(namespace))) return undefined;
    const subject = subjectOf(kind, object);
    // The same content has another digest in another version of its API.
    const digest = object.version === kind.version && this.rule ? request.digest : undefined;
    return subject === undefined ? undefined : { subject, ...request, digest };
  }
}

function subjectOf({ kind, path, namespaced }: KindStatus, { namespace, name }: ObjectName): string | undefined {
  const last = name === undefined ? NONE : path === 'deployment' ? workloadSegment(kind, name) : name;
  const scope = namespaced ? [namespace ?? NONE] : path.startsWith('resource/') ? [NONE] : [];
  const { requests } = mirrorSource;
  try {
    const subject = requests.subjectOf(pathOf(path, ...scope, last));
    return name !== undefined || subject === undefined ? subject : requests.groupsOf(subject).at(namespace ? 0 : -1);
  } catch {
    // No record can have this name.
    return undefined;
  }
}
