import { once } from 'node:events';
import { createServer } from 'node:net';
import { expect, test } from 'vitest';
import { freePorts, LOOPBACK, retryOnPortClash } from '../../src/local/system/ports.ts';
import { ServerProcess } from '../../src/local/system/server-process.ts';

async function startAndStop(script: string): Promise<void> {
  const server = new ServerProcess(process.execPath, ['-e', script]);
  await server.waitUntil(() => server.output.startsWith('listening')).finally(() => server.kill());
}

test('a server whose port was taken is started again', async () => {
  const ports = await freePorts(2);
  await using squatter = createServer().listen(ports[0], LOOPBACK);
  await once(squatter, 'listening');
  await retryOnPortClash(() =>
    startAndStop(`net.createServer().listen(${ports.shift()}, '${LOOPBACK}', () => console.log('listening'))`),
  );
  expect(ports).toEqual([]);
});

test('a server that fails for another reason is not', async () => {
  let starts = 0;
  const start = () => startAndStop(`process.exit(${++starts})`);
  await expect(retryOnPortClash(start)).rejects.toThrow('exited with status 1');
});
