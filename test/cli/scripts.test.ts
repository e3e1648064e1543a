import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { defineCollection, type Registry } from 'annals';
import { serveGateway } from 'annals/gateway';
import { beforeAll, describe, expect, test } from 'vitest';
import * as z from 'zod';
import { configMap, crd, job, secret, service, widget } from '../sync/apply/fixtures.ts';
import { annals as run, atEnd, cluster, etcd, folder, inEtcd, kubectl, mirrorTo, parseCsv, workload } from './world.ts';

const flags = defineCollection('flag', { segments: ['namespace', 'name'], schema: z.unknown() });
const vault = defineCollection('vault', { segments: ['name'], schema: z.unknown(), encrypted: true });
const RBAC = 'rbac.authorization.k8s.io';
const LONG = `line one, "quoted"\nline two ${'x'.repeat(300)}`;

const annals = (line: string, prefix = '/eu') => run(line, inEtcd(prefix));
const objectOf = (apiVersion: string, kind: string, name: string, rest: object = {}, metadata: object = {}) => ({
  apiVersion,
  kind,
  metadata: { name, ...metadata },
  ...rest,
});

let registry: Registry;
let start: number;

/** The same application in any namespace. Everything that differs in it differs only because of the namespace. */
function application(namespace: string) {
  const subjects = [
    { kind: 'ServiceAccount', name: 'web', namespace },
    { kind: 'User', name: 'alice', apiGroup: RBAC },
    { kind: 'User', name: 'bob', apiGroup: RBAC },
  ];
  const ownerReferences = [{ apiVersion: 'apps/v1', kind: 'ReplicaSet', name: 'gone', uid: 'gone', controller: true }];
  const containers = [
    { name: 'main', image: 'nginx:1.27', ports: [{ containerPort: 80 }, { containerPort: 8443 }] },
    { name: 'proxy', image: 'example.com/envoy:2' },
  ];
  const pod = { spec: { containers, readinessGates: [{ conditionType: 'example.com/up' }] } };
  return [
    workload('api', 'api:1', { DB: `postgres://app:hunter2@db.${namespace}.svc/app`, SHARED: 'queue.staging.svc' }),
    { ...service('api'), spec: { ...service('api').spec, type: 'NodePort' } },
    job('migrate'),
    objectOf(`${RBAC}/v1`, 'RoleBinding', 'view', {
      roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: 'view' },
      subjects,
    }),
    objectOf('v1', 'Pod', `api-${namespace}`, pod, {
      ownerReferences,
      labels: { 'app.kubernetes.io/name': 'api', app: 'api' },
    }),
    objectOf('v1', 'PersistentVolumeClaim', 'data', {
      spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
    }),
    configMap('release', {}, { annotations: { 'meta.helm.sh/release-namespace': namespace } }),
    widget('a.example', { size: 3, built: '2020-01-02T03:04:05Z' }),
  ];
}

beforeAll(async () => {
  const definition = crd('a.example', { size: { type: 'integer' }, built: { type: 'string' } });
  const additionalPrinterColumns = [
    { name: 'Size', type: 'integer', jsonPath: '.spec.size', priority: 1 },
    { name: 'Built', type: 'date', jsonPath: '.spec.built' },
  ];
  Object.assign(definition.spec.versions[0]!, { additionalPrinterColumns });
  const status = {
    addresses: [
      { type: 'Hostname', address: 'one' },
      { type: 'InternalIP', address: '10.0.0.7' },
    ],
    nodeInfo: {
      kubeletVersion: 'v1.33.0',
      osImage: 'Debian 13',
      kernelVersion: '6.12',
      containerRuntimeVersion: 'containerd://2',
    },
  };
  const node = objectOf('v1', 'Node', 'one', { status }, { labels: { 'node-role.kubernetes.io/worker': '' } });
  await kubectl(
    'create -f -',
    ...['staging', 'prod'].map((name) => objectOf('v1', 'Namespace', name)),
    definition,
    node,
  );
  await kubectl('wait --for condition=Established crd/widgets.a.example');
  const involvedObject = { apiVersion: 'v1', kind: 'Pod', namespace: 'staging', name: 'api-staging' };
  const event = objectOf('v1', 'Event', 'e', {
    involvedObject,
    type: 'Warning',
    reason: 'Odd',
    message: '=HYPERLINK("x")',
  });
  const web = (image: string, password: string) => workload('web', image, { DB_PASSWORD: password });
  await Promise.all([
    kubectl(
      'apply -n staging -f -',
      ...application('staging'),
      web('web:2', 'hunter2'),
      secret({ a: 'same', b: 'swordfish' }),
      configMap('debug'),
      event,
    ),
    kubectl(
      'apply -n prod -f -',
      ...application('prod'),
      web('web:1', 'hunter3'),
      secret({ a: 'same', b: 'tuna' }),
      service('web'),
    ),
  ]);
  // The second registry stands for another cluster. It lacks the Secrets' values, and does not record Jobs.
  [registry] = await Promise.all([
    mirrorTo('/eu', { secrets: 'encrypt' }),
    mirrorTo('/us', { exclude: ['jobs.batch'] }),
  ]);
  await registry.put(flags.key('staging', 'note'), { text: 'short', offset: 1, gone: true });
  await registry.put(vault.key('a'), { pin: 'opensesame' });
  start = (await registry.resolve()).rev;
  await registry.put(
    flags.key('staging', 'note'),
    { text: LONG, offset: -5 },
    { actor: '@evil', reason: '=1+1\u001B[2J' },
  );
  await registry.put(vault.key('a'), { pin: 'abracadabra' });
});

/** A table's rows by heading, with kubectl's and our sign for no value made empty. */
function rowsOf(table: string) {
  const [headings = [], ...rows] = table
    .trimEnd()
    .split('\n')
    .map((line) => line.split(/ {3,}/));
  return rows.map((row) =>
    Object.fromEntries(headings.map((name, at) => [name, row[at]?.replace(/^(-|<none>)$/, '') ?? ''])),
  );
}

describe('as in kubectl', () => {
  test.for([
    ['pods -n prod', 'NOMINATED NODE,READINESS GATES,READY,STATUS,NODE'],
    ['deploy/api -n prod', 'CONTAINERS,IMAGES,SELECTOR'],
    ['svc -n prod', 'SELECTOR,TYPE,CLUSTER-IP'],
    ['node', 'ROLES,VERSION,INTERNAL-IP,EXTERNAL-IP,OS-IMAGE,KERNEL-VERSION,CONTAINER-RUNTIME'],
    ['rolebindings -n prod', 'ROLE,USERS,SERVICEACCOUNTS'],
    ['widgets -n prod', 'SIZE'],
  ])('list %s -o wide', async ([subject, headings]) => {
    const [ours, theirs] = await Promise.all([annals(`list ${subject} -o wide`), kubectl(`get ${subject} -o wide`)]);
    // An empty cell of kubectl's is only spaces, so its cells are found by the columns of their headings.
    const [top, ...lines] = theirs.trimEnd().split('\n');
    const cellOf = (line: string, heading: string) =>
      /^\S+( \S+)*|/.exec(line.slice(`   ${top} `.indexOf(`   ${heading} `)))![0];
    const wanted = lines.map((line) =>
      Object.fromEntries(headings!.split(',').map((name) => [name, cellOf(line, name).replace('<none>', '')])),
    );
    expect(wanted).not.toEqual([]);
    expect(rowsOf(ours.stdout)).toMatchObject(wanted);
  });

  const ofPods = [
    'NAME:.metadata.name,Bare:metadata.namespace,BRACES:{.spec.restartPolicy},NONE:.spec.nothing',
    'ALL:.spec.containers[*].image,FIRST:.spec.containers[].name,LAST:.spec.containers[-1].name,SOME:.spec.containers[1:].name',
    'NAMED:.spec.containers[?(@.name=="proxy")].image,HIGH:.spec.containers[0].ports[?(@.containerPort>1000)].containerPort',
    String.raw`DEEP:..containerPort,LABEL:.metadata.labels.app\.kubernetes\.io/name,MAP:.metadata.labels,LIST:.spec.readinessGates`,
    'FLAG:.spec.enableServiceLinks',
  ].join();
  test.for([
    `pods -n prod -o custom-columns=${ofPods}`,
    'node -o=custom-columns=NAME:.metadata.name,KUBELET:.status.nodeInfo.kubeletVersion --no-headers',
  ])('list %s', async (line) => {
    const [ours, theirs] = await Promise.all([annals(`list ${line}`), kubectl(`get ${line}`)]);
    expect(ours.stdout.trimEnd()).toBe(theirs.trimEnd());
  });

  test('custom columns name a record, hide what is secret, and refuse what they cannot read', async () => {
    const columns = 'KEY:@key,B:.data.b,PIN:.pin,ENV:..env[*].value,ALL:.metadata.annotations';
    const [{ stdout }, bad] = await Promise.all([
      annals(`list -o custom-columns=${columns}`),
      annals('list -o custom-columns=A:.a['),
    ]);
    expect(rowsOf(stdout).find(({ KEY }) => KEY === 'secret/prod/db')).toMatchObject({ B: '(encrypted)' });
    expect(rowsOf(stdout).find(({ KEY }) => KEY === 'vault/a')).toMatchObject({ PIN: '(encrypted)' });
    expect(stdout).not.toMatch(/hunter|tuna|dHVuYQ|abracadabra/);
    expect(bad).toMatchObject({ code: 2, stdout: '', stderr: expect.stringContaining('JSONPath') });
  });
});

describe('-o csv', () => {
  const csv = async (line: string) => {
    const { stdout, stderr, code } = await annals(`${line} -o csv`);
    if (code !== 0 || /hunter|tuna|dHVuYQ|abracadabra/.test(stdout) || stdout.includes('\u001B'))
      throw new Error(stdout + stderr);
    return parseCsv(stdout);
  };

  test('a list has whole times and whole values, and one set of columns even if it is empty or mixed', async () => {
    const [widgets, own, mixed, empty] = await Promise.all([
      csv('get widget/one -n prod'),
      csv('list flag'),
      csv('list'),
      annals('list pod/none -o csv'),
    ]);
    const { value, time } = (await registry.get<any>('resource/Widget.a.example/prod/one'))!;
    expect(widgets).toMatchObject([
      {
        NAMESPACE: 'prod',
        NAME: 'one',
        SIZE: '3',
        BUILT: '2020-01-02T03:04:05Z',
        CREATED: value.metadata.creationTimestamp,
        CHANGED: time,
      },
    ]);
    expect(JSON.parse(own[0]!.VALUE!)).toEqual({ text: LONG, offset: -5 });
    expect(mixed.map(({ KEY }) => KEY)).toEqual((await registry.list('')).items.map(({ key }) => key));
    expect(mixed.find(({ NAME }) => NAME === 'api-prod')).toMatchObject({ KIND: 'Pod', STATUS: 'Pending' });
    const flag = mixed.find(({ KEY }) => KEY === own[0]!.KEY)!;
    expect(`flag/${flag.NAMESPACE}/${flag.NAME}`).toBe(flag.KEY);
    expect(empty.stdout).toMatch(/^KEY,NAMESPACE,NAME,READY,.*\n$/);
  });

  test("changes are given in full, and users' text is no formula", async () => {
    const [history, diff, events] = await Promise.all([
      csv(`history --since ${start}`),
      csv(`diff --from ${start}`),
      csv('events -n staging'),
    ]);
    const { time } = (await registry.get('flag/staging/note'))!;
    expect(history.find(({ KEY }) => KEY === 'flag/staging/note')).toMatchObject({
      TIME: time,
      BY: "'@evil",
      REASON: String.raw`'=1+1\u001b[2J`,
      CHANGES: `text: "short" → ${JSON.stringify(LONG)}; offset: 1 → -5; gone: true → (none)`,
    });
    expect(
      diff.filter(({ CHANGE }) => CHANGE === 'changed').map(({ FIELD, BEFORE, AFTER }) => [FIELD, BEFORE, AFTER]),
    ).toEqual([
      ['text', 'short', LONG],
      ['offset', '1', '-5'],
      ['gone', 'true', ''],
      ['pin', '(encrypted)', '(encrypted)'],
    ]);
    expect(events).toMatchObject([{ MESSAGE: `'=HYPERLINK("x")`, COUNT: '1' }]);
  });

  test.for([
    ['kinds', { NAME: 'pods', 'SHORT NAMES': 'po', RECORDED: 'true' }],
    ['status', { FIELD: 'journal.retention.maxAge', VALUE: '604800' }],
    ['retention', { 'MAX-AGE-SECONDS': '604800' }],
    ['restore flag --to START --dry-run', { FIELD: 'offset', BEFORE: '-5', AFTER: '1' }],
    ['audit import -', { FIELD: 'lines', VALUE: '0' }],
    ['purge vault --dry-run', { KEY: 'vault/a', 'PAST VALUES': '1' }],
  ] as const)('%s', async ([line, row]) => {
    expect(await csv(line.replace('START', `${start}`))).toContainEqual(expect.objectContaining(row));
  });

  test('rollback --list', async () => {
    const manifest = join(folder, 'set.json');
    await writeFile(manifest, JSON.stringify(configMap('one')));
    await annals(`apply -f ${manifest} --set app -n default --kubeconfig ${cluster.kubeconfig}`, '/sets');
    const { stdout } = await annals('rollback app --list -o csv', '/sets');
    expect(parseCsv(stdout)).toMatchObject([
      { RELEASE: '1', TIME: expect.stringMatching(/^\d{4}-.*Z$/), OBJECTS: '1' },
    ]);
  });

  test('a verdict stays out of the table', async () => {
    expect(await annals('verify -o csv')).toMatchObject({
      stdout: 'KIND,SUBJECT,PROBLEM\n',
      stderr: expect.stringContaining('no problems'),
    });
  });
});

describe('--where', () => {
  const IMAGE = 'spec.template.spec.containers.image';
  test.for([
    [`list deploy -n prod --where ${IMAGE}=~web:*|job:?`, 2, ''],
    [`list deploy -n prod --where ${IMAGE}=web*`, 0, `write ${IMAGE}=~web*`],
    [`list deploy -n prod --where ${IMAGE}!=web*`, 3, `write ${IMAGE}!~web*`],
    [`history deploy -n prod --where ${IMAGE}=~web`, 0, 'write *web*'],
    ['list clusterrole/cluster-admin --where rules.verbs=*', 1, ''],
  ] as const)('%s', async ([line, found, hint]) => {
    const { stdout, stderr, code } = await annals(`${line} -o name`);
    expect([code, stdout.split('\n').length - 1]).toEqual([0, found]);
    expect(stderr).toEqual(hint ? expect.stringContaining(hint) : '');
  });
});

describe('diff --with', () => {
  const differences = ({ stdout }: { stdout: string }) =>
    parseCsv(stdout).map((row) => Object.values(row).slice(0, 5).join(' ').trim());
  const CONTAINER = 'spec.template.spec.containers[name=main]';

  test('two namespaces differ in what people set, and in nothing else', async () => {
    const [rows, table] = await Promise.all([
      annals('diff -n staging --with prod -o csv'),
      annals('diff -n staging --with prod --exit-code'),
    ]);
    expect(differences(rows)).toEqual([
      'removed config/staging/debug',
      `changed deployment/staging/-/web ${CONTAINER}.image web:2 web:1`,
      `changed deployment/staging/-/web ${CONTAINER}.env[name=DB_PASSWORD].value <withheld> <withheld>`,
      'removed flag/staging/note',
      'changed secret/staging/db data.b <withheld> <withheld>',
      'added service/prod/web',
    ]);
    expect(table.code).toBe(1);
    expect(table.stdout).toMatch(/^--- staging\n\+\+\+ prod\n- config\/staging\/debug\n/);
    expect(table.stderr).toBe(
      '2 only in staging, 1 only in prod, 2 different, 8 the same.\n' +
        'Left out, because the cluster or a controller makes them: Pod (2).\n',
    );
  });

  test('what one cluster did not record or cannot show is not called different, nor the same in silence', async () => {
    const fleet = join(folder, 'fleet.json');
    await writeFile(
      fleet,
      JSON.stringify(['eu', 'us'].map((name) => ({ name, endpoints: etcd.endpoints, prefix: `/${name}` }))),
    );
    const [one, mistyped, whole] = await Promise.all([
      annals('diff -n prod --with us:prod --cluster us=/us --exit-code -o json'),
      annals('diff -n prod --with us:prod --cluster us=/su --exit-code'),
      run(`diff --with us: --fleet ${fleet} -o name`, { ...inEtcd(''), ANNALS_ENDPOINTS: undefined }),
    ]);
    expect([one.code, mistyped.code]).toEqual([0, 5]);
    expect(JSON.parse(one.stdout)).toMatchObject({
      changes: [],
      uncompared: [
        { key: 'deployment/prod/-/job:migrate', reason: expect.stringContaining('in us:prod') },
        { key: 'secret/prod/db', reason: 'the secret values are withheld' },
      ],
    });
    expect(one.stderr).toMatch(/could not be compared.*job:migrate/);
    expect(whole.stdout).toBe('flag/staging/note\nvault/a\n');
  });

  test("a gateway's clusters are compared within the user's permissions", async () => {
    const token = 'team-0123456789abcdef';
    const tokens = [{ name: 'team', token, paths: ['config/staging', 'service/staging', 'service/prod'] }];
    const gateway = await serveGateway({ port: 0, clusters: { eu: registry, twin: registry }, tokens });
    atEnd(() => gateway.close());
    const outcome = await run('diff -n staging --with twin:prod -o csv', {
      ANNALS_SERVER: gateway.url,
      ANNALS_TOKEN: token,
    });
    expect(differences(outcome)).toEqual(['added service/prod/web']);
    expect(outcome.stderr).toMatch(/you may not see.*config\/staging\/debug/);
  });

  test.for([
    ['diff -n staging --with pord', 3, 'pord'],
    ['diff -n staging --with us:prod', 2, '--cluster us=PREFIX'],
    ['diff --with prod', 2, 'with -n'],
    ['diff -n prod', 2, '--from POINT, or --with'],
  ] as const)('%s is refused', async ([line, code, reason]) => {
    expect(await annals(line)).toMatchObject({ code, stdout: '', stderr: expect.stringContaining(reason) });
  });
});
