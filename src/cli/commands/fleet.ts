import { type Command, Option } from 'commander';
import { repeated } from '../define.ts';

/** Declares `--cluster` and `--fleet`, by which a command is told of several registries. */
export function fleetOptions(command: Command): Command {
  return command
    .option('--cluster <name=prefix>', 'a cluster, and the prefix of its registry in this etcd (repeatable)', repeated)
    .addOption(
      new Option('--fleet <file>', 'a YAML or JSON list of { name, endpoints, prefix }, for several etcds').conflicts(
        'cluster',
      ),
    );
}
