import { AnnalsError } from '../../../errors/index.ts';
import type { Difference, Gap } from '../../../events/index.ts';
import type { Selection } from '../../../keys/index.ts';
import { keyAt } from '../../../keys/key.ts';
import { checkIntended, type Point, refuseQuery } from '../../../query/index.ts';
import { invalidError, versionRead } from '../../core/codec/codec.ts';
import { limits } from '../../core/limits.ts';
import type { ChangeOptions } from '../../core/options.ts';
import { Selector } from '../../core/selector.ts';
import type { RecordParts } from '../parts.ts';
import { type Intent, intentOf } from '../write/intent.ts';
import { between, positionOf, type TouchedRecord } from './between.ts';
import { differenceOf } from './diff.ts';
import { type Owned, ownedOf, refuseToRestoreOwned } from './owned.ts';

type Needs = Pick<RecordParts, 'authors' | 'settings' | 'catalog' | 'codec' | 'reader' | 'records' | 'list' | 'writer'>;

/** Records that are restored in one revision. */
const GROUP = 100;

/** What `restore` takes. */
export interface RestoreOptions<T = unknown> extends Omit<ChangeOptions, 'origin'> {
  to: Point;
  /** Only say what would change. */
  dryRun?: boolean;
  onProgress?: (progress: { done: number; total: number }) => void;
  /** Takes each change once it is made, and is awaited. `changes` then stays empty, and a restore of any size fits in memory. */
  onChange?: (change: Difference<T>) => unknown;
}

/** What a restore changed, or would. */
export interface RestoreReport<T = unknown> {
  /** The revision whose state was restored. */
  to: number;
  dryRun: boolean;
  /** From the present to that state. A record that could not be read has no `before`. */
  changes: Difference<T>[];
  /** Intervals since then in which changes may be missing. */
  gaps: Gap[];
  /** The last revision that it wrote, if any. */
  rev?: number;
}

/** The write that restores one record, and the difference that it makes. */
interface RestoreStep {
  change: Difference;
  intent: Intent;
}

export async function restore(parts: Needs, selection: Selection, options: RestoreOptions): Promise<RestoreReport> {
  const { dryRun = false, actor, signal, onProgress } = options;
  if (options.to === undefined) throw new AnnalsError('INVALID', 'restore needs to: a revision or a Date.');
  refuseQuery('restore', options);
  checkIntended(selection, {});
  const selector = await Selector.of(parts.catalog, selection, { signal });
  const to = await positionOf(parts, options.to, signal);
  const now = await positionOf(parts, undefined, signal);
  const touched = between(parts, selector, [now, to], { signal });
  const stamp = { actor, reason: options.reason ?? `restored to revision ${to.rev}` };
  const stepFor = (record: TouchedRecord): RestoreStep | undefined => {
    const change = changeOf(record);
    return change && { change, intent: intentFor(parts, selector, record, stamp) };
  };

  // Every record is checked before the first is written.
  const owned: Owned[] = [];
  let [total, failure]: [number, unknown] = [0, undefined];
  for await (const record of touched) {
    owned.push(...ownedOf(record));
    try {
      if (owned.length === 0 && stepFor(record)) total++;
    } catch (error) {
      failure ??= error;
    }
  }
  await refuseToRestoreOwned(parts, selector, owned, signal);
  if (failure) throw failure;

  const result: RestoreReport = { to: to.rev, dryRun, changes: [], gaps: touched.gaps };
  const { onChange = (change: Difference): unknown => result.changes.push(change) } = options;
  let done = 0;
  for await (const group of groupsOf(touched, stepFor)) {
    if (!dryRun) {
      result.rev = (await parts.writer.commitInOrder(
        group.map(({ intent }) => intent),
        options,
      ))!.rev;
      done += group.length;
      onProgress?.({ done, total });
    }
    for (const { change } of group) await onChange(change);
  }
  return result;
}

/** Undefined if the record is as it was. Fails if what it was cannot be read. */
function changeOf(record: TouchedRecord): Difference | undefined {
  if (record.after?.invalid) throw invalidError(record.after.invalid);
  const removal: Difference = { type: 'removed', key: record.path, patch: [{ op: 'remove', path: '' }] };
  return record.before?.invalid && !record.after ? removal : differenceOf(record);
}

/** Conditional on the record's revision, so that a write made meanwhile is never overwritten unseen. */
function intentFor(parts: Needs, selector: Selector, record: TouchedRecord, stamp: ChangeOptions): Intent {
  const { path, before, after } = record;
  const { definition } = selector.match(path)!;
  const key = keyAt(path, definition);
  const options = { ...stamp, rev: before?.rev ?? 0 };
  if (!after || after.invalid) return intentOf(parts, 'delete', key, undefined, options);
  const keeping = { ttl: after.meta.ttl, encrypt: after.encrypted || undefined, concealed: after.concealed };
  return intentOf(
    parts,
    'put',
    key,
    after.raw,
    { ...options, ...keeping },
    { version: versionRead(after, definition) },
  );
}

async function* groupsOf(
  records: AsyncIterable<TouchedRecord>,
  stepFor: (record: TouchedRecord) => RestoreStep | undefined,
): AsyncGenerator<RestoreStep[]> {
  let group: RestoreStep[] = [];
  let bytes = 0;
  for await (const record of records) {
    const step = stepFor(record);
    if (!step) continue;
    group.push(step);
    bytes += step.intent.encoded?.envelope.length ?? 0;
    if (group.length < GROUP && bytes < limits.transactionBytes) continue;
    yield group;
    [group, bytes] = [[], 0];
  }
  if (group.length > 0) yield group;
}
