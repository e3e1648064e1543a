import type { VNode } from 'preact';
import { useEffect, useMemo, useState } from 'preact/hooks';
import type { Entry } from '../../client/index.ts';
import { nameSplitter } from '../model/names.ts';
import { TREE_KINDS } from '../model/scope.ts';
import { buildTree, flatten, tagOf, type TreeNode } from '../model/tree.ts';
import { usePage } from '../state/page.ts';
import { explaining } from '../state/route.ts';
import { Name } from './name.tsx';
import { Dot } from './notice.tsx';
import { type RowProps, VirtualList } from './virtual-list.tsx';
import { WhyButton } from './why/button.tsx';

interface Props {
  entries: readonly Entry[];
  customResources: readonly Entry[] | undefined;
  onChosen: () => void;
}

/** Namespaces and what runs in them. Choosing a pod opens it, and a kind its table. Any other node becomes the scope. */
export function Tree({ entries, customResources, onChosen }: Props): VNode {
  const { route, navigate } = usePage();
  const [toggled, setToggled] = useState<ReadonlyMap<string, boolean>>(new Map());
  const roots = useMemo(() => buildTree(entries, customResources), [entries, customResources]);
  const [busy, alsoBusy] = [...roots.values()].filter(({ pods }) => pods > 0);
  // At first only the nodes that lead to the scope are open. With no scope, a sole namespace with pods is open.
  const opened = route.scope ?? (alsoBusy ? undefined : busy?.id);
  const isOpen = ({ id }: TreeNode): boolean => toggled.get(id) ?? `${opened ?? ''}/`.startsWith(`${id}/`);
  const nodes = useMemo(() => flatten(roots, isOpen), [roots, toggled, opened]);
  const setOpen = (node: TreeNode, open: boolean): void => setToggled(new Map(toggled).set(node.id, open));
  const split = useMemo(() => nameSplitter(nodes.map(({ label }) => label)), [nodes.length, opened]);
  useEffect(() => {
    // A scope that the address brings must show, even under a node that the user had closed.
    const kept = [...toggled].filter(([id]) => !route.scope?.startsWith(`${id}/`));
    if (kept.length < toggled.size) setToggled(new Map(kept));
  }, [route.scope]);

  function choose(node: TreeNode): void {
    const kind = TREE_KINDS.slice(node.depth + 1).includes(route.kind ?? '') ? route.kind : undefined;
    if (node.depth === 3) navigate({ record: node.key });
    else if (node.table)
      navigate({ ...explaining(undefined), scope: node.id.split('/')[0], kind: node.table, tab: undefined });
    else navigate({ ...explaining(undefined), scope: node.id, kind, record: route.record && node.key });
    setOpen(node, true);
    onChosen();
  }

  function onKey(key: string, node: TreeNode): string | undefined {
    if (key === 'w' && node.key) navigate(explaining(node.key));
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
        title={node.table ?? `${node.depth === 2 ? 'workload' : TREE_KINDS[node.depth]} ${node.label}`}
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
        <span class="name">
          <Name text={node.label} split={split} />
        </span>
        {tag && <span class="tag">{tag}</span>}
        <WhyButton path={node.key} level={node.level} inRow />
        {node.depth < 3 && node.pods > 0 && (
          <span
            class={node.ready < node.pods ? `tally ${node.level}` : 'tally'}
            title={node.table ? 'Healthy' : 'Pods ready'}
          >
            {node.ready}/{node.pods}
          </span>
        )}
      </div>
    );
  }

  const list = { items: nodes, renderRow, onKey, reveal: route.scope, onChoose: choose };
  return <VirtualList role="tree" label="Namespaces" rowHeight={28} keyOf={(node) => node.id} {...list} />;
}
