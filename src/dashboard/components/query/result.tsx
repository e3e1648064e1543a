import type { VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import type { SqlColumn, SqlResult } from '../../../client/index.ts';
import { sqlNotices } from '../../../kinds/index.ts';
import { printJson } from '../../../text/index.ts';
import { isNumeric, recordOf, seriesOf } from '../../model/sql.ts';
import { count, formatTime } from '../../model/time.ts';
import { usePage } from '../../state/page.ts';
import { format } from '../../state/route.ts';
import { Banners } from '../notice.tsx';
import { SeriesChart } from './chart.tsx';

const PAGE_ROWS = 200;
/** A cell shows this much. The download has all of it. */
const LONGEST_CELL = 2000;

async function download({ columns, rows }: SqlResult): Promise<void> {
  const { csvLine } = await import('../../../text/csv.ts');
  const names = columns.map(({ name }) => name);
  const lines = [names, ...rows.map((row) => names.map((name) => row[name]))].map((cells) => csvLine(cells));
  // Without a byte order mark, Excel does not read the file as UTF-8.
  const href = URL.createObjectURL(new Blob(['\uFEFF', ...lines], { type: 'text/csv' }));
  Object.assign(document.createElement('a'), { href, download: 'annals.csv' }).click();
  URL.revokeObjectURL(href);
}

function textOf(value: unknown, { type }: SqlColumn): string {
  if (typeof value === 'string' && type === 'TIMESTAMP WITH TIME ZONE') return formatTime(value);
  const text = typeof value === 'string' ? value : printJson(value);
  return text.length > LONGEST_CELL ? `${text.slice(0, LONGEST_CELL)}…` : text;
}

/** A query's rows, with what they lack, and a chart if they are a time series. */
export function QueryResult({ result }: { result: SqlResult }): VNode {
  const { status, kinds, route } = usePage();
  const { columns, rows, sources } = result;
  const [shown, setShown] = useState(PAGE_ROWS);
  const series = useMemo(() => seriesOf(result), [result]);
  const linked = ['key', 'name'].find((name) => columns.some((column) => column.name === name));

  function addressOf(row: SqlResult['rows'][number]): string | undefined {
    const cluster = (row.cluster ?? (sources.length === 1 ? sources[0]!.cluster : undefined)) as string;
    const record = status.clusters.includes(cluster) ? recordOf(row, kinds) : undefined;
    const elsewhere = cluster !== status.cluster && { cluster, scope: undefined, rev: undefined };
    return record && format({ ...route, ...elsewhere, record });
  }

  return (
    <>
      <Banners texts={sqlNotices(sources, formatTime).map(({ text }) => text)} />
      {series && <SeriesChart series={series} />}
      <p class="query-actions">
        <strong>{count(rows.length, 'row')}</strong>
        <button onClick={() => void download(result)}>Download CSV</button>
      </p>
      <div class="query-rows" tabIndex={0}>
        <table aria-label="Result">
          <thead>
            <tr>
              {columns.map((column) => (
                <th key={column.name} scope="col" class={isNumeric(column) ? 'number' : undefined} title={column.type}>
                  {column.name}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {rows.slice(0, shown).map((row, index) => (
              <tr key={index}>
                {columns.map((column) => {
                  const value = row[column.name];
                  const text = textOf(value, column);
                  const href = column.name === linked ? addressOf(row) : undefined;
                  return (
                    <td
                      key={column.name}
                      class={value === null ? 'hint' : isNumeric(column) ? 'number' : undefined}
                      title={typeof value === 'string' ? value.slice(0, LONGEST_CELL) : text}
                    >
                      {href ? (
                        <a class="link" href={href}>
                          {text}
                        </a>
                      ) : (
                        text
                      )}
                    </td>
                  );
                })}
              </tr>
            ))}
          </tbody>
        </table>
        {shown < rows.length && (
          <button class="more" onClick={() => setShown(shown * 2)}>
            Show more
          </button>
        )}
      </div>
    </>
  );
}
