import { readFile } from 'node:fs/promises';
import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import manifest from '../../package.json' with { type: 'json' };
import { CHART, helm, render } from './helm.ts';

const workloadsIn = (objects: any[]) => objects.filter(({ spec }) => spec?.template);

test("Helm's linter finds nothing", async () => {
  expect(await helm(['lint', '--strict', CHART])).toContain('0 chart(s) failed');
});

test('with no values, only the mirror has rights, and they are those of the plain manifests', async () => {
  const objects = await render();
  const plain = parseAllDocuments(await readFile(`${CHART}/../rbac.yaml`, 'utf8')).map((document) => document.toJS());
  const rulesIn = (all: any[]) => all.filter(({ kind }) => kind.endsWith('Role')).map(({ rules }) => rules);
  expect(rulesIn(objects)).toEqual(rulesIn(plain));
  const withToken = workloadsIn(objects).filter(({ spec }) => spec.template.spec.automountServiceAccountToken);
  expect(withToken.map(({ metadata }) => metadata.name)).toEqual(['annals-mirror']);
  expect(withToken[0].spec.template.spec.containers[0].image).toBe(`annals:${manifest.version}`);
});

test('what the user brings is used in place of what the chart would make', async () => {
  const objects = await render(
    {
      keyring: { existingSecret: 'own-keyring' },
      etcd: { tls: { serverSecret: 'own-server', clientSecret: 'own-client' } },
      archive: { volume: { existingClaim: 'own-claim', size: '3Ti', shared: true } },
      gateway: { existingTokenSecret: 'own-tokens', replicas: 2 },
      pods: { securityContext: { runAsUser: null, runAsGroup: null, fsGroup: null } },
    },
    'history',
  );
  expect(objects.filter(({ kind }) => ['Secret', 'PersistentVolumeClaim'].includes(kind))).toEqual([]);
  const pods = JSON.stringify(workloadsIn(objects));
  expect([...new Set(pods.match(/own-\w+/g))].sort()).toEqual(
    ['claim', 'client', 'keyring', 'server', 'tokens'].map((name) => `own-${name}`),
  );
  expect(pods).not.toMatch(/history-annals-(keyring|token|archive|etcd-tls)|runAsUser/);
  expect(pods).toContain(`"--archive-max-bytes","${2 * 2 ** 20}MiB"`);
});

test('without an archive, nothing waits for one', async () => {
  expect(JSON.stringify(await render({ archive: { enabled: false } }))).not.toMatch(/initContainers|archive/);
});

test.for<[object, string]>([
  [{ gateway: { replicas: 2 } }, 'Set archive.s3.location, or archive.volume.shared'],
  [{ gateway: { replica: 2 } }, 'replica'],
  [{ gateway: { tokens: [{ name: 'ci', token: 'in-the-clear-in-the-values' }] } }, 'token'],
  [{ signIn: { issuer: 'https://login.example.com' } }, 'needs both signIn.issuer and signIn.clientId'],
  [{ archive: { volume: { size: '30G' } } }, 'size'],
  [{ archive: { s3: { location: 'history/production' } } }, 'location'],
  [{ etcd: { external: { caSecret: 'etcd' } } }, 'Set etcd.external.endpoints'],
  [{ etcd: { tls: { serverSecret: 'etcd' } } }, 'need both'],
  [{ notifications: { channels: { shop: {} } } }, 'secret'],
  [{ monitoring: { alerts: true } }, 'monitoring.serviceMonitor'],
])('%j is refused', async ([values, message]) => {
  await expect(render(values)).rejects.toThrow(message);
});
