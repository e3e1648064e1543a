import { AnnalsError } from '../../errors/index.ts';
import type { Selection } from '../../keys/index.ts';
import { Key } from '../../keys/key.ts';
import { invalidError, versionRead } from '../codec/codec.ts';
import type { Context } from '../context.ts';
import type { Engine } from '../engine.ts';
import type { Gap } from '../events.ts';
import { limits } from '../limits.ts';
import type { ChangeOptions } from '../options.ts';
import { checkIntended, refuseQuery } from '../query/intended.ts';
import { Selector } from '../query/selector.ts';
import type { Point } from '../query/time.ts';
import { type Intent, intentOf } from '../write/intent.ts';
import { between, positionOf, type Touched } from './between.ts';
import { differenceOf } from './diff.ts';
import { type Owned, ownedOf, refuseOwned } from './owned.ts';
import type { Difference } from './types.ts';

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

/** One record's way back. */
interface Step {
  change: Difference;
  intent: Intent;
}

export async function restore(engine: Engine, selection: Selection, options: RestoreOptions): Promise<RestoreReport> {
  const { context, writer } = engine;
  const { dryRun = false, actor, fence, signal, onProgress } = options;
  if (options.to === undefined) throw new AnnalsError('INVALID', 'restore needs to: a revision or a Date.');
  refuseQuery('restore', options);
  checkIntended(selection, {});
  const selector = await Selector.of(context, selection, { signal });
  const to = await positionOf(engine, options.to, signal);
  const now = await positionOf(engine, undefined, signal);
  const touched = between(engine, selector, [now, to], { signal });
  const stamp = { actor, reason: options.reason ?? `restored to revision ${to.rev}` };
  const stepFor = (record: Touched): Step | undefined => {
    const change = changeOf(record);
    return change && { change, intent: intentFor(context, selector, record, stamp) };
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
  await refuseOwned(engine, selector, owned, to.rev, signal);
  if (failure) throw failure;

  const result: RestoreReport = { to: to.rev, dryRun, changes: [], gaps: touched.gaps };
  const { onChange = (change: Difference): unknown => result.changes.push(change) } = options;
  let done = 0;
  for await (const group of groupsOf(touched, stepFor)) {
    if (!dryRun) {
      const paths = group.map(({ change }) => change.key);
      const work = { intents: group.map(({ intent }) => intent), fence, signal, started: performance.now() };
      result.rev = (await writer.locks.run(paths, signal, () => writer.commit(work)))!.rev;
      done += group.length;
      onProgress?.({ done, total });
    }
    for (const { change } of group) await onChange(change);
  }
  return result;
}

/** Undefined if the record is as it was. Fails if what it was cannot be read. */
function changeOf(record: Touched): Difference | undefined {
  if (record.after?.invalid) throw invalidError(record.after.invalid);
  const removal: Difference = { type: 'removed', key: record.path, patch: [{ op: 'remove', path: '' }] };
  return record.before?.invalid && !record.after ? removal : differenceOf(record);
}

/** Conditional on the record's revision, so that a write made meanwhile is never overwritten unseen. */
function intentFor(context: Context, selector: Selector, record: Touched, stamp: ChangeOptions): Intent {
  const { path, before, after } = record;
  const { definition } = selector.match(path)!;
  // The stored path is kept as it is: an outside edit may have made one that no key would.
  const key = Object.assign(new Key(definition, ['-']), { path });
  const options = { ...stamp, rev: before?.rev ?? 0 };
  if (!after || after.invalid) return intentOf(context, 'delete', key, undefined, options);
  const keeping = { ttl: after.meta.ttl, encrypt: after.encrypted || undefined, concealed: after.concealed };
  return intentOf(
    context,
    'put',
    key,
    after.raw,
    { ...options, ...keeping },
    { version: versionRead(after, definition) },
  );
}

async function* groupsOf(
  records: AsyncIterable<Touched>,
  stepFor: (record: Touched) => Step | undefined,
): AsyncGenerator<Step[]> {
  let group: Step[] = [];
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
