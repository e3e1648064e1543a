import { rm } from 'node:fs/promises';
import { findProgram } from '../binaries/find.ts';
import { workDirectory } from '../system/directory.ts';
import { removeWhenOrphaned } from '../system/guard.ts';
import { retryOnPortClash } from '../system/ports.ts';
import { Teardown } from '../system/teardown.ts';
import { WeedProcess } from './server.ts';
import { BUCKET, choosePorts, straySockets, TEST_KEYS } from './settings.ts';
import type { LocalS3, S3Options } from './types.ts';

/**
 * Starts SeaweedFS as an S3 server on free loopback ports, installing it first if need be, and resolves once its
 * bucket can store objects. The server ends with this process, even if it crashes.
 */
export async function startS3(options: S3Options = {}): Promise<LocalS3> {
  options.signal?.throwIfAborted();
  const program = await findProgram('weed', { signal: options.signal });
  const attempt = async (teardown: Teardown): Promise<LocalS3> => {
    const directory = await workDirectory(undefined, 's3');
    teardown.add(() => directory.release());
    const ports = await choosePorts();
    for (const socket of straySockets(ports)) {
      const dismiss = removeWhenOrphaned(socket);
      teardown.add(() => rm(socket, { force: true }).finally(dismiss));
    }
    const server = new WeedProcess(program, directory.path, ports, options);
    teardown.add(() => server.stop());
    await server.start(options.signal);
    return {
      endpoint: server.endpoint,
      location: `s3://${BUCKET}`,
      env: {
        ...TEST_KEYS,
        AWS_REGION: 'us-east-1',
        AWS_ENDPOINT_URL: server.endpoint,
        AWS_EC2_METADATA_DISABLED: 'true',
      },
      get pid() {
        return server.pid;
      },
      kill: () => server.kill(),
      start: () => server.start(),
      restart: () => server.kill().then(() => server.start()),
      freeze: () => server.signal('SIGSTOP'),
      thaw: () => server.signal('SIGCONT'),
      stop: teardown.run,
      [Symbol.asyncDispose]: teardown.run,
    };
  };
  return retryOnPortClash(() => Teardown.guarding(attempt));
}
