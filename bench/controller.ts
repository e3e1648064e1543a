import { pod, podKey } from './data.ts';
import {
  alternate,
  drain,
  figure,
  inParallel,
  job,
  median,
  report,
  type Rig,
  rig,
  spread,
  verdict,
} from './harness.ts';

const RECORDS = Number(process.env.BENCH_CONTROLLER_RECORDS ?? 40_000);
/** The smaller registry has this many times fewer records. */
const SCALE = 4;

interface Result {
  /** From the call of `controller` to the end of the first call for every record, and then of a second call for each. */
  seconds: number;
  again: number;
  megabytes: number;
  idleMegabytes: number;
}

async function filled(count: number): Promise<Rig> {
  const servers = await rig();
  await inParallel(count, (id) => servers.registry.put(podKey(id), pod(id)));
  await drain(servers.registry);
  return servers;
}

/** A controller that does nothing, over pods of 4 KiB, in a process of its own, at two sizes. */
export async function controller(): Promise<void> {
  const fewer = Math.round(RECORDS / SCALE);
  await using large = await filled(RECORDS);
  await using small = await filled(fewer);
  const measure = async ({ etcd }: Rig, count: number): Promise<Result> =>
    (await job<Result>('control', { endpoints: etcd.endpoints, count })).run();
  const { all, few } = await alternate({ all: () => measure(large, RECORDS), few: () => measure(small, fewer) }, false);

  const line = (name: string, values: number[], goal: Parameters<typeof verdict>[1]): void =>
    console.log(`${name}: ${spread(values)}, ${verdict(median(values), goal)}`);
  console.log(`${figure(RECORDS)} pods, against ${figure(fewer)}`);
  line(
    'First calls a second, with reading the pods',
    all.map(({ seconds }) => RECORDS / seconds),
    { atLeast: 10_000 },
  );
  line(
    'Later calls a second',
    all.map(({ again }) => RECORDS / again),
    { atLeast: 10_000 },
  );
  line(
    'Peak memory in MB',
    all.map(({ megabytes }) => megabytes),
    { atMost: 300 },
  );
  const time = ({ seconds, again }: Result): number => seconds + again;
  const growth = ({ megabytes, idleMegabytes }: Result): number => megabytes - idleMegabytes;
  report('Time', 's', all.map(time), few.map(time), { atMost: SCALE });
  report('Memory beyond an idle connection', 'MB', all.map(growth), few.map(growth), { atMost: SCALE });
}
