import { inspect } from 'node:util';
import { Worker } from 'node:worker_threads';
import { AnnalsError, type ErrorCode } from '../../src/errors/index.ts';

// This runs inside the sandbox's process.

export type Input = string | Buffer;

export interface Job {
  parser: string;
  input: Input;
}

export type Outcome = { type: 'value' | 'refusal' } | { type: 'fault'; why: string };

export interface Parser<Given extends Input = Input> {
  /** Parses an input, uses the value as its callers do, and asserts what they rely on. */
  read(input: Given): unknown;
  /** The codes with which it may refuse an input. */
  codes: ErrorCode[];
  /** What each of its messages must name, such as the file. */
  names?: string;
  /** How many milliseconds it may take, whether or not it uses the processor. */
  deadline?: number;
}

const MEMORY_BYTES = 512 * 2 ** 20;
const DEADLINE_MS = 60_000;
/** Signs that a message was not written for the person who reads it. */
const UNCLEAR = /call stack|Cannot read properties|is not a function|is not iterable|Cannot convert/;

/** The cap is on the processor's time, which a busy machine does not use up. It grows only as fast as the input. */
function processorMs({ length }: Input): number {
  return 1000 + length / 100;
}

function usedMs(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

/** A parser may never yield, so another thread watches it. It also sees buffers, which the heap's limit does not. */
const WATCHDOG = `
  const { workerData: limits } = require('node:worker_threads');
  const end = (why) => {
    require('node:fs').writeSync(2, why);
    process.kill(process.pid, 'SIGKILL');
  };
  setInterval(() => {
    const [{ user, system }, now] = [process.cpuUsage(), Date.now()];
    if (process.memoryUsage.rss() > ${MEMORY_BYTES}) end('It took too much memory.');
    if ((user + system) / 1000 > limits[0]) end('It took too much time.');
    if (now > limits[1]) end('It never answered.');
  }, 20);`;

async function outcomeOf(parser: Parser, input: Input): Promise<Outcome> {
  try {
    await parser.read(input);
    return { type: 'value' };
  } catch (error) {
    const isClear =
      error instanceof AnnalsError &&
      parser.codes.includes(error.code) &&
      error.message.includes(parser.names ?? '') &&
      !UNCLEAR.test(error.message);
    if (isClear) return { type: 'refusal' };
    const shown = error instanceof Error ? error.stack!.split('\n').slice(0, 5).join('\n') : inspect(error);
    return { type: 'fault', why: `It threw ${shown.slice(0, 1000)}` };
  }
}

/** Answers the sandbox's jobs until the process is killed. */
export function serve(parsers: Record<string, Parser>): void {
  const limits = new Float64Array(new SharedArrayBuffer(16)).fill(Infinity);
  new Worker(WATCHDOG, { eval: true, workerData: limits }).unref();
  process.on('message', ({ parser: name, input }: Job) => {
    const parser = parsers[name]!;
    limits.set([usedMs() + processorMs(input), Date.now() + (parser.deadline ?? DEADLINE_MS)]);
    void outcomeOf(parser, input).then((outcome) => {
      limits.fill(Infinity);
      process.send!(outcome);
    });
  });
}
