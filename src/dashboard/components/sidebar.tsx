import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { CollectionInfo, Entry } from '../../client/index.ts';
import { scopeSegments, scopeWithin, type Table, tableNamed, TREE_KINDS } from '../model/scope.ts';
import { useWidths } from '../state/browser.ts';
import { arrowKeysAmong } from '../state/focus.ts';
import { usePage } from '../state/page.ts';
import type { Records } from '../state/records.ts';
import { explaining } from '../state/route.ts';
import { Kinds } from './kinds.tsx';
import { Loading } from './notice.tsx';
import { Resizer } from './resizer.tsx';
import { Tree } from './tree.tsx';

const OFTEN_USED = /^(config|secret|volume|route|endpoint|resource|node\/.*|manifest\/set|test)$/;
const SELDOM_USED = 2;

function rank({ root, builtIn }: CollectionInfo): number {
  if (!builtIn) return 0;
  return OFTEN_USED.test(root) ? 1 : SELDOM_USED;
}

interface Props {
  records: Records;
  customResources: readonly Entry[] | undefined;
  kind: string;
  onChosen: () => void;
}

/** The tree, and below it the other collections. The user's own collections come first. */
export function Sidebar({ records, customResources, kind, onChosen }: Props): VNode {
  const { status, kinds = [], route, navigate } = usePage();
  const others = status.collections
    .filter(({ root }) => !TREE_KINDS.slice(1).includes(root))
    .sort((a, b) => rank(a) - rank(b) || a.root.localeCompare(b.root));
  const [showsAll, setShowsAll] = useState(false);
  const usual = others.filter((each) => rank(each) < SELDOM_USED || each.root === kind);

  function open(collection: Table): void {
    const scope = collection.root === 'namespace' ? undefined : scopeWithin(collection, scopeSegments(route))[0];
    navigate({
      ...explaining(undefined),
      kind: collection.root,
      scope,
      record: undefined,
      q: undefined,
      labels: undefined,
    });
    onChosen();
  }

  const { items, behind, error } = records;
  const [{ width }, chooseWidth] = useWidths('sidebar');
  const tabStop = usual.find(({ root }) => root === kind) ?? usual[0];
  return (
    <nav class="sidebar" aria-label="Browse" style={{ '--chosen-width': width && `${width}px` }}>
      <h2>Namespaces</h2>
      <div class={behind ? 'tree behind' : 'tree'}>
        {items && items.length > 0 && <Tree entries={items} customResources={customResources} onChosen={onChosen} />}
        {items?.length === 0 && <p class="hint">Nothing is mirrored{route.at ? ' at this moment' : ' yet'}.</p>}
        {!items && (error ? <p class="hint">Not available.</p> : <Loading />)}
      </div>
      <h2>Collections</h2>
      <div class="collections" role="toolbar" aria-label="Collections" onKeyDown={arrowKeysAmong('button')}>
        {(showsAll ? others : usual).map((collection) => (
          <button
            key={collection.root}
            aria-current={collection.root === kind}
            tabIndex={collection === tabStop ? 0 : -1}
            onClick={() => open(collection)}
          >
            {collection.root}
          </button>
        ))}
        {usual.length < others.length && (
          <button
            class="link"
            aria-expanded={showsAll}
            tabIndex={tabStop ? -1 : 0}
            onClick={() => setShowsAll(!showsAll)}
          >
            {showsAll ? 'Fewer' : `${others.length - usual.length} more`}
          </button>
        )}
      </div>
      <Kinds kinds={kinds} current={kind} onOpen={(path) => open(tableNamed(path, status.collections, kinds)!)} />
      <Resizer label="the sidebar" edge="right" least={160} onResize={(to) => chooseWidth({ width: to })} />
    </nav>
  );
}
