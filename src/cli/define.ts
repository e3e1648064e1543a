import { type Command, InvalidArgumentError, Option } from 'commander';
import { messageOf } from '../errors/index.ts';
import { parseDuration, parsePoint, type Point } from '../query/index.ts';
import { Exit } from './exit.ts';
import { refuseIdleFlags } from './idle-flags.ts';
import { type GlobalOptions, Invocation } from './invocation.ts';
import { commandName } from './terminal/text.ts';

// The files in commands/ declare commands with these helpers. All of them load at every start, so none may import
// anything heavy.

/** A command's implementation. It gets its options, then its arguments, and may return an exit code. */
export type Action = (cli: Invocation, options: never, ...args: never[]) => Promise<number | void>;

let exitCode: number = Exit.done;

/** The exit code of the action that ran. Commander does not return an action's result. */
export function exitCodeOfAction(): number {
  return exitCode;
}

/** For `command.action`: loads the implementation only when the command is chosen. */
export function lazily(load: () => Promise<Action>): (this: Command) => Promise<void> {
  return async function () {
    const cli = new Invocation(this.optsWithGlobals<GlobalOptions>());
    exitCode = await cli.run(async () => {
      // A subcommand, such as `crd ensure`, is checked under the name of its parent command.
      refuseIdleFlags((this.parent?.parent ? this.parent : this).name(), cli.globals);
      const action = await load();
      return action(cli, this.opts() as never, ...(this.processedArgs as never[]));
    });
  };
}

/** Formats examples for `addHelpText('after', …)`. `list` maps each example's arguments to what it does. */
export function examples(list: Readonly<Record<string, string>>): string {
  const lines = Object.entries(list).map(([args, what]) => `  # ${what}\n  ${commandName()} ${args}`);
  return `\nExamples:\n${lines.join('\n\n')}`;
}

/** `--reason`, which every command that writes takes. */
export function reasonOption(): Option {
  return new Option('--reason <text>', 'why, for the history');
}

/** Makes an option's parser, whose errors are reported with the option's name. */
function parser<T>(parse: (text: string) => T): (text: string) => T {
  return (text) => {
    try {
      return parse(text);
    } catch (error) {
      throw new InvalidArgumentError(messageOf(error));
    }
  };
}

/** Parses a revision, a duration before now, a time of day or a date. */
export const point: (text: string) => Point = parser((text) => parsePoint(text));

/** Parses a duration into milliseconds. The unit is required, for options where a mistake cannot be undone. */
export const durationWithUnit: (text: string) => number = parser(parseDuration);

/** Parses a duration into milliseconds. A bare number is seconds. */
export const duration: (text: string) => number = parser((text) =>
  parseDuration(/^\d+(\.\d+)?$/.test(text) ? `${text}s` : text),
);

/** Parses `500000`, `256MiB` or `1.5GB` into bytes. As in Kubernetes, only units with an i count in 1024s. */
export function size(text: string): number {
  const [, amount, unit = '', binary] = /^(\d+(?:\.\d+)?) ?(?:([kmgt])(i)?)?b?$/i.exec(text) ?? [];
  if (amount === undefined) throw new InvalidArgumentError('Give a size, such as 256MiB or 1GB.');
  return Math.round(Number(amount) * (binary ? 1024 : 1000) ** ['', 'k', 'm', 'g', 't'].indexOf(unit.toLowerCase()));
}

/** Makes a parser of whole numbers that are at least `least`. */
export function wholeNumber(least = 0): (text: string) => number {
  return (text) => {
    if (/^\d{1,15}$/.test(text) && Number(text) >= least) return Number(text);
    throw new InvalidArgumentError(`Give a whole number from ${least}.`);
  };
}

/** Collects an option that may be given several times. */
export function repeated(value: string, earlier: readonly string[] = []): string[] {
  return [...earlier, value];
}
