import type { VNode } from 'preact';
import { useRef } from 'preact/hooks';
import type { Selection } from '../../client/index.ts';
import { NONE } from '../../keys/path.ts';
import { selectorFault } from '../model/filters.ts';
import { describeKey, readable, scopeSegments, type Table, TREE_KINDS } from '../model/scope.ts';
import { useShortcut } from '../state/browser.ts';
import { focusContent } from '../state/focus.ts';
import { usePage } from '../state/page.ts';
import type { Records } from '../state/records.ts';
import { ChangeFeed } from './change-feed.tsx';
import { Comparison } from './comparison.tsx';
import { Notice } from './notice.tsx';
import { FleetSearch, QueryScope, QueryView } from './query/view.tsx';
import { RecordTable } from './table.tsx';
import { Tabs } from './tabs.tsx';

const TREE_TABS = { pod: 'Pods', deployment: 'Workloads', service: 'Services' };

/** The tabs that show no collection, under ids that no collection can have. */
const VIEWS: Record<string, string> = { '/': 'changes', '?': 'query' };

interface Props {
  kind: string;
  /** Absent if the gateway does not list `kind`. */
  collection: Table | undefined;
  records: Records;
  subject: Selection;
}

/** The middle of the page: the chosen scope's records, or its changes. */
export function Content({ kind, collection, records, subject }: Props): VNode {
  const { route, navigate } = usePage();
  const showsChanges = route.tab === 'changes';
  const tabs = {
    ...(kind in TREE_TABS ? TREE_TABS : { [kind]: 'Records' }),
    '/': route.from ? 'Diff' : 'Changes',
    '?': 'Query',
  };
  const select = (id: string): void => navigate(VIEWS[id] ? { tab: VIEWS[id] } : { tab: undefined, kind: id });
  const selected = Object.keys(VIEWS).find((id) => VIEWS[id] === route.tab) ?? kind;
  const showsQuery = route.tab === 'query';

  function body(): VNode {
    if (showsQuery) return <QueryView />;
    if (showsChanges)
      return route.from ? <Comparison subject={subject} from={route.from} /> : <ChangeFeed subject={subject} />;
    if (collection) return <RecordTable key={kind} collection={collection} records={records} />;
    return (
      <Notice title={`No collection “${kind}”`}>It does not exist here, or your permissions do not cover it.</Notice>
    );
  }

  return (
    <main class="content" tabIndex={-1}>
      {showsQuery ? <QueryScope /> : <Breadcrumbs kind={kind} />}
      <div class="toolbar">
        <Tabs label="View" tabs={tabs} selected={selected} onSelect={select} />
        {showsQuery ? <FleetSearch /> : <Filters withLabels={!showsChanges} />}
      </div>
      {body()}
    </main>
  );
}

function Breadcrumbs({ kind }: { kind: string }): VNode {
  const { status, route, navigate } = usePage();
  const scope = scopeSegments(route);
  const inTree = kind in TREE_TABS;
  const own = inTree && scope.length > 0 && scope.at(-1) !== NONE && [TREE_KINDS[scope.length - 1], ...scope].join('/');
  return (
    <nav class="breadcrumbs" aria-label="Scope">
      <button onClick={() => navigate({ scope: undefined })}>{inTree ? 'All namespaces' : kind}</button>
      {scope.map((segment, depth) => (
        <button key={depth} onClick={() => navigate({ scope: scope.slice(0, depth + 1).join('/') })}>
          {segment === NONE ? `No ${TREE_KINDS[depth]}` : readable(segment)}
        </button>
      ))}
      {own && (
        <button class="link" onClick={() => navigate({ record: own })}>
          Open {describeKey(own, status.collections).kind}
        </button>
      )}
    </nav>
  );
}

/** In a filter's field, Down goes to the first result and Enter opens it. Esc empties the field, or else leaves it. */
function leaveField(event: KeyboardEvent, clear: () => void): void {
  if (!['ArrowDown', 'Enter', 'Escape'].includes(event.key) || event.isComposing) return;
  event.preventDefault();
  if (event.key === 'Escape' && (event.currentTarget as HTMLInputElement).value) return clear();
  focusContent();
  if (event.key === 'Enter') document.querySelector<HTMLElement>('main :is(.rows .row, .change-line)')?.click();
}

function Filters({ withLabels }: { withLabels: boolean }): VNode {
  const { route, navigate } = usePage();
  const search = useRef<HTMLInputElement>(null);
  useShortcut('/', () => search.current?.focus());
  return (
    <div class="filters">
      <input
        ref={search}
        type="search"
        aria-label="Search"
        placeholder="Search  ( / )"
        title='Words may be parts of longer ones. What is in "quotes" must match exactly.'
        value={route.q ?? ''}
        onKeyDown={(event) => leaveField(event, () => navigate({ q: undefined }))}
        onInput={({ currentTarget }) => navigate({ q: currentTarget.value }, { replace: true })}
      />
      {withLabels && (
        <input
          type="search"
          aria-label="Label selector"
          placeholder="Labels: app=web"
          spellcheck={false}
          aria-invalid={selectorFault(route.labels) !== undefined}
          onKeyDown={(event) => leaveField(event, () => navigate({ labels: undefined }))}
          value={route.labels ?? ''}
          onInput={({ currentTarget }) => navigate({ labels: currentTarget.value }, { replace: true })}
        />
      )}
    </div>
  );
}
