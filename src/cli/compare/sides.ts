import { hasCode } from '../../errors/index.ts';
import { encodeSegment } from '../../keys/index.ts';
import { findKind, recordIdOf, tableOf } from '../../kinds/index.ts';
import { fullNameOf, type Point } from '../../query/index.ts';
import type { CollectionInfo } from '../../store/index.ts';
import { usageError } from '../exit.ts';
import { connectMember, type FleetFlags, type FleetMember, readFleet } from '../fleet.ts';
import type { Invocation } from '../invocation.ts';
import { type Reader, readerOf } from '../records/reader.ts';

/** A namespace or a whole cluster, as `[CLUSTER:]NAMESPACE` or `CLUSTER:` names it. */
interface Place {
  cluster?: string | undefined;
  namespace?: string | undefined;
}

/** The flags that say what is compared with what. */
export interface SideFlags extends FleetFlags {
  namespace?: string;
  with: string;
  from?: Point;
  to?: Point;
}

function parsePlace(text: string, flag: string): Place {
  const match = /^(?:([^:]+):)?([^:]*)$/.exec(text);
  if (!match || text === '') throw usageError(`${flag} takes NAMESPACE, CLUSTER:NAMESPACE or CLUSTER:, not "${text}".`);
  return { cluster: match[1], namespace: match[2] || undefined };
}

function placesOf(flags: SideFlags): [Place, Place] {
  const first = flags.namespace === undefined ? {} : parsePlace(flags.namespace, '-n');
  const second = parsePlace(flags.with, '--with');
  if (first.namespace === undefined && second.namespace !== undefined) {
    const asCluster = second.cluster ?? second.namespace;
    throw usageError(`Name the namespace to compare with -n. To compare whole clusters, write --with ${asCluster}:`);
  }
  return [first, { cluster: second.cluster ?? first.cluster, namespace: second.namespace ?? first.namespace }];
}

/** One of the two things that are compared. */
export class Side {
  readonly reader: Reader;
  readonly cluster: string | undefined;
  readonly namespace: string | undefined;
  /** What the user calls it. */
  readonly label: string;
  readonly at: Point | undefined;
  readonly #collections: readonly CollectionInfo[];
  readonly #doubts = new Map<string, Promise<string | undefined>>();

  constructor(reader: Reader, collections: CollectionInfo[], { cluster, namespace }: Place, at: Point | undefined) {
    this.reader = reader;
    this.cluster = cluster;
    this.namespace = namespace;
    this.label = [cluster, namespace].filter(Boolean).join(':') || 'this cluster';
    this.at = at;
    this.#collections = collections;
  }

  /** A path's segments, and the index of its namespace among them. That is -1 if it has none. */
  #split(path: string): { segments: string[]; index: number; root: string } {
    const { root = tableOf(path), segments = [] } =
      this.#collections.find((each) => path.startsWith(`${each.root}/`)) ?? {};
    const own = segments.indexOf('namespace');
    return { segments: path.split('/'), index: own === -1 ? own : root.split('/').length + own, root };
  }

  /** What a record of this side has in common with its counterpart, whichever Service each is filed under. */
  idOf(key: string): string {
    const { segments, index } = this.#split(recordIdOf(key));
    return (this.namespace === undefined ? segments : segments.toSpliced(index, 1)).join('/');
  }

  /** The path under which the counterpart of a record of this side would lie in `other`. */
  homeIn(other: Side, key: string): string {
    const { segments, index, root } = this.#split(key);
    if (index === -1) return root;
    const namespace = other.namespace === undefined ? segments[index] : encodeSegment(other.namespace);
    return [...segments.slice(0, index), namespace].join('/');
  }

  /** Why a record of this kind might be under `path` although none was found. Undefined if it is certainly absent. */
  doubtAbout(path: string, kind: string, signal: AbortSignal): Promise<string | undefined> {
    const workload = path.startsWith('deployment/') ? findKind(kind) : undefined;
    const unseen = `you may not see all of that in ${this.label}`;
    const ask = async (): Promise<string | undefined> => {
      const options = { at: this.at, kind: workload && fullNameOf(workload), signal };
      try {
        const { unrecorded, visible } = await this.reader.coverage(path, options);
        return unrecorded[0] ? `in ${this.label}, ${unrecorded[0].reason}` : visible && unseen;
      } catch (error) {
        // A path is invalid where its collection has never been written to.
        if (!hasCode(error, 'FORBIDDEN', 'INVALID')) throw error;
        return error.code === 'FORBIDDEN' ? unseen : undefined;
      }
    };
    const id = `${path} ${kind}`;
    if (!this.#doubts.has(id)) this.#doubts.set(id, ask());
    return this.#doubts.get(id)!;
  }
}

async function readerFor(cli: Invocation, fleet: FleetMember[] | undefined, cluster?: string): Promise<Reader> {
  if (cluster === undefined || cli.server !== undefined) return cli.reader({ cluster });
  const member = fleet?.find(({ name }) => name === cluster);
  if (member) return readerOf(await connectMember(cli, member), cli.signal);
  throw usageError(
    fleet
      ? `No cluster is named ${cluster}. There are: ${fleet.map(({ name }) => name).join(', ')}.`
      : `Say where the cluster ${cluster} is recorded, with --cluster ${cluster}=PREFIX, --fleet FILE or --server URL.`,
  );
}

/** Whether the global options or the environment name a registry beside those of the fleet. */
function namesRegistry({ globals }: Invocation, { fleet }: FleetFlags): boolean {
  const { ANNALS_ENDPOINTS, ANNALS_PREFIX } = process.env;
  // The clusters of `--cluster` lie in the etcd that the endpoints name, so those alone do not choose among them.
  return Boolean(globals.prefix || ANNALS_PREFIX || (fleet && (globals.endpoints || ANNALS_ENDPOINTS)));
}

/** Connects to both sides. Two namespaces of one cluster share a connection. */
export async function openSides(cli: Invocation, flags: SideFlags): Promise<[Side, Side]> {
  const [first, second] = placesOf(flags);
  const fleet = await readFleet(flags);
  if (fleet && cli.server !== undefined) {
    throw usageError(
      'A gateway knows its own clusters. Leave out --cluster and --fleet, or name etcd with --endpoints.',
    );
  }
  if (first.cluster === undefined && !namesRegistry(cli, flags)) {
    first.cluster = fleet?.find(({ name }) => name !== second.cluster)?.name;
    second.cluster ??= first.cluster;
  }
  const isOneCluster = first.cluster === second.cluster;
  if (isOneCluster && first.namespace === second.namespace && (flags.from ?? flags.to) === undefined) {
    throw usageError('Both sides are the same. Give --with another namespace or cluster.');
  }
  const reader = await readerFor(cli, fleet, first.cluster);
  const other = isOneCluster ? reader : await readerFor(cli, fleet, second.cluster);
  return [
    new Side(reader, await reader.collections(), first, flags.from),
    new Side(other, await other.collections(), second, flags.to),
  ];
}
