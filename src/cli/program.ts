import { readFileSync } from 'node:fs';
import { Command, CommanderError, InvalidArgumentError, Option } from 'commander';
import { commands } from './commands/index.ts';
import { examples, exitCodeOfAction } from './define.ts';
import { Exit, report } from './exit.ts';
import { ALL_FORMATS } from './terminal/formats.ts';
import { write } from './terminal/output.ts';
import { safeLines } from './terminal/text.ts';

const EXIT_CODES_HELP = `
Exit codes:
  0 done   1 failed   2 bad usage or input   3 not found
  4 conflict, or refused as unsafe   5 unavailable, timed out or stale   6 history gone`;

/** Declares every command. None of their implementations is loaded. */
export function createProgram(): Command {
  const program = new Command('annals')
    .description('An event-sourced key-value registry on etcd that mirrors Kubernetes.')
    .optionsGroup('Global options:')
    .option('--endpoints <urls>', "etcd's client URLs (default: ANNALS_ENDPOINTS, else a running annals dev)")
    .option('--prefix <prefix>', "the registry's etcd prefix (default: ANNALS_PREFIX, else /annals)")
    .option('--server <url>', 'read through this gateway, with no access to etcd (default: ANNALS_SERVER)')
    .option('--kubeconfig <file>', "the cluster's kubeconfig (default: KUBECONFIG, else that of a running annals dev)")
    .option('--context <name>', 'the kubeconfig context')
    .addOption(new Option('-o, --output <format>', 'what to print').choices(ALL_FORMATS).argParser(parseFormat))
    .option('--actor <name>', 'who is recorded as writing (default: ANNALS_ACTOR, else user@host)')
    .option('--require-fresh', 'exit 5 in place of a warning when mirrored data is stale')
    .addOption(new Option('--color <when>', 'colour the output').choices(['auto', 'always', 'never']))
    .option('-V, --version', 'print the version')
    .helpOption('-h, --help', 'show help')
    .on('option:version', printVersion)
    .configureHelp({ showGlobalOptions: true, subcommandTerm: (command) => command.name() })
    .configureOutput({ writeOut: write, outputError: (text, writeError) => writeError(safeLines(text)) })
    .showHelpAfterError('Add --help for usage and examples.')
    .exitOverride()
    .addHelpText(
      'after',
      examples({
        dev: 'Start etcd and a local cluster, and mirror it',
        'list pod/shop': 'List the pods of a namespace',
        'history -n shop --since 20m': 'See what changed there, and who changed it',
      }),
    )
    .addHelpText('after', EXIT_CODES_HELP);
  for (const [heading, definitions] of Object.entries(commands)) {
    program.commandsGroup(`${heading}:`);
    for (const define of definitions) define(program);
  }
  return program.helpCommand('help [command]', "show a command's options and examples");
}

/** Runs the command that `args` name, reports any failure, and returns the exit code. */
export async function runProgram(args: readonly string[]): Promise<number> {
  try {
    await createProgram().parseAsync(withNamespaceLast(args), { from: 'user' });
    return exitCodeOfAction();
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode === 0 ? Exit.done : Exit.usage;
    return report(error);
  }
}

/** kubectl users also write `-o=wide`. Only `custom-columns` has an argument. */
function parseFormat(typed: string): string {
  const text = typed.replace(/^=/, '');
  if (ALL_FORMATS.some((format) => format === text) || text.startsWith('custom-columns=')) return text;
  throw new InvalidArgumentError(`Allowed choices are ${ALL_FORMATS.join(', ')}.`);
}

/** kubectl users also put `-n` before the command, but each command declares `-n` itself, so the flag is moved. */
function withNamespaceLast(args: readonly string[]): readonly string[] {
  return args[0] === '-n' || args[0] === '--namespace' ? [...args.slice(2), ...args.slice(0, 2)] : args;
}

function printVersion(): never {
  const manifest = readFileSync(new URL('../../package.json', import.meta.url), 'utf8');
  write(`${(JSON.parse(manifest) as { version: string }).version}\n`);
  throw new CommanderError(0, 'commander.version', 'The version was printed.');
}
