import { builtInDefinitions } from '../../keys/built-in.ts';
import { type Definition, encodeSegment, filter, type Selection } from '../../keys/index.ts';
import { mirrorSource } from '../../keys/mirror-source.ts';
import { ANY, parsePath } from '../../keys/path.ts';
import { type Home, homeOf, namesResource, workloadSegment } from '../../kinds/index.ts';
import type { Registry } from '../../store/index.ts';
import { notesOfSource } from '../../store/internal.ts';
import { usageError } from '../exit.ts';
import { shellWord } from '../terminal/text.ts';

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
}

type Shape = Pick<Definition, 'root' | 'segments'>;
type Found = Pick<Subject, 'selection' | 'named'> & { workload?: string };

/** Reads a command's path, which may also be `KIND` or `KIND/NAME` as kubectl users type them. */
export async function subjectOf(registry: Registry, path: string, options: SelectionFlags): Promise<Subject> {
  const { namespace, selector, where = [] } = options;
  const { selection, named, workload } = await locate(registry, path, namespace);
  const words = [...(path === '' ? [] : [path]), ...(namespace === undefined ? [] : ['-n', namespace])];
  return {
    selection,
    named,
    query: { labels: selector, where: workload ? [...where, `kind=${workload}`] : where },
    typed: words.map(shellWord).join(' '),
  };
}

async function locate(registry: Registry, path: string, namespace: string | undefined): Promise<Found> {
  const segments = parsePath(path);
  const asPath = { selection: namespace === undefined ? path : filter.inNamespace(namespace, path), named: false };
  const [kind, name] = segments;
  if (kind === undefined || segments.length > 2 || segments.includes(ANY)) return asPath;
  if (namespace === undefined && isPlainPath(kind, name)) return asPath;

  const collections = await registry.collections();
  if (name !== undefined && collections.some(({ root }) => root === segments.join('/'))) return asPath;
  const own = collections.find(({ root }) => root.split('/')[0] === kind && !isBuiltInRoot(kind));
  if (own && (namespace === undefined || own.root !== kind)) return asPath;
  const home: Home | undefined = own ?? homeOf(kind) ?? collections.find(({ root }) => root === kind);
  const shape = home ? collections.find(({ root }) => root === home.root) : await mirroredKind(registry, kind);
  if (!shape) return asPath;

  const namespaced = shape.segments.includes('namespace') && shape.root !== 'namespace';
  if (name === undefined) {
    if (namespace !== undefined && !shape.segments.includes('namespace')) {
      throw usageError(`The records of ${shape.root} are in no namespace. Leave out -n.`);
    }
    return { selection: patternIn(shape, namespace), named: false, workload: home?.workload };
  }
  if (home && namespaced && namespace === undefined) {
    throw usageError(
      `No collection is named ${kind}. Did you mean ${shape.root}/${name}? For the object named ${name}, add -n NAMESPACE.`,
    );
  }
  const last = home?.workload ? workloadSegment(home.workload, name) : name;
  return { selection: patternIn(shape, namespace, last), named: true };
}

function isBuiltInRoot(first: string): boolean {
  return builtInDefinitions.some(({ root }) => root.split('/')[0] === first);
}

/** Whether a path without `-n` is to be read literally. `node/NAME` begins like a path, but is `KIND/NAME`. */
function isPlainPath(first: string, second: string | undefined): boolean {
  return isBuiltInRoot(first) && (first !== 'node' || [undefined, 'info', 'status'].includes(second));
}

/** Finds the part of `resource` that holds a kind, if the mirror was asked for that kind. */
async function mirroredKind(registry: Registry, kind: string): Promise<Shape | undefined> {
  const prefix = `${notesOfSource(mirrorSource).state}resource/`;
  const mirrored = [...(await registry.notes.list(prefix)).keys()].map((note) => note.slice(prefix.length));
  const [match, ...others] = mirrored.filter((segment) => namesResource(kind, segment));
  if (others.length > 0) throw usageError(`${kind} may be ${[match, ...others].join(' or ')}. Add its group.`);
  return match === undefined ? undefined : { root: `resource/${match}`, segments: ['namespace', 'name'] };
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
