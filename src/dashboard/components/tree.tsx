import type { VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import type { Entry } from '../../client/index.ts';
import { TREE_KINDS } from '../model/scope.ts';
import { buildTree, flatten, tagOf, type TreeNode } from '../model/tree.ts';
import { usePage } from '../state/page.ts';
import { Dot } from './notice.tsx';
import { type RowProps, VirtualList } from './virtual-list.tsx';

/** Namespaces, services, deployments and pods. Choosing a pod opens it. Any other node becomes the scope. */
export function Tree({ entries, onChosen }: { entries: readonly Entry[]; onChosen: () => void }): VNode {
  const { route, navigate } = usePage();
  const [toggled, setToggled] = useState<ReadonlyMap<string, boolean>>(new Map());
  const roots = useMemo(() => buildTree(entries), [entries]);
  const [busy, alsoBusy] = [...roots.values()].filter(({ pods }) => pods > 0);
  // At first only the nodes that lead to the scope are open. With no scope, a sole namespace with pods is open.
  const opened = route.scope ?? (alsoBusy ? undefined : busy?.id);
  const isOpen = ({ id }: TreeNode): boolean => toggled.get(id) ?? `${opened ?? ''}/`.startsWith(`${id}/`);
  const nodes = useMemo(() => flatten(roots, isOpen), [roots, toggled, opened]);
  const setOpen = (node: TreeNode, open: boolean): void => setToggled(new Map(toggled).set(node.id, open));

  function choose(node: TreeNode): void {
    const kind = TREE_KINDS.slice(node.depth + 1).includes(route.kind ?? '') ? route.kind : undefined;
    if (node.depth === 3) navigate({ record: node.key });
    else navigate({ scope: node.id, kind, record: route.record && node.key });
    setOpen(node, true);
    onChosen();
  }

  function onKey(key: string, node: TreeNode): string | undefined {
    if (key === 'ArrowRight') setOpen(node, true);
    if (key !== 'ArrowLeft') return undefined;
    if (node.children.size === 0 || !isOpen(node)) return node.id.replace(/\/[^/]*$/, '');
    setOpen(node, false);
    return undefined;
  }

  function renderRow(node: TreeNode, props: RowProps): VNode {
    const tag = node.key && tagOf(node);
    const expanded = node.children.size > 0 ? isOpen(node) : undefined;
    return (
      <div
        key={node.id}
        {...props}
        style={{ ...props.style, '--depth': node.depth }}
        role="treeitem"
        title={`${node.depth === 2 ? 'workload' : TREE_KINDS[node.depth]} ${node.label}`}
        aria-level={node.depth + 1}
        aria-expanded={expanded}
        aria-selected={node.depth === 3 ? node.key === route.record : node.id === route.scope}
      >
        <span
          class="twisty"
          onClick={(event) => {
            if (expanded === undefined) return;
            event.stopPropagation();
            setOpen(node, !expanded);
          }}
        />
        <Dot level={node.level} />
        <span class="name">{node.label}</span>
        {tag && <span class="tag">{tag}</span>}
        {node.depth < 3 && node.pods > 0 && (
          <span class={node.ready < node.pods ? `tally ${node.level}` : 'tally'} title="Pods ready">
            {node.ready}/{node.pods}
          </span>
        )}
      </div>
    );
  }

  const list = { items: nodes, renderRow, onKey, onChoose: choose };
  return <VirtualList role="tree" label="Namespaces" rowHeight={28} keyOf={(node) => node.id} {...list} />;
}
