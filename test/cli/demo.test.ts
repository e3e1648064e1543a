import { symlink } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { expect } from 'vitest';
import { inContainers, test } from '../local/helpers.ts';
import { Child } from '../support/child.ts';
import { cliPath, isolated, start } from '../support/cli.ts';

test.skipIf(inContainers)(
  'the command that dev prints stages an incident, which why explains and undoes',
  { timeout: 400_000 },
  async ({ directory }) => {
    await symlink(await cliPath(), join(directory, 'annals'));
    const PATH = `${directory}:${dirname(process.execPath)}:${process.env.PATH}`;
    const env = { ANNALS_HOME: join(directory, 'home'), KUBECACHEDIR: join(directory, 'kubectl'), PATH };
    const shell = (command: string) => new Child('bash', ['-o', 'pipefail', '-c', command], isolated({ env })).exited;
    const output = async (command: string) => {
      const { code, stdout, stderr } = await shell(command);
      expect(code, `${command}\n${stderr}`).toBe(0);
      return stdout;
    };
    expect(await shell('annals demo')).toMatchObject({ code: 4, stderr: expect.stringContaining('not running') });

    await using dev = await start(['dev', '--listen', '0'], { env });
    await dev.waitForLine('Ctrl-C stops everything', { timeout: 180_000 });
    const demo = dev.lines.find((line) => line.includes('annals demo'))!;
    for (const flag of ['--context production', '--kubeconfig other.yaml']) {
      expect(await shell(`${demo} ${flag}`)).toMatchObject({
        code: 4,
        stderr: expect.stringContaining('only in the local'),
      });
    }

    const ask = (await output(demo)).trim().split('\n').at(-1)!;
    await expect.poll(() => output(ask)).toContain('OOMKilled');
    const answer = await output(ask);
    expect(answer).toContain('1. [likely] deployment/orders: memory limit of orders: 512Mi → 64Mi');
    expect(answer).toContain('2. [possible] configmap/settings');
    await output(/^ +(annals restore .*)$/m.exec(answer)![1]!);
    await expect.poll(() => output(ask)).toContain('has recovered');
    expect(await output(ask)).not.toContain('To put it back');
    expect((await dev.stop()).code).toBe(0);
  },
);
