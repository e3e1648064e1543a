import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { startControlPlane } from 'annals/testing';
import { expect, onTestFinished } from 'vitest';
import { freePorts, isListening } from '../../src/local/system/ports.ts';
import { installed } from '../gateway/support.ts';
import { Child } from '../support/child.ts';
import { start } from '../support/cli.ts';

/** A control plane that runs one pod of shop/web, and `annals mirror` of it, until the test ends. */
export async function startCluster(endpoints: readonly string[], prefix: string, env = {}) {
  const cluster = await startControlPlane();
  onTestFinished(() => cluster.stop());
  await cluster.kubectl(['create', 'namespace', 'shop']);
  await cluster.kubectl(['-n', 'shop', 'create', 'deployment', 'web', '--image', 'example.com/web:1']);
  await cluster.kubectl(['-n', 'shop', 'expose', 'deployment', 'web', '--port', '80']);
  const target = ['--endpoints', endpoints.join(), '--prefix', prefix, '--kubeconfig', cluster.kubeconfig];
  const startMirror = async () => {
    const started = await start(['mirror', ...target, '--listen', '127.0.0.1:0'], { env });
    onTestFinished(() => started[Symbol.asyncDispose]());
    await started.waitForLine('Synced');
    return started;
  };
  const mirror = await startMirror();
  const [probes] = /http:\S+$/.exec(await mirror.waitForLine('/healthz'))!;
  return {
    kubectl: (args: string[], input?: string) => cluster.kubectl(args, { input }),
    mirror,
    probes,
    start: startMirror,
  };
}

/** Runs nginx with these locations until the test ends, and gives its address. */
export async function startNginx(locations: string) {
  const folder = await mkdtemp(join(tmpdir(), 'annals-nginx-'));
  const [port] = await freePorts(1);
  const paths = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((name) => `${name}_temp_path ${folder};`);
  await writeFile(
    join(folder, 'nginx.conf'),
    `daemon off; master_process off; pid ${folder}/pid; events {}
     http { access_log off; ${paths.join(' ')} server { listen 127.0.0.1:${port}; ${locations} } }`,
  );
  const nginx = new Child(installed('nginx')!, ['-p', folder, '-c', 'nginx.conf', '-e', 'stderr']);
  onTestFinished(() => nginx.stop('SIGKILL').then(() => rm(folder, { recursive: true })));
  await expect.poll(async () => (await isListening(port)) || nginx.stderr).toBe(true);
  return `http://127.0.0.1:${port}`;
}
