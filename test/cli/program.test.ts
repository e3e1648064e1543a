import { readFile, symlink, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { describe, expect } from 'vitest';
import { createProgram } from '../../src/cli/program.ts';
import { Child } from '../support/child.ts';
import { cliPath, run } from '../support/cli.ts';
import { startProxy } from '../support/proxy.ts';
import { linesOf, object, test } from './support.ts';

/** Runs a bash script in which `"$0" "$1"` starts the command. */
async function shell(script: string, env: NodeJS.ProcessEnv) {
  return new Child('bash', ['-o', 'pipefail', '-c', script, process.execPath, await cliPath()], { env }).exited;
}

describe.concurrent('the program', () => {
  test('has examples and a place in the reference for each command and option', async () => {
    const docs = await Promise.all(
      ['cli', 'apply', 'mirror', 'http', 'access'].map((name) =>
        readFile(new URL(`../../docs/${name}.md`, import.meta.url), 'utf8'),
      ),
    );
    const program = createProgram();
    const documented = program.commands.filter((each) => each.summary());
    expect(documented.length).toBeGreaterThan(20);
    for (const command of documented) {
      expect(docs[0]).toContain(`\`${command.name()}`);
      const flags = [...program.options, ...command.options].map(({ long }) => long!);
      expect(flags.filter((flag) => !docs.join().includes(flag))).toEqual([]);
      let help = '';
      (command.commands[0] ?? command).configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
      expect(help).toMatch(new RegExp(`Examples:[^]*annals ${command.name()}`));
    }
  });

  test('loads no command for --help', async ({ place: { annals } }) => {
    const { code, stdout, stderr } = await annals('--help', { env: { NODE_DEBUG: 'esm' } });
    expect([code, stdout]).toEqual([0, expect.stringContaining('Exit codes')]);
    const loaded = [...stderr.matchAll(/Translating \w+ (file:\S+)/g)].map(([, url]) => new URL(url!));
    const sources = await Promise.all(loaded.map((url) => readFile(url, 'utf8')));
    expect(sources.join()).toContain('Exit codes');
    expect(sources.join()).not.toMatch(/["'/](zod|rxjs|etcd3|@grpc|@kubernetes)["'/]|\$ZodType/);
  });

  test.for([
    ['--version', 0, /^\d+\.\d+\.\d+\n$/],
    ['histroy', 2, /Did you mean history/],
    ['list --limit many', 2, /whole number/],
    ['watch -o manifest', 2, /has no -o manifest/],
    ['list', 2, /No registry is named.*annals dev/],
  ] as const)('answers %s with exit %d', async ([args, code, message]) => {
    const outcome = await run(args.split(' '));
    expect(outcome.stdout + outcome.stderr).toMatch(message);
    expect(outcome.code).toBe(code);
  });

  test('exits 5 for an etcd that does not answer, and 130 if interrupted', async ({ etcd, place, expect }) => {
    const proxy = await startProxy(etcd.endpoints[0]!);
    try {
      proxy.stall();
      await using waiting = await place.start(`list --endpoints ${proxy.endpoint}`);
      await expect.poll(() => proxy.totalConnections).toBeGreaterThan(0);
      expect(await waiting.stop()).toMatchObject({ code: 130, stderr: '' });
      const { code, stderr } = await place.annals(`list --endpoints ${proxy.endpoint}`);
      expect([code, linesOf(stderr)]).toEqual([5, [expect.stringContaining(proxy.endpoint)]]);
    } finally {
      await proxy.close();
    }
  });

  test('prints all of a long list, and stops quietly for head', async ({ place: { annals, registry, env } }) => {
    await Promise.all(Array.from({ length: 3000 }, (_, n) => registry.put(`test/${n}`, 'x'.repeat(300))));
    expect(linesOf((await annals('list test')).stdout)).toHaveLength(3001);
    const headed = await shell('"$0" "$1" list test -o jsonl | head -1', env);
    expect([headed.code, headed.stderr, linesOf(headed.stdout).length]).toEqual([0, '', 1]);
  });

  // Only Linux has /dev/full, which refuses every write as a full disk does.
  test.runIf(process.platform === 'linux')('fails if the disk is full', async ({ place: { registry, env } }) => {
    await registry.put('test/1', 'x'.repeat(300));
    const full = await shell('"$0" "$1" get test/1 > /dev/full', env);
    expect(full).toMatchObject({ code: 1, stderr: expect.stringContaining('The output is incomplete') });
  });
});

test.concurrent('bash completes commands, options and paths', async ({ place: { annals, registry, file, env } }) => {
  await registry.put('deployment/shop/db/statefulset:db', object('StatefulSet', 'db'));
  await registry.put('namespace/shop', object('Namespace', 'shop'));
  await writeFile(file('script'), (await annals('completion bash')).stdout);
  await symlink(await cliPath(), file('annals'));
  const complete = async (line: string) => {
    const script =
      'source "$0"; COMP_LINE=$1 COMP_POINT=${#1} COMP_WORDBREAKS=" :"; _annals; printf "%s|" "${COMPREPLY[@]}"';
    const PATH = `${file('')}:${dirname(process.execPath)}:${process.env.PATH}`;
    return (await new Child('bash', ['-c', script, file('script'), line], { env: { ...env, PATH } }).exited).stdout;
  };
  expect(await complete('annals hi')).toBe('history |');
  expect(await complete('annals -o json history --si')).toBe('--since |');
  expect(await complete('annals list -o js')).toBe('json |jsonl |');
  expect(await complete('annals list -n ')).toBe('shop |');
  expect(await complete('annals get dep')).toBe('deployment/|');
  expect(await complete('annals get deployment/shop/db/statefulset:')).toBe('db |');
});
