import { connect, type Registry } from 'annals';
import { timeline, why, type WhyOptions } from 'annals/insight';
import { archivedRig } from './archive-rig.ts';
import { liveThrough, type Workload } from './cluster-day.ts';
import { check, figure, median, type Rig, ROUNDS, seconds, spread, verdict } from './harness.ts';

const PODS = Number(process.env.BENCH_WHY_PODS ?? 10_000);
const MINUTES = Math.round(Number(process.env.BENCH_WHY_HOURS ?? 24) * 60);
/** These workloads have autoscalers, and so the most history. */
const [BROKEN_NOW, BROKEN_EARLIER] = [0, 5];

async function breakDown(workload: Workload): Promise<void> {
  await workload.rollOut('32Mi');
  await workload.crash(true);
}

/** Each round has a new connection, so nothing of the history is cached. */
async function measure(
  name: string,
  { etcd }: Rig,
  goal: number | undefined,
  ask: (registry: Registry) => Promise<void>,
): Promise<void> {
  const times: number[] = [];
  while (times.length < ROUNDS) {
    await using registry = await connect({ endpoints: etcd.endpoints, readOnly: true, timeout: 60_000 });
    times.push(await seconds(() => ask(registry)));
  }
  console.log(`${name}: ${spread(times)} s${goal ? `, ${verdict(median(times), { atMost: goal })}` : ''}`);
}

/** How long `why` and `timeline` take for one workload, with a day of a large cluster behind them. */
export async function whyAndTimeline(): Promise<void> {
  await using servers = await archivedRig();
  const { registry } = servers;
  const half = Math.round(MINUTES / 2);
  let earlier: Date | undefined;
  const workloads = await liveThrough(registry, { pods: PODS, minutes: MINUTES }, async (left, all) => {
    if (left % 120 === 0) console.error(`  ${left / 60} hours are left to write`);
    if (left === half) await breakDown(all[BROKEN_EARLIER]!);
    if (left === half) earlier = new Date(registry.internals.clock.now());
    if (left === half - 1) await all[BROKEN_EARLIER]!.rollOut();
  });
  await breakDown(workloads[BROKEN_NOW]!);
  const { changes } = await registry.journal.archive();
  await registry.compact();
  const inEtcd = (await registry.journal.status()).changes;
  console.log(
    `${figure(PODS)} pods, ${figure(MINUTES / 60)} hours: ${figure(changes)} changes, of which etcd holds ${figure(inEtcd)}`,
  );

  const explaining = (id: number, options?: WhyOptions) => async (reader: Registry) => {
    const { suspects } = await why(reader, workloads[id]!.path, options);
    check(suspects[0]?.summary.includes('32Mi') === true, 'why did not put the cause first');
  };
  const drawing = (since?: Date) => async (reader: Registry) => {
    const { lanes } = await timeline(reader, workloads[BROKEN_NOW]!.path, { since });
    check(
      lanes.filter(({ spans }) => spans.at(-1)?.label === 'CrashLoopBackOff').length === 10,
      'the timeline lacks the failing pods',
    );
  };
  await measure('why, for a workload that is failing', servers, 1, explaining(BROKEN_NOW));
  await measure('Its timeline of the last hour', servers, 2, drawing());
  await measure('why, for an incident halfway back', servers, undefined, explaining(BROKEN_EARLIER, { at: earlier }));
  await measure('A timeline of all the hours', servers, undefined, drawing(new Date(Date.now() - MINUTES * 60_000)));
}
