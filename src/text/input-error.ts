import { AnnalsError } from '../errors/index.ts';

const MOST_SHOWN = 20;

/** One fault in the input. */
export interface InputProblem {
  file: string;
  line?: number;
  /** Given for JSON, which often has a single long line. */
  column?: number;
  /** Such as `spec.ports[0].port`. */
  field?: string;
  message: string;
}

/** `app.yaml:12: spec.replicas: …`, which editors and terminals turn into a link. */
export function formatProblem({ file, line, column, field, message }: InputProblem): string {
  return `${[file, line, column].filter(Boolean).join(':')}: ${field ? `${field}: ` : ''}${message}`;
}

/** The input is faulty, and nothing was written. */
export class InputError extends AnnalsError {
  readonly problems: readonly InputProblem[];

  constructor(problems: readonly InputProblem[], code: 'INVALID' | 'TOO_LARGE' = 'INVALID') {
    const lines = problems.slice(0, MOST_SHOWN).map(formatProblem);
    if (problems.length > MOST_SHOWN) lines.push(`… and ${problems.length - MOST_SHOWN} more.`);
    super(code, lines.join('\n'));
    this.problems = problems;
  }
}

/** How many line breaks `text` has before the offset `end`. */
export function countLines(text: string, end = text.length): number {
  let count = 0;
  for (let at = text.indexOf('\n'); at !== -1 && at < end; at = text.indexOf('\n', at + 1)) count++;
  return count;
}
