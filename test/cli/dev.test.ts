import { cp, symlink } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { recoverRegistry } from 'annals';
import { startEtcd } from 'annals/testing';
import { expect } from 'vitest';
import { findRunningDev } from '../../src/local/dev/running.ts';
import { inContainers, processesMentioning, test } from '../local/helpers.ts';
import { Child } from '../support/child.ts';
import { cliPath, start } from '../support/cli.ts';
import { hasSamples, sample } from '../support/samples.ts';
import { linesOf } from './support.ts';

test.skipIf(inContainers)(
  'dev prints commands that work, and keeps its data',
  { timeout: 400_000 },
  async ({ directory }) => {
    await symlink(await cliPath(), join(directory, 'annals'));
    const home = join(directory, 'home');
    const env = {
      ANNALS_HOME: home,
      ANNALS_ENDPOINTS: undefined,
      ANNALS_PREFIX: undefined,
      KUBECONFIG: undefined,
      KUBECACHEDIR: join(directory, 'kubectl'),
      PATH: `${directory}:${dirname(process.execPath)}:${process.env.PATH}`,
    };
    const shell = (command: string) => new Child('bash', ['-o', 'pipefail', '-c', command], { env });
    const output = async (command: string) => {
      const { code, stdout, stderr } = await shell(command).exited;
      expect(code, `${command}\n${stderr}`).toBe(0);
      return stdout;
    };
    const startDev = async (...args: string[]) => {
      const child = await start(['dev', '--listen', '0', ...args], { env });
      await child.waitForLine('Ctrl-C stops everything', { timeout: 180_000 });
      const commands = child.lines.filter((_, index) => child.lines[index - 1]?.startsWith('  #'));
      return Object.assign(child, { commands: commands.map((line) => line.trim()) });
    };

    await using first = await startDev();
    const [list, watch, scale, history] = first.commands as [string, string, string, string];
    const kubectl = scale.replace(/ scale .*/, '');
    expect((await output(list)).match(/ 1\/1 +Running /g)).toHaveLength(5);
    await using watching = shell(`exec ${watch}`);
    await watching.waitForLine('Watching');
    await output(scale);
    await watching.waitForLine(/create +pod\/shop\/web\/web\/web-/);
    expect(await output(history)).toContain('spec.replicas: 2 → 3');
    const { url, kubeconfig } = (await findRunningDev({ home }))!;
    expect((await fetch(`${url}/v1/kv/service/shop/web`)).status).toBe(200);

    // It has made itself a keyring, which commands find, so a password is neither lost nor stored in the clear.
    await output(`${kubectl} create configmap login --namespace default --from-literal DB_PASSWORD=hunter-1`);
    const served = async () => (await fetch(`${url}/v1/kv/config/default/login`)).text();
    await expect.poll(served).toMatch(/"DB_PASSWORD":"<encrypted:\w+>"/);
    expect(await output('annals get config/default/login -o manifest')).toContain('DB_PASSWORD: hunter-1');

    // Deleted objects come back from their manifests.
    await output(`${kubectl} create job once --image example.com/once`);
    await expect.poll(() => output('annals list jobs -o name')).toContain('job:once');
    const { rev } = JSON.parse(await output('annals list test -o json'));
    const objects = ['deploy/orders', 'svc/orders', 'cm/settings', 'job/once'];
    await output(`${kubectl} delete ${objects.join(' ')}`);
    for (const name of objects)
      await output(`annals get ${name} -n shop --rev ${rev} -o manifest | ${kubectl} apply -f -`);
    expect(linesOf(await output(`${kubectl} get ${objects.join(' ')} -o name`))).toHaveLength(4);

    if (hasSamples) {
      await output(`${kubectl} apply -n default -f '${sample('online-boutique.yaml')}'`);
      const names = async (command: string) =>
        linesOf(await output(command))
          .map((path) => path.split('/').at(-1)!)
          .sort();
      const expectSame = (ours: string, theirs: string, count: number) =>
        expect
          .poll(async () => {
            const found = await names(`annals list ${ours} -o name`);
            return found.join() === (await names(`${kubectl} -n default get ${theirs} -o name`)).join() && found.length;
          })
          .toBe(count);
      await expectSame('pod/default', 'pods', 12);
      await expectSame('deployment/default', 'deployments', 12);
      await expectSame('service/default', 'services', 13);
      for (const service of ['frontend', 'frontend-external'])
        await expectSame(`pod/default/${service}`, 'pods -l app=frontend', 1);
    }

    // To a second dev, that cluster is the user's own.
    await output(`annals put test/kept '"local"'`);
    await using own = await startDev('--kubeconfig', kubeconfig!, '--context', 'annals-local', '-n', 'shop');
    expect(await output(own.commands[0]!)).toContain('pod/shop/web/web/web-');
    expect((await shell('annals get test/kept').exited).code).toBe(3);
    expect((await own.stop('SIGTERM')).code).toBe(0);

    const archive = join(home, 'dev/local/archive');
    expect(first.lines).toContain(`  Archive     ${archive}`);
    const last = JSON.parse(await output('annals put test/last 1 -o json'));
    expect((await first.stop()).code).toBe(0);
    // A clean stop ships the last changes.
    await using elsewhere = await startEtcd();
    const copy = join(directory, 'copy');
    await cp(archive, copy, { recursive: true });
    expect((await recoverRegistry(copy, { endpoints: elsewhere.endpoints })).rev).toBeGreaterThanOrEqual(last.rev);
    expect(await processesMentioning(home)).toEqual([]);
    await using second = await startDev();
    expect(await output('annals get test/kept')).toContain('"local"');
    expect(await output(history)).toContain('spec.replicas: 2 → 3');
    expect((await second.stop()).code).toBe(0);
  },
);
