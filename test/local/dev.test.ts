import { existsSync } from 'node:fs';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { describe, expect } from 'vitest';
import { findProgram } from '../../src/local/binaries/find.ts';
import { startDevEnvironment } from '../../src/local/dev/environment.ts';
import { findRunningDev } from '../../src/local/dev/running.ts';
import { run } from '../../src/local/system/run.ts';
import { startScript } from '../support/cli.ts';
import { inContainers, processesMentioning, test } from './helpers.ts';
import { directoryOfPrograms, startReleaseServer } from './release-server.ts';

const SCRIPT = 'test/local/scripts/dev.ts';

async function etcdctl({ endpoints }: { endpoints: string[] }, ...args: string[]) {
  return run(await findProgram('etcdctl'), [`--endpoints=${endpoints[0]}`, '--command-timeout=60s', ...args]);
}

/** The environment only reads these contexts; their server is never called. */
async function writeContexts(directory: string, ...names: string[]) {
  const contexts = names.map((name) => ({ name, context: { cluster: 'c', user: 'u' } }));
  const clusters = [{ name: 'c', cluster: { server: 'https://127.0.0.1:1' } }];
  const users = [{ name: 'u', user: { token: 't' } }];
  const path = join(directory, 'config');
  await writeFile(
    path,
    JSON.stringify({ apiVersion: 'v1', kind: 'Config', clusters, users, contexts, 'current-context': names[0] }),
  );
  return path;
}

describe.skipIf(inContainers)('the local cluster', () => {
  test(
    'serves the sample without a controller manager, and keeps its data',
    { timeout: 240_000 },
    async ({ directory }) => {
      await using mirror = await startReleaseServer();
      const programs = [await findProgram('etcd'), await findProgram('kube-apiserver'), await findProgram('kubectl')];
      const env = {
        ANNALS_HOME: directory,
        PATH: await directoryOfPrograms(join(directory, 'path'), [...programs, 'rm', 'sleep']),
        ANNALS_CACHE_DIR: join(directory, 'cache'),
        ANNALS_DOWNLOAD_MIRROR: mirror.url,
        ANNALS_BIN_DIR: undefined,
        ANNALS_KUBE_CONTROLLER_MANAGER: undefined,
      };
      await using first = startScript(SCRIPT, [], { env });
      const dev = JSON.parse(await first.waitForLine('"endpoints"'));
      expect(first.stderr).toContain('Going on without a controller manager');
      expect(dev.local).toMatchObject({
        hasControllerManager: false,
        sample: { namespace: 'shop', deployment: 'web', replicas: 2 },
      });

      const flags = [`--kubeconfig=${dev.kubeconfig}`, `--cache-dir=${join(directory, 'kubectl')}`, '-n', 'shop'];
      const kubectl = (command: string) => run(dev.local.kubectl, [...flags, ...command.split(' ')]);
      const pods = async (app: string) => JSON.parse(await kubectl(`get pods -l app=${app} -o json`)).items;
      const webPods = async () =>
        (await pods('web')).map((pod) => `${pod.spec.containers[0].image} ${pod.status.phase}`);
      expect(await webPods()).toEqual(Array(2).fill('example.com/shop/web:1.0 Running'));
      const [owner] = (await pods('web'))[0].metadata.ownerReferences;
      expect(await kubectl(`get replicaset ${owner.name} -o jsonpath={.metadata.ownerReferences[0].name}`)).toBe('web');

      await kubectl('scale deployment web --replicas=4');
      await expect.poll(webPods).toEqual(Array(4).fill('example.com/shop/web:1.0 Running'));
      await kubectl('set image deployment/web web=next');
      await kubectl('scale deployment web --replicas=3');
      await expect.poll(webPods).toEqual(Array(3).fill('next Running'));
      await kubectl('rollout status deployment web --timeout=60s');
      await kubectl('delete deployment mailer');
      await expect.poll(() => pods('mailer')).toEqual([]);

      const clusterId = () => kubectl('get namespace kube-system -o jsonpath={.metadata.uid}');
      const before = await clusterId();
      await etcdctl(dev, 'put', 'k', 'kept');
      expect(await first.stop('SIGINT')).toMatchObject({ code: 0 });
      expect(await processesMentioning(directory)).toEqual([]);

      await using second = await startDevEnvironment({ home: directory });
      expect(await clusterId()).toBe(before);
      expect(await etcdctl(second, 'get', 'k')).toBe('k\nkept\n');
      expect(second.local?.sample?.replicas).toBe(3);
      await expect.poll(() => pods('mailer')).toHaveLength(1);
      await expect.poll(webPods).toEqual(Array(3).fill('next Running'));
    },
  );
});

describe.skipIf(inContainers)("the user's own cluster", () => {
  test('gets no control plane, and data apart from other contexts', async ({ directory: home }) => {
    const kubeconfig = await writeContexts(home, 'arn:eks/../prod', 'arn/eks/../prod');
    await using first = await startDevEnvironment({ home, kubeconfig });
    expect(first).toMatchObject({ context: 'arn:eks/../prod', kubeconfig });
    expect(first.local).toBeUndefined();
    expect(await processesMentioning(home)).toEqual([expect.stringMatching(/etcd .*--auto-compaction-retention=5m/)]);
    await etcdctl(first, 'put', 'k', 'v');

    await using second = await startDevEnvironment({ home, kubeconfig, context: 'arn/eks/../prod' });
    expect(await etcdctl(second, 'get', 'k')).toBe('');

    expect(await findRunningDev({ home })).toBeUndefined();
    await first.announce({ url: 'http://127.0.0.1:8080' });
    await second.announce();
    expect(await findRunningDev({ home })).toMatchObject({ endpoints: second.endpoints, kubeconfig });
    expect(await findRunningDev({ home, context: first.context })).toMatchObject({ url: 'http://127.0.0.1:8080' });
    expect(await findRunningDev({ home, context: 'other' })).toBeUndefined();
    await second.stop();
    expect(await findRunningDev({ home })).toMatchObject({ endpoints: first.endpoints });
  });

  test('must exist before anything is started', async ({ directory: home }) => {
    const kubeconfig = await writeContexts(home, 'prod');
    await expect(startDevEnvironment({ home, kubeconfig, context: 'prdo' })).rejects.toThrow('prdo');
    expect(existsSync(join(home, 'dev'))).toBe(false);
  });

  test('a second environment is refused, but not after the first has crashed', async ({ directory: home }) => {
    const kubeconfig = await writeContexts(home, 'prod');
    await using first = startScript(SCRIPT, ['prod'], { env: { ANNALS_HOME: home, KUBECONFIG: 'config' }, cwd: home });
    const dev = JSON.parse(await first.waitForLine('"endpoints"'));
    await expect(startDevEnvironment({ home, kubeconfig })).rejects.toMatchObject({
      code: 'REFUSED',
      message: expect.stringContaining(`as process ${first.pid}`),
    });
    expect(await findRunningDev({ home })).toMatchObject({
      pid: first.pid,
      kubeconfig: expect.stringMatching(/^\/.*config$/),
    });
    await etcdctl(dev, 'put', 'k', 'kept');

    await first.stop('SIGKILL');
    const announcement = join(dev.dataDir, 'running.json');
    expect(JSON.parse(await readFile(announcement, 'utf8')).pid).toBe(first.pid);
    expect(await findRunningDev({ home })).toBeUndefined();
    await writeFile(announcement, '{"pid":');
    expect(await findRunningDev({ home })).toBeUndefined();

    await using second = await startDevEnvironment({ home, kubeconfig });
    expect(await etcdctl(second, 'get', 'k')).toBe('k\nkept\n');
  });
});
