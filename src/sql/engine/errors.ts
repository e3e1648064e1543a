import { AnnalsError, messageOf } from '../../errors/index.ts';
import { type EngineCalls, OUT_OF_MEMORY } from '../protocol.ts';

/** The Node binding puts one of these before some of DuckDB's own messages. */
const BINDING_PREFIX = /^Failed to [a-z ]+: /;

/** The two mistakes that nearly everyone makes with JSON in DuckDB, each with how its error reads. */
const HINTS: [RegExp, string][] = [
  [
    /json_extract(_string)?\(BOOLEAN|Failed to cast value to numerical: [{[]/,
    "-> binds more loosely than AND and =. Put it in brackets, or write the whole path, as in value->>'$.spec.nodeName'.",
  ],
  [
    /^Conversion Error: Malformed JSON/,
    "To compare a field of JSON with text, take it as text, as in value->>'$.kind'.",
  ],
];

/** An error of DuckDB's, with the code that fits. DuckDB begins each message with the kind of the error. */
export function explain(error: unknown, step: keyof EngineCalls): AnnalsError {
  if (error instanceof AnnalsError) return error;
  const message = messageOf(error).replace(BINDING_PREFIX, '').replaceAll('\t', ' ').trimEnd();
  if (message.startsWith('Out of Memory Error')) return new AnnalsError('TOO_LARGE', OUT_OF_MEMORY);
  const hints = HINTS.filter(([pattern]) => pattern.test(message)).map(([, hint]) => hint);
  if (step === 'open' || step === 'run') return new AnnalsError('INVALID', [message, ...hints].join('\n\n'));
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
