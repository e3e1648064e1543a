import type { Logger } from '../../store/index.ts';
import { note, warn } from './output.ts';

/** The same warning is shown at most this often, because retries repeat it many times a second. */
const REPEAT_AFTER_MS = 30_000;

/** Shows the library's warnings on standard error, and the rest of its log only under ANNALS_DEBUG. */
export class TerminalLogger implements Logger {
  /** While set, warnings too are shown only under ANNALS_DEBUG. */
  muted: boolean;
  #last = { line: '', time: 0 };

  constructor({ muted = false } = {}) {
    this.muted = muted;
  }

  readonly debug = (facts: object, message: string): void => {
    if (process.env.ANNALS_DEBUG) note(lineOf(facts, message));
  };

  readonly warn = (facts: object, message: string): void => {
    const line = lineOf(facts, message);
    const time = performance.now();
    const repeated = line === this.#last.line && time - this.#last.time < REPEAT_AFTER_MS;
    if (this.muted || repeated) return this.debug(facts, message);
    this.#last = { line, time };
    warn(line);
  };

  readonly info = this.debug;
  readonly error = this.warn;
}

/** Formats a log line. The facts are left out if the message is a whole sentence. */
function lineOf(facts: object, message: string): string {
  if (message.endsWith('.')) return message;
  const { error, ...rest } = facts as Record<string, string | number | undefined>;
  const details = Object.entries(rest).flatMap(([name, value]) => (value === undefined ? [] : [`${name} ${value}`]));
  return `${message}${details.length > 0 ? ` (${details.join(', ')})` : ''}${error === undefined ? '' : `: ${error}`}`;
}
