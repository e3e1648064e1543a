// What history, diff and get tell a person about incidents on a real control plane.
import { describe } from 'vitest';
import { describeOutcome, foldHistory } from '../../src/kinds/index.ts';
import { cellsOf, linesOf } from '../cli/support.ts';
import { configMap, object, service } from '../sync/mirror/support.ts';
import { crashing, deployment, test, useStage, waiting } from './stage.ts';

useStage();

/** The EVENT, KEY and CHANGES of each row of a history. */
const rowsOf = (table: string) =>
  cellsOf(table)
    .slice(1)
    .map(([, , type, key, , changes]) => [type, key, changes]);

describe.concurrent('in a terminal', () => {
  test('a rollout is one row, and a crash loop after it is not folded', async ({ stage, expect }) => {
    const { ns } = stage;
    await stage.create(service('api', { app: 'api' }), deployment('api'));
    await stage.settled();
    await stage.until(async () => (await stage.value(`endpoint/${ns}/api`))?.endpoints.length === 2);
    const since = await stage.now();
    await stage.editContainer('api', { image: 'example.com/api:2' });
    await stage.settled();
    const until = await stage.now();
    await stage.fail(crashing('OOMKilled', 137));

    const rollout = await stage.annals(`history -n ${ns} --since ${since} --until ${until}`);
    expect(rowsOf(rollout.stdout)).toEqual([
      [
        'rollout',
        `deployment/${ns}/api/api`,
        expect.stringMatching(/api:1" → .*api:2" \[complete after \w+; 2 pods created, 2 deleted]$/),
      ],
    ]);
    expect(rollout.stderr).toMatch(/\d+ changes folded under rollouts/);
    const all = await stage.annals(`history -n ${ns} --since ${since}`);
    expect(all.stdout.match(/status Running → CrashLoopBackOff \(OOMKilled\)/g)).toHaveLength(2);
    expect((await stage.annals(`history -n ${ns} --since ${since} --all`)).stdout).toMatch(/create +pod\//);
  });

  test('a rollout that fails says so, and the next one supersedes it', async ({ stage, expect }) => {
    await stage.create(deployment('api'));
    await stage.settled();
    const since = await stage.now();
    await stage.fail(waiting('ImagePullBackOff'), await stage.rollOutStuck({ image: 'example.com/api:typo' }));
    const rows = async () => foldHistory(await stage.history(`*/${stage.ns}`, since));
    const outcomes = async () => (await rows()).filter(({ type }) => type === 'rollout').map(describeOutcome);
    expect(await outcomes()).toEqual(['unfinished; 1 pod created, 0 deleted; ImagePullBackOff']);
    expect((await rows()).filter(({ key }) => key?.startsWith('pod/'))).toHaveLength(1);

    await stage.edit('deployments', 'api', { spec: { template: { metadata: { annotations: null } } } });
    await stage.settled();
    expect((await outcomes()).map((text) => text.split(' ')[0])).toEqual(['superseded', 'complete']);
  });

  test('an object that moved is one object', async ({ stage, expect }) => {
    const { ns } = stage;
    const [old, next] = [`deployment/${ns}/-/api`, `deployment/${ns}/api/api`];
    await stage.create(deployment('api'));
    await stage.settled();
    const since = await stage.now();
    await stage.recorded(next, () => stage.create(service('api', { app: 'api' })));
    await stage.edit('deployments', 'api', { spec: { minReadySeconds: 1 } });

    const history = rowsOf((await stage.annals(`history deployment/${ns} --since ${since}`)).stdout);
    expect(history.slice(0, 2)).toEqual([
      ['move', next, `moved from ${old}`],
      ['update', next, 'spec.minReadySeconds: (none) → 1'],
    ]);
    const diff = await stage.annals(`diff deploy/api -n ${ns} --from ${since}`);
    expect(linesOf(diff.stdout).slice(0, 2)).toEqual([
      `~ ${next} (moved from ${old})`,
      '    + spec.minReadySeconds: 1',
    ]);
    expect((await stage.annals(`diff pod/${ns} --from ${since}`)).stderr).toContain(
      '0 added, 0 removed, 0 changed, 2 moved',
    );

    expect(await stage.annals(`get ${old}`)).toMatchObject({ code: 0, stdout: expect.stringContaining(next) });
    expect(await stage.annals(`get ${next} --rev ${since}`)).toMatchObject({
      code: 0,
      stdout: expect.stringContaining(old),
    });
    expect(await stage.annals(`get ${old} -o json`)).toMatchObject({ code: 3, stderr: expect.stringContaining(next) });
    expect((await stage.annals(`get deployment/${ns}/never/api`)).code).toBe(3);
  });

  test('a rotated Secret and one line of a file both show', async ({ stage, expect }) => {
    const file = (size: number) => `${'# A comment.\n'.repeat(20)}pool_size = ${size}\ntimeout = 5\n`;
    const secret = object('v1', 'Secret', 'db', { stringData: { password: 'first-value' } });
    await stage.recorded(`secret/${stage.ns}`, () => stage.create(secret));
    await stage.recorded(`config/${stage.ns}/app`, () => stage.create(configMap('app', { conf: file(50) })));
    const since = await stage.now();
    await stage.edit('secrets', 'db', { stringData: { password: 'second-value' } });
    await stage.edit('configmaps', 'app', { data: { conf: file(5) } });

    const history = rowsOf((await stage.annals(`history -n ${stage.ns} --since ${since}`)).stdout);
    expect(history.filter(([type]) => type === 'update').map(([, , changes]) => changes)).toEqual([
      'data.password changed (withheld)',
      'data.conf: "pool_size = 50" → "pool_size = 5"',
    ]);
    const { stdout } = await stage.annals(`diff -n ${stage.ns} --from ${since}`);
    expect(stdout).toContain('      - pool_size = 50\n      + pool_size = 5\n        timeout = 5\n');
    expect(stdout).toContain('~ data.password changed (withheld)');
    expect(stdout.match(/A comment/g)).toHaveLength(2);
  });

  test("a node's name covers both of its records", async ({ stage, expect }) => {
    const name = stage.ns;
    const report = (status: string, reason: string) =>
      stage.recorded(`node/status/${name}`, () =>
        stage
          .of('nodes')
          .patch(name, { status: { conditions: [{ type: 'Ready', status, reason }] } }, { subresource: 'status' }),
      );
    await stage.recorded(`node/status/${name}`, () => stage.create(object('v1', 'Node', name)));
    await report('True', 'KubeletReady');
    await report('Unknown', 'NodeStatusUnknown');
    expect(rowsOf((await stage.annals(`history node/${name}`)).stdout)).toContainEqual([
      'update',
      `node/status/${name}`,
      'status Ready → NotReady (NodeStatusUnknown)',
    ]);
    expect((await stage.annals(`get node/${name}`)).stdout).toMatch(/Status +NotReady \(NodeStatusUnknown\)/);
  });
});
