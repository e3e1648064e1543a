import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type ControlPlane, startControlPlane, startEtcd } from 'annals/testing';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { run, start } from '../support/cli.ts';
import { hasSamples, sample } from '../support/samples.ts';
import { configMap, crd, deployment, job, secret, service, yaml } from '../sync/apply/fixtures.ts';

let etcd: Awaited<ReturnType<typeof startEtcd>>;
let cluster: ControlPlane;
let folder: string;

beforeAll(async () => {
  folder = await mkdtemp(join(tmpdir(), 'annals-cli-'));
  [etcd, cluster] = await Promise.all([
    startEtcd(),
    startControlPlane({ controllerManager: false, kubeletStandIn: false }),
  ]);
});

afterAll(() => Promise.all([etcd?.stop(), cluster?.stop(), rm(folder, { recursive: true })]));

const words = (line: string) => line.split(' ');

/** Commands against a prefix and a namespace of this name. */
async function within(name: string) {
  const env = { ANNALS_ENDPOINTS: etcd.endpoints.join(), ANNALS_PREFIX: `/${name}`, KUBECONFIG: cluster.kubeconfig };
  const kubectl = (line: string, input?: string) => cluster.kubectl([...words(line), '-n', name], { input });
  const annals = (line: string, input?: string) => run(words(line), { env, input });
  await kubectl(`create namespace ${name}`);
  return {
    annals,
    kubectl,
    launch: (line: string) => start(words(line), { env }),
    apply: (objects: object[], flags = '') =>
      annals(`apply -f - --set app -n ${name} ${flags}`.trim(), yaml(...objects)),
  };
}

async function file(name: string, ...objects: object[]) {
  await writeFile(join(folder, name), yaml(...objects));
  return join(folder, name);
}

describe('apply, rollback and reconcile', () => {
  test('a forgotten --recursive prunes nothing', async () => {
    const { annals, kubectl } = await within('nested');
    await mkdir(join(folder, 'app/inner'), { recursive: true });
    await Promise.all([file('app/a.yaml', configMap('a')), file('app/inner/b.yaml', configMap('b'))]);
    const apply = `apply -f ${join(folder, 'app')} --set app -n nested --prune`;
    expect((await annals(`${apply} -R`)).code).toBe(0);
    expect(await annals(apply)).toMatchObject({ code: 4, stderr: expect.stringContaining('--recursive') });
    expect(await kubectl('get configmap b -o name')).toContain('configmap/b');
  });

  test('a generator that printed nothing prunes nothing', async () => {
    const { annals, kubectl } = await within('piped');
    const apply = `apply -f ${await file('base.yaml', configMap('a'))} -f - --set app -n piped --prune`;
    expect((await annals(apply, yaml(configMap('b')))).code).toBe(0);
    expect(await annals(apply, '')).toMatchObject({ code: 4, stderr: expect.stringContaining('standard input') });
    expect(await kubectl('get configmap b -o name')).toContain('configmap/b');
    expect((await annals(`${apply} --allow-empty`, '')).stdout).toContain('piped/b pruned');
  });

  test('preview a release, make it, and undo it', async () => {
    const { annals, apply } = await within('shop');
    const first = await apply([configMap('a', { file: 'one\ntwo\nthree', colour: 'red' }), configMap('b')], '--wait');
    expect(first).toMatchObject({ code: 0, stderr: expect.stringContaining('Release app#1: 2 created.') });
    expect(first.stderr).toContain(cluster.server);

    const next = [configMap('a', { file: 'one\n\u001B[2J\nthree', colour: 'blue' })];
    expect((await apply(next, '--prune --dry-run')).stdout.split('\n')).toEqual([
      'ConfigMap shop/a configured',
      '  ~ data.colour: "red" -> "blue"',
      '  ~ data.file, from line 2:',
      '      - two',
      String.raw`      + \u001b[2J`,
      'ConfigMap shop/b pruned',
      '',
    ]);
    const second = await apply(next, '--prune -o json --reason trial --actor deployer');
    expect(JSON.parse(second.stdout)).toMatchObject({
      release: 2,
      objects: [{ action: 'configured' }, { action: 'pruned' }],
    });

    const undone = await annals('rollback app --to 1');
    expect(undone.stdout).toContain('ConfigMap shop/b created');
    expect(undone).toMatchObject({ code: 0, stderr: expect.stringContaining('app#3, a rollback to #1') });
    expect((await annals('rollback app --list')).stdout).toMatch(
      /\n3 .*rollback to 1.*\n2 .*deployer +admin +trial\n1 /,
    );
    expect((await annals('rollback other')).code).toBe(3);
  });

  test('an interrupted release says that it is unfinished', async () => {
    const { launch } = await within('stopped');
    await using applying = await launch(`apply -f ${await file('web.yaml', deployment())} --set app -n stopped --wait`);
    await applying.waitForLine('web created');
    await applying.stop();
    expect(applying.stderr).toContain('cut short');
  });

  test('exit by the kind of failure', async () => {
    const { apply, kubectl } = await within('failing');
    const failed = await apply([service('bad', 99_999), configMap('a')]);
    expect(failed).toMatchObject({ code: 1, stdout: expect.stringMatching(/bad failed\n {2}standard input:9: /) });
    expect(failed.stdout).toContain('ConfigMap failing/a created');
    expect(await apply([deployment({ replicaz: 1 })])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(':6: spec.replicaz'),
    });
    expect((await apply([], '--prune')).code).toBe(4);
    await kubectl('patch configmap a -p {"data":{"colour":"blue"}}');
    expect(await apply([configMap('a')])).toMatchObject({
      code: 4,
      stdout: expect.stringContaining('"kubectl-patch"'),
    });
    expect(await apply([deployment()], '--wait --timeout 0')).toMatchObject({
      code: 5,
      stderr: expect.stringContaining('Last seen'),
    });
  });

  test('report drift, and fix it for as long as they run', async () => {
    const { annals, apply, kubectl, launch } = await within('drifting');
    expect((await apply([configMap('a'), secret({ password: 'hunter2' })])).stderr).toContain('applied but not stored');
    await kubectl('patch configmap a -p {"data":{"colour":"blue"}}');
    const { code, stdout } = await annals('reconcile');
    expect(code).toBe(1);
    expect(stdout).toMatch(/a drifted\n {2}~ data.colour: "blue" -> "red"\nSecret drifting\/db skipped \(left alone/);

    await using fixer = await launch('reconcile app --fix --interval 100ms');
    await fixer.waitForLine('1 in sync');
    await kubectl('delete configmap a');
    await fixer.waitForLine('created anew');
    await fixer.stop();
    expect([fixer.process.exitCode, (await annals('reconcile')).code]).toEqual([0, 0]);
  });
});

describe('wait', () => {
  test('awaits an object that is yet to come, and then its deletion', async () => {
    const { annals, kubectl, launch } = await within('waiting');
    await using waiting = await launch('wait cm/a -n waiting --for label=stage=done');
    await expect.poll(() => waiting.stderr).toContain('it does not exist');
    await kubectl('create -f -', yaml(configMap('a', {}, { labels: { stage: 'done' } })));
    expect(await waiting.exited).toMatchObject({ code: 0 });
    expect(waiting.stdout).toBe('ConfigMap waiting/a: label stage is "done"\n');
    expect((await annals('wait cm/a -n waiting --for delete --timeout 0')).code).toBe(5);
    await kubectl('delete configmap a');
    const gone = await annals('wait cm/a -n waiting --for delete -o json');
    expect(JSON.parse(gone.stdout)).toMatchObject({ items: [{ name: 'a', state: 'met' }] });
  });

  test('fails with a Job, and refuses what makes no sense', async () => {
    const { annals, kubectl } = await within('jobs');
    await kubectl('create -f -', yaml(job('migrate'), configMap('a')));
    const conditions = ['FailureTarget', 'Failed'].map((type) => ({
      type,
      status: 'True',
      reason: 'BackoffLimitExceeded',
    }));
    const status = JSON.stringify({ status: { startTime: new Date(), conditions } });
    await kubectl(`patch job migrate --subresource status --type merge -p ${status}`);
    const failed = await annals('wait job/migrate -n jobs --for complete');
    expect(failed).toMatchObject({ code: 1, stderr: expect.stringContaining('BackoffLimitExceeded') });
    for (const rest of ['cm/a --for complete', 'cm/a --for label', 'a --for ready']) {
      expect((await annals(`wait -n jobs ${rest}`)).code, rest).toBe(2);
    }
  });
});

describe('crd', () => {
  const grown = { size: { type: 'integer' }, colour: { type: 'string' } };

  test('ensure refuses a breaking change before it writes any CRD', async () => {
    const { annals, kubectl } = await within('crds');
    expect((await annals('crd ensure -f -', yaml(crd('a.example.com', grown)))).stdout).toBe(
      'widgets.a.example.com created\n',
    );
    const both = yaml(crd('b.example.com'), crd('a.example.com'));
    expect(await annals('crd ensure -f -', both)).toMatchObject({
      code: 4,
      stderr: expect.stringContaining('spec.colour'),
    });
    expect(await kubectl('get crd -o name')).not.toContain('b.example.com');
    const forced = await annals('crd ensure -f - --allow-breaking', both);
    expect(forced).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/created\n.* configured\n {2}breaking .*spec.colour/),
    });
  });

  test('diff needs no cluster, and exits 4 on a breaking change', async () => {
    const [small, large] = [
      await file('small.yaml', crd('example.com')),
      await file('large.yaml', crd('example.com', grown)),
    ];
    expect(await run(['crd', 'diff', small, large])).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('compatible'),
    });
    expect(await run(['crd', 'diff', large, small])).toMatchObject({
      code: 4,
      stdout: expect.stringContaining('breaking'),
    });
    expect((await run(['crd', 'diff', small, await file('other.yaml', configMap('a'))])).code).toBe(2);
  });

  test.skipIf(!hasSamples)('diff tells two real upgrades apart', async () => {
    const [v5, v6, v7] = [5, 6, 7].map((minor) => sample(`crd/gitrepositories-v1.${minor}.0.yaml`));
    expect([(await run(['crd', 'diff', v5, v6])).code, (await run(['crd', 'diff', v6, v7])).code]).toEqual([0, 4]);
  });
});
