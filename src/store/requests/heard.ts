import type { Interval } from '../../events/index.ts';
import { parseBookkeeping } from '../core/catalog/format.ts';
import { jsonBytes } from '../core/etcd/types.ts';
import type { CallOptions } from '../core/options.ts';
import type { CoreParts } from '../core/parts.ts';
import { listRequests, type TimeSpan } from './listing.ts';

// A change without a user may be one that no request fits, or one from a time when nobody was listening. One note tells
// the two apart. It holds the stretches in which requests were received, and none was lost.

type Needs = Pick<CoreParts, 'etcd' | 'layout' | 'logger' | 'clock'>;

const HEARD = 'requests/heard';
const MOST_STRETCHES = 1000;

interface Heard {
  /** In order, and apart from one another. */
  stretches: TimeSpan[];
  /** Until this time, the last stretch counts as going on. */
  listeningUntil: number;
}

function union(spans: readonly TimeSpan[]): TimeSpan[] {
  const joined: TimeSpan[] = [];
  for (const span of spans.toSorted((a, b) => a.from - b.from)) {
    const last = joined.at(-1);
    if (last && span.from <= last.to) last.to = Math.max(last.to, span.to);
    else joined.push({ ...span });
  }
  return joined;
}

/** Notes that every request of a stretch has been stored. A listener also says by when it will have called again. */
export async function markHeard(
  { etcd, layout }: Needs,
  stretch: TimeSpan,
  { listeningUntil, signal }: CallOptions & { listeningUntil?: number },
): Promise<void> {
  const key = layout.notes + HEARD;
  for (let isDone = false; !isDone;) {
    const [kv] = (await etcd.range({ get: key }, { signal })).kvs;
    const known = kv && parseBookkeeping<Heard>(kv);
    const value = jsonBytes({
      stretches: union([...(known?.stretches ?? []), stretch]).slice(-MOST_STRETCHES),
      listeningUntil: listeningUntil ?? known?.listeningUntil ?? 0,
    } satisfies Heard);
    if (kv?.value.equals(value)) return;
    const checks = [{ key, is: 'rev' as const, value: kv?.rev ?? 0 }];
    isDone = (await etcd.txn({ checks, success: [{ put: key, value }] }, { signal })).succeeded;
  }
}

/** The parts of a span in which changes have no user for want of requests. Undefined if none was ever received. */
export async function unheardIn(parts: Needs, span: TimeSpan, signal?: AbortSignal): Promise<Interval[] | undefined> {
  const { etcd, layout, clock } = parts;
  const [kv] = (await etcd.range({ get: layout.notes + HEARD }, { signal })).kvs;
  if (!kv) return undefined;
  const { stretches, listeningUntil } = parseBookkeeping<Heard>(kv);
  const end = Math.min(span.to, clock.now());
  if (clock.now() < listeningUntil) stretches.at(-1)!.to = Infinity;
  const { state, archive } = await listRequests(parts, { from: 0, to: 0 }, signal);
  const lostThrough = archive ? 0 : (state?.dropped?.time ?? 0);
  const unheard: TimeSpan[] = [];
  let from = span.from;
  for (const stretch of [...stretches.filter(({ to }) => to > lostThrough), { from: Infinity, to: Infinity }]) {
    const to = Math.min(Math.max(stretch.from, lostThrough), end);
    if (from < to) unheard.push({ from, to });
    from = Math.max(from, stretch.to);
  }
  return unheard.map((one) => ({ from: new Date(one.from).toISOString(), to: new Date(one.to).toISOString() }));
}
