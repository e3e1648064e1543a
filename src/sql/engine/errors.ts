import { AnnalsError, messageOf } from '../../errors/index.ts';
import { type EngineCalls, OUT_OF_MEMORY } from '../protocol.ts';

/** The Node binding puts one of these before some of DuckDB's own messages. */
const BINDING_PREFIX = /^Failed to [a-z ]+: /;

/** An error of DuckDB's, with the code that fits. DuckDB begins each message with the kind of the error. */
export function explain(error: unknown, step: keyof EngineCalls): AnnalsError {
  if (error instanceof AnnalsError) return error;
  const message = messageOf(error).replace(BINDING_PREFIX, '');
  if (message.startsWith('Out of Memory Error')) return new AnnalsError('TOO_LARGE', OUT_OF_MEMORY);
  if (step === 'open' || step === 'run') return new AnnalsError('INVALID', message);
  return new AnnalsError('FAILED', `The query's tables could not be made: ${message}`);
}

/** Refuses a query, and points at a place in it as DuckDB does. `offset` counts bytes. */
export function refusal(query: string, offset: number | undefined, problem: string): AnnalsError {
  const bytes = Buffer.from(query);
  if (offset === undefined || offset > bytes.length) return new AnnalsError('INVALID', problem);
  const before = bytes.subarray(0, offset).toString().split('\n');
  const lead = `LINE ${before.length}: `;
  const line = query.split('\n')[before.length - 1]!;
  const column = before.at(-1)!.length;
  const start = Math.max(0, column - 60);
  const shown = line.slice(start, column + 60).replaceAll(/\s/g, ' ');
  return new AnnalsError('INVALID', `${problem}\n\n${lead}${shown}\n${' '.repeat(lead.length + column - start)}^`);
}
