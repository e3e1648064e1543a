import {
  type ObjectDrift,
  reconcileContinuously,
  reconcile as reconcileOnce,
  type ReconcileResult,
  type SetDrift,
} from '../../../sync/apply/reconcile.ts';
import { printJson } from '../../../text/index.ts';
import { Exit } from '../../exit.ts';
import type { Invocation } from '../../invocation.ts';
import type { DataFormat } from '../../terminal/formats.ts';
import { printItems } from '../../terminal/items.ts';
import { note, print, warn } from '../../terminal/output.ts';
import { paint } from '../../terminal/paint.ts';
import { Progress } from '../../terminal/progress.ts';
import { safe } from '../../terminal/text.ts';
import { formatInstant } from '../../terminal/time.ts';
import { connectBoth } from './release.ts';
import { printFinding, tally } from './report.ts';

interface Options {
  fix?: boolean;
  watch?: boolean;
  interval?: number;
  reason?: string;
}

function wordFor({ state, fixed }: ObjectDrift): string {
  return fixed ? 'fixed' : state.replace('-', ' ');
}

function printSet({ set, release, objects, error }: SetDrift): void {
  print(`${paint('bold', safe(`${set}#${release}`))}: ${safe(error?.message ?? tally(objects.map(wordFor)))}`);
  for (const drift of objects.filter(({ state, note: remark }) => state !== 'in-sync' || remark)) {
    printFinding(wordFor(drift), drift.fixed && drift.state === 'missing' ? { ...drift, note: 'created anew' } : drift);
  }
}

async function printResult(format: DataFormat | 'table', result: ReconcileResult): Promise<void> {
  if (format === 'table') result.sets.forEach(printSet);
  else await printItems(format, result.sets, result);
  if (result.sets.length === 0) note('No set is stored under this prefix.');
}

export async function reconcile(cli: Invocation, options: Options, sets: string[]): Promise<number> {
  const format = options.watch ? cli.format('table', 'jsonl') : cli.format('table', 'json', 'jsonl', 'yaml');
  const [registry, clients] = await connectBoth(cli, options.fix === true);
  const settings = { ...options, sets: sets.length > 0 ? sets : undefined, signal: cli.signal };
  if (!options.watch) {
    using _progress = new Progress('Comparing the cluster with the stored sets');
    const result = await reconcileOnce(registry, clients, settings);
    await printResult(format, result);
    return result.ok ? Exit.done : Exit.failed;
  }

  let last: string | undefined;
  for await (const round of reconcileContinuously(registry, clients, settings)) {
    const seen = round instanceof Error ? round.message : printJson(round);
    // A fix is printed even if it repeats the last round's, because something then keeps undoing it.
    const fixed = !(round instanceof Error) && round.sets.some(({ objects }) => objects.some((each) => each.fixed));
    if (seen === last && !fixed) continue;
    last = seen;
    if (format === 'table') print(paint('dim', formatInstant(new Date())));
    if (round instanceof Error) warn(`${round.message} Trying again.`);
    else await printResult(format, round);
  }
  return Exit.done;
}
