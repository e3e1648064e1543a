import type { VNode } from 'preact';
import { useMemo, useRef } from 'preact/hooks';
import type { Entry } from '../../client/index.ts';
import { matchesPattern } from '../../keys/path.ts';
import { companionOf, healthOf, isUnwell } from '../../kinds/index.ts';
import { searchTest } from '../../query/index.ts';
import { tableColumns } from '../model/columns.ts';
import { labelTest, selectorFault } from '../model/filters.ts';
import { memoize } from '../model/memoize.ts';
import { comparing, type Row, rowOf, unwellFirst } from '../model/rows.ts';
import { pathWithin, readable, scopeSegments, scopeWithin, type Table } from '../model/scope.ts';
import { count, formatTime } from '../model/time.ts';
import { copyTest } from '../model/tree.ts';
import { canExplain } from '../model/why.ts';
import { layOut, type Width } from '../model/widths.ts';
import { useSize, useWidths } from '../state/browser.ts';
import { type Caveats, useCaveats } from '../state/coverage.ts';
import { usePage } from '../state/page.ts';
import type { Records } from '../state/records.ts';
import { explaining } from '../state/route.ts';
import { Banners, Failure, Loading, Notice, StillShowing } from './notice.tsx';
import { Resizer } from './resizer.tsx';
import { type Slot, slotsOf, surveyOf } from './table-columns.tsx';
import { type RowProps, VirtualList } from './virtual-list.tsx';

const SCROLLBAR = 12;
const NARROWEST_COLUMN = 48;

/** One collection's records within the scope, filtered and sorted as the user asks. */
export function RecordTable({ collection, records }: { collection: Table; records: Records }): VNode {
  const { route, navigate, now } = usePage();
  const element = useRef<HTMLDivElement>(null);
  const { width } = useSize(element);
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
  const survey = useMemo(() => surveyOf(all, columns), [all.length, columns, route.scope, route.at]);
  const room = Math.max(width - SCROLLBAR, 240);
  const slots = useMemo(() => slotsOf(all, columns, survey, room), [all, survey, room]);

  const sorted = slots.find(({ title }) => title.toLowerCase() === route.sort?.replace(/^-/, ''));
  const direction = route.sort?.startsWith('-') ? -1 : 1;
  const compare = useMemo(
    () => (sorted?.sortKey === undefined ? undefined : comparing(sorted.sortKey)),
    [sorted?.sortKey],
  );
  const rows = useMemo(() => {
    const [found, labelled] = [searchTest(route.q), labelTest(route.labels)];
    const matching = all.filter((row) => found(row.text) && labelled?.(row.labels));
    return compare ? matching.sort((a, b) => compare(a, b) * direction) : unwellFirst(matching);
  }, [all, route.q, route.labels, compare, direction]);

  /** A column sorts upwards, then downwards, and then gives way to the default order. */
  function sortBy(slot: Slot): void {
    const name = slot.title.toLowerCase();
    navigate({ sort: slot !== sorted ? name : direction === 1 ? `-${name}` : undefined });
  }

  const [chosenWidths, chooseWidths] = useWidths(collection.root);
  const widthOf = ({ title, width: usual }: Slot): Width => {
    const chosen = chosenWidths[title];
    return chosen === undefined ? usual : [Math.min(chosen, room - 2 * NARROWEST_COLUMN), 0];
  };
  const widths = layOut(slots.map(widthOf), room);
  /** The columns to the left keep their widths, or the handle would slide away from the pointer. */
  function resize(index: number, chosen: number | undefined): void {
    const changed = chosen === undefined ? slots : slots.slice(0, index + 1);
    chooseWidths(
      Object.fromEntries(changed.map(({ title }, at) => [title, chosen && (at < index ? widths[at] : chosen)])),
    );
  }

  const shownAt = route.at ? Date.parse(route.at) : now;
  const order = direction === 1 ? 'ascending' : 'descending';
  const header = (
    <div class="row head" role="row" aria-rowindex={1}>
      {slots.map((slot, index) => (
        <span
          key={slot.title}
          role="columnheader"
          aria-label={slot.title}
          aria-sort={slot === sorted ? order : undefined}
        >
          {slot.sortKey === undefined ? slot.title : <button onClick={() => sortBy(slot)}>{slot.title}</button>}
          <Resizer label={slot.title} edge="right" least={NARROWEST_COLUMN} onResize={(to) => resize(index, to)} />
        </span>
      ))}
    </div>
  );
  function onKey(key: string, row: Row): undefined {
    if (key === 'w' && canExplain(row.key)) navigate(explaining(row.key));
  }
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
          {render(row, shownAt)}
        </span>
      ))}
    </div>
  );

  const style = {
    '--columns': widths.map((each) => `${each}px`).join(' '),
    '--width': `${widths.reduce((total, each) => total + each, 0)}px`,
  };
  const invalid = records.invalid.filter(({ key }) => matchesPattern(pattern, key));
  return (
    <div ref={element} class={records.behind ? 'table behind' : 'table'} style={style}>
      <StillShowing time={records.behind} />
      <Banners texts={caveats.warnings} />
      {invalid[0] && (
        <p class="banner">
          {count(invalid.length, 'record')} cannot be read. {invalid[0].key}: {invalid[0].error}
        </p>
      )}
      <VirtualList
        role="grid"
        label={collection.root}
        rowHeight={32}
        items={rows}
        keyOf={(row) => row.key}
        header={header}
        renderRow={renderRow}
        empty={<Empty records={records} hidden={all.length} caveats={caveats} />}
        subject={JSON.stringify([route.scope, route.q, route.labels, route.sort])}
        reveal={route.record}
        onKey={onKey}
        onChoose={({ key }) => navigate({ record: key })}
      />
      {records.items && <Footer rows={rows} total={all.length} />}
    </div>
  );
}

function Empty({ records, hidden, caveats }: { records: Records; hidden: number; caveats: Caveats }): VNode {
  const { route } = usePage();
  if (records.error) return <Failure error={records.error} />;
  if (!records.items || records.behind) return <Loading />;
  const fault = selectorFault(route.labels);
  if (fault) {
    const examples = 'Try app=web, app!=web, app, !app or app in (web,db).';
    return <Notice title="That is not a label selector">{`${fault} ${examples}`}</Notice>;
  }
  if (hidden > 0) {
    const hint = /\w:\w/.test(route.q ?? '') ? ' A label is written with an equals sign, as in app=web.' : '';
    return <Notice title="Nothing matches">{`The filters hide all ${count(hidden, 'record')}.${hint}`}</Notice>;
  }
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
        <kbd>w</kbd> why · <kbd>[</kbd> <kbd>]</kbd> step through changes · <kbd>l</kbd> live · <kbd>c</kbd> compare ·{' '}
        <kbd>Esc</kbd> close
      </span>
    </footer>
  );
}
