import type { VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import type { SqlResult } from '../../../client/index.ts';
import { SQL_EXAMPLES, SQL_FUNCTIONS, SQL_TABLES } from '../../../kinds/index.ts';
import { listNames } from '../../../text/index.ts';
import { MOST_FOUND, searchQuery } from '../../model/sql.ts';
import { formatTime } from '../../model/time.ts';
import { useShortcut } from '../../state/browser.ts';
import { usePage } from '../../state/page.ts';
import { useQuery } from '../../state/query.ts';
import { momentOf, pointOf } from '../../state/route.ts';
import { Banners, Notice } from '../notice.tsx';
import { QueryResult } from './result.tsx';

/** Dragging the time chart must not start a query at each step. */
const PAUSE_MS = 300;

/** Says what a query reads. The tree's scope does not narrow it. */
export function QueryScope(): VNode {
  const { status, route } = usePage();
  const clusters = status.clusters.length > 1 ? `All clusters: ${listNames(status.clusters)}` : 'All namespaces';
  return <p class="breadcrumbs">{route.at ? `${clusters}, as of ${formatTime(route.at)}` : clusters}</p>;
}

/** Searches the records of every cluster. */
export function FleetSearch(): VNode {
  const { route, navigate } = usePage();
  const field = useRef<HTMLInputElement>(null);
  useShortcut('/', () => field.current?.focus());
  const onSubmit = (event: Event): void => {
    event.preventDefault();
    navigate({ find: field.current!.value.trim(), sql: undefined });
  };
  return (
    <form class="filters" onSubmit={onSubmit}>
      <input
        ref={field}
        key={route.find}
        type="search"
        aria-label="Search all clusters"
        placeholder="Search all clusters  ( / )"
        title="Finds the records whose path or value has all these words. Press Enter."
        defaultValue={route.find}
      />
    </form>
  );
}

/** The Query tab: an editor with examples and the tables' columns, and the result below it. */
export function QueryView(): VNode {
  const { client, status, route, navigate } = usePage();
  const asked = route.find?.trim() ? searchQuery(route.find) : route.sql;
  const [draft, setDraft] = useState(asked ?? '');
  const [runs, setRuns] = useState(0);
  useEffect(() => setDraft((typed) => asked ?? typed), [asked]);

  const { data, behind } = useQuery(
    async (signal): Promise<SqlResult | Error | undefined> => {
      const { at, rev } = pointOf(route);
      // A revision belongs to one cluster, so a fleet is asked for that moment's time.
      const point = status.clusters.length > 1 && route.at ? new Date(route.at) : (rev ?? at);
      const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
      // A failed query is not tried again by itself, as it may be a costly one.
      return asked === undefined
        ? undefined
        : client.sql(asked, { at: point, timeZone, everyCluster: true, signal }).catch((error: Error) => error);
    },
    { subject: [client, asked, runs], moment: momentOf(route), pauseMs: PAUSE_MS },
  );
  const isRunning = asked !== undefined && (data === undefined || behind);

  function run(query = draft): void {
    if (query === asked) setRuns(runs + 1);
    else navigate({ sql: query.trim() ? query : undefined, find: undefined });
    setDraft(query);
  }

  function outcome(): VNode {
    if (isRunning) return <Notice title="Running…">The first query over much history takes longest.</Notice>;
    if (data instanceof Error)
      return (
        <pre class="query-error" role="alert">
          {data.message}
        </pre>
      );
    if (!data) return <Examples onChoose={run} />;
    const isCut = route.find !== undefined && data.rows.length === MOST_FOUND;
    return (
      <>
        {isCut && (
          <Banners texts={[`These are the first ${MOST_FOUND} records found. Add a word to narrow the search.`]} />
        )}
        <QueryResult result={data} />
      </>
    );
  }

  return (
    <div class="query">
      <textarea
        aria-label="SQL"
        placeholder="SELECT kind, count(*) FROM records GROUP BY ALL"
        rows={6}
        spellcheck={false}
        value={draft}
        onInput={({ currentTarget }) => setDraft(currentTarget.value)}
        onKeyDown={({ key, ctrlKey, metaKey }) => key === 'Enter' && (ctrlKey || metaKey) && run()}
      />
      <div class="query-actions">
        <button class="primary" title="Ctrl+Enter" onClick={() => run()}>
          Run
        </button>
        {isRunning && <button onClick={() => navigate({ sql: undefined, find: undefined })}>Stop</button>}
        <select aria-label="Examples" value="" onChange={({ currentTarget }) => run(currentTarget.value)}>
          <option value="" hidden>
            Examples
          </option>
          {Object.values(SQL_EXAMPLES).map(({ question, query }) => (
            <option key={question} value={query}>
              {question}
            </option>
          ))}
        </select>
      </div>
      <Tables />
      {outcome()}
    </div>
  );
}

function Examples({ onChoose }: { onChoose: (query: string) => void }): VNode {
  return (
    <div class="query-examples">
      {Object.values(SQL_EXAMPLES).map(({ question, query }) => (
        <button key={question} class="link" onClick={() => onChoose(query)}>
          {question}
        </button>
      ))}
    </div>
  );
}

/** The tables and their columns. One is open at a time. */
function Tables(): VNode {
  const [open, setOpen] = useState<string>();
  const parts = {
    ...SQL_TABLES,
    functions: {
      row: "Beside DuckDB's own",
      columns: Object.entries(SQL_FUNCTIONS).map(([call, meaning]) => [call, '', meaning] as const),
    },
  };
  const shown = parts[open as keyof typeof parts] as (typeof parts)[keyof typeof parts] | undefined;
  return (
    <section class="query-tables" aria-label="Tables">
      <p>
        <span class="hint">Columns of</span>
        {Object.keys(parts).map((name) => (
          <button
            key={name}
            class="link"
            aria-expanded={name === open}
            onClick={() => setOpen(name === open ? undefined : name)}
          >
            {name}
          </button>
        ))}
      </p>
      {shown && (
        <table>
          <caption>{shown.row}.</caption>
          <tbody>
            {shown.columns.map(([name, type, meaning]) => (
              <tr key={name}>
                <th scope="row">{name}</th>
                <td class="hint">{type}</td>
                <td>{meaning}</td>
              </tr>
            ))}
          </tbody>
        </table>
      )}
    </section>
  );
}
