import { type Command, Option } from 'commander';
import { repeated } from '../define.ts';

/** The help of a path argument. */
export const PATH = 'a path or its start, with * for any segment; or KIND or KIND/NAME, with -n';

/** The help of the commands that take a point in time. */
export const POINTS = `
A point in time is a revision (1234), a duration before now (10m, 1h30m), a time of day (14:05) or a
date (2026-03-01, 2026-03-01T14:05:00Z). A time without an offset is local.`;

export function namespaceOption(): Option {
  return new Option('-n, --namespace <name>', 'only this namespace, across collections');
}

/** Adds `-l` and `--where`. */
export function withQuery(command: Command): Command {
  return command
    .option('-l, --selector <labels>', 'a Kubernetes label selector')
    .option(
      '--where <condition>',
      'a condition on a field, such as status.phase=Running or metadata.name=~web-* (repeatable)',
      repeated,
    );
}
