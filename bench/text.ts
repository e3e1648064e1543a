import { parseJson, printJson, readJson } from '../src/text/index.ts';
import { item, pod } from './data.ts';
import { alternate, check, type Goal, report } from './harness.ts';

const WITHIN_5_PERCENT = { atMost: 1.05 };
/** The sides take turns this often within a round, so that a slow moment of the machine hits both. */
const TURNS = 40;

async function compare<T>(
  name: string,
  inputs: T[],
  sides: Record<'annals' | 'baseline', (input: T) => unknown>,
  goal?: Goal,
): Promise<void> {
  const time = (side: (input: T) => unknown): number => {
    const started = performance.now();
    for (const input of inputs) check(side(input) !== undefined, 'a value was lost');
    return (performance.now() - started) * (1000 / inputs.length / TURNS);
  };
  const { rounds } = await alternate({
    rounds: async () => {
      const took = { annals: 0, baseline: 0 };
      for (let turn = 0; turn < TURNS; turn++) {
        for (const side of turn % 2 ? (['annals', 'baseline'] as const) : (['baseline', 'annals'] as const)) {
          took[side] += time(sides[side]);
        }
      }
      return took;
    },
  });
  const [annals, baseline] = [rounds.map((took) => took.annals), rounds.map((took) => took.baseline)];
  report(name, 'µs', annals, baseline, goal);
}

/** What keeping large integers costs, against the built-in JSON functions with nothing around them. */
export async function text(): Promise<void> {
  const samples = {
    'small record': Array.from({ length: 2000 }, (_, id): unknown => item(id)),
    pod: Array.from({ length: 300 }, (_, id): unknown => pod(id)),
  };
  for (const [name, values] of Object.entries(samples)) {
    const stored = values.map((value) => Buffer.from(JSON.stringify(value)));
    const baseline = (bytes: Buffer): unknown => JSON.parse(bytes.toString());
    const parsing = { annals: (bytes: Buffer) => parseJson(bytes.toString()), baseline };
    const printing = {
      annals: (value: unknown) => Buffer.from(printJson(value)),
      baseline: (value: unknown) => Buffer.from(JSON.stringify(value)),
    };
    await compare(`Bytes to value, ${name}`, stored, parsing, WITHIN_5_PERCENT);
    await compare(`Value to bytes, ${name}`, values, printing, WITHIN_5_PERCENT);
    await compare(`Checked input, ${name}`, stored, { annals: (bytes) => readJson(bytes.toString(), name), baseline });
    const large = values.map((value) => Buffer.from(printJson({ value, id: 1234567890123456789n })));
    await compare(`Bytes to value, ${name} with a large integer`, large, parsing);
  }
}
