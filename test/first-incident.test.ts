// Follows docs/start.md as a reader would, against `annals dev`.
import { mkdir, readFile, symlink } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { expect } from 'vitest';
import { findProgram } from '../src/local/binaries/find.ts';
import { inContainers, test } from './local/helpers.ts';
import { Child } from './support/child.ts';
import { cliPath, isolated, start } from './support/cli.ts';

const TWO_PODS = /^(pod\/shop\/orders\/orders\/orders-\S+\n){2}$/;
const MISTAKE =
  /(\d+) +update +service\/shop\/orders +developer \(via admin\) with kubectl-set .*selector.*"orders".*"order"/;
const REPAIR = /update +service\/shop\/orders +admin with annals-restore .*selector.*"order".*"orders"/;

/** The page's commands in order, each with what the text relies on in its output. */
const STEPS: [command: string, ...output: RegExp[]][] = [
  ['export KUBECONFIG='],
  ['annals list', TWO_PODS],
  ['kubectl scale', /scaled/],
  ['kubectl set selector', /selector updated/],
  ['annals list', /^No records match/],
  ['annals history -n shop', /\bREV\b.*\bBY\b/, /deployment\/shop\/web\/web .*replicas.*2.*3/, MISTAKE],
  ['annals history service', MISTAKE],
  ['GOOD='],
  ['annals diff', /service\/shop\/orders[^]*selector[^]*"orders"[^]*"order"/],
  ['annals list', TWO_PODS],
  ['annals restore', /Restored: 1 configured/],
  ['annals list', TWO_PODS],
  ['annals history service', MISTAKE, REPAIR],
  ['annals put', /created/],
  ['annals put', /updated/],
  ['annals history test', /alice .*first limit/, /bob .*100.*10.*load test/],
];

const read = (path: string) => readFile(new URL(`../${path}`, import.meta.url), 'utf8');
const page = await read('docs/start.md');
const commands = [...page.matchAll(/^\$ (.*)\n((?:(?!\$ |```).*\n)*)/gm)].map(([, command, shown]) => ({
  command: command!,
  shown: shown!,
}));

/** Assigns the revision before the mistake, as the page tells the reader to. */
const lastGoodRevision = (history: string) => `GOOD=${Number(MISTAKE.exec(history)![1]) - 1}`;

test('the page shows the output that its text relies on', () => {
  expect(commands).toHaveLength(STEPS.length);
  for (const [index, [words, ...patterns]] of STEPS.entries()) {
    const { command, shown } = commands[index]!;
    expect(command).toContain(words);
    for (const pattern of patterns) expect(shown).toMatch(pattern);
    if (words === 'GOOD=') expect(command).toBe(lastGoodRevision(commands[index - 1]!.shown));
  }
});

test.skipIf(inContainers)('its commands find the mistake and undo it', { timeout: 400_000 }, async ({ directory }) => {
  // The directory is the reader's home and clone. Its `annals` is this run's build, so the checkout is not rebuilt.
  const bin = join(directory, 'bin');
  await mkdir(bin);
  await symlink(await cliPath(), join(bin, 'annals'));
  await symlink(await findProgram('kubectl'), join(bin, 'kubectl'));

  expect(page).toContain('```sh\nnpm start\n```');
  expect(JSON.parse(await read('package.json')).scripts.start).toMatch(/bin\/annals dev$/);
  await using dev = await start(['dev', '--listen', '0'], { env: { ANNALS_HOME: join(directory, '.annals') } });
  await dev.waitForLine('Annals is ready', { timeout: 180_000 });

  const PATH = `${bin}:${dirname(process.execPath)}:${process.env.PATH}`;
  const options = isolated({ cwd: directory, input: '', env: { HOME: directory, ANNALS_HOME: undefined, PATH } });
  // Each command has a shell of its own, in which the assignments so far are repeated.
  const assignments: string[] = [];
  let output = '';
  const runCommand = async (command: string, patterns: RegExp[]) => {
    const script = ['exec 2>&1', ...assignments, command].join('\n');
    const { code, stdout } = await new Child('bash', ['-o', 'pipefail', '-c', script], options).exited;
    expect(code, `${command}\n${stdout}`).toBe(0);
    for (const pattern of patterns) expect(stdout, command).toMatch(pattern);
    output = stdout;
    return true;
  };

  for (const [index, { command }] of commands.entries()) {
    const [, ...patterns] = STEPS[index]!;
    if (command.startsWith('export ')) assignments.push(command);
    else if (command.startsWith('GOOD=')) assignments.push(lastGoodRevision(output));
    // The mirror trails the cluster by a moment, so a read is repeated until it shows the change.
    else if (/annals (list|history)/.test(command)) await expect.poll(() => runCommand(command, patterns)).toBe(true);
    else await runCommand(command, patterns);
  }
  expect((await dev.stop()).code).toBe(0);
});
