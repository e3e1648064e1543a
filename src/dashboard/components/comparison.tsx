import type { VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import type { Difference, Selection } from '../../client/index.ts';
import { nameOf } from '../../keys/path.ts';
import { describeUser, type JoinedDifference, joinMovedDifferences, unrecordedSentences } from '../../kinds/index.ts';
import { searchTest } from '../../query/index.ts';
import { summarize, summarizeMove } from '../model/changes.ts';
import { outageSentences } from '../model/gaps.ts';
import { memoize } from '../model/memoize.ts';
import { nameSplitter } from '../model/names.ts';
import { leftOutOf } from '../model/scope.ts';
import { count, formatTime } from '../model/time.ts';
import { usePage } from '../state/page.ts';
import { useQuery } from '../state/query.ts';
import { momentOf, pointOf } from '../state/route.ts';
import { ChangeLine } from './change.tsx';
import { YamlDiff } from './code.tsx';
import { Banners, Failure, Loading, Notice, Scroller } from './notice.tsx';

const PAGE = 200;
const TYPES = { added: 'create', changed: 'update', removed: 'delete' } as const;

const summaryOf = memoize(({ type, key, before, after, withheld, movedFrom }: JoinedDifference<Difference>): string => {
  if (movedFrom) return summarizeMove(key, before, after).text;
  if (type !== 'changed') return type === 'added' ? 'Added' : 'Removed';
  return withheld ? 'Changed; the values are withheld' : summarize(key, before, after).text;
});

/** How the subject differs between the two chosen moments. */
export function Comparison({ subject, from }: { subject: Selection; from: string }): VNode {
  const { client, route, navigate, now } = usePage();
  const [limit, setLimit] = useState(PAGE);
  const { at, rev } = pointOf(route);
  const isBackwards = at !== undefined && at < new Date(from);
  const ends = isBackwards ? { from: rev ?? at, to: new Date(from) } : { from: new Date(from), to: rev ?? at };
  const { data, failure, behind } = useQuery(
    (signal) => client.diff(subject, { ...ends, except: leftOutOf(subject), signal }),
    {
      subject: [client, JSON.stringify(subject)],
      refresh: [route.at ?? Math.floor(now / 2000)],
      moment: `${from} ${momentOf(route)}`,
    },
  );
  const joined = useMemo(() => joinMovedDifferences(data?.changes ?? []), [data]);
  const split = useMemo(() => nameSplitter(joined.map(({ key }) => nameOf(key))), [joined]);
  if (failure) return <Failure error={failure} />;
  if (!data) return <Loading />;

  const found = searchTest(route.q);
  const changes = joined.filter((change) => found(`${change.key} ${summaryOf(change)}`.toLowerCase()));
  const times = [formatTime(from), route.at ? formatTime(route.at) : 'now'];
  const interval = (isBackwards ? times.reverse() : times).join(' and ');
  const caveats = new Set([
    ...(isBackwards
      ? ['The two moments are in reverse order. This shows the changes from the earlier to the later.']
      : []),
    ...unrecordedSentences(data.unrecorded ?? [], formatTime),
    ...outageSentences(data.gaps),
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
      <Scroller behind={behind}>
        <Banners texts={[...caveats]} />
        {changes.length === 0 && <Notice title="No difference">Nothing here differs between {interval}.</Notice>}
        <ol class="changes">
          {changes.slice(0, limit).map((change) => (
            <ChangeLine
              key={change.key}
              type={TYPES[change.type]}
              subject={{ path: change.key, split }}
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
      </Scroller>
      <footer class="footer">{!behind && `${count(changes.length, 'difference')} between ${interval}`}</footer>
    </>
  );
}
