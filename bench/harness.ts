import { fork } from 'node:child_process';
import { once } from 'node:events';
import { connect, type ConnectOptions, type Registry } from 'annals';
import { startEtcd } from 'annals/testing';
import { Etcd3 } from 'etcd3';

export const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 5);
const CALLERS = 256;

export function median(values: readonly number[]): number {
  return values.toSorted((a, b) => a - b)[values.length >> 1]!;
}

export function figure(value: number): string {
  return value.toLocaleString('en-US', { maximumSignificantDigits: 3 });
}

/** The median, with the lowest and the highest. */
export function spread(values: readonly number[]): string {
  return `${figure(median(values))} (${figure(Math.min(...values))} to ${figure(Math.max(...values))})`;
}

export async function seconds(work: () => Promise<unknown>): Promise<number> {
  const started = performance.now();
  await work();
  return (performance.now() - started) / 1000;
}

/** Calls `work` for each number below `count`, from `callers` loops at once. */
export async function inParallel(
  count: number,
  work: (index: number) => PromiseLike<unknown>,
  callers = CALLERS,
): Promise<void> {
  let next = 0;
  const caller = async (): Promise<void> => {
    while (next < count) await work(next++);
  };
  await Promise.all(Array.from({ length: callers }, caller));
}

/** Runs the sides in turn, in an order that rotates, after one round that only warms up. Gives each side's results. */
export async function alternate<Side extends string, T>(
  sides: Record<Side, (round: number) => Promise<T>>,
  warmUp = true,
): Promise<Record<Side, T[]>> {
  const names = Object.keys(sides) as Side[];
  const results = Object.fromEntries(names.map((name) => [name, [] as T[]])) as Record<Side, T[]>;
  for (let round = warmUp ? 0 : 1; round <= ROUNDS; round++) {
    for (const index of names.keys()) {
      const name = names[(index + round) % names.length]!;
      const result = await sides[name](round);
      if (round > 0) results[name].push(result);
    }
  }
  return results;
}

export type Goal = { atLeast: number } | { atMost: number };

export function verdict(value: number, goal: Goal): string {
  const met = 'atLeast' in goal ? value >= goal.atLeast : value <= goal.atMost;
  return `goal ${'atLeast' in goal ? `>= ${goal.atLeast}` : `<= ${goal.atMost}`}: ${met ? 'met' : 'MISSED'}`;
}

/** Prints both medians, and the median and spread of the ratios that each round gave. */
export function report(name: string, unit: string, ours: number[], baseline: number[], goal?: Goal): void {
  const ratios = ours.map((value, round) => value / baseline[round]!);
  const judged = goal ? `, ${verdict(median(ratios), goal)}` : '';
  console.log(
    `${name}: ${figure(median(ours))} against ${figure(median(baseline))} ${unit}; ratio ${spread(ratios)}${judged}`,
  );
}

export function check(holds: boolean, what: string): void {
  if (!holds) throw new Error(`The benchmark is void: ${what}.`);
}

export interface Rig extends AsyncDisposable {
  etcd: Awaited<ReturnType<typeof startEtcd>>;
  /** With a running keeper. */
  registry: Registry;
  plain: Etcd3;
}

export function plainClient(hosts: string[]): Etcd3 {
  return new Etcd3({ hosts, grpcOptions: { 'grpc.max_receive_message_length': -1 } });
}

/** A fresh etcd with both clients on it. */
export async function rig(members: 1 | 3 = 1, options: ConnectOptions = {}): Promise<Rig> {
  // By default etcd keeps its last 100,000 transactions in memory, and a batch of pods is one of half a megabyte.
  const etcd = await startEtcd({ members, quotaBytes: 8 * 2 ** 30, args: ['--snapshot-count=1000'] });
  const registry = await connect({ endpoints: etcd.endpoints, keeper: true, timeout: 60_000, ...options });
  const plain = plainClient(etcd.endpoints);
  while (options.keeper !== false && !(await registry.journal.status()).keeper);
  const dispose = async (): Promise<void> => {
    plain.close();
    await registry.close();
    await etcd.stop();
  };
  return { etcd, registry, plain, [Symbol.asyncDispose]: dispose };
}

/** Waits until the keeper has sealed every batch. */
export async function drain(registry: Registry): Promise<void> {
  await registry.journal.flush();
}

export interface Job<T> {
  /** Starts the timed part, and gives what the job returned with its process's peak memory in MB. */
  run(): Promise<T & { megabytes: number }>;
}

/** Prepares one of bench/jobs.ts in a process of its own. */
export async function job<T = { seconds: number }>(name: string, input: object): Promise<Job<T>> {
  const child = fork(new URL('jobs.js', import.meta.url), [name, JSON.stringify(input)]);
  const failed = once(child, 'exit').then(([code]) => check(code === 0, `the job ${name} failed`));
  await Promise.race([once(child, 'message'), failed]);
  return {
    async run() {
      child.send('go');
      const [[result]] = await Promise.all([once(child, 'message'), failed]);
      return result as T & { megabytes: number };
    },
  };
}
