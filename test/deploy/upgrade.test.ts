// The upgrade procedure of docs/operations.md, from release 0.1.0 to the chart. The registry is in the user's own etcd,
// which wants a client certificate, and the archive goes to S3.
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { generateKey } from 'annals';
import { startEtcd, startS3 } from 'annals/testing';
import { expect, test } from 'vitest';
import { issueChain } from '../support/certificates.ts';
import { released } from '../support/release.ts';
import { ask, secret, startClusterForChart } from './cluster.ts';

const PASSWORD = 'a-password-from-the-old-days';
const OLD_TOKEN = 'the-token-of-the-old-gateway';

test(
  'old and new processes run together, and the archive is set last',
  { timeout: 600_000 },
  async ({ skip, onTestFailed, onTestFinished }) => {
    const old = await released(skip);
    const startingS3 = startS3();
    onTestFinished(async () => (await startingS3).stop());
    await using world = await startClusterForChart();
    const { pods, kubectl } = world;
    onTestFailed(() => pods.printLogs());
    const file = (name: string) => join(world.directory, name);
    const pem = (name: string) => readFile(file(name), 'utf8');
    await issueChain(world.directory);
    const [ca, client] = [file('intermediate.crt'), { cert: file('client.crt'), key: file('client.key') }];
    await using etcd = await startEtcd({ tls: { cert: file('server.crt'), key: file('server.key'), ca, client } });

    const keyring = generateKey();
    const env = {
      ANNALS_ENDPOINTS: etcd.endpoints.join(','),
      ANNALS_CA_FILE: file('root.crt'),
      ANNALS_CERT_FILE: client.cert,
      ANNALS_KEY_FILE: client.key,
      ANNALS_KEYRING: keyring,
      ANNALS_TOKEN: OLD_TOKEN,
      KUBECONFIG: world.cluster.kubeconfig,
    };
    await kubectl('create configmap settings -n shop --from-literal=step=0', `--from-literal=DB_PASSWORD=${PASSWORD}`);
    await using oldMirror = old.start(['mirror'], { env });
    await using oldGateway = old.start(['serve', '--listen', '127.0.0.1:0'], { env });
    await oldMirror.waitForLine('Synced');
    const [oldUrl] = /http:\S+\d/.exec(await oldGateway.waitForLine('Serving'))!;
    const oldPut = (name: string) => old.run(['put', `test/${name}`, '"written by 0.1.0"'], { env });
    expect(await oldPut('early')).toMatchObject({ code: 0 });

    const stepsAt = async (url: string, token: string, options?: object) => {
      const { json, body } = await ask(`${url}/v1/history/config/shop/settings`, token, options);
      return json ? [...new Set(json.items.flatMap(({ value }) => value?.data.step ?? []))] : body;
    };
    const oldSteps = () => stepsAt(oldUrl, OLD_TOKEN);
    const newSteps = async () => {
      const [token, root] = [pods.secret('annals-token').token!, await pem('root.crt')];
      return Promise.all(world.gateways().map((address) => stepsAt(`https://${address}`, token, { ca: root })));
    };
    const step = (number: number) => kubectl('patch configmap settings -n shop -p', `{"data":{"step":"${number}"}}`);
    const annals = (...args: string[]) => pods.exec(pods.of('gateway')[0], 'annals', ...args);

    // 1. A backup.
    expect(await old.run(['export', file('before.jsonl')], { env })).toMatchObject({ code: 0 });

    // 2. The new processes start beside the old ones, with the same keyring.
    const s3 = await startingS3;
    const location = `${s3.location}/history`;
    await world.apply(
      secret('keys', { keyring }),
      secret('s3', { ...s3.env }),
      secret('etcd', {
        'ca.crt': await pem('root.crt'),
        'tls.crt': await pem('client.crt'),
        'tls.key': await pem('client.key'),
      }),
      secret('web', { 'tls.crt': await pem('server.crt'), 'tls.key': await pem('server.key') }),
    );
    const notes = await world.deploy('install', {
      keyring: { existingSecret: 'keys' },
      etcd: { external: { endpoints: etcd.endpoints, caSecret: 'etcd', clientSecret: 'etcd' } },
      archive: { s3: { location, envSecret: 's3' } },
      mirror: { replicas: 1 },
      gateway: { replicas: 2, tlsSecret: 'web' },
    });
    expect([pods.of('etcd'), pods.all('PersistentVolumeClaim')]).toEqual([[], []]);
    expect(pods.log(pods.of('gateway')[0])).toContain('has history and no archive, and was left as it is');
    await step(1);
    await expect.poll(newSteps).toEqual(Array(2).fill(['0', '1']));
    expect(await oldSteps()).toEqual(['0', '1']);

    // 3. The old mirror stops, and the new one takes over. The other old processes still read and write.
    expect(await oldMirror.stop()).toMatchObject({ code: 0 });
    await step(2);
    await expect.poll(newSteps, { timeout: 60_000 }).toEqual(Array(2).fill(['0', '1', '2']));
    expect(await oldSteps()).toEqual(['0', '1', '2']);
    expect(await oldPut('late')).toMatchObject({ code: 0 });
    await expect.poll(() => pods.log(pods.of('mirror')[0])).toContain('Synced');

    // 4. The last old process stops, and the registry is checked.
    await oldGateway.stop();
    await annals('verify');
    expect(JSON.parse(await annals('status', '-o', 'json')).journal).not.toHaveProperty('archive');

    // 5. The archive is set, with the command that Helm printed.
    await annals(.../-- annals (archive set .*)/.exec(notes)![1]!.split(' '));
    expect(await oldPut('too-late')).toMatchObject({ code: 4, stderr: expect.stringContaining('Upgrade Annals') });
    await step(3);
    await expect.poll(newSteps).toEqual(Array(2).fill(['0', '1', '2', '3']));

    // The archive alone now has what both releases wrote.
    await annals('archive', 'flush');
    await annals('archive', 'recover', location, '--prefix', '/recovered');
    const recovered = async (path: string) =>
      (await annals('history', path, '--prefix', '/recovered', '-o', 'jsonl'))
        .trim()
        .split('\n')
        .map((line) => JSON.parse(line).value)
        .filter(Boolean);
    expect(await recovered('test')).toEqual(Array(2).fill('written by 0.1.0'));
    const versions = (await recovered('config/shop/settings')).map(({ data }) => `${data.step} ${data.DB_PASSWORD}`);
    expect([...new Set(versions)]).toEqual([0, 1, 2, 3].map((number) => `${number} ${PASSWORD}`));
  },
);
