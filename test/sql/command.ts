import { run as runCommand } from '../support/cli.ts';

const PROGRESS = /^(Running the query|\[[#.]+\] +\d+% Reading history: \d+ of \d+ pieces)\n/gm;

/** Runs `annals ARGS`. Its lines of progress are left out, because they appear only when the machine is slow. */
export async function run(...given: Parameters<typeof runCommand>) {
  const result = await runCommand(...given);
  return { ...result, stderr: result.stderr.replace(PROGRESS, '') };
}
