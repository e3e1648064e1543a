import type { Entry } from '../../client/index.ts';
import { NONE } from '../../keys/path.ts';
import { healthOf, type Level, worse } from './health.ts';
import { readable } from './scope.ts';
import { memoize } from './value.ts';

/** A namespace, service, deployment or pod, with the health of all that is in it. */
export interface TreeNode {
  /** Its escaped segments, joined by slashes. */
  id: string;
  label: string;
  /** 0 for a namespace, up to 3 for a pod. */
  depth: number;
  /** The path of its own record, if it has one. */
  key?: string;
  level: Level;
  /** Pods that are ready, out of those that have not completed. */
  ready: number;
  pods: number;
  children: Map<string, TreeNode>;
}

const PLACEHOLDERS = ['No namespace', 'No service', 'No workload', NONE];

const digest = memoize(({ key, value }: Entry) => ({
  segments: key.split('/').slice(1),
  level: healthOf(key, value).level,
}));

/** Tells whether an entry is a second copy of another among `entries`. */
export const copyTest = memoize((entries: readonly Entry[]): ((entry: Entry) => boolean) => {
  const keys = new Set(entries.map(({ key }) => key));
  return ({ aliasOf }) => aliasOf !== undefined && keys.has(aliasOf);
});

/** The namespaces that hold these entries. A pod counts under each Service that selects it, and once in all. */
export function buildTree(entries: readonly Entry[]): Map<string, TreeNode> {
  const roots = new Map<string, TreeNode>();
  const isCopy = copyTest(entries);
  const workloads = new Set(entries.filter(({ key }) => key.startsWith('deployment/')).map(({ key }) => key));
  for (const entry of entries) {
    const { segments, level } = digest(entry);
    // Whether a workload is failing is its own record's to say, as in the table. A failing pod of it asks for a look.
    const isJudged =
      level === 'bad' && segments.length === 4 && workloads.has(['deployment', ...segments.slice(0, 3)].join('/'));
    let siblings = roots;
    for (const [depth, segment] of segments.entries()) {
      const node = siblings.get(segment) ?? addNode(siblings, segments.slice(0, depth + 1));
      if (depth === segments.length - 1) node.key = entry.key;
      // That a namespace is active says nothing of what runs in it.
      if (segments.length > 1 || level !== 'ok') node.level = worse(node.level, isJudged && depth < 3 ? 'warn' : level);
      if (segments.length === 4 && level !== 'none' && !(depth === 0 && isCopy(entry))) {
        node.pods += 1;
        if (level === 'ok') node.ready += 1;
      }
      siblings = node.children;
    }
  }
  return roots;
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

/** The nodes on show, in order. Placeholders, and namespaces without pods, come last among their siblings. */
export function flatten(nodes: Map<string, TreeNode>, isOpen: (node: TreeNode) => boolean): TreeNode[] {
  const rank = ({ id, depth, pods }: TreeNode): number => Number(depth === 0 ? pods === 0 : id.endsWith(`/${NONE}`));
  return [...nodes.values()]
    .sort((a, b) => rank(a) - rank(b) || (a.id < b.id ? -1 : 1))
    .flatMap((node) => (isOpen(node) ? [node, ...flatten(node.children, isOpen)] : [node]));
}
