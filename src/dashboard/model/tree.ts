import type { Entry } from '../../client/index.ts';
import { NONE } from '../../keys/path.ts';
import {
  healthOf,
  recordIdOf,
  type Level,
  parseWorkloadSegment,
  replicasOf,
  tableOf,
  worse,
} from '../../kinds/index.ts';
import { memoize } from './memoize.ts';
import { compareTexts, sortable } from './order.ts';
import { readable } from './scope.ts';

/** A namespace, service, deployment, pod or kind of custom resource, with the worst health of everything in it. */
export interface TreeNode {
  /** The node's escaped segments, joined by slashes. */
  id: string;
  label: string;
  /** 0 for a namespace, up to 3 for a pod. */
  depth: number;
  /** The path of the node's own record, if it has one. */
  key?: string;
  /** For a kind of custom resource, the path that its objects lie under. */
  table?: string;
  level: Level;
  /** How many pods are ready, out of the `pods` that should be. For a kind, these count its objects. */
  ready: number;
  pods: number;
  children: Map<string, TreeNode>;
}

const PLACEHOLDERS = ['No namespace', 'No service', 'No workload', NONE];

const digest = memoize(({ key, value }: Entry) => ({
  segments: key.split('/').slice(1),
  level: healthOf(key, value).level,
  replicas: key.startsWith('deployment/') ? replicasOf(value) : undefined,
}));

/** Makes a test of whether an entry is an alias whose original is also among `entries`. */
export const copyTest = memoize((entries: readonly Entry[]): ((entry: Entry) => boolean) => {
  const keys = new Set(entries.map(({ key }) => key));
  return ({ aliasOf }) => aliasOf !== undefined && keys.has(aliasOf);
});

/**
 * Builds the tree of these entries. A workload with replicas counts as its own record says, since some of the pods
 * that it wants may not exist. Other pods count one by one. Each counts under all its Services, and once in all.
 */
export function buildTree(entries: readonly Entry[], customResources: readonly Entry[] = []): Map<string, TreeNode> {
  const roots = new Map<string, TreeNode>();
  const isCopy = copyTest(entries);
  const workloads = new Map(entries.filter(({ key }) => key.startsWith('deployment/')).map((each) => [each.key, each]));
  const replicated = new Set([...workloads].flatMap(([key, entry]) => (digest(entry).replicas ? recordIdOf(key) : [])));
  for (const entry of entries) {
    const { segments, level, replicas } = digest(entry);
    const isPod = segments.length === 4;
    const workloadPath = isPod ? ['deployment', ...segments.slice(0, 3)].join('/') : '';
    const workload = workloads.get(workloadPath);
    // Only a workload's own record says whether the workload is failing. A failing pod makes it a warning.
    const levelAbove = level === 'bad' && workload ? 'warn' : level;
    const isReplica = replicated.has(recordIdOf(workloadPath));
    const share = isPod && level !== 'none' ? { ready: Number(level === 'ok'), wanted: 1 } : replicas;
    let siblings = roots;
    for (const [depth, segment] of segments.entries()) {
      const node = siblings.get(segment) ?? addNode(siblings, segments.slice(0, depth + 1));
      if (depth === segments.length - 1) node.key = entry.key;
      // An active namespace says nothing about what runs in it.
      if (segments.length > 1 || level !== 'ok') node.level = worse(node.level, depth < 3 ? levelAbove : level);
      // A Service may select only some pods of a workload. Those pods have no workload record above them.
      const isCountedElsewhere = depth === 0 ? isCopy(entry) || isReplica : isReplica && workload !== undefined;
      if (share && !isCountedElsewhere) {
        node.ready += share.ready;
        node.pods += share.wanted;
      }
      siblings = node.children;
    }
  }
  for (const entry of customResources) addCustomResource(roots, entry);
  return roots;
}

/** Counts an object under a node for its kind, in its namespace. An object that tells no health is left out. */
function addCustomResource(roots: Map<string, TreeNode>, entry: Entry): void {
  const { segments, level } = digest(entry);
  const [kind = '', name = NONE] = segments;
  if (level === 'none') return;
  const namespace = roots.get(name) ?? addNode(roots, [name]);
  // No Service's name has an equals sign, so the node's id is its own.
  const node = namespace.children.get(`=${kind}`) ?? addNode(namespace.children, [name, `=${kind}`]);
  node.label = readable(kind).split('.')[0] as string;
  node.table = tableOf(entry.key);
  node.level = worse(node.level, level);
  node.ready += Number(level === 'ok');
  node.pods += 1;
  namespace.level = worse(namespace.level, level);
}

/** The short name of the kind that a node stands for. Namespaces and pods need none. */
export function tagOf({ depth, label }: TreeNode): string | undefined {
  if (depth !== 2) return depth === 1 ? 'svc' : undefined;
  const { shortNames, kind } = parseWorkloadSegment(label).kind;
  return shortNames[0] ?? kind.toLowerCase();
}

function addNode(siblings: Map<string, TreeNode>, segments: string[]): TreeNode {
  const depth = segments.length - 1;
  const segment = segments[depth] as string;
  const label = (segment === NONE && PLACEHOLDERS[depth]) || readable(segment);
  const node: TreeNode = {
    id: segments.join('/'),
    label,
    depth,
    level: 'none',
    ready: 0,
    pods: 0,
    children: new Map(),
  };
  siblings.set(segment, node);
  return node;
}

/** The visible nodes, in order. Empty namespaces come last, and so do placeholders and then kinds. */
export function flatten(nodes: Map<string, TreeNode>, isOpen: (node: TreeNode) => boolean): TreeNode[] {
  const rank = ({ id, depth, pods, level, table }: TreeNode): number =>
    table ? 2 : Number(depth === 0 ? pods === 0 && level === 'none' : id.endsWith(`/${NONE}`));
  return [...nodes.values()]
    .map((node) => ({ node, order: `${rank(node)} ${sortable(node.id)}` }))
    .sort((a, b) => compareTexts(a.order, b.order))
    .map(({ node }) => node)
    .flatMap((node) => (isOpen(node) ? [node, ...flatten(node.children, isOpen)] : [node]));
}
