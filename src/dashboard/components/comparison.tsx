import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Difference, Selection } from '../../client/index.ts';
import { describeUser, unrecordedSentences } from '../../kinds/index.ts';
import { describeGap, summarize } from '../model/changes.ts';
import { searchTest } from '../model/filters.ts';
import { memoize } from '../model/memoize.ts';
import { leftOutOf } from '../model/scope.ts';
import { count, formatTime } from '../model/time.ts';
import { usePage } from '../state/page.ts';
import { useQuery } from '../state/query.ts';
import { pointOf } from '../state/route.ts';
import { ChangeLine } from './change.tsx';
import { YamlDiff } from './code.tsx';
import { Banners, Failure, Loading, Notice } from './notice.tsx';

const PAGE = 200;
const TYPES = { added: 'create', changed: 'update', removed: 'delete' } as const;

const summaryOf = memoize(({ type, key, before, after, withheld }: Difference): string => {
  if (type !== 'changed') return type === 'added' ? 'Added' : 'Removed';
  return withheld ? 'Changed; the values are withheld' : summarize(key, before, after).text;
});

/** How the subject differs between the two chosen moments. */
export function Comparison({ subject, from }: { subject: Selection; from: string }): VNode {
  const { client, route, navigate, now } = usePage();
  const [limit, setLimit] = useState(PAGE);
  const { at, rev } = pointOf(route);
  const { data, error } = useQuery(
    (signal) => client.diff(subject, { from: new Date(from), to: rev ?? at, except: leftOutOf(subject), signal }),
    {
      subject: [client, JSON.stringify(subject)],
      refresh: [from, route.rev, route.at ?? Math.floor(now / 2000)],
    },
  );
  if (error) return <Failure error={error} />;
  if (!data) return <Loading />;

  const found = searchTest(route.q);
  const changes = data.changes.filter((change) => found(`${change.key} ${summaryOf(change)}`.toLowerCase()));
  const interval = `${formatTime(from)} and ${route.at ? formatTime(route.at) : 'now'}`;
  const caveats = new Set([
    ...unrecordedSentences(data.unrecorded ?? [], formatTime),
    ...data.gaps.map(describeGap),
    ...data.invalid.map(({ key, error }) => `${key} is not compared: ${error}`),
  ]);
  const details = ({ key, before, after }: Difference): VNode => (
    <>
      <p class="actions">
        <span>{key}</span>
        <button class="link" onClick={() => navigate({ record: key, panel: 'history' })}>
          Who changed it
        </button>
      </p>
      <YamlDiff before={before ?? undefined} after={after ?? undefined} />
    </>
  );
  return (
    <>
      <div class="scroller">
        <Banners texts={[...caveats]} />
        {changes.length === 0 && <Notice title="No difference">Nothing here differs between {interval}.</Notice>}
        <ol class="changes">
          {changes.slice(0, limit).map((change) => (
            <ChangeLine
              key={change.key}
              type={TYPES[change.type]}
              path={change.key}
              summary={summaryOf(change)}
              who={change.users?.map(describeUser).join(', ')}
              details={() => details(change)}
            />
          ))}
        </ol>
        {changes.length > limit && (
          <button class="more" onClick={() => setLimit(limit + PAGE)}>
            Show more
          </button>
        )}
      </div>
      <footer class="footer">
        {count(changes.length, 'difference')} between {interval}
      </footer>
    </>
  );
}
