import { hasCode } from '../../errors/index.ts';
import type { KindInfo } from '../../events/index.ts';
import { builtInDefinitions } from '../../keys/built-in.ts';
import { type Definition, encodeSegment, filter, NONE, type Selection } from '../../keys/index.ts';
import { ANY, decodeSegment, parsePath } from '../../keys/path.ts';
import { companionOf, findKind, isEventPath, resolveKind, workloadSegment } from '../../kinds/index.ts';
import { findByName, fullNameOf } from '../../query/index.ts';
import type { CollectionInfo } from '../../store/index.ts';
import { usageError } from '../exit.ts';
import { note } from '../terminal/output.ts';
import { shellWord } from '../terminal/text.ts';
import type { Reader } from './reader.ts';

/** The options that narrow a command's path. */
export interface SelectionFlags {
  namespace?: string;
  selector?: string;
  where?: string[];
}

/** The records that a command was asked about. */
export interface Subject {
  selection: Selection;
  query: { labels: string | undefined; where: string[] };
  /** The path and namespace as the user would type them again. */
  typed: string;
  /** The user typed `KIND/NAME`, so the subject is one object, whose full path may be unknown. */
  named: boolean;
  /** Set if the user typed the name of a Kubernetes kind, and for `KIND/NAME`, the object's name. */
  kind?: KindInfo | undefined;
  name?: string | undefined;
  /** The subject is nothing but Kubernetes Events. */
  isEvents: boolean;
}

/** A record of `endpoint` joins all the slices of a Service. Like an Endpoints object, it has the Service's name. */
const ENDPOINTS = /^(endpoints?|ep)$/i;

type Shape = Pick<Definition, 'root' | 'segments'>;
type Found = Pick<Subject, 'selection' | 'named' | 'kind' | 'name'>;

/**
 * Reads a command's path, which may also be `KIND` or `KIND/NAME` as kubectl users type them. With `isKind`, a text such
 * as `pod/web` is never taken for a path.
 */
export async function subjectOf(
  reader: Reader,
  path: string,
  options: SelectionFlags,
  isKind = false,
): Promise<Subject> {
  const { namespace, selector, where = [] } = options;
  const found = await locate(reader, path, namespace, isKind);
  const workload = found.named ? undefined : otherWorkloadOf(found.kind);
  const words = [...(path === '' ? [] : [path]), ...(namespace === undefined ? [] : ['-n', namespace])];
  return {
    ...found,
    isEvents: isEventPath(String(found.selection)),
    query: { labels: selector, where: workload ? [...where, `kind=${workload}`] : where },
    typed: words.map(shellWord).join(' '),
  };
}

/** A node is stored as two records. For a command that follows changes, `node/NAME` means both of them. */
export function withBothHalves(subject: Subject): Subject {
  const other = subject.named ? companionOf(String(subject.selection)) : undefined;
  return other ? { ...subject, selection: [String(subject.selection), other] } : subject;
}

async function locate(reader: Reader, path: string, namespace: string | undefined, isKind: boolean): Promise<Found> {
  const segments = parsePath(path);
  const asPath = { selection: namespace === undefined ? path : filter.inNamespace(namespace, path), named: false };
  const [kind, name] = segments;
  if (kind === undefined || segments.length > 2 || segments.includes(ANY)) return asPath;
  if (namespace === undefined && !isKind && isPlainPath(kind, name)) return asPath;

  const collections = await reader.collections();
  if (name !== undefined && collections.some(({ root }) => root === segments.join('/'))) return asPath;
  const own = collections.find(({ root }) => root.split('/')[0] === kind && !isBuiltInRoot(kind));
  if (own && (namespace === undefined || own.root !== kind)) return asPath;
  const root = collections.find((collection) => collection.root === kind);
  // A user's collection comes first. So does a built-in one, unless -n shows that a kind of the same name is meant.
  const isRoot =
    own !== undefined || (root !== undefined && (namespace === undefined || root.segments.includes('namespace')));
  const info = own ? undefined : await kindNamed(reader, kind, !isRoot);
  const shape = info ? shapeOf(info, collections) : root;
  if (!shape) {
    if (collections.every((collection) => collection.root.split('/')[0] !== kind))
      await refuseUnknown(reader, path, name === undefined && (isKind || namespace !== undefined));
    return asPath;
  }
  if (root && !own && !info && namespace !== undefined) await mentionNamesake(reader, kind);

  if (name === undefined) {
    if (namespace !== undefined && !shape.segments.includes('namespace')) {
      throw usageError(`The records of ${shape.root} are in no namespace. Leave out -n.`);
    }
    return { selection: patternIn(shape, namespace), named: false, kind: info };
  }
  const isCollection = collections.includes(shape as CollectionInfo);
  if (
    isCollection &&
    shape.segments.includes('namespace') &&
    shape.root !== 'namespace' &&
    namespace === undefined &&
    !isKind
  ) {
    throw usageError(
      `No collection is named ${kind}. Did you mean ${shape.root}/${name}? For the object named ${name}, add -n NAMESPACE.`,
    );
  }
  if (info?.kind === 'EndpointSlice' && !ENDPOINTS.test(kind)) {
    throw usageError('The EndpointSlices of a Service are joined in one record. Ask for endpoints/SERVICE.');
  }
  const last = otherWorkloadOf(info) ? workloadSegment(info!.kind, name) : name;
  return { selection: patternIn(shape, namespace, last), named: true, kind: info, name: decodeSegment(name) };
}

/**
 * Throws the store's error for a path in no collection. Where kinds are recorded, it also says where to look them up,
 * and with `mayBeName`, how to name an object.
 */
async function refuseUnknown(reader: Reader, path: string, mayBeName: boolean): Promise<void> {
  if ((await reader.kinds()).length === 0) return;
  const naming = mayBeName ? ` If it is an object's name, put the kind before it, as in deploy/${path}.` : '';
  await reader.staleness(path).catch((error: unknown) => {
    throw hasCode(error, 'INVALID')
      ? usageError(`${error.message}\nNor is it a kind. \`annals kinds\` lists those.${naming}`)
      : error;
  });
}

/** A built-in collection, such as `route`, hides a custom kind of the same name. */
async function mentionNamesake(reader: Reader, root: string): Promise<void> {
  const namesake = findByName(await reader.kinds(), root);
  if (namesake)
    note(`${root} is a collection of Annals. For the kind ${namesake.kind}, write ${fullNameOf(namesake)}.`);
}

/** The kind that a name means. Only with `mayBeCustom` is the registry asked which kinds its mirror has met. */
async function kindNamed(reader: Reader, typed: string, mayBeCustom: boolean): Promise<KindInfo | undefined> {
  const builtIn = findKind(ENDPOINTS.test(typed) ? 'endpointslices' : typed);
  if (builtIn) return { ...builtIn, path: builtIn.root };
  return mayBeCustom ? resolveKind(await reader.kinds(), decodeSegment(typed)) : undefined;
}

function shapeOf({ path, namespaced }: KindInfo, collections: readonly CollectionInfo[]): Shape {
  const own = namespaced
    ? { root: path, segments: ['namespace', 'name'] }
    : { root: `${path}/${NONE}`, segments: ['name'] };
  return collections.find(({ root }) => root === path) ?? own;
}

/** The kind of a workload other than a Deployment, which tells it from the rest of its collection. */
function otherWorkloadOf(kind: KindInfo | undefined): string | undefined {
  return kind?.path === 'deployment' && kind.kind !== 'Deployment' ? kind.kind : undefined;
}

function isBuiltInRoot(first: string): boolean {
  return builtInDefinitions.some(({ root }) => root.split('/')[0] === first);
}

/** Whether a path without `-n` is to be read literally. `node/NAME` begins like a path, but is `KIND/NAME`. */
function isPlainPath(first: string, second: string | undefined): boolean {
  return isBuiltInRoot(first) && (first !== 'node' || [undefined, 'info', 'status'].includes(second));
}

function patternIn({ root, segments }: Shape, namespace: string | undefined, name?: string): string {
  const filled = segments.map((segment, index) => {
    if (name !== undefined && index === segments.length - 1) return name;
    return segment === 'namespace' && namespace !== undefined ? encodeSegment(namespace) : ANY;
  });
  return [root, ...filled].join('/');
}

/** A query with only the conditions that were given. Destructive calls refuse a condition set to `undefined`. */
export function givenQuery({ selector, where = [] }: SelectionFlags): { labels?: string; where?: string[] } {
  return { ...(selector !== undefined && { labels: selector }), ...(where.length > 0 && { where }) };
}
