import type { SqlSource } from '../../events/index.ts';
import { metKinds } from '../../insight/kinds.ts';
import { builtInDefinitions } from '../../keys/built-in.ts';
import { filter, type Selection } from '../../keys/index.ts';
import { encodeSegment } from '../../keys/path.ts';
import { EVENTS, type TableName } from '../../kinds/index.ts';
import { BUILT_IN_KINDS, labelsOfPath } from '../../kinds/names.ts';
import { findByName } from '../../query/kind-name.ts';
import type { RowLabels } from '../../store/internal.ts';
import type { TableNeeds } from '../protocol.ts';
import type { Place, Reading } from './source.ts';

/** Past this many places, a selection costs more than it saves. */
const MOST_PLACES = 200;
/** These repeat the core Events, so an answer lacks nothing where they are not recorded. */
const COPIED_EVENTS = `${EVENTS}.events.k8s.io`;
const WITH_CONTAINERS = BUILT_IN_KINDS.filter(({ root }) => root === 'pod' || root === 'deployment');

/** The records that a table's rows can come from. */
export interface Scope {
  labels: RowLabels;
  /** Where the rows lie. It is empty if the registry can have none. */
  places: Place[];
  /** What the query is about, which is what gaps and staleness are reported for. */
  subjects: Place[];
  unknownKinds: NonNullable<SqlSource['unknownKinds']>;
  /** The encrypted collections that the query names by their kind. */
  encrypted: string[];
}

export function selectionOf(places: readonly Place[]): Selection {
  return places.map(({ path, namespace }) => (namespace === undefined ? path : filter.inNamespace(namespace, path)));
}

export async function scopeOf(reading: Reading, table: TableName, needs: TableNeeds): Promise<Scope> {
  const { namespaces } = needs;
  const kinds = table === 'events' ? ['Event'] : table === 'containers' ? withContainers(needs.kinds) : needs.kinds;
  const everything = { paths: [''], subjects: [''], unknownKinds: [], encrypted: [] };
  const ofEvents = { ...everything, paths: [EVENTS], subjects: [EVENTS] };
  const { paths, subjects, ...rest } =
    table === 'events' ? ofEvents : kinds ? await pathsOf(reading, kinds) : everything;
  if (table === 'containers') rest.unknownKinds = withoutContainers(needs.kinds);
  if (table === 'events' && needs.kinds) rest.unknownKinds = (await pathsOf(reading, needs.kinds)).unknownKinds;
  const definitions = reading.registry.internals.definitions();
  const hasNamespaces = (path: string): boolean =>
    path === '' ||
    definitions.some(({ root, segments }) => `${path}/`.startsWith(`${root}/`) && segments.includes('namespace'));
  const inNamespaces = (all: string[]): Place[] => {
    // An empty name, or one that is too long for a path, is that of no namespace.
    const possible = namespaces?.filter(isSegment);
    if (!possible || possible.length * all.length > MOST_PLACES) return all.map((path) => ({ path }));
    return all.filter(hasNamespaces).flatMap((path) => possible.map((namespace) => ({ path, namespace })));
  };
  return { labels: { kinds, namespaces }, places: inNamespaces(paths), subjects: inNamespaces(subjects), ...rest };
}

function withContainers(kinds: readonly string[] | undefined): string[] {
  return WITH_CONTAINERS.map(({ kind }) => kind)
    .filter((kind) => kinds?.includes(kind) ?? true)
    .sort();
}

/** Those of some kinds that the table `containers` never has. */
function withoutContainers(kinds: readonly string[] = []): Scope['unknownKinds'] {
  return kinds
    .filter((kind) => withContainers([kind]).length === 0)
    .map((kind) => ({ kind, table: 'containers', meant: findByName(WITH_CONTAINERS, kind)?.kind }));
}

function isSegment(text: string): boolean {
  try {
    return encodeSegment(text) !== '';
  } catch {
    return false;
  }
}

/** The paths under which the records of some kinds lie. */
async function pathsOf(
  { registry, viewer, signal }: Reading,
  kinds: readonly string[],
): Promise<Pick<Scope, 'unknownKinds' | 'encrypted'> & Record<'paths' | 'subjects', string[]>> {
  const met = await metKinds(registry, { signal });
  const collections = registry.internals.definitions().filter(({ root }) => root !== 'resource');
  const known = [
    ...collections.flatMap((definition) => {
      const { root } = definition;
      const objects = BUILT_IN_KINDS.filter((kind) => kind.root === root && labelsOfPath(`${root}/x`, {}).kind);
      const names =
        builtInDefinitions.includes(definition) && objects.length > 0 ? objects.map(({ kind }) => kind) : [root];
      return names.map((kind) => ({ kind, path: root, isEncrypted: definition.encrypted }));
    }),
    ...met
      .filter(({ path }) => path.startsWith('resource/'))
      .map(({ kind, path }) => ({ kind, path, isEncrypted: false })),
  ];
  const found = known.filter(({ kind }) => kinds.includes(kind));
  const subjects = [...new Set(found.map(({ path }) => path))].sort();
  const unknown = kinds.filter((kind) => !found.some((one) => one.kind === kind));
  const meant = (kind: string): string | undefined =>
    (
      findByName([...BUILT_IN_KINDS, ...met], kind) ??
      known.find((one) => one.kind.toLowerCase() === kind.toLowerCase())
    )?.kind;
  // Users may write under resource/ too, so a kind that no mirror has met may lie anywhere there.
  const others =
    unknown.length > 0 ? ['resource'] : kinds.filter(isSegment).map((kind) => `resource/${encodeSegment(kind)}`);
  const isUnheardOf = async (kind: string): Promise<boolean> =>
    !isSegment(kind) ||
    (await registry.list(`resource/${encodeSegment(kind)}`, { limit: 1, signal })).items.length === 0;
  const unknownKinds: Scope['unknownKinds'] = [];
  // Which kinds there are is not for every caller to know.
  for (const kind of viewer ? [] : unknown) {
    if (await isUnheardOf(kind)) unknownKinds.push({ kind, ...(meant(kind) !== kind && { meant: meant(kind) }) });
  }
  const encrypted = found.filter(({ isEncrypted }) => isEncrypted).map(({ path }) => path);
  return {
    paths: [...new Set([...subjects, ...others])],
    subjects: subjects.filter((path) => path !== COPIED_EVENTS),
    unknownKinds,
    encrypted,
  };
}
