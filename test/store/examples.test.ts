import { defineCollection, key } from 'annals';
import { z } from 'zod';
import { runScript, startScript } from '../support/cli.ts';
import { collect, test } from '../support/registry.ts';

const PATIENT = { timeout: 60_000 };
const at = (etcd, prefix: string) => ({
  env: { ANNALS_ENDPOINTS: etcd.endpoints[0], ANNALS_PREFIX: prefix, ANNALS_ACTOR: 'operator' },
});

test.concurrent('service discovery follows servers that come, leave and die', async ({ expect, etcd, prefix }) => {
  const start = (...args: string[]) => startScript('examples/service-discovery.ts', args, at(etcd, prefix));
  await using caller = start('call');
  await caller.waitForLine('No instances');
  await using one = start('serve', 'one');
  await using two = start('serve', 'two');
  await Promise.all([caller.waitForLine('Hello from one'), caller.waitForLine('Hello from two')]);

  await two.stop('SIGKILL');
  await caller.waitForLine('delete discovery/instance/greeter/two');
  await expect.poll(() => caller.lines.slice(-3)).toEqual(Array(3).fill('Hello from one'));
  expect(await one.stop()).toMatchObject({ code: 0, stderr: '' });
  await expect.poll(() => caller.lines.at(-1)).toBe('No instances');
  expect(await caller.stop()).toMatchObject({ code: 0, stderr: '' });
});

test.concurrent('feature flags roll out, upgrade old records and keep a trail', async ({
  expect,
  etcd,
  prefix,
  registry,
}) => {
  const run = (...args: string[]) => runScript('examples/feature-flags.ts', args, at(etcd, prefix));
  const switches = defineCollection('flag', { segments: ['name'], schema: z.object({ on: z.boolean() }) });
  await registry.put(switches.key('cart'), { on: true });
  await using follower = startScript('examples/feature-flags.ts', ['follow', 'cart'], at(etcd, prefix));
  await follower.waitForLine('cart is on for 1000 of 1000');

  expect(await run('set', 'cart', '25', 'too many errors')).toMatchObject({ code: 0 });
  await follower.waitForLine(/cart is on for 2\d\d of 1000/);
  expect((await run('audit', 'cart')).stdout).toMatch(
    /tester: 0% to 100%.*\n.*operator: 100% to 25% \(too many errors\)/,
  );
  expect(await follower.stop()).toMatchObject({ code: 0, stderr: '' });
});

test.concurrent('the scheduler keeps each pod on one live node, through a change of leader', async ({
  expect,
  etcd,
  prefix,
  registry,
}) => {
  const start = (script: string, ...args: string[]) => startScript(`examples/${script}.ts`, args, at(etcd, prefix));
  const nodes = async () => (await registry.list('manifest/pod')).items.map((entry) => entry.key.split('/')[2]);
  await using east = start('agent', 'east');
  await using west = start('agent', 'west');
  await using leader = start('scheduler');
  await Promise.all([east.waitForLine('ready'), west.waitForLine('ready'), leader.waitForLine('leading')]);
  await using standby = start('scheduler');
  for (const name of ['a', 'b', 'c', 'd']) await registry.put(key.manifest(name), { kind: 'Pod', image: 'v1' });
  await expect.poll(nodes, PATIENT).toEqual(['east', 'east', 'west', 'west']);
  await standby.waitForLine('standing by');

  await Promise.all([leader.stop('SIGKILL'), west.stop('SIGKILL')]);
  await expect.poll(nodes, PATIENT).toEqual(['east', 'east', 'east', 'east']);
  await registry.put(key.manifest('a'), { kind: 'Pod', image: 'v2' });
  await registry.delete(key.manifest('b'));
  await Promise.all([east.waitForLine('restart manifest/pod/east/a'), east.waitForLine('stop manifest/pod/east/b')]);

  const running = new Set();
  for (const { type, name } of await collect<any>(registry.history('manifest/pod'))) {
    expect(running.has(name)).toBe(type !== 'create');
    running[type === 'delete' ? 'delete' : 'add'](name);
  }
  expect(running).toEqual(new Set(['a', 'c', 'd']));
  for (const child of [standby, east]) expect(await child.stop()).toMatchObject({ code: 0, stderr: '' });
});
