import { AnnalsError, checkWhole } from '../../errors/index.ts';
import { Filter } from '../../keys/key.ts';
import { ANY, parsePath } from '../../keys/path.ts';
import { compileQuery } from '../../query/index.ts';
import type { NotifyOptions, NotifySettings } from './types.ts';

/** The records in which `apply` says how each set's release is going. */
export const SETS = 'manifest/set';

const LONGEST_WAIT_MS = 60_000;
/** Slack takes one message a second. */
const MOST_PER_MINUTE = 60;

function parsePage(text: string): URL {
  const url = URL.parse(text);
  if (url && /^https?:$/.test(url.protocol) && !url.username && !url.password && url.href.length <= 500) return url;
  throw new AnnalsError(
    'INVALID',
    "The page's address must begin with https:// or http://, have no password, and have at most 500 characters.",
  );
}

export function resolveSettings(options: NotifyOptions): NotifySettings {
  const { name, selection, by, types, page, wait = 5000, maxPerMinute = 10 } = options;
  checkWhole('maxPerMinute', maxPerMinute, 1);
  if (!(wait > 0 && wait <= LONGEST_WAIT_MS))
    throw new AnnalsError('INVALID', 'The wait must be above 0, and at most a minute.');
  if (maxPerMinute > MOST_PER_MINUTE) {
    throw new AnnalsError(
      'INVALID',
      `A notifier posts at most ${MOST_PER_MINUTE} changes a minute. For every change, use a consumer.`,
    );
  }
  if (by === '') throw new AnnalsError('INVALID', 'by must be the name of a user, an actor or a field manager.');

  const parts = [selection].flat().map((part) => (typeof part === 'string' ? new Filter(part) : part));
  const rootOf = ({ path }: Filter): string => parsePath(path)[0] ?? ANY;
  const hasPods = parts.some((part) => [ANY, 'pod'].includes(rootOf(part)));
  const hasSets = parts.some((part) => [ANY, 'manifest'].includes(rootOf(part)) && part.namespace === undefined);
  // A workload's pods have the same path as the workload, under another root.
  const pods = parts
    .filter((part) => rootOf(part) === 'deployment')
    .map(({ path, namespace }) => new Filter(parsePath(path).with(0, 'pod').join('/'), undefined, namespace));
  return {
    name,
    by,
    wait,
    maxPerMinute,
    page: page ? parsePage(page) : undefined,
    reading: [...parts, ...pods, SETS],
    isSelected: (path) => (path.startsWith('pod/') ? hasPods : !path.startsWith(`${SETS}/`) || hasSets),
    query: compileQuery(options),
    wants: (type) => types?.includes(type) ?? true,
  };
}
