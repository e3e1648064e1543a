import type { VNode } from 'preact';
import { useMemo, useRef, useState } from 'preact/hooks';
import type { Entry } from '../../client/index.ts';
import { matchesPattern } from '../../keys/path.ts';
import { companionOf, healthOf, isUnwell } from '../../kinds/index.ts';
import { formatDuration } from '../../query/time.ts';
import { tableColumns } from '../model/columns.ts';
import { labelTest, searchTest } from '../model/filters.ts';
import { memoize } from '../model/memoize.ts';
import { comparing, type Row, rowOf, type SortKey, unwellFirst } from '../model/rows.ts';
import { pathWithin, readable, scopeSegments, scopeWithin, type Table } from '../model/scope.ts';
import { count, formatTime } from '../model/time.ts';
import { copyTest } from '../model/tree.ts';
import { useSize } from '../state/browser.ts';
import { type Caveats, useCaveats } from '../state/coverage.ts';
import { usePage } from '../state/page.ts';
import type { Records } from '../state/records.ts';
import { LabelChips } from './labels.tsx';
import { Banners, Failure, Loading, Notice, Status } from './notice.tsx';
import { type RowProps, VirtualList } from './virtual-list.tsx';

/** A column as the table draws it. This includes the columns that all tables have. */
interface Slot {
  title: string;
  width: [least: number, share: number];
  sortKey?: SortKey;
  render: (row: Row) => VNode | string;
}

/** One collection's records within the scope, filtered and sorted as the user asks. */
export function RecordTable({ collection, records }: { collection: Table; records: Records }): VNode {
  const { route, navigate, now } = usePage();
  const element = useRef<HTMLDivElement>(null);
  const { width } = useSize(element);
  const [sort, setSort] = useState<{ by: SortKey; direction: 1 | -1 }>();
  const scope = scopeSegments(route);
  const pattern = pathWithin(collection, scope).split('/');
  const columns = useMemo(
    () => tableColumns(collection, scope.length > 0),
    [collection.root, JSON.stringify(collection.printer), collection.namespaced, scope.length > 0],
  );
  const [namespace] = scopeWithin(collection, scope).map(readable);
  const caveats = useCaveats({ path: pattern.join('/'), namespace }, { at: route.at ? new Date(route.at) : undefined });
  // A node's row also depends on its other record, so the rows of nodes are made anew at each change.
  const companions = companionOf(collection.root) ? records.items : undefined;
  const toRow = useMemo(() => {
    const health = new Map(companions?.map(({ key, value }) => [companionOf(key), healthOf(key, value)]));
    return memoize((entry: Entry) => rowOf(entry, columns, health.get(entry.key)));
  }, [columns, companions]);

  const all = useMemo(() => {
    const inScope = (records.items ?? []).filter(({ key }) => matchesPattern(pattern, key));
    const isCopy = copyTest(inScope);
    return inScope.filter((entry) => !isCopy(entry)).map(toRow);
  }, [records.items, route.scope, toRow]);
  const compare = useMemo(() => sort && comparing(sort.by), [sort?.by]);
  const rows = useMemo(() => {
    const [found, labelled] = [searchTest(route.q), labelTest(route.labels)];
    const matching = all.filter((row) => found(row.text) && labelled?.(row.labels));
    return compare && sort ? matching.sort((a, b) => compare(a, b) * sort.direction) : unwellFirst(matching);
  }, [all, route.q, route.labels, sort]);

  const shownAt = route.at ? Date.parse(route.at) : now;
  const status: Slot = {
    title: 'Status',
    width: [200, 0],
    sortKey: 'status',
    render: ({ health }) => <Status {...health} />,
  };
  const labels: Slot = {
    title: 'Labels',
    width: [150, 3],
    render: (row) => <LabelChips labels={row.labels} focusable={false} />,
  };
  const slots = fit(
    [
      { title: 'Name', width: [Math.min(210, width / 2), 3], sortKey: 'name', render: ({ name }) => name },
      ...(all.some(({ health }) => health.label) ? [status] : []),
      {
        title: 'Age',
        width: [68, 0],
        sortKey: 'age',
        render: ({ created }) => (created ? formatDuration(shownAt - created) : ''),
      },
      ...columns.map((column, index): Slot => ({
        ...column,
        sortKey: index,
        render: ({ cells }) => cells[index] ?? '',
      })),
      ...(all.some((row) => row.labels.size > 0) ? [labels] : []),
    ],
    width,
  );

  const sortBy = (by: SortKey): void => setSort({ by, direction: sort?.by === by && sort.direction === 1 ? -1 : 1 });
  const order = sort?.direction === 1 ? 'ascending' : 'descending';
  const header = (
    <div class="row head" role="row" aria-rowindex={1}>
      {slots.map(({ title, sortKey }, index) => (
        <span key={index} role="columnheader" aria-sort={sort && sort.by === sortKey ? order : undefined}>
          {sortKey === undefined ? title : <button onClick={() => sortBy(sortKey)}>{title}</button>}
        </span>
      ))}
    </div>
  );
  const renderRow = (row: Row, props: RowProps, index: number): VNode => (
    <div
      key={row.key}
      {...props}
      role="row"
      title={row.key}
      aria-rowindex={index + 2}
      aria-selected={row.key === route.record}
    >
      {slots.map(({ render }, slot) => (
        <span key={slot} role="gridcell">
          {render(row)}
        </span>
      ))}
    </div>
  );

  const template = slots.map(({ width: [least, share] }) => (share ? `minmax(${least}px, ${share}fr)` : `${least}px`));
  const invalid = records.invalid.filter(({ key }) => matchesPattern(pattern, key));
  const list = { items: rows, header, renderRow, onChoose: ({ key }: Row) => navigate({ record: key }) };
  return (
    <div ref={element} class={records.behind ? 'table behind' : 'table'} style={{ '--columns': template.join(' ') }}>
      <Banners texts={caveats.warnings} />
      {invalid[0] && (
        <p class="banner">
          {count(invalid.length, 'record')} cannot be read. {invalid[0].key}: {invalid[0].error}
        </p>
      )}
      {rows.length > 0 ? (
        <VirtualList role="grid" label={collection.root} rowHeight={32} keyOf={(row) => row.key} {...list} />
      ) : (
        <Empty records={records} hidden={all.length} caveats={caveats} />
      )}
      {records.items && <Footer rows={rows} total={all.length} />}
    </div>
  );
}

/** Keeps the leading slots that fit into `room` pixels, and always the first two. */
function fit(slots: Slot[], room: number): Slot[] {
  let used = 16;
  return slots.filter(({ width: [least] }, index) => (used += least) <= room || index < 2);
}

function Empty({ records, hidden, caveats }: { records: Records; hidden: number; caveats: Caveats }): VNode {
  const { route } = usePage();
  if (records.error) return <Failure error={records.error} />;
  if (!records.items) return <Loading />;
  if (!labelTest(route.labels)) {
    return <Notice title="That is not a label selector">Try app=web, app!=web, app, !app or app in (web,db).</Notice>;
  }
  if (hidden > 0) return <Notice title="Nothing matches">The filters hide all {count(hidden, 'record')}.</Notice>;
  if (caveats.isLoading) return <Loading />;
  if (caveats.emptiness) return <Notice title={caveats.emptiness.title}>{caveats.emptiness.text}</Notice>;
  if (caveats.warnings.length > 0) return <Notice title="No records">None of those that were recorded is here.</Notice>;
  if (route.at) return <Notice title="No records">There were none here at {formatTime(route.at)}.</Notice>;
  return <Notice title="No records">They appear here as soon as they are written or mirrored.</Notice>;
}

function Footer({ rows, total }: { rows: readonly Row[]; total: number }): VNode {
  const unwell = rows.filter(({ health }) => isUnwell(health.level)).length;
  return (
    <footer class="footer">
      <span>
        {rows.length < total && `${rows.length.toLocaleString()} of `}
        {count(total, 'record')}
      </span>
      {unwell > 0 && <span class="warn">{unwell.toLocaleString()} not healthy</span>}
      <span class="spacer" />
      <span class="keys">
        <kbd>[</kbd> <kbd>]</kbd> step through changes · <kbd>l</kbd> live · <kbd>c</kbd> compare · <kbd>Esc</kbd> close
      </span>
    </footer>
  );
}
