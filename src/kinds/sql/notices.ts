import type { Gap, SqlSource } from '../../events/index.ts';
import { listNames } from '../../text/index.ts';
import { missingNamespaceSentence, unrecordedSentences } from '../unrecorded.ts';

const MOST_LISTED = 3;
const UNREADABLE =
  'Some values cannot be read: they were purged, are damaged, or need a key that the keyring lacks. ' +
  'They are null, and give no rows in containers or events.';
const FORBIDDEN =
  'Your permissions cover none of the records that the query asks a table for, so it found no rows there.';

/** Something that the reader of a query's result should know. */
export interface SqlNotice {
  text: string;
  /** The data is behind, or what was asked about is wholly unrecorded or forbidden. `--require-fresh` refuses such a result. */
  isStale: boolean;
}

type Format = (time: string) => string;

function stretch({ from, to }: Pick<Gap, 'from' | 'to'>, format: Format): string {
  return to === undefined ? `since ${format(from)}` : `from ${format(from)} to ${format(to)}`;
}

function gapSentences(gaps: readonly Gap[], format: Format): string[] {
  const start = gaps.filter(({ trimmed }) => trimmed).map(({ to }) => `History before ${format(to!)} was dropped.`);
  const others = gaps.filter(({ trimmed }) => !trimmed).sort((a, b) => b.from.localeCompare(a.from));
  const listed = others.slice(0, MOST_LISTED).map((gap) => {
    const names = gap.paths.includes('') ? 'all records' : listNames(gap.paths);
    return `Changes to ${names} may be missing ${stretch(gap, format)}: ${gap.reason.replace(/\.$/, '')}.`;
  });
  const more = others.length - listed.length;
  return [...start, ...listed, ...(more > 0 ? [`There are earlier gaps too (${more}). See the table gaps.`] : [])];
}

function userSentences({ unnamed = [] }: SqlSource, format: Format): string[] {
  if (unnamed === 'always')
    return ['No Kubernetes users are on record, so username is null. See `annals audit --help`.'];
  if (unnamed.length === 0) return [];
  const listed = unnamed.slice(-MOST_LISTED).map((interval) => stretch(interval, format));
  const more = unnamed.length > MOST_LISTED ? ', and earlier too,' : '';
  return [`Changes ${listed.join(', and ')}${more} may lack a username: no audit events of that time are on record.`];
}

function noticesOf(source: SqlSource, format: Format): SqlNotice[] {
  const { stale, gaps, unrecorded, unknownKinds = [], missingNamespaces = [], withheld } = source;
  const behind = [...new Set(stale.map(({ reason }) => reason))].map((reason) => {
    const alike = stale.filter((one) => one.reason === reason);
    const since = alike.map((one) => one.since).sort()[0]!;
    return `The data of ${listNames(alike.map(({ collection }) => collection))} is stale since ${format(since)}: ${reason}.`;
  });
  const missing = unrecorded.filter(({ partial }) => !partial);
  const others = [
    ...unrecordedSentences(
      unrecorded.filter(({ partial }) => partial),
      format,
    ),
    // A gap that still lasts has been told of as stale data.
    ...gapSentences(
      gaps.filter(({ to }) => to !== undefined || stale.length === 0),
      format,
    ),
    ...userSentences(source, format),
    ...unknownKinds.map(
      ({ kind, meant, table }) =>
        `${table ? `The table ${table} has no kind` : 'No kind is called'} '${kind}'.${meant ? ` Did you mean '${meant}'?` : ''}`,
    ),
    ...missingNamespaces.map((missing) => missingNamespaceSentence(missing, format)),
    ...(withheld
      ? [`The values under ${listNames(withheld.map((root) => `${root}/`))} are null, as secrets are not shown.`]
      : []),
    ...(source.unreadable ? [UNREADABLE] : []),
    ...(source.limited && !source.forbidden
      ? ['You may see only a part of the records, and the query saw only that part.']
      : []),
  ];
  return [
    ...[...behind, ...unrecordedSentences(missing, format), ...(source.forbidden ? [FORBIDDEN] : [])].map((text) => ({
      text,
      isStale: true,
    })),
    ...others.map((text) => ({ text, isStale: false })),
  ];
}

/** What a result lacks, in sentences. In a fleet, each begins with the clusters that it is about. */
export function sqlNotices(sources: readonly SqlSource[], format: Format): SqlNotice[] {
  const alike = new Map<string, { notice: SqlNotice; clusters: string[] }>();
  for (const source of sources) {
    for (const notice of noticesOf(source, format)) {
      const known = alike.get(notice.text) ?? { notice, clusters: [] };
      known.clusters.push(source.cluster);
      alike.set(notice.text, known);
    }
  }
  const isFleet = sources.some(({ cluster }) => cluster !== 'default');
  return [...alike.values()].map(({ notice, clusters }) =>
    isFleet ? { ...notice, text: `${listNames(clusters)}: ${notice.text}` } : notice,
  );
}
