import { AnnalsError } from '../../errors/index.ts';
import type { Selection } from '../../keys/index.ts';
import { Key } from '../../keys/key.ts';
import { invalidError } from '../codec/codec.ts';
import { versionRead } from '../codec/codec.ts';
import type { Context } from '../context.ts';
import type { Engine } from '../engine.ts';
import type { Gap } from '../events.ts';
import { limits } from '../limits.ts';
import type { ChangeOptions } from '../options.ts';
import { Selector } from '../query/selector.ts';
import type { Point } from '../query/time.ts';
import { type Intent, intentOf } from '../write/intent.ts';
import { between, positionOf, type Touched } from './between.ts';
import { differenceOf } from './diff.ts';
import { refuseOwned } from './owned.ts';
import type { Difference } from './types.ts';

/** Records that are restored in one revision. */
const GROUP = 100;

/** What `restore` takes. */
export interface RestoreOptions extends Omit<ChangeOptions, 'origin'> {
  to: Point;
  /** Only say what would change. */
  dryRun?: boolean;
  onProgress?: (progress: { done: number; total: number }) => void;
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

export async function restore(engine: Engine, selection: Selection, options: RestoreOptions): Promise<RestoreReport> {
  const { context, writer } = engine;
  const { dryRun = false, actor, fence, signal, onProgress } = options;
  if (options.to === undefined) throw new AnnalsError('INVALID', 'restore needs to: a revision or a Date.');
  const selector = await Selector.of(context, selection, { signal });
  const to = await positionOf(engine, options.to, signal);
  const now = await positionOf(engine, undefined, signal);
  const { touched, gaps } = await between(engine, selector, [now, to], { signal });
  await refuseOwned(engine, selector, touched, to.rev, signal);

  const stamp = { actor, reason: options.reason ?? `restored to revision ${to.rev}` };
  const result: RestoreReport = { to: to.rev, dryRun, changes: [], gaps };
  const intents: Intent[] = [];
  for (const record of touched) {
    if (record.after?.invalid) throw invalidError(record.after.invalid);
    const removal: Difference = { type: 'removed', key: record.path, patch: [{ op: 'remove', path: '' }] };
    const difference = record.before?.invalid && !record.after ? removal : differenceOf(record);
    if (!difference) continue;
    result.changes.push(difference);
    intents.push(intentFor(context, selector, record, stamp));
  }
  if (dryRun) return result;

  let done = 0;
  for (const group of groupsOf(intents)) {
    const paths = group.map(({ key }) => key.path);
    const work = { intents: group, fence, signal, started: performance.now() };
    result.rev = (await writer.locks.run(paths, signal, () => writer.commit(work)))!.rev;
    done += group.length;
    onProgress?.({ done, total: intents.length });
  }
  return result;
}

/** Conditional on the record's revision, so that a write made meanwhile is never overwritten unseen. */
function intentFor(context: Context, selector: Selector, record: Touched, stamp: ChangeOptions): Intent {
  const { path, before, after } = record;
  const { definition } = selector.match(path)!;
  // The stored path is kept as it is: an outside edit may have made one that no key would.
  const key = Object.assign(new Key(definition, ['-']), { path });
  const options = { ...stamp, rev: before?.rev ?? 0 };
  if (!after || after.invalid) return intentOf(context, 'delete', key, undefined, options);
  const keeping = { ttl: after.meta.ttl, encrypt: after.encrypted || undefined };
  return intentOf(
    context,
    'put',
    key,
    after.raw,
    { ...options, ...keeping },
    { version: versionRead(after, definition) },
  );
}

function* groupsOf(intents: readonly Intent[]): Generator<Intent[]> {
  let group: Intent[] = [];
  let bytes = 0;
  for (const intent of intents) {
    group.push(intent);
    bytes += intent.encoded?.envelope.length ?? 0;
    if (group.length < GROUP && bytes < limits.transactionBytes) continue;
    yield group;
    [group, bytes] = [[], 0];
  }
  if (group.length > 0) yield group;
}
