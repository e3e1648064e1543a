import { mkdir, writeFile } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import fc from 'fast-check';
import { afterAll, describe, expect, test } from 'vitest';
import { isLong, seed } from '../robustness/settings.ts';
import { FOUND } from './found.ts';
import { inputs, type ParserName } from './inputs.ts';
import { Sandbox } from './sandbox.ts';
import type { Input } from './serve.ts';

/** How many inputs each parser gets. */
const runs = Number(process.env.RUNS ?? (isLong ? 10_000 : 200));
/** Inputs are made this many at a time, since some are large. */
const MADE_TOGETHER = 100;
const MOST_FAULTS = 3;
const KEPT_INPUTS = fileURLToPath(new URL('../../.annals/fuzz/', import.meta.url));

const [sandbox, planted] = await Promise.all([Sandbox.of('parsers'), Sandbox.of('planted')]);
afterAll(() => Promise.all([sandbox.close(), planted.close()]));

function* inputsOf(parser: ParserName): Generator<Input> {
  for (let made = 0; made < runs; made += MADE_TOGETHER) {
    const numRuns = Math.min(MADE_TOGETHER, runs - made);
    yield* fc.sample<Input>(inputs[parser], { seed: seed + made * 10_007, numRuns, unbiased: true });
  }
}

/** Keeps an input in a file, and says what it did. */
async function report(name: string, input: Input, why: string): Promise<string> {
  const file = KEPT_INPUTS + name.replaceAll(' ', '-');
  await mkdir(KEPT_INPUTS, { recursive: true });
  await writeFile(file, input);
  return `${why}\nThe input is in ${file}, and begins ${JSON.stringify(input.toString().slice(0, 200))}.`;
}

describe(`${runs} inputs from seed ${seed} each give a value or a clear error`, () => {
  test.for(Object.keys(inputs) as ParserName[])('%s', { timeout: 90_000 + runs * 100 }, async (parser) => {
    const faults: string[] = [];
    let values = 0;
    for (const input of inputsOf(parser)) {
      const outcome = await sandbox.run(parser, input);
      if (outcome.type === 'value') values++;
      if (outcome.type !== 'fault') continue;
      faults.push(await report(`${parser}-${seed}-${faults.length}`, input, outcome.why));
      if (faults.length === MOST_FAULTS) break;
    }
    if (faults.length > 0) expect.fail(faults.join('\n\n'));
    // If all were refused, the inputs would never have got past the parser's first check.
    expect(values).toBeGreaterThan(0);
  });
});

test.for(FOUND)('%s: %s gives a %s', async ([parser, , type, input]) => {
  expect(await sandbox.run(parser, input)).toEqual({ type });
});

test.for([
  ['a plain error', 'It threw SyntaxError'],
  ['a wrong code', 'It threw AnnalsError'],
  ['a message that names no file', 'It threw AnnalsError'],
  ['a message from the engine', 'It threw AnnalsError'],
  ['a wrong value', 'It threw AssertionError'],
  ['quadratic time', 'It took too much time.'],
  ['a promise that never settles', 'It never answered.'],
  ['a full heap', 'It took too much memory.'],
  ['large buffers', 'It took too much memory.'],
] as const)('the sandbox reports %s, and goes on', async ([fault, why]) => {
  const input = 'a'.repeat(fault === 'quadratic time' ? 2 ** 17 : 2 ** 20);
  expect(await planted.run(fault, input)).toEqual({ type: 'fault', why: expect.stringContaining(why) });
  expect(await planted.run('sound', '')).toEqual({ type: 'refusal' });
});
