import { AnnalsError, checkWhole } from '../../../errors/index.ts';
import type { Diff, Difference } from '../../../events/index.ts';
import type { Selection } from '../../../keys/index.ts';
import { compileQuery, type Point, type QueryOptions } from '../../../query/index.ts';
import { patchBetween } from '../../../text/patch.ts';
import type { CallOptions } from '../../core/options.ts';
import { Selector } from '../../core/selector.ts';
import type { RecordParts } from '../parts.ts';
import { gapsOpenAt } from '../read/outages.ts';
import { unrecordedIn } from '../read/unrecorded.ts';
import { between, positionOf, type TouchedRecord, type DecodedVersion } from './between.ts';

type Needs = Pick<
  RecordParts,
  'etcd' | 'layout' | 'catalog' | 'codec' | 'clock' | 'journalStore' | 'reader' | 'authors'
>;

/** What `diff` takes. A record that begins or ceases to meet `labels` and `where` counts as added or removed. */
export interface DiffOptions<T = unknown> extends CallOptions, QueryOptions<T> {
  from: Point;
  /** Default: now. It may be earlier than `from`. */
  to?: Point;
  /** Fail with `TOO_LARGE` as soon as the values to compare take more than this, as stored. */
  maxBytes?: number;
  /** Takes each change in turn, and is awaited. `changes` then stays empty, and a diff of any size fits in memory. */
  onChange?: (change: Difference<T>) => unknown;
}

/** Undefined if both sides hold the same value. */
export function differenceOf({ path, before, after, users }: TouchedRecord): Difference | undefined {
  const patch = patchBetween(before?.value, after?.value);
  if (patch.length === 0) return undefined;
  return {
    type: !before ? 'added' : after ? 'changed' : 'removed',
    key: path,
    ...(before && { before: before.value }),
    ...(after && { after: after.value }),
    patch,
    ...((before?.encrypted || after?.encrypted) && { encrypted: true }),
    ...(users && { users }),
  };
}

export async function diff(parts: Needs, selection: Selection, options: DiffOptions): Promise<Diff> {
  const { maxBytes, signal } = options;
  checkWhole('maxBytes', maxBytes, 1);
  if (options.from === undefined) throw new AnnalsError('INVALID', 'diff needs from: a revision or a Date.');
  const query = compileQuery(options);
  const selector = await Selector.of(parts.catalog, selection, { signal });
  const from = await positionOf(parts, options.from, signal);
  const to = await positionOf(parts, options.to, signal);
  const touched = between(parts, selector, [from, to], { maxBytes, withUsers: true, signal });

  const result: Diff = { from: from.rev, to: to.rev, changes: [], invalid: [], gaps: [] };
  const { onChange = (change: Difference): unknown => result.changes.push(change) } = options;
  const seen = (version: DecodedVersion | undefined): DecodedVersion | undefined =>
    version && (!query || query(version.value)) ? version : undefined;
  for await (const { path, before, after, users } of touched) {
    const invalid = after?.invalid ?? before?.invalid;
    const difference = !invalid && differenceOf({ path, before: seen(before), after: seen(after), users });
    if (invalid) result.invalid.push(invalid);
    if (difference) await onChange(difference);
  }
  const [earliest, latest] = from.rev > to.rev ? [options.to, options.from] : [options.from, options.to];
  const open = typeof latest === 'number' ? [] : await gapsOpenAt(parts, selector, { at: latest, signal });
  const unrecorded = await unrecordedIn(parts, selector, { since: earliest, until: latest, signal });
  return { ...result, gaps: [...touched.gaps, ...open], ...(unrecorded.length > 0 && { unrecorded }) };
}
