import type { Command, Option } from 'commander';
import type { Action } from '../define.ts';
import type { Invocation } from '../invocation.ts';
import { print } from '../terminal/output.ts';

/** The user is waiting at the prompt, so completion reads few records and gives up soon. */
const TIMEOUT_MS = 2000;
const MOST_RECORDS = 5000;
/** A shell inserts a candidate as it is, and a path put straight into etcd may hold anything. */
const PLAIN_WORD = /^[\w./:~-]+$/;

/** Makes the action that prints the completions of a command line's last word, one on each line. */
export function completerOf(program: Command): Action {
  return async (cli: Invocation, _options: object, words: string[]) => {
    const current = words.at(-1) ?? '';
    const candidates = await candidatesFor(cli, program, words.slice(0, -1), current).catch(() => []);
    for (const word of new Set(candidates)) if (word.startsWith(current) && PLAIN_WORD.test(word)) print(word);
  };
}

async function candidatesFor(cli: Invocation, program: Command, before: string[], current: string): Promise<string[]> {
  let command = program;
  let awaited: Option | undefined;
  let position = 0;
  const options = (): Option[] => [...command.options, ...program.options].filter(({ hidden }) => !hidden);
  for (const word of before) {
    if (awaited) {
      if (program.options.includes(awaited)) Object.assign(cli.globals, { [awaited.attributeName()]: word });
      awaited = undefined;
    } else if (word.startsWith('-')) {
      awaited = options().find(({ long, short, required }) => required && (word === long || word === short));
    } else {
      const chosen = command.commands.find((sub) => [sub.name(), ...sub.aliases()].includes(word));
      if (chosen) command = chosen;
      else position++;
    }
  }

  if (awaited?.long === '--namespace') {
    return (await pathsAt(cli, 'namespace/')).map((path) => path.slice('namespace/'.length));
  }
  if (awaited) return awaited.argChoices ?? [];
  if (current.startsWith('-')) return [...options().flatMap(({ long }) => long ?? []), '--help'];
  const subcommands = command.createHelp().visibleCommands(command);
  if (subcommands.length > 0) return subcommands.map((sub) => sub.name());
  const argument = command.registeredArguments[position];
  return argument?.name() === 'path' ? pathsAt(cli, current) : (argument?.argChoices ?? []);
}

/** The paths that continue `typed`, each up to the end of the segment being typed. */
async function pathsAt(cli: Invocation, typed: string): Promise<string[]> {
  const parent = typed.slice(0, typed.lastIndexOf('/') + 1);
  const upToNextSlash = (path: string): string => path.slice(0, path.indexOf('/', parent.length) + 1 || undefined);
  const reader = await cli.reader({ readOnly: true, connectTimeout: TIMEOUT_MS, timeout: TIMEOUT_MS });
  const roots = (await reader.collections()).map(({ root }) => `${root}/`);
  const longer = roots.filter((root) => root.startsWith(parent) && root !== parent);
  if (longer.length > 0) return longer.map(upToNextSlash);
  const { items, invalid } = await reader.list(parent, { limit: MOST_RECORDS, aliases: true });
  return [...items, ...invalid].map(({ key }) => upToNextSlash(key));
}
